"""The defaults that depend on the data, or on a run that came before."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from dien_tf.config import Config, Network, Recipe
from dien_tf.data.sources import find_source
from dien_tf.data.store import remote
from dien_tf.workflows.run_folder import options_of_version_1
from dien_tf.workflows.runs import Run


def resolved(given: Mapping[str, Any]) -> Config:
    options = {name: value for name, value in given.items() if value is not None}
    config = Config.from_options(options)
    chosen = config.shortcuts.preset if options.keys() & {"preset", "protocol"} else None
    defaults: dict[str, Any] = {}
    if config.retraining.init_from:
        earlier = Run(config.retraining.init_from)
        if chosen in (None, earlier.results.config["preset"]):
            # A preset's values can change between releases, and the weights keep their meaning.
            network = {f.name: getattr(earlier.recipe, f.name) for f in dataclasses.fields(Network)}
            defaults = network | {"preset": earlier.results.config["preset"]}
    if begun := _begun_by_version_1(config):
        defaults = {"preset": "paper"} | defaults | begun
    if chosen:
        defaults["preset"] = chosen
    elif "preset" not in defaults:
        defaults["preset"] = _preset_for(config)
    if config.retraining.init_from:
        defaults = _for_going_on(defaults["preset"]) | defaults
    return Config.from_options(defaults | options)


def _for_going_on(preset: str) -> dict[str, Any]:
    """Decay and a high rate would wear away what the new days are too few to teach again."""
    recipe = Config.from_options({"preset": preset}).recipe
    if not recipe.average_epochs:  # only a preset that averages its weights has so high a rate
        return {}
    return {"weight_decay": 0.0, "learning_rate": recipe.learning_rate / 20}


def _preset_for(config: Config) -> str:
    if remote.is_prepared(config.source.dataset):
        return remote.open_prepared(config.source.dataset).manifest.default_preset
    return find_source(config.source, config.protocol.data_seed).default_preset


def _begun_by_version_1(config: Config) -> dict[str, Any]:
    """The options with which such a run in `out` goes on. Those that came later are off."""
    recorded = options_of_version_1(config.execution.out)
    if recorded is None:
        return {}
    options = {name: recorded.get(name, value) for name, value in vars(Recipe()).items()}
    return options if remote.is_prepared(config.source.dataset) else options | {"min_count": 1}
