# Written by `make stub` from api.py and config.py. Change those, not this file.

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pandas import DataFrame

from dien_tf import layers as layers
from dien_tf import metrics as metrics
from dien_tf import models as models
from dien_tf.data.store.manifest import Prepared
from dien_tf.errors import DienError as DienError
from dien_tf.reporting.explanation import Explanation
from dien_tf.reporting.tables import Table
from dien_tf.workflows.evaluate import Evaluation
from dien_tf.workflows.predict import Predictions
from dien_tf.workflows.runs import Run

__version__: str

__all__ = [
    "DienError",
    "__version__",
    "describe",
    "evaluate",
    "explain",
    "export",
    "load",
    "predict",
    "prepare",
    "run",
    "table",
]

def describe(data: Prepared) -> str:
    r"""What prepared data hold, with a few decoded rows."""

def evaluate(
    *,
    columns: str | Sequence[str] | Mapping[str, str | None] | None = (),
    header: str | Sequence[str | int] | None = (),
    encoding: str | PathLike[str] | None = None,
    delimiter: str | PathLike[str] | None = None,
    quotes: Literal["check", "trust", "text", "backslash"] | None = None,
    separator: str | PathLike[str] | None = None,
    label_threshold: float | None = None,
    click_values: str | Sequence[str | int] | None = (),
    dataset: str | PathLike[str] | DataFrame | Mapping[str, Any],
    valid_files: str | PathLike[str] | DataFrame | None = None,
    test_files: str | PathLike[str] | DataFrame | None = None,
    data_dir: str | PathLike[str] | None = None,
    cache_dir: str | PathLike[str] | None = None,
    time_format: str | PathLike[str] | None = None,
    start: str | int | date | None = None,
    end: str | int | date | None = None,
    time_zone: str | PathLike[str] | None = None,
    max_dropped: float | None = None,
    join_clicks: bool | None = None,
    scheduler: str | PathLike[str] | None = None,
    demo_users: int | None = 4000,
    demo_items: int | None = 1000,
    demo_pages: int | None = 20,
    run: str | PathLike[str],
    model_file: str | PathLike[str] | None = None,
    test_start: str | int | date | None = None,
    counter_delay: float | None = None,
    out: str | PathLike[str] | None = None,
    kernel: Literal["auto", "fused", "tf"] | None = "auto",
) -> Evaluation:
    r"""Scores a raw log with a `run`, building histories and counters as the run did.

    `dataset` may also be a pandas DataFrame, or a spec as a dict.

    Args:
        columns: Columns under other names: user=visitor,item=sku. label= says that there is
            none.
        header: The column names of a CSV file that has none.
        encoding: Of a text file: any of Python's. Default: utf-8.
        delimiter: Between cells: tab, space or up to 4 characters. Default: , ; | or tab.
        quotes: check stops at a quoted cell that seems to hold rows. Default: check.
        separator: Between the ids of a list that has no brackets. Default: |.
        label_threshold: The least label that is a click.
        click_values: The labels that are clicks; all others are not. * stands for any that is
            not empty.
        dataset: The log: files like those that the run read, or a spec.
        valid_files: Your own validation rows. It needs --test_files.
        test_files: Your own test rows. The dataset is then all training.
        data_dir: Folder of raw files under the publisher's names. Default: in the cache.
        cache_dir: Folder for prepared data, which may be remote. Default: the user's cache.
        time_format: Of times that are not ISO or epoch: as for strptime, or excel, seconds or
            days.
        start: Drop the events before this: ISO date or time, or epoch.
        end: Drop the events from this time on.
        time_zone: Of days, and of times with no offset. Default: UTC.
        max_dropped: Share of unusable rows that stops a run. Default: 0.05.
        join_clicks: Join a click's own row to its impression's. Default: if the log is written
            so.
        scheduler: Address of a Dask scheduler to prepare on.
        demo_users: Users in the simulated data.
        demo_items: Items in the simulated data.
        demo_pages: Mean pages of four impressions for a simulated user.
        run: The run folder.
        model_file: The Python file that the run was trained with, if any.
        test_start: Score the rows from this time on. Default: those after the run's validation
            rows.
        counter_delay: Seconds until counters hold other users' events. Default: the run's.
        out: A new folder for predictions.csv and results.json.
        kernel: The fused ops or their twins.
    """

