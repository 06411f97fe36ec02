"""Finds the source that `--dataset` names."""

from pathlib import Path
from typing import Any

import msgspec

from dien_tf.config import SourceOptions
from dien_tf.data.sources import amazon2014, amazon_later, authors, download, specs
from dien_tf.data.sources.base import Source
from dien_tf.data.sources.demo import VERSION_1_SITE, Demo, Site
from dien_tf.data.sources.logs.event_log import EventLog
from dien_tf.errors import InvalidOption


def find_source(options: SourceOptions, data_seed: int, as_version_1: bool = False) -> Source:
    source = _named_by(options, data_seed, as_version_1)
    if (options.start or options.end) and not isinstance(source, EventLog):
        raise InvalidOption(f"start and end apply to event files and specs, not to {source.name}")
    return source


def _named_by(options: SourceOptions, data_seed: int, as_version_1: bool) -> Source:
    dataset = options.dataset
    path = Path(dataset)
    edition, _, category = dataset.partition(":")
    if dataset == "demo":
        site = VERSION_1_SITE if as_version_1 else Site()
        return Demo(options.demo_users, options.demo_items, options.demo_pages, data_seed, site)
    if name := amazon2014.short_name(dataset):
        return amazon2014.Amazon2014(name, options)
    if edition in amazon_later.EDITIONS:
        return amazon_later.AmazonLater(edition, category, options)
    if dataset in specs.BUILT_IN:
        folder = download.raw_folders(options, dataset)[0]
        return EventLog(dataset, specs.read(specs.BUILT_IN[dataset], options), folder)
    if path.is_dir() and authors.is_in(path):
        return authors.AuthorsSplit(path)
    if path.suffix.lower() in specs.SUFFIXES:
        # A dict's paths start from the working folder, and a file's from its own.
        base = path.parent if path.suffix.lower() == ".toml" else Path()
        name = path.name if path.suffix.lower() == ".toml" else "spec"
        return EventLog(name, specs.read(path, options), Path(options.data_dir or base))
    if path.suffix or Path(options.data_dir or "", path).exists() or "*" in dataset:
        name = path.name or path.resolve().name
        return EventLog(name, specs.of_file(str(path), options), Path(options.data_dir or ""))
    known = ["demo", *amazon2014.CATEGORIES, *specs.BUILT_IN]
    known += [f"{edition}:CATEGORY" for edition in amazon_later.EDITIONS]
    raise InvalidOption(
        f"dataset must be a file, a folder or one of {', '.join(known)}, not {dataset!r}"
    )


def like_earlier(stored_spec: dict[str, Any], options: SourceOptions) -> Source:
    """The files of `options.dataset`, read with the spec and the side tables of an earlier log."""
    content = dict(stored_spec)
    folder = Path(content.pop("folder"))
    spec = msgspec.convert(content, specs.Spec)
    spec.events.files = str(Path(options.data_dir or "", options.dataset).absolute())
    spec.events.valid_files = spec.events.test_files = spec.start = spec.end = None
    return EventLog(Path(options.dataset).name, specs.with_flags(spec, options), folder)


def is_event_files(dataset: str) -> bool:
    """Whether it names files of events, and not a spec or a known data set."""
    path = Path(dataset)
    is_named = dataset == "demo" or dataset in specs.BUILT_IN
    return not is_named and path.suffix.lower() not in specs.SUFFIXES
