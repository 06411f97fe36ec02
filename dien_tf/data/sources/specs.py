"""The spec, which says what a log's files and columns mean. See docs/logs.md."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec

from dien_tf.config import QUOTES, FileOptions, SourceOptions
from dien_tf.errors import DienError, InvalidOption, check_choice
from dien_tf.features.fields import Field

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("built_in/*.toml"))}
SUFFIXES = (".toml", ".spec")  # the second is JSON, and holds a spec that was given as a dict
ROLES = ("user", "item", "timestamp", "label", "behaviour", "request")
# The pipeline's own columns lie beside the fields.
_RESERVED = {*ROLES[2:], "time", "target", "file_order", "in_history", "since", "cutoff", "is_test"}
_RESERVED |= {"true_probability", "user_hash", "event_hash", "tie", "split", "period", "part"}
_RESERVED |= {"owner", "start", "end", "step", "seed", "slot", "day", "targets", "events", "rowid"}
_RESERVED |= {"behaviours", "trust", "last_order", "dropped", "history", "candidates", "score"}
_RESERVED |= {"label_number", "given_split", "is_blank", "is_copy"}
_DEFAULT_BUCKETS = {"categorical": 0, "numeric": 32, "hashed": 1_000_000}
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


class Sized(Strict):
    kind: str
    buckets: Annotated[int, msgspec.Meta(ge=1, le=2**30)] | None = None


class Spec(Strict):
    events: Events
    behaviours: Behaviours | None = None
    tables: list[SideTable] = []
    item_fields: dict[str, str | Sized] = {}
    user_fields: dict[str, str | Sized] = {}
    context_fields: dict[str, str | Sized] = {}
    targets: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    time_zone: str = "UTC"
    start: str | int | None = None
    end: str | int | None = None
    delay_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 0
    max_dropped: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.05
    join_clicks: bool | None = None  # by default, the log decides
    origin: str = ""  # where the files come from, for the message when they are missing

    def fields(self) -> tuple[Field, ...]:
        items: dict[str, str | Sized] = {"item": "categorical", **self.item_fields}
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
    check_choice(f"the kind of the field {name}", kind, _DEFAULT_BUCKETS)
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
    decode = msgspec.json.decode if path.suffix == ".spec" else msgspec.toml.decode
    try:
        content = msgspec.to_builtins(decode(path.read_text(encoding="utf-8-sig")))
        _check_keys(content)
        spec = msgspec.convert(content, Spec)  # dates have become ISO text
        spec.fields()
        return _with_flags(spec, options)
    except (msgspec.MsgspecError, UnicodeDecodeError, DienError) as error:
        where = "the spec" if path.suffix == ".spec" else path
        raise DienError(f"{where}: {str(error).replace('`$.', '`')}") from error


def _check_keys(content: dict[str, Any]) -> None:
    """msgspec would refuse the same, but without the valid keys or a field's name."""

    def check(given: object, kind: type[Strict], where: str) -> None:
        valid = kind.__struct_fields__
        if isinstance(given, dict) and (unknown := [key for key in given if key not in valid]):
            raise DienError(
                f"{where} has no key `{unknown[0]}`; the valid ones are {', '.join(valid)}"
            )

    check(content, Spec, "a spec")
    check(content.get("events"), Events, "[events]")
    check(content.get("behaviours"), Behaviours, "[behaviours]")
    tables = content.get("tables")
    for table in tables if isinstance(tables, list) else []:
        check(table, SideTable, "[[tables]]")
    for group in (value for key, value in content.items() if key.endswith("_fields")):
        for name, given in group.items() if isinstance(group, dict) else []:
            check(given, Sized, f"the field {name}")
            try:
                msgspec.convert(given, str | Sized)
            except msgspec.ValidationError as error:
                raise DienError(f"the field {name}: {error}") from error


def of_file(files: str, options: SourceOptions) -> Spec:
    return _with_flags(Spec(events=Events(files=files)), options)


def apply_flags(table: Table, options: FileOptions) -> Table:
    for pair in options.columns:
        ours, separator, theirs = pair.partition("=")
        if not separator:
            raise InvalidOption(f"columns must be pairs such as user=visitor, not {pair!r}")
        table.columns[ours.strip()] = theirs
    table.header = list(options.header) or table.header
    _copy_given(options, table, ["encoding", "delimiter", "quotes", "separator", "label_threshold"])
    table.check()
    return table


def _with_flags(spec: Spec, options: SourceOptions) -> Spec:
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
