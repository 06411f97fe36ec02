"""The spec file, which says what a log's files and columns mean. See docs/logs.md."""

import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from dien_tf.config import FileOptions, SourceOptions
from dien_tf.data.fields import Field
from dien_tf.errors import DienError, InvalidOption

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parents[1].glob("specs/*.toml"))}
ROLES = ("user", "item", "timestamp", "label", "behaviour", "request")
# The pipeline's own columns lie beside the fields.
_RESERVED = {*ROLES[2:], "time", "target", "file_order", "in_history", "since", "cutoff", "is_test"}
_RESERVED |= {"true_probability", "user_hash", "event_hash", "tie", "split", "period", "part"}
_RESERVED |= {"owner", "start", "end", "step", "seed", "slot", "day", "targets", "events", "rowid"}
_RESERVED |= {"behaviours", "trust", "last_order", "dropped", "history", "candidates", "score"}
_DEFAULT_BUCKETS = {"categorical": 0, "numeric": 32, "hashed": 1_000_000}
Kind = Literal["categorical", "numeric", "hashed"]


class Strict(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Table(Strict):
    files: str | list[str]
    columns: dict[str, str] = {}  # our name -> the files'
    header: list[str] | None = None  # for files that have none
    encoding: str = "utf-8"
    time_format: str | None = None


class SideTable(Table, kw_only=True):
    on: str


class Sized(Strict):
    kind: Kind
    buckets: Annotated[int, msgspec.Meta(ge=1, le=2**30)] | None = None


class Spec(Strict):
    events: Table
    behaviours: Table | None = None
    tables: list[SideTable] = []
    item_fields: dict[str, Kind | Sized] = {}
    user_fields: dict[str, Kind | Sized] = {}
    context_fields: dict[str, Kind | Sized] = {}
    targets: list[str] | None = None
    time_zone: str = "UTC"
    start: str | int | None = None
    end: str | int | None = None
    delay_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 0
    max_dropped: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.05
    join_clicks: bool | None = None  # by default, the log decides
    origin: str = ""  # where the files come from, for the message when they are missing

    def fields(self) -> tuple[Field, ...]:
        items: dict[str, Kind | Sized] = {"item": "categorical", **self.item_fields}
        groups = [("item", items), ("context", self.user_fields), ("context", self.context_fields)]
        fields: dict[str, Field] = {}
        for role, group in groups:
            for name, given in group.items():
                sized = Sized(kind=given) if isinstance(given, str) else given
                _check_field(name, role, sized.kind, taken=name in fields)
                fields[name] = Field(
                    name, role, sized.kind, sized.buckets or _DEFAULT_BUCKETS[sized.kind]
                )
        return tuple(fields.values())


def _check_field(name: str, role: str, kind: str, taken: bool) -> None:
    if (
        not re.fullmatch("[a-z][a-z0-9_]*", name)
        or name in _RESERVED
        or name.startswith(("history_", "candidate_"))
        or taken
    ):
        raise DienError(
            f"a field cannot be called {name!r}; give it a new name in a to z, 0 to 9 and _, "
            "and map that to its column under `columns`"
        )
    if name in ROLES and (kind == "numeric" or (name, role) == ("user", "item")):
        raise DienError(f"{name} cannot be a {kind} {role} field")


def read(path: Path, options: SourceOptions) -> Spec:
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = msgspec.to_builtins(msgspec.toml.decode(text))  # dates become ISO text
        return _with_flags(msgspec.convert(content, Spec), options)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise DienError(f"{path}: {error}") from error


def of_file(files: str, options: SourceOptions) -> Spec:
    return _with_flags(Spec(events=Table(files=files)), options)


def apply_flags(table: Table, options: FileOptions) -> Table:
    for pair in options.columns:
        ours, separator, theirs = pair.partition("=")
        if not separator:
            raise InvalidOption(f"columns must be pairs such as user=visitor, not {pair!r}")
        table.columns[ours.strip()] = theirs
    table.header = list(options.header) or table.header
    table.encoding = options.encoding or table.encoding
    return table


def _with_flags(spec: Spec, options: SourceOptions) -> Spec:
    apply_flags(spec.events, options)
    spec.events.time_format = options.time_format or spec.events.time_format
    spec.time_zone = options.time_zone or spec.time_zone
    if options.max_dropped is not None:
        spec.max_dropped = options.max_dropped
    if options.join_clicks is not None:
        spec.join_clicks = options.join_clicks
    return spec