def explain(
    *,
    run: str | PathLike[str],
    model_file: str | PathLike[str] | None = None,
    history: str | Sequence[str | int],
    candidates: str | Sequence[str | int],
    out: str | PathLike[str] | None = None,
) -> Explanation:
    r"""Draws the attention and the interest's path for a `history` and `candidates` of a `run`.

    Args:
        run: The run folder.
        model_file: The Python file that the run was trained with, if any.
        history: Item ids, oldest first.
        candidates: Item ids.
        out: The image to write. Default: explain.png in the run folder.
    """

def export(
    *,
    run: str | PathLike[str],
    model_file: str | PathLike[str] | None = None,
    out: str | PathLike[str],
    kernel: Literal["tf", "fused"] | None = "tf",
) -> Path:
    r"""Writes a `run` as the next SavedModel version under `out`, and returns that folder.

    Args:
        run: The run folder.
        model_file: The Python file that the run was trained with, if any.
        out: The folder of numbered versions.
        kernel: Stock ops for any server, or the faster fused ones.
    """

def load(folder: str | PathLike[str], model_file: str | None = None) -> Run:
    r"""Opens a finished run. One of your own model needs its `model_file`."""

def predict(
    *,
    columns: str | Sequence[str] | Mapping[str, str | None] | None = (),
    header: str | Sequence[str | int] | None = (),
    encoding: str | PathLike[str] | None = None,
    delimiter: str | PathLike[str] | None = None,
    quotes: Literal["check", "trust", "text", "backslash"] | None = None,
    separator: str | PathLike[str] | None = None,
    label_threshold: float | None = None,
    click_values: str | Sequence[str | int] | None = (),
    run: str | PathLike[str],
    model_file: str | PathLike[str] | None = None,
    input: str | PathLike[str] | DataFrame,
    out: str | PathLike[str] | None = None,
    kernel: Literal["auto", "fused", "tf"] | None = "auto",
) -> Predictions:
    r"""Scores each row of `input`, a file or a DataFrame, with a `run`, and writes any `out`.

    Args:
        columns: Columns under other names: user=visitor,item=sku. label= says that there is
            none.
        header: The column names of a CSV file that has none.
        encoding: Of a text file: any of Python's. Default: utf-8.
        delimiter: Between cells: tab, space or up to 4 characters. Default: , ; | or tab.
        quotes: check stops at a quoted cell that seems to hold rows. Default: check.
        separator: Between the ids of a list that has no brackets. Default: |.
        label_threshold: The least label that is a click.
        click_values: The labels that are clicks; all others are not. * stands for any that is
            not empty.
        run: The run folder.
        model_file: The Python file that the run was trained with, if any.
        input: A file with the columns history and item, and the context.
        out: The CSV file of scores to write. Required, unless in Python.
        kernel: The fused ops or their twins.
    """

