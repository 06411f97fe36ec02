"""What the first file of events has, and so what every other must have."""

import dataclasses

from dien_tf.data.sources.logs import own_split, pages
from dien_tf.data.sources.specs import Spec
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.features import Feature
from dien_tf.features.feature import CATEGORY, names


@dataclasses.dataclass
class Layout:
    features: tuple[Feature, ...]  # the spec's, and a `category` that it need not list
    values: dict[str, Feature]  # the user, the features and the keys to join on
    own: list[str]  # those of them that the events' own rows hold
    histories: list[str]  # the features that each row brings a history of, `item` first
    has_labels: bool
    has_times: bool
    has_requests: bool
    has_split_column: bool
    has_weights: bool

    @classmethod
    def of(cls, first: TableFile, spec: Spec) -> "Layout":
        item, *others = features = spec.features()
        is_category_listed = any(feature.name == "category" for feature in features)
        if not is_category_listed and not spec.item_fields and first.has("category"):
            features = (item, CATEGORY, *others)
        values = {"user": Feature("user", "request")} | {each.name: each for each in features}
        for table in spec.tables:
            if table.on not in values and first.has(table.on):
                values[table.on] = Feature(table.on, "request")

        histories = []
        if not spec.behaviours and _has_history(first):
            described = names(features, "item", "behaviour")[1:]
            histories = ["item", *(name for name in described if first.has(f"history_{name}"))]
        has_page_times = bool(spec.events.columns.get("timestamps"))
        return cls(
            features=features,
            values=values,
            own=[name for name in values if name in ("user", "item") or first.has(name)],
            histories=histories,
            has_labels=pages.has_labels(first) or first.has("label"),
            has_times=not histories or has_page_times or first.has("timestamp"),
            has_requests=first.has("request"),
            has_split_column=not spec.events.test_files and own_split.is_in_a_column(first),
            has_weights=bool(spec.events.columns.get("weight")) and "weight" not in values,
        )


def _has_history(file: TableFile) -> bool:
    """A column such as `item_list` is a history only if it is not the page itself."""
    place = file.find("history")
    of_pages = [file.find(role) for role in pages.ROLES if file.table.columns.get(role)]
    return place is not None and place not in of_pages
