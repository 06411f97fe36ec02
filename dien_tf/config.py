"""Every option, with its default and help. Flags and keywords both come from these classes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from dien_tf.options import REQUIRED, Options, option, refuse_unknown

QUOTES = ("check", "trust", "text", "backslash")


@dataclasses.dataclass(frozen=True)
class FileOptions(Options):
    """How to read a file of rows."""

    columns: tuple[str, ...] = option(
        (), "Columns under other names: user=visitor,item=sku. label= says that there is none."
    )
    header: tuple[str, ...] = option((), "The column names of a CSV file that has none.")
    encoding: str | None = option(None, "Of a text file: any of Python's. Default: utf-8.")
    delimiter: str | None = option(
        None, "Between cells: tab, space or up to 4 characters. Default: , ; | or tab."
    )
    quotes: str | None = option(
        None, "check stops at a quoted cell that seems to hold rows. Default: check.", QUOTES
    )
    separator: str | None = option(
        None, "Between the ids of a list that has no brackets. Default: |."
    )
    label_threshold: float | None = option(None, "The least label that is a click.")
    click_values: tuple[str, ...] = option(
        (), "The labels that are clicks; all others are not. * stands for any that is not empty."
    )


@dataclasses.dataclass(frozen=True)
class SourceOptions(FileOptions):
    """Where the events come from."""

    dataset: str = option(
        "demo",
        "demo (simulated); a name such as electronics, taobao or amazon2023:Gift_Cards; an event "
        "file, glob or folder; a .toml spec; a folder of the authors' files; or a prepared folder.",
    )
    valid_files: str | None = option(None, "Your own validation rows. It needs --test_files.")
    test_files: str | None = option(None, "Your own test rows. The dataset is then all training.")
    data_dir: str | None = option(
        None, "Folder of raw files under the publisher's names. Default: in the cache."
    )
    cache_dir: str | None = option(
        None, "Folder for prepared data, which may be remote. Default: the user's cache."
    )
    time_format: str | None = option(
        None, "Of times that are not ISO or epoch: as for strptime, or excel, seconds or days."
    )
    start: str | None = option(None, "Drop the events before this: ISO date or time, or epoch.")
    end: str | None = option(None, "Drop the events from this time on.")
    time_zone: str | None = option(None, "Of days, and of times with no offset. Default: UTC.")
    max_dropped: float | None = option(
        None, "Share of unusable rows that stops a run. Default: 0.05.", low=0, high=1
    )
    join_clicks: bool | None = option(
        None, "Join a click's own row to its impression's. Default: if the log is written so."
    )
    scheduler: str | None = option(None, "Address of a Dask scheduler to prepare on.")
    demo_users: int = option(4000, "Users in the simulated data.", low=1)
    demo_items: int = option(1000, "Items in the simulated data.", low=40)
    demo_pages: int = option(20, "Mean pages of four impressions for a simulated user.", low=1)


@dataclasses.dataclass(frozen=True)
class Protocol(Options):
    """How events become training, validation and test rows."""

    split: str | None = option(
        None,
        "Hold out users or days, or keep the data's own split. Default: users for Amazon and for "
        "rows with no time, given where there is one, else time.",
        ("users", "time", "given"),
    )
    ties: str = option(
        "shuffle", "Order of equal timestamps. File order can leak the label.", ("shuffle", "file")
    )
    data_seed: int = option(0, "Fixes the split, ties and negatives.", low=0, high=2**31 - 1)
    valid_start: str | None = option(None, "When validation starts: ISO date or time, or epoch.")
    test_start: str | None = option(None, "When the test period starts.")
    held_out_days: int | None = option(
        None, "Days in each held-out period. Default: about 10% of the targets.", low=1, high=10**5
    )
    target_days: int | None = option(
        None, "Days of targets before the test period. Default: all.", low=1, high=10**5
    )
    history_days: int | None = option(
        None, "Days of history before a target. Default: all.", low=1, high=10**5
    )
    negative_rate: float = option(
        1.0, "Share of training non-clicks kept. Scores are corrected.", low=1e-6, high=1
    )
    counter_delay: float = option(
        600.0, "Seconds until counters hold other users' events.", low=0, high=1e9
    )
    min_count: int = option(2, "An id seen less often in training is the unknown id.", low=1)


@dataclasses.dataclass(frozen=True)
class Network(Options):
    """What the weights mean."""

    model: str = option("dien", "The model.")
    embedding_width: int = option(18, "Embedding width of each field.", low=1)
    units: int = option(36, "Width of the recurrent states.", low=1)
    head: tuple[int, ...] = option((200, 80), "Hidden widths of the head.", low=1)
    gate: str = option("paper", "The AUGRU's update gate.", ("paper", "released"))
    reset_after: bool = option(True, "Apply the reset gate after the recurrent product.")
    attention: str = option("bilinear", "The attention score.", ("bilinear", "mlp"))
    auxiliary_score: str = option(
        "inner", "The auxiliary loss's score.", ("inner", "mlp", "softmax")
    )
    history_sum: bool = option(False, "Also give the head the history's sum, and candidate * sum.")
    lateness: bool = option(False, "Tell the head how near a prefix is to its user's last event.")
    match_features: bool = option(
        False, "Also give the head the candidate's products with its inputs."
    )
    lasting_match: bool = option(
        False, "Also give the head the candidate's products with the user and the whole history."
    )
    counters: bool = option(False, "Under the time split, give the head counts of past events.")
    times: bool = option(
        False, "Under the time split, use each behaviour's age and gap, the hour and the weekday."
    )

    @property
    def needs_counted_data(self) -> bool:
        return self.counters or self.times


@dataclasses.dataclass(frozen=True)
class Recipe(Network):
    """The network and its training. A preset is a named value of this."""

    max_history: int = option(100, "Most recent behaviours kept.", low=1, high=2**31 - 1)
    gate_bias: float = option(0.0, "Initial bias of the update and reset gates.")
    auxiliary_mean: str = option(
        "histories", "What the auxiliary loss is a mean over.", ("histories", "steps", "row_pairs")
    )
    auxiliary_histories: str = option(
        "all",
        "Which pay the auxiliary loss: all, or one step for each click.",
        ("all", "clicked"),
    )
    auxiliary_weight: float = option(1.0, "Weight of the auxiliary loss.", low=0)
    booster_units: int = option(
        0, "Rocket Launching: also train a network this wide, as a guide.", low=0
    )
    hint_weight: float = option(1.0, "Weight of the squared gap from the booster's logits.", low=0)
    batch_size: int = option(128, "Rows in a global batch.", low=1)
    least_epoch_steps: int = option(
        0, "Small data get smaller batches, for this many steps. --batch_size turns it off.", low=0
    )
    epochs: int = option(3, "Passes over the training rows.", low=1)
    learning_rate: float = option(0.001, "Adam's learning rate in the first epoch.", low=0)
    learning_rate_decay: float = option(0.5, "Its factor after each epoch.", low=0, high=1)
    prefixes: bool = option(
        False, "Train on all of a timeline's prefixes at once, with new negatives."
    )
    weight_decay: float = option(0.0, "Share of each weight lost in an epoch.", low=0, high=0.99)
    average_epochs: float = option(
        0.0, "Span of a moving average of the weights; 0 for none.", low=0
    )
    unknown_rate: float = option(0.01, "Share of training ids replaced by unknown.", low=0, high=1)
    unknown_user_rate: float = option(
        0.0, "Share of training histories whose user is replaced by unknown.", low=0, high=1
    )
    hide_passing_ids: bool = option(
        False, "Under the time split, replace a field's ids by unknown as often as they are new."
    )
    checks_per_epoch: int = option(5, "Validation checks in an epoch.", low=1)
    patience: int = option(
        0, "Stop after this many checks that are no better than the best; 0 never stops.", low=0
    )
    always_calibrate: bool = option(
        False, "Calibrate on validation with sampled negatives too, as with real non-clicks."
    )
    seed: int = option(0, "Fixes initial weights and batches.", low=0, high=2**31 - 1)

    def for_refit(self) -> "Recipe":
        """One pass at the last epoch's rate: too short for decay, an average or a new booster."""
        rate = self.learning_rate * self.learning_rate_decay ** (self.epochs - 1)
        if self.average_epochs:  # such a rate is too high for weights that are used as they are
            rate /= 5
        return dataclasses.replace(
            self, epochs=1, learning_rate=rate, weight_decay=0, average_epochs=0, booster_units=0
        )


PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "released": {
        "gate": "released",
        "reset_after": False,
        "gate_bias": 1.0,
        "attention": "mlp",
        "auxiliary_score": "mlp",
        "auxiliary_mean": "steps",
        "auxiliary_weight": 2.0,
        "history_sum": True,
    },
    "tuned": {
        "embedding_width": 32,
        "units": 32,
        "auxiliary_score": "softmax",
        "auxiliary_mean": "row_pairs",
        "auxiliary_histories": "clicked",
        "auxiliary_weight": 0.15,
        "match_features": True,
        "lasting_match": True,
        "lateness": True,
        "counters": True,
        "times": True,
        "prefixes": True,
        "batch_size": 1024,
        "least_epoch_steps": 100,
        "epochs": 8,
        "checks_per_epoch": 2,
        "patience": 3,
        "learning_rate": 0.008,
        "learning_rate_decay": 0.9,
        "weight_decay": 0.45,
        "average_epochs": 3.0,
        "unknown_user_rate": 0.3,
        "hide_passing_ids": True,
        "always_calibrate": True,
    },
    "industrial": {"head": (600, 400, 300, 200, 80), "max_history": 50},
}
PROTOCOLS: dict[str, dict[str, Any]] = {
    "authors": {"split": "users", "ties": "file", "preset": "released"},
    "industrial": {
        "split": "time",
        "held_out_days": 1,
        "target_days": 49,
        "history_days": 14,
        "preset": "industrial",
    },
}