def prepare(
    *,
    columns: str | Sequence[str] | Mapping[str, str | None] | None = (),
    header: str | Sequence[str | int] | None = (),
    encoding: str | PathLike[str] | None = None,
    delimiter: str | PathLike[str] | None = None,
    quotes: Literal["check", "trust", "text", "backslash"] | None = None,
    separator: str | PathLike[str] | None = None,
    label_threshold: float | None = None,
    click_values: str | Sequence[str | int] | None = (),
    dataset: str | PathLike[str] | DataFrame | Mapping[str, Any] | None = "demo",
    valid_files: str | PathLike[str] | DataFrame | None = None,
    test_files: str | PathLike[str] | DataFrame | None = None,
    data_dir: str | PathLike[str] | None = None,
    cache_dir: str | PathLike[str] | None = None,
    time_format: str | PathLike[str] | None = None,
    start: str | int | date | None = None,
    end: str | int | date | None = None,
    time_zone: str | PathLike[str] | None = None,
    max_dropped: float | None = None,
    join_clicks: bool | None = None,
    scheduler: str | PathLike[str] | None = None,
    demo_users: int | None = 4000,
    demo_items: int | None = 1000,
    demo_pages: int | None = 20,
    split: Literal["users", "time", "given"] | None = None,
    ties: Literal["shuffle", "file"] | None = "shuffle",
    data_seed: int | None = 0,
    valid_start: str | int | date | None = None,
    test_start: str | int | date | None = None,
    held_out_days: int | None = None,
    target_days: int | None = None,
    history_days: int | None = None,
    negative_rate: float | None = 1.0,
    counter_delay: float | None = 600.0,
    min_count: int | None = 2,
    preset: Literal["paper", "released", "tuned", "industrial"] | None = None,
    protocol: Literal["authors", "industrial"] | None = None,
) -> Prepared:
    r"""Turns raw files into TFRecord shards, unless the cache already has them.

    Args:
        columns: Columns under other names: user=visitor,item=sku. label= says that there is
            none.
        header: The column names of a CSV file that has none.
        encoding: Of a text file: any of Python's. Default: utf-8.
        delimiter: Between cells: tab, space or up to 4 characters. Default: , ; | or tab.
        quotes: check stops at a quoted cell that seems to hold rows. Default: check.
        separator: Between the ids of a list that has no brackets. Default: |.
        label_threshold: The least label that is a click.
        click_values: The labels that are clicks; all others are not. * stands for any that is
            not empty.
        dataset: demo (simulated); a name such as electronics, taobao or amazon2023:Gift_Cards;
            an event file, glob or folder; a .toml spec; a folder of the authors' files; or a
            prepared folder.
        valid_files: Your own validation rows. It needs --test_files.
        test_files: Your own test rows. The dataset is then all training.
        data_dir: Folder of raw files under the publisher's names. Default: in the cache.
        cache_dir: Folder for prepared data, which may be remote. Default: the user's cache.
        time_format: Of times that are not ISO or epoch: as for strptime, or excel, seconds or
            days.
        start: Drop the events before this: ISO date or time, or epoch.
        end: Drop the events from this time on.
        time_zone: Of days, and of times with no offset. Default: UTC.
        max_dropped: Share of unusable rows that stops a run. Default: 0.05.
        join_clicks: Join a click's own row to its impression's. Default: if the log is written
            so.
        scheduler: Address of a Dask scheduler to prepare on.
        demo_users: Users in the simulated data.
        demo_items: Items in the simulated data.
        demo_pages: Mean pages of four impressions for a simulated user.
        split: Hold out users or days, or keep the data's own split. Default: users for Amazon
            and for rows with no time, given where there is one, else time.
        ties: Order of equal timestamps. File order can leak the label.
        data_seed: Fixes the split, ties and negatives.
        valid_start: When validation starts: ISO date or time, or epoch.
        test_start: When the test period starts.
        held_out_days: Days in each held-out period. Default: about 10% of the targets.
        target_days: Days of targets before the test period. Default: all.
        history_days: Days of history before a target. Default: all.
        negative_rate: Share of training non-clicks kept. Scores are corrected.
        counter_delay: Seconds until counters hold other users' events.
        min_count: An id seen less often in training is the unknown id.
        preset: Named values of the model's options. Default: paper for Amazon and the authors'
            files, else tuned.
        protocol: The paper's public or industrial setting, with its preset.
    """

