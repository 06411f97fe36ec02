"""The spec, which says what a log's files and columns mean. See docs/logs.md."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec

from dien_tf.config import QUOTES, FileOptions, SourceOptions
from dien_tf.errors import DienError, InvalidOption, check_choice
from dien_tf.features import Feature, Text, kind_named
from dien_tf.features.feature import Scope

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("built_in/*.toml"))}
SUFFIXES = (".toml", ".spec")  # the second is JSON, and holds a spec that was given as a dict
ROLES = ("user", "item", "timestamp", "label", "behaviour", "request")
# The pipeline's own columns lie beside the fields.
_RESERVED = {*ROLES[2:], "time", "target", "file_order", "in_history", "since", "cutoff", "is_test"}
_RESERVED |= {"true_probability", "user_hash", "event_hash", "tie", "split", "period", "part"}
_RESERVED |= {"owner", "start", "end", "step", "seed", "targets", "events", "rowid"}
_RESERVED |= {"behaviours", "trust", "last_order", "dropped", "history", "candidates", "score"}
_RESERVED |= {"label_number", "given_split", "is_blank", "is_copy", "behaviour_kind", "row_weight"}
WAS_CLICKED = Feature("was_clicked", "behaviour", options={"min_count": 1})
_LONGEST_DELIMITER = 4


class Strict(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Table(Strict):
    """Files of rows, and how to read them. Its keys are those of FileOptions."""

    section: ClassVar[str | None] = None  # where a spec has it, if no flag reaches it
    files: str | list[str]
    columns: dict[str, str] = {}  # our name -> the files', or "" if they have no such column
    header: list[str] | None = None  # for files that have none
    encoding: str = "utf-8"
    delimiter: str | None = None
    quotes: str = "check"
    separator: str | None = None
    label_threshold: float | None = None
    click_values: list[str] | None = None
    time_format: str | None = None

    def check(self) -> None:
        check_choice("quotes", self.quotes, QUOTES)
        delimiter = self.delimiter or ","
        too_long = delimiter != "space" and len(delimiter.encode()) > _LONGEST_DELIMITER
        if too_long or set(delimiter) & set('"\r\n'):
            raise InvalidOption(
                f"delimiter must be tab, space, or up to {_LONGEST_DELIMITER} characters that are "
                f"not quotes or line ends, not {delimiter!r}"
            )

    def advice(self, key: str, value: str | list[str]) -> str:
        """How the user sets a key for these files."""
        if self.section:
            return f"`{key} = {json.dumps(value, ensure_ascii=False)}` in {self.section}"
        return f"--{key}={shlex.quote(value if isinstance(value, str) else ','.join(value))}"

    def column_advice(self, ours: str, theirs: str) -> str:
        if self.section:
            pair = f"{ours} = {json.dumps(theirs, ensure_ascii=False)}"
            return f"`columns = {{ {pair} }}` in {self.section}"
        # A second --columns replaces the first, so the advice repeats what is mapped already.
        return self.advice(
            "columns", [f"{o}={t}" for o, t in (self.columns | {ours: theirs}).items()]
        )


class Events(Table):
    valid_files: str | list[str] | None = None
    test_files: str | list[str] | None = None


class Behaviours(Table):
    section = "[behaviours]"


class SideTable(Table, kw_only=True):
    section = "its [[tables]] entry"
    on: str
    arrays: dict[str, str] = {}  # a column's name -> a .npy file with a row for each of the table's


# A kind's name, or a table of `kind` and that kind's options.
Fields = dict[str, str | dict[str, Any]]


class Spec(Strict):
    events: Events
    behaviours: Behaviours | None = None
    tables: list[SideTable] = []
    item_fields: Fields = {}
    behaviour_fields: Fields = {}
    candidate_fields: Fields = {}
    user_fields: Fields = {}
    context_fields: Fields = {}
    non_clicks_in_history: bool = False
    counters: list[Annotated[list[str], msgspec.Meta(min_length=1)]] = []
    targets: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    time_zone: str = "UTC"
    start: str | int | None = None
    end: str | int | None = None
    delay_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 0
    max_dropped: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.05
    join_clicks: bool | None = None  # by default, the log decides
    origin: str = ""  # where the files come from, for the message when they are missing

    def features(self) -> tuple[Feature, ...]:
        """Each has only the options that the spec gives."""
        tables: list[tuple[Scope, Fields]] = [
            ("item", {"item": "categorical", **self.item_fields}),
            ("request", self.user_fields),
            ("request", self.context_fields),
            ("candidate", self.candidate_fields),
            ("behaviour", self.behaviour_fields),
        ]
        # The log adds WAS_CLICKED itself. It is here only so that no field takes its name.
        features = {WAS_CLICKED.name: WAS_CLICKED} if self.non_clicks_in_history else {}
        for scope, fields in tables:
            for name, given in fields.items():
                _check_name(name, scope, is_taken=name in features)
                features[name] = _feature(name, scope, given)
        return tuple(feature for feature in features.values() if feature is not WAS_CLICKED)


def _feature(name: str, scope: Scope, given: str | dict[str, Any]) -> Feature:
    options = {"kind": given} if isinstance(given, str) else dict(given)
    kind = kind_named(str(options.pop("kind", "")), f"the kind of the field {name}")
    _check_keys(options, ("kind", *kind.options_type.__struct_fields__), f"the field {name}")
    try:
        kind.resolved(options)
    except msgspec.ValidationError as error:
        raise DienError(f"the field {name}: {error}") from error
    if name in ("user", "item") and (not issubclass(kind, Text) or kind.number_count):
        raise DienError(f"{name} must be categorical or hashed, not {kind.name}")
    is_attribute = scope == "item" and name != "item"
    return Feature(name, scope, kind.name, options, stored_by="item" if is_attribute else None)


def _check_name(name: str, scope: Scope, is_taken: bool) -> None:
    if name == "user" and scope != "request":
        raise DienError("user belongs in [user_fields]")
    is_reserved = name in _RESERVED and (name, scope) != ("behaviour", "behaviour")
    has_prefix = name.startswith(("history_", "candidate_"))
    if not re.fullmatch("[a-z][a-z0-9_]*", name) or is_reserved or has_prefix or is_taken:
        raise DienError(
            f"a field cannot be called {name!r}; give it a new name in a to z, 0 to 9 and _, "
            "and map that to its column under `columns`"
        )


def read(path: Path, options: SourceOptions) -> Spec:
    decode = msgspec.json.decode if path.suffix == ".spec" else msgspec.toml.decode
    try:
        content = msgspec.to_builtins(decode(path.read_text(encoding="utf-8-sig")))
        _check_sections(content)
        spec = msgspec.convert(content, Spec)  # dates have become ISO text
        spec.features()
        return with_flags(spec, options)
    except (msgspec.MsgspecError, UnicodeDecodeError, DienError) as error:
        where = "the spec" if path.suffix == ".spec" else path
        raise DienError(f"{where}: {str(error).replace('`$.', '`')}") from error


def _check_sections(content: dict[str, Any]) -> None:
    """msgspec would refuse the same keys, but without naming the valid ones."""
    _check_keys(content, Spec.__struct_fields__, "a spec")
    _check_keys(content.get("events"), Events.__struct_fields__, "[events]")
    _check_keys(content.get("behaviours"), Behaviours.__struct_fields__, "[behaviours]")
    tables = content.get("tables")
    for table in tables if isinstance(tables, list) else []:
        _check_keys(table, SideTable.__struct_fields__, "[[tables]]")


def _check_keys(given: object, valid: tuple[str, ...], where: str) -> None:
    if isinstance(given, dict) and (unknown := [key for key in given if key not in valid]):
        raise DienError(f"{where} has no key `{unknown[0]}`; the valid ones are {', '.join(valid)}")


def of_file(files: str, options: SourceOptions) -> Spec:
    return with_flags(Spec(events=Events(files=files)), options)


def apply_flags(table: Table, options: FileOptions) -> Table:
    for pair in options.columns:
        ours, separator, theirs = pair.partition("=")
        if not separator:
            raise InvalidOption(f"columns must be pairs such as user=visitor, not {pair!r}")
        table.columns[ours.strip()] = theirs
    table.header = list(options.header) or table.header
    table.click_values = list(options.click_values) or table.click_values
    _copy_given(options, table, ["encoding", "delimiter", "quotes", "separator", "label_threshold"])
    table.check()
    return table


def with_flags(spec: Spec, options: SourceOptions) -> Spec:
    apply_flags(spec.events, options)
    _copy_given(options, spec.events, ["time_format", "valid_files", "test_files"])
    _copy_given(options, spec, ["time_zone", "max_dropped", "join_clicks", "start", "end"])
    for table in filter(None, [spec.behaviours, *spec.tables]):
        table.check()
    return spec


def _copy_given(options: FileOptions, target: Strict, names: list[str]) -> None:
    for name in names:
        if (value := getattr(options, name)) is not None:
            setattr(target, name, value)
