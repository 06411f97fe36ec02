"""A prepared data set in words: what was kept and dropped, and a few decoded rows."""

from collections.abc import Sequence

from dien_tf.data.store import records
from dien_tf.data.store.manifest import SPLITS, Manifest, Prepared
from dien_tf.reporting.summary import changing_line


def describe(data: Prepared) -> dict[str, str]:
    manifest = data.manifest
    lines = {
        "data": f"{manifest.name}: {manifest.users:,} users, {manifest.items:,} items, "
        f"{manifest.events:,} events",
        "fields": ", ".join(
            f"{each.name} ({each.scope}, {each.kind}, {manifest.sizes[each.name]:,} embeddings)"
            for each in manifest.features
        ),
    }
    lines |= rows(manifest) | _examples(data)
    return lines | {"fingerprint": manifest.fingerprint, "saved in": data.address}


def rows(manifest: Manifest, splits: Sequence[str] = SPLITS) -> dict[str, str]:
    """What was kept and dropped, and each split's size."""
    dropped = sum(manifest.dropped.values())
    negatives = "impressions, whose non-clicks are the negatives"
    if manifest.sampled_negatives:
        negatives = "clicks or other behaviours only, with sampled negatives"
    lines = {
        **manifest.understood,
        "rows": negatives,
        "input": f"{manifest.events + dropped:,} events = {manifest.events:,} kept + {dropped:,} "
        "dropped" + "".join(f"; {count:,}: {why}" for why, count in manifest.dropped.items()),
    }
    if manifest.joined_clicks:
        lines["joined"] = (
            f"{manifest.joined_clicks:,} clicks, logged as second rows, to their impressions"
        )
    # A field whose only embedding row is the unknown one.
    if empty_fields := [name for name, size in manifest.sizes.items() if size == 1]:
        lines["missing"] = f"training has no {' or '.join(empty_fields)} values to learn from"
    if manifest.changing_fields:
        lines["changing"] = changing_line(manifest.changing_fields)
    if manifest.counting:
        lines["counters"] = ", ".join(manifest.counting.columns)
        if manifest.counting.continued_at is not None:
            lines["counters"] += "; going on from those that the earlier run saved"
    if manifest.without_negative:
        lines["left out"] = f"{manifest.without_negative:,} targets with no other item to sample"
    for split in splits:
        count = manifest.total(split)
        empty = manifest.total(split, "empty_history_rows") / max(count, 1)
        lines[split] = (
            f"{count:,} rows, {manifest.total(split, 'positives'):,} positive, "
            f"{empty:.1%} with no history"
        )
        if split in manifest.starts_shown:
            lines[split] += f", from {manifest.starts_shown[split]}"
    return lines


def _examples(data: Prepared, count: int = 3) -> dict[str, str]:
    if not data.manifest.shards:
        return {}
    timeline, targets = records.read_rows(data, data.manifest.shards[0])
    lines = {}
    for number, row in enumerate(targets.head(count).itertuples(), 1):
        history = timeline["item"][row.start : row.end].tolist()
        lines[f"row {number}"] = (
            f"user {row.user!r}, {len(history)} behaviours ending {history[-3:]}, "
            f"candidate {row.item!r}, label {row.label}"
        )
    return lines
