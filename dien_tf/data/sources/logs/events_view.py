"""Makes the view `events`, which `Source.load` describes, from `raw` and the side tables."""

import duckdb

from dien_tf.core.sql import quoted
from dien_tf.data.sources.logs import ready_histories
from dien_tf.data.sources.logs.layout import Layout
from dien_tf.data.sources.logs.side_tables import SideTables
from dien_tf.data.sources.specs import WAS_CLICKED, Spec


def create(
    db: duckdb.DuckDBPyConnection,
    spec: Spec,
    layout: Layout,
    sides: SideTables,
    has_own_split: bool,
) -> None:
    wanted = dict.fromkeys(["user", *(feature.name for feature in layout.features)])
    columns = [f"{sides.value(name)} AS {quoted(name)}" for name in wanted]
    columns += ["raw.time", "label", "target", "raw.rowid AS file_order"]
    is_past_click = "raw.in_history AND label = 1"
    if spec.non_clicks_in_history:
        # A joined impression enters as what it was then, a non-click, and its click later.
        # Leaving it out until the click would tell the rows between that one is coming.
        columns += [
            f"if({is_past_click}, '1', '0') AS {WAS_CLICKED.name}",
            "NOT raw.in_history AS is_copy",
            "true AS in_history",
        ]
    else:
        columns.append(f"{is_past_click} AS in_history")
    if layout.has_requests:
        columns.append("raw.request")
    if layout.has_weights:
        columns.append("row_weight")
    if "_shown_time" in db.table("raw").columns:
        columns.append("_shown_time")
    if has_own_split:
        columns.append("given_split")

    joins, request_time = sides.joins, "raw.time"
    if layout.has_requests:
        joins += """ LEFT JOIN (
            SELECT "user", request, min(time) AS time FROM raw
            WHERE dropped IS NULL AND request IS NOT NULL GROUP BY ALL) pages
            ON raw."user" = pages."user" AND raw.request = pages.request"""
        request_time = "coalesce(pages.time, raw.time)"
        columns.append(f"{request_time} AS _request_time")
    known_before = f"{request_time} - {round(spec.delay_seconds * 1000)}"
    if spec.delay_seconds:
        columns.append(f"{known_before} AS _known_before")
    if layout.histories:
        columns += ready_histories.COLUMNS
    # A behaviour log may hold the target itself, so a tie with the target must stay out.
    elif layout.has_requests or spec.delay_seconds or spec.behaviours:
        columns.append(f"{known_before} AS cutoff")
    db.execute(f"""
        CREATE VIEW events AS SELECT {", ".join(columns)} FROM raw {joins} WHERE dropped IS NULL""")