@dataclasses.dataclass(frozen=True)
class Shortcuts(Options):
    """Named sets of the other options. An option that is given as well wins."""

    preset: str | None = option(
        None,
        "Named values of the model's options. Default: paper for Amazon and the authors' files, "
        "else tuned.",
        tuple(PRESETS),
    )
    protocol: str | None = option(
        None, "The paper's public or industrial setting, with its preset.", tuple(PROTOCOLS)
    )


@dataclasses.dataclass(frozen=True)
class Retraining(Options):
    """Training that starts from a model, or goes on after its test."""

    init_from: str | None = option(None, "A finished run whose weights are carried over by raw id.")
    refit: bool = option(False, "After the test, train on the held-out rows too.")


@dataclasses.dataclass(frozen=True)
class Execution(Options):
    """Where a run happens. None of this changes what it computes, beyond rounding."""

    out: str | None = option(None, "The run folder. Default: under runs/, named after the config.")
    kernel: str = option("auto", "The fused ops or their twins.", ("auto", "fused", "tf"))
    strategy: str = option(
        "auto",
        "auto uses TF_CONFIG's workers if set, else every visible GPU.",
        ("auto", "single", "mirrored", "multi_worker"),
    )
    cpu_replicas: int = option(1, "Logical CPU devices to mirror over, without GPUs.", low=1)
    model_file: str | None = option(None, "A Python file with your own models.")
    profile: bool = option(False, "Record a profile of some steps for TensorBoard.")


@dataclasses.dataclass(frozen=True)
class Config:
    source: SourceOptions
    protocol: Protocol
    recipe: Recipe
    shortcuts: Shortcuts
    retraining: Retraining
    execution: Execution

    @classmethod
    def from_options(cls, given: Mapping[str, Any]) -> "Config":
        """Resolves flat keywords. None stands for an option's default.

        With no preset it takes `paper`. The data's own default needs `workflows.defaults`.
        """
        options = {name: value for name, value in given.items() if value is not None}
        options = PROTOCOLS.get(options.get("protocol", ""), {}) | options
        if "batch_size" in options:
            options.setdefault("least_epoch_steps", 0)
        preset = options.setdefault("preset", "paper")
        shortcuts = Shortcuts.take(options)
        options = PRESETS[preset] | options
        config = cls(
            SourceOptions.take(options),
            Protocol.take(options),
            Recipe.take(options),
            shortcuts,
            Retraining.take(options),
            Execution.take(options),
        )
        refuse_unknown(options, config.as_options())
        return config

    def as_options(self) -> dict[str, Any]:
        groups = dataclasses.asdict(self).values()
        return {name: value for group in groups for name, value in group.items()}


@dataclasses.dataclass(frozen=True)
class TableOptions(Options):
    """Which runs make up a table."""

    models: tuple[str, ...] = option((), "Default: those of the paper's tables.")
    seeds: int = option(5, "Runs of each model, with seeds counted from --seed.", low=1)
    jobs: int | None = option(None, "Runs at a time. Default: one for each core.", low=1)


@dataclasses.dataclass(frozen=True)
class RunOptions(Options):
    """A finished run to use."""

    run: str = option(REQUIRED, "The run folder.")
    model_file: str | None = option(None, "The Python file that the run was trained with, if any.")


@dataclasses.dataclass(frozen=True)
class ExplainOptions(RunOptions):
    history: tuple[str, ...] = option(REQUIRED, "Item ids, oldest first.")
    candidates: tuple[str, ...] = option(REQUIRED, "Item ids.")
    out: str | None = option(None, "The image to write. Default: explain.png in the run folder.")


@dataclasses.dataclass(frozen=True)
class ExportOptions(RunOptions):
    out: str = option(REQUIRED, "The folder of numbered versions.")
    kernel: str = option(
        "tf", "Stock ops for any server, or the faster fused ones.", ("tf", "fused")
    )


@dataclasses.dataclass(frozen=True)
class EvaluateOptions(RunOptions, SourceOptions):
    """A raw log to score. How to read it comes from the run, unless it is given again."""

    dataset: str = option(REQUIRED, "The log: files like those that the run read, or a spec.")
    test_start: str | None = option(
        None, "Score the rows from this time on. Default: those after the run's validation rows."
    )
    counter_delay: float | None = option(
        None,
        "Seconds until counters hold other users' events. Default: the run's.",
        low=0,
        high=1e9,
    )
    out: str | None = option(None, "A new folder for predictions.csv and results.json.")
    kernel: str = option("auto", "The fused ops or their twins.", ("auto", "fused", "tf"))


@dataclasses.dataclass(frozen=True)
class PredictOptions(RunOptions, FileOptions):
    input: str = option(REQUIRED, "A file with the columns history and item, and the context.")
    out: str | None = option(None, "The CSV file of scores to write. Required, unless in Python.")
    kernel: str = option("auto", "The fused ops or their twins.", ("auto", "fused", "tf"))
