"""What rules that need no model score on the test rows. A high one is a leak, or a bar to beat."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dien_tf import metrics
from dien_tf.core.database import connect
from dien_tf.data.store import records
from dien_tf.data.store.manifest import Prepared
from dien_tf.features.feature import names
from dien_tf.features.kind import UNKNOWN

TEST_ROWS = 100_000
_TRAINING_EVENTS = 2_000_000
_STEPS = 50
ID_ORDER = "the candidate's id is above the last one's"
_ID_ORDER_ALARM = 0.05
_LEAK_AUC = 0.85  # no one field of an honest click log comes near this


class Evidence(NamedTuple):
    rows: pd.DataFrame  # the first test rows: label, history_length, popularity and known
    rules: dict[str, float]
    fields: dict[str, float]  # the AUC of each field's click rates in training
    file_order_auc: float | None  # of ID_ORDER, if the order of a file's rows can be its cause
    tied_share: float | None


def report(data: Prepared, scores: NDArray[np.float32]) -> dict[str, Any]:
    rows, rules, fields, file_order_auc, tied_share = evidence(data)
    model = metrics.auc(rows["label"], scores[: len(rows)])
    rule = max(rules, key=lambda name: abs(rules[name] - 0.5))
    best = max(rules[rule], 1 - rules[rule])
    warnings = []
    if file_order_auc is not None:
        warnings.append(
            f"the order of ids predicts the label (AUC {file_order_auc:.3f}), so part of this AUC "
            "may come from how the file was sorted, not from behaviour"
        )
    warnings += [
        f"the field {name} alone scores AUC {auc:.3f}; if it is only known after the click, it "
        "leaks the label, and must be left out"
        for name, auc in fields.items()
        if name not in ("user", "item") and auc > max(_LEAK_AUC, 0.5 + _noise(rows["label"]))
    ]
    if best >= model:
        warnings.append(f'the one-line rule "{rule}" scores {best:.4f}, and the model {model:.4f}')
    return {
        "rows": len(rows),
        "tied_share": tied_share,
        "unknown_share": float(1 - rows["known"].mean()),
        "rules": rules,
        "fields": fields,
        "best_rule": rule,
        "best_rule_auc": best,
        "warnings": warnings,
    }


def _noise(labels: pd.Series) -> float:
    """Three standard errors of an AUC, so that a small test set raises no false alarm."""
    rarer = min((labels == 0).sum(), (labels == 1).sum())
    return 3 * (12 * max(1, rarer)) ** -0.5


@functools.lru_cache(maxsize=1)
def evidence(data: Prepared) -> Evidence:
    """Takes the first shards of each split, which hold a random sample of its users."""
    timeline, targets = _first_rows(data, "test", TEST_ROWS)
    targets = targets.head(TEST_ROWS)
    trained, answers = _first_rows(data, "train", _TRAINING_EVENTS)
    item, size = targets["field/item"].to_numpy(), data.manifest.sizes["item"]

    def counts(rows: pd.DataFrame) -> NDArray[np.intp]:
        return np.where(item == UNKNOWN, 0, np.bincount(rows["field/item"], minlength=size)[item])

    clicks = answers[answers["label"] == 1]
    lasts = clicks.drop_duplicates("owner", keep="last")
    events = pd.concat([trained, lasts])[["owner", "field/item"]].sort_values(
        "owner", kind="stable"
    )
    popularity = counts(events)
    scores = _history_rules(timeline, targets, events.groupby("owner").tail(_STEPS)) | {
        "the item's popularity in training": popularity,
        "the share of the item's training events that were a user's last": counts(lasts)
        / np.maximum(popularity, 1),
        "the candidate is unknown": item == UNKNOWN,
    }
    of_rows = names(data.manifest.features, "item", "candidate", "request")
    click_rates = {name: _click_rates(answers, targets, name) for name in of_rows}
    if not data.manifest.sampled_negatives:
        scores["the item's click rate in training"] = click_rates["item"]

    rows = targets[["label"]].assign(
        history_length=targets["end"] - targets["start"],
        popularity=popularity,
        known=item != UNKNOWN,
    )
    rules = {name: metrics.auc(rows["label"], np.float64(score)) for name, score in scores.items()}
    gaps = trained.groupby("owner")["time"].diff().dropna()
    timed = data.manifest.has_times and not data.manifest.ready_histories and len(gaps)
    return Evidence(
        rows,
        rules,
        {name: metrics.auc(rows["label"], rates) for name, rates in click_rates.items()},
        rules[ID_ORDER] if _is_from_file_order(data, timeline, targets, scores[ID_ORDER]) else None,
        float((gaps == 0).mean()) if timed else None,
    )


def _click_rates(trained: pd.DataFrame, tested: pd.DataFrame, field: str) -> NDArray[np.float64]:
    """For each tested row, the smoothed training click rate of its value of the field."""
    column, overall = f"field/{field}", trained["label"].mean()
    counts = trained.groupby(column)["label"].agg(["sum", "size"])
    rates = (counts["sum"] + overall) / (counts["size"] + 1)
    return tested[column].map(rates).fillna(overall).to_numpy(float)


def _is_from_file_order(
    data: Prepared, timeline: pd.DataFrame, targets: pd.DataFrame, is_above: NDArray[Any]
) -> bool:
    """Ids that rise with time also predict the label, and that is no leak. A file's order can
    matter only where a target shares its timestamp with the behaviour before it."""

    def predicts(chosen: NDArray[np.bool_]) -> bool:
        labels = targets["label"][chosen]
        gap = abs(metrics.auc(labels, is_above[chosen]) - 0.5)
        return labels.nunique() == 2 and gap > max(_ID_ORDER_ALARM, _noise(labels))

    has_history = (targets["end"] > targets["start"]).to_numpy()
    if not predicts(has_history):
        return False
    if not data.manifest.has_times:  # the authors' files, whose ties are in file order
        return True
    last_times = timeline["time"].to_numpy()[targets["end"] - 1]
    is_tied = has_history & (last_times == targets["time"].to_numpy())
    return data.manifest.protocol["ties"] == "file" and predicts(is_tied)


def _first_rows(data: Prepared, split: str, limit: int) -> records.Rows:
    timelines, targets, owners, steps = [], [], 0, 0
    for shard in data.manifest.shards_of(split):
        timeline, rows = records.read_rows(data, shard, raw=split == "test")
        timelines.append(timeline.assign(owner=timeline["owner"] + owners))
        targets.append(
            rows.assign(
                owner=rows["owner"] + owners, start=rows["start"] + steps, end=rows["end"] + steps
            )
        )
        owners, steps = owners + rows["owner"].max() + 1, steps + len(timeline)
        if sum(map(len, itertools.chain(targets, timelines if split == "train" else []))) >= limit:
            break
    return records.Rows(*(pd.concat(parts, ignore_index=True) for parts in (timelines, targets)))


def _history_rules(
    timeline: pd.DataFrame, targets: pd.DataFrame, events: pd.DataFrame
) -> dict[str, Any]:
    rules = {
        ID_ORDER: 'bool_or(t.item > h.item AND step = "end" - 1)',
        "the candidate is in the history": "bool_or(t.item = h.item)",
        "co-occurrence with the history among training users": "sum(together)::BIGINT",
    }
    if "field/category" in targets:
        same = f't."field/category" = h."field/category" AND t."field/category" != {UNKNOWN}'
        rules["the candidate's category is in the history"] = f"bool_or({same})"
    with connect() as db:
        db.register("timeline", timeline.reset_index(names="step"))
        db.register("targets", targets.reset_index(names="number"))
        db.register("events", events.rename(columns={"field/item": "id"}).drop_duplicates())
        found = db.sql(f"""
            WITH steps AS (
                SELECT *, unnest(range(greatest(start, "end" - {_STEPS}), "end")) AS step
                FROM targets),
            needed AS (
                SELECT DISTINCT t."field/item" AS candidate, h."field/item" AS seen
                FROM steps t JOIN timeline h USING (step) WHERE seen != {UNKNOWN}),
            pairs AS (
                SELECT a.id AS candidate, b.id AS seen, count(*) AS together
                FROM events a JOIN events b USING (owner)
                SEMI JOIN needed ON a.id = needed.candidate AND b.id = needed.seen GROUP BY ALL)
            SELECT number, {", ".join(rules.values())}
            FROM steps t JOIN timeline h USING (step)
            LEFT JOIN pairs ON candidate = t."field/item" AND seen = h."field/item"
            GROUP BY number""").df()
    scores = (
        found.astype(float)
        .set_index(found["number"])
        .drop(columns="number")
        .reindex(targets.index)
        .fillna(0)
    )
    return dict(zip(rules, scores.to_numpy(float).T, strict=True))