def run(
    *,
    columns: str | Sequence[str] | Mapping[str, str | None] | None = (),
    header: str | Sequence[str | int] | None = (),
    encoding: str | PathLike[str] | None = None,
    delimiter: str | PathLike[str] | None = None,
    quotes: Literal["check", "trust", "text", "backslash"] | None = None,
    separator: str | PathLike[str] | None = None,
    label_threshold: float | None = None,
    click_values: str | Sequence[str | int] | None = (),
    dataset: str | PathLike[str] | DataFrame | Mapping[str, Any] | None = "demo",
    valid_files: str | PathLike[str] | DataFrame | None = None,
    test_files: str | PathLike[str] | DataFrame | None = None,
    data_dir: str | PathLike[str] | None = None,
    cache_dir: str | PathLike[str] | None = None,
    time_format: str | PathLike[str] | None = None,
    start: str | int | date | None = None,
    end: str | int | date | None = None,
    time_zone: str | PathLike[str] | None = None,
    max_dropped: float | None = None,
    join_clicks: bool | None = None,
    scheduler: str | PathLike[str] | None = None,
    demo_users: int | None = 4000,
    demo_items: int | None = 1000,
    demo_pages: int | None = 20,
    split: Literal["users", "time", "given"] | None = None,
    ties: Literal["shuffle", "file"] | None = "shuffle",
    data_seed: int | None = 0,
    valid_start: str | int | date | None = None,
    test_start: str | int | date | None = None,
    held_out_days: int | None = None,
    target_days: int | None = None,
    history_days: int | None = None,
    negative_rate: float | None = 1.0,
    counter_delay: float | None = 600.0,
    min_count: int | None = 2,
    model: str | PathLike[str] | None = "dien",
    embedding_width: int | None = 18,
    units: int | None = 36,
    head: Sequence[int] | None = (200, 80),
    gate: Literal["paper", "released"] | None = "paper",
    reset_after: bool | None = True,
    attention: Literal["bilinear", "mlp"] | None = "bilinear",
    auxiliary_score: Literal["inner", "mlp", "softmax"] | None = "inner",
    history_sum: bool | None = False,
    lateness: bool | None = False,
    match_features: bool | None = False,
    lasting_match: bool | None = False,
    counters: bool | None = False,
    times: bool | None = False,
    max_history: int | None = 100,
    gate_bias: float | None = 0.0,
    auxiliary_mean: Literal["histories", "steps", "row_pairs"] | None = "histories",
    auxiliary_histories: Literal["all", "clicked"] | None = "all",
    auxiliary_weight: float | None = 1.0,
    booster_units: int | None = 0,
    hint_weight: float | None = 1.0,
    batch_size: int | None = 128,
    least_epoch_steps: int | None = 0,
    epochs: int | None = 3,
    learning_rate: float | None = 0.001,
    learning_rate_decay: float | None = 0.5,
    prefixes: bool | None = False,
    weight_decay: float | None = 0.0,
    average_epochs: float | None = 0.0,
    unknown_rate: float | None = 0.01,
    unknown_user_rate: float | None = 0.0,
    hide_passing_ids: bool | None = False,
    checks_per_epoch: int | None = 5,
    patience: int | None = 0,
    always_calibrate: bool | None = False,
    seed: int | None = 0,
    preset: Literal["paper", "released", "tuned", "industrial"] | None = None,
    protocol: Literal["authors", "industrial"] | None = None,
    init_from: str | PathLike[str] | None = None,
    refit: bool | None = False,
    out: str | PathLike[str] | None = None,
    kernel: Literal["auto", "fused", "tf"] | None = "auto",
    strategy: Literal["auto", "single", "mirrored", "multi_worker"] | None = "auto",
    cpu_replicas: int | None = 1,
    model_file: str | PathLike[str] | None = None,
    profile: bool | None = False,
) -> Run:
    r"""Prepares the data if need be, trains, and scores the test rows once.

    `dataset` may also be a pandas DataFrame, or a spec as a dict whose files may be DataFrames.
    An unfinished `out` is resumed, and a finished one is returned as it is.

    The defaults shown are those of the preset `paper`. Another preset changes some of them, and
    your own logs get `tuned`. None stands for an option's default.

    Args:
        columns: Columns under other names: user=visitor,item=sku. label= says that there is
            none.
        header: The column names of a CSV file that has none.
        encoding: Of a text file: any of Python's. Default: utf-8.
        delimiter: Between cells: tab, space or up to 4 characters. Default: , ; | or tab.
        quotes: check stops at a quoted cell that seems to hold rows. Default: check.
        separator: Between the ids of a list that has no brackets. Default: |.
        label_threshold: The least label that is a click.
        click_values: The labels that are clicks; all others are not. * stands for any that is
            not empty.
        dataset: demo (simulated); a name such as electronics, taobao or amazon2023:Gift_Cards;
            an event file, glob or folder; a .toml spec; a folder of the authors' files; or a
            prepared folder.
        valid_files: Your own validation rows. It needs --test_files.
        test_files: Your own test rows. The dataset is then all training.
        data_dir: Folder of raw files under the publisher's names. Default: in the cache.
        cache_dir: Folder for prepared data, which may be remote. Default: the user's cache.
        time_format: Of times that are not ISO or epoch: as for strptime, or excel, seconds or
            days.
        start: Drop the events before this: ISO date or time, or epoch.
        end: Drop the events from this time on.
        time_zone: Of days, and of times with no offset. Default: UTC.
        max_dropped: Share of unusable rows that stops a run. Default: 0.05.
        join_clicks: Join a click's own row to its impression's. Default: if the log is written
            so.
        scheduler: Address of a Dask scheduler to prepare on.
        demo_users: Users in the simulated data.
        demo_items: Items in the simulated data.
        demo_pages: Mean pages of four impressions for a simulated user.
        split: Hold out users or days, or keep the data's own split. Default: users for Amazon
            and for rows with no time, given where there is one, else time.
        ties: Order of equal timestamps. File order can leak the label.
        data_seed: Fixes the split, ties and negatives.
        valid_start: When validation starts: ISO date or time, or epoch.
        test_start: When the test period starts.
        held_out_days: Days in each held-out period. Default: about 10% of the targets.
        target_days: Days of targets before the test period. Default: all.
        history_days: Days of history before a target. Default: all.
        negative_rate: Share of training non-clicks kept. Scores are corrected.
        counter_delay: Seconds until counters hold other users' events.
        min_count: An id seen less often in training is the unknown id.
        model: The model.
        embedding_width: Embedding width of each field.
        units: Width of the recurrent states.
        head: Hidden widths of the head.
        gate: The AUGRU's update gate.
        reset_after: Apply the reset gate after the recurrent product.
        attention: The attention score.
        auxiliary_score: The auxiliary loss's score.
        history_sum: Also give the head the history's sum, and candidate * sum.
        lateness: Tell the head how near a prefix is to its user's last event.
        match_features: Also give the head the candidate's products with its inputs.
        lasting_match: Also give the head the candidate's products with the user and the whole
            history.
        counters: Under the time split, give the head counts of past events.
        times: Under the time split, use each behaviour's age and gap, the hour and the weekday.
        max_history: Most recent behaviours kept.
        gate_bias: Initial bias of the update and reset gates.
        auxiliary_mean: What the auxiliary loss is a mean over.
        auxiliary_histories: Which pay the auxiliary loss: all, or one step for each click.
        auxiliary_weight: Weight of the auxiliary loss.
        booster_units: Rocket Launching: also train a network this wide, as a guide.
        hint_weight: Weight of the squared gap from the booster's logits.
        batch_size: Rows in a global batch.
        least_epoch_steps: Small data get smaller batches, for this many steps. --batch_size
            turns it off.
        epochs: Passes over the training rows.
        learning_rate: Adam's learning rate in the first epoch.
        learning_rate_decay: Its factor after each epoch.
        prefixes: Train on all of a timeline's prefixes at once, with new negatives.
        weight_decay: Share of each weight lost in an epoch.
        average_epochs: Span of a moving average of the weights; 0 for none.
        unknown_rate: Share of training ids replaced by unknown.
        unknown_user_rate: Share of training histories whose user is replaced by unknown.
        hide_passing_ids: Under the time split, replace a field's ids by unknown as often as
            they are new.
        checks_per_epoch: Validation checks in an epoch.
        patience: Stop after this many checks that are no better than the best; 0 never stops.
        always_calibrate: Calibrate on validation with sampled negatives too, as with real
            non-clicks.
        seed: Fixes initial weights and batches.
        preset: Named values of the model's options. Default: paper for Amazon and the authors'
            files, else tuned.
        protocol: The paper's public or industrial setting, with its preset.
        init_from: A finished run whose weights are carried over by raw id.
        refit: After the test, train on the held-out rows too.
        out: The run folder. Default: under runs/, named after the config.
        kernel: The fused ops or their twins.
        strategy: auto uses TF_CONFIG's workers if set, else every visible GPU.
        cpu_replicas: Logical CPU devices to mirror over, without GPUs.
        model_file: A Python file with your own models.
        profile: Record a profile of some steps for TensorBoard.
    """

def table(
    *,
    models: str | Sequence[str | int] | None = (),
    seeds: int | None = 5,
    jobs: int | None = None,
    columns: str | Sequence[str] | Mapping[str, str | None] | None = (),
    header: str | Sequence[str | int] | None = (),
    encoding: str | PathLike[str] | None = None,
    delimiter: str | PathLike[str] | None = None,
    quotes: Literal["check", "trust", "text", "backslash"] | None = None,
    separator: str | PathLike[str] | None = None,
    label_threshold: float | None = None,
    click_values: str | Sequence[str | int] | None = (),
    dataset: str | PathLike[str] | DataFrame | Mapping[str, Any] | None = "demo",
    valid_files: str | PathLike[str] | DataFrame | None = None,
    test_files: str | PathLike[str] | DataFrame | None = None,
    data_dir: str | PathLike[str] | None = None,
    cache_dir: str | PathLike[str] | None = None,
    time_format: str | PathLike[str] | None = None,
    start: str | int | date | None = None,
    end: str | int | date | None = None,
    time_zone: str | PathLike[str] | None = None,
    max_dropped: float | None = None,
    join_clicks: bool | None = None,
    scheduler: str | PathLike[str] | None = None,
    demo_users: int | None = 4000,
    demo_items: int | None = 1000,
    demo_pages: int | None = 20,
    split: Literal["users", "time", "given"] | None = None,
    ties: Literal["shuffle", "file"] | None = "shuffle",
    data_seed: int | None = 0,
    valid_start: str | int | date | None = None,
    test_start: str | int | date | None = None,
    held_out_days: int | None = None,
    target_days: int | None = None,
    history_days: int | None = None,
    negative_rate: float | None = 1.0,
    counter_delay: float | None = 600.0,
    min_count: int | None = 2,
    model: str | PathLike[str] | None = "dien",
    embedding_width: int | None = 18,
    units: int | None = 36,
    head: Sequence[int] | None = (200, 80),
    gate: Literal["paper", "released"] | None = "paper",
    reset_after: bool | None = True,
    attention: Literal["bilinear", "mlp"] | None = "bilinear",
    auxiliary_score: Literal["inner", "mlp", "softmax"] | None = "inner",
    history_sum: bool | None = False,
    lateness: bool | None = False,
    match_features: bool | None = False,
    lasting_match: bool | None = False,
    counters: bool | None = False,
    times: bool | None = False,
    max_history: int | None = 100,
    gate_bias: float | None = 0.0,
    auxiliary_mean: Literal["histories", "steps", "row_pairs"] | None = "histories",
    auxiliary_histories: Literal["all", "clicked"] | None = "all",
    auxiliary_weight: float | None = 1.0,
    booster_units: int | None = 0,
    hint_weight: float | None = 1.0,
    batch_size: int | None = 128,
    least_epoch_steps: int | None = 0,
    epochs: int | None = 3,
    learning_rate: float | None = 0.001,
    learning_rate_decay: float | None = 0.5,
    prefixes: bool | None = False,
    weight_decay: float | None = 0.0,
    average_epochs: float | None = 0.0,
    unknown_rate: float | None = 0.01,
    unknown_user_rate: float | None = 0.0,
    hide_passing_ids: bool | None = False,
    checks_per_epoch: int | None = 5,
    patience: int | None = 0,
    always_calibrate: bool | None = False,
    seed: int | None = 0,
    preset: Literal["paper", "released", "tuned", "industrial"] | None = None,
    protocol: Literal["authors", "industrial"] | None = None,
    out: str | PathLike[str] | None = None,
    kernel: Literal["auto", "fused", "tf"] | None = "auto",
    strategy: Literal["auto", "single", "mirrored", "multi_worker"] | None = "auto",
    cpu_replicas: int | None = 1,
    model_file: str | PathLike[str] | None = None,
    profile: bool | None = False,
) -> Table[Run]:
    r"""Runs each of `models` with `seeds` seeds, and writes the paper's tables. It resumes.

    Args:
        models: Default: those of the paper's tables.
        seeds: Runs of each model, with seeds counted from --seed.
        jobs: Runs at a time. Default: one for each core.
        columns: Columns under other names: user=visitor,item=sku. label= says that there is
            none.
        header: The column names of a CSV file that has none.
        encoding: Of a text file: any of Python's. Default: utf-8.
        delimiter: Between cells: tab, space or up to 4 characters. Default: , ; | or tab.
        quotes: check stops at a quoted cell that seems to hold rows. Default: check.
        separator: Between the ids of a list that has no brackets. Default: |.
        label_threshold: The least label that is a click.
        click_values: The labels that are clicks; all others are not. * stands for any that is
            not empty.
        dataset: demo (simulated); a name such as electronics, taobao or amazon2023:Gift_Cards;
            an event file, glob or folder; a .toml spec; a folder of the authors' files; or a
            prepared folder.
        valid_files: Your own validation rows. It needs --test_files.
        test_files: Your own test rows. The dataset is then all training.
        data_dir: Folder of raw files under the publisher's names. Default: in the cache.
        cache_dir: Folder for prepared data, which may be remote. Default: the user's cache.
        time_format: Of times that are not ISO or epoch: as for strptime, or excel, seconds or
            days.
        start: Drop the events before this: ISO date or time, or epoch.
        end: Drop the events from this time on.
        time_zone: Of days, and of times with no offset. Default: UTC.
        max_dropped: Share of unusable rows that stops a run. Default: 0.05.
        join_clicks: Join a click's own row to its impression's. Default: if the log is written
            so.
        scheduler: Address of a Dask scheduler to prepare on.
        demo_users: Users in the simulated data.
        demo_items: Items in the simulated data.
        demo_pages: Mean pages of four impressions for a simulated user.
        split: Hold out users or days, or keep the data's own split. Default: users for Amazon
            and for rows with no time, given where there is one, else time.
        ties: Order of equal timestamps. File order can leak the label.
        data_seed: Fixes the split, ties and negatives.
        valid_start: When validation starts: ISO date or time, or epoch.
        test_start: When the test period starts.
        held_out_days: Days in each held-out period. Default: about 10% of the targets.
        target_days: Days of targets before the test period. Default: all.
        history_days: Days of history before a target. Default: all.
        negative_rate: Share of training non-clicks kept. Scores are corrected.
        counter_delay: Seconds until counters hold other users' events.
        min_count: An id seen less often in training is the unknown id.
        model: The model.
        embedding_width: Embedding width of each field.
        units: Width of the recurrent states.
        head: Hidden widths of the head.
        gate: The AUGRU's update gate.
        reset_after: Apply the reset gate after the recurrent product.
        attention: The attention score.
        auxiliary_score: The auxiliary loss's score.
        history_sum: Also give the head the history's sum, and candidate * sum.
        lateness: Tell the head how near a prefix is to its user's last event.
        match_features: Also give the head the candidate's products with its inputs.
        lasting_match: Also give the head the candidate's products with the user and the whole
            history.
        counters: Under the time split, give the head counts of past events.
        times: Under the time split, use each behaviour's age and gap, the hour and the weekday.
        max_history: Most recent behaviours kept.
        gate_bias: Initial bias of the update and reset gates.
        auxiliary_mean: What the auxiliary loss is a mean over.
        auxiliary_histories: Which pay the auxiliary loss: all, or one step for each click.
        auxiliary_weight: Weight of the auxiliary loss.
        booster_units: Rocket Launching: also train a network this wide, as a guide.
        hint_weight: Weight of the squared gap from the booster's logits.
        batch_size: Rows in a global batch.
        least_epoch_steps: Small data get smaller batches, for this many steps. --batch_size
            turns it off.
        epochs: Passes over the training rows.
        learning_rate: Adam's learning rate in the first epoch.
        learning_rate_decay: Its factor after each epoch.
        prefixes: Train on all of a timeline's prefixes at once, with new negatives.
        weight_decay: Share of each weight lost in an epoch.
        average_epochs: Span of a moving average of the weights; 0 for none.
        unknown_rate: Share of training ids replaced by unknown.
        unknown_user_rate: Share of training histories whose user is replaced by unknown.
        hide_passing_ids: Under the time split, replace a field's ids by unknown as often as
            they are new.
        checks_per_epoch: Validation checks in an epoch.
        patience: Stop after this many checks that are no better than the best; 0 never stops.
        always_calibrate: Calibrate on validation with sampled negatives too, as with real
            non-clicks.
        seed: Fixes initial weights and batches.
        preset: Named values of the model's options. Default: paper for Amazon and the authors'
            files, else tuned.
        protocol: The paper's public or industrial setting, with its preset.
        out: The run folder. Default: under runs/, named after the config.
        kernel: The fused ops or their twins.
        strategy: auto uses TF_CONFIG's workers if set, else every visible GPU.
        cpu_replicas: Logical CPU devices to mirror over, without GPUs.
        model_file: A Python file with your own models.
        profile: Record a profile of some steps for TensorBoard.
    """
