"""Reads a file's timestamps, and stops where they could be read in two ways."""

import datetime
import functools
import re
import zoneinfo

from dien_tf.core.sql import literal
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError

# Numbers that count from some start of their own, and the milliseconds in each unit.
_UNITS = {"milliseconds": 1, "seconds": 1000, "days": 86_400_000}
_zone_names = functools.cache(zoneinfo.available_timezones)
_YEAR_1000 = -30_610_224_000_000
_LEAST_EPOCH = 1e8  # seconds, in 1973
_COMPACT_DATE = re.compile(r"((19|20)\d\d|[23]\d)(0\d|1[0-2])[0-3]\d(\d\d){0,3}(\.0)?")
_COMPACT_FORMS = ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
_SPREADSHEET_ROUNDED = re.compile(r"\d(\.\d{1,8})?E\+\d+")
_ZONE_ABBREVIATION = r"^(.*\d(?:\s[AP]M)?\s)([A-Za-z]{3,5})(\s\d{4})?$"


def to_milliseconds(text: str, file: TableFile, zone: str) -> str:
    """SQL that is null for text that cannot be read."""
    form = file.table.time_format
    number = f"try_cast({text} AS DOUBLE)"
    if form in _UNITS:
        return f"try_cast({number} * {_UNITS[form]} AS BIGINT)"
    if form == "excel":
        elapsed = f"to_milliseconds(try_cast({number} * {_UNITS['days']} AS BIGINT))"
        return f"epoch_ms(try((TIMESTAMP '1899-12-30' + {elapsed})::TIMESTAMPTZ))"
    if form:
        text = _with_offset(text, zone) if "%Z" in form else text
        time = f"epoch_ms(try_strptime({text}, {literal(form)})::TIMESTAMPTZ)"
        # %Y would take 24 for the year 24.
        return f"nullif(greatest({time}, {_YEAR_1000}), {_YEAR_1000})"
    # What most files hold is tried first, because the patterns of the last case are slow.
    tidied = (
        f"regexp_replace({text}, '(:\\d\\d(\\.\\d+)?) ?(Z|[-+]\\d\\d:?\\d*)( \\w+)?$', '\\1\\3')"
    )
    return f"""CASE WHEN {number} IS NOT NULL THEN epoch_to_ms({number})
        WHEN {text}[-1] BETWEEN '0' AND '9' OR ends_with({text}, 'Z')
            THEN coalesce(iso_to_ms({text}), iso_to_ms({tidied}))
        ELSE iso_to_ms({_with_offset(tidied, zone)}) END"""


def _with_offset(text: str, zone: str) -> str:
    """BST is British to some and Bangladeshi to others, so only the time zone's own are read."""
    offsets = {"UTC": "+00:00", "GMT": "+00:00"}
    for month in (1, 7):
        moment = datetime.datetime(2025, month, 1, tzinfo=zoneinfo.ZoneInfo(_known_name(zone)))
        offsets.setdefault(moment.tzname() or "", moment.isoformat()[-6:])
    pattern = literal(_ZONE_ABBREVIATION)
    cases = " ".join(
        f"WHEN {literal(name)} THEN regexp_replace({text}, {pattern}, '\\1GMT{offset}\\3')"
        for name, offset in offsets.items()
        if name
    )
    message = "a time zone's abbreviation is ambiguous; give the zone that it belongs to, as in "
    message += "--time_zone=Europe/London for BST; the timestamp is "
    return f"""CASE upper(regexp_extract({text}, {pattern}, 2)) WHEN '' THEN {text} {cases}
        ELSE error({literal(message)} || left({text}, 60)) END"""


def _known_name(zone: str) -> str:
    """DuckDB takes a name in any letter case, and a few that Python lacks."""
    names = {name.lower(): name for name in _zone_names()}
    return names.get(zone.lower(), "UTC")


def check(file: TableFile, text: str, zone: str) -> str | None:
    """Looks at the first rows. It raises if their times cannot be read, or are ambiguous.

    If they can be put in order but are no dates, it returns the message for when dates are needed.
    """
    if file.type_of("timestamp") == "FLOAT":
        raise DienError(f"{file.path}: as 32-bit floats, its timestamps have lost digits")
    rows = file.sample(text, to_milliseconds(text, file, zone))
    texts = [str(text) for text, _ in rows if text is not None]
    if not texts:
        return None
    if any(_SPREADSHEET_ROUNDED.fullmatch(text) for text in texts):
        raise DienError(
            f"{file.path}: its timestamps have lost digits, as in {texts[0]}; "
            "export them again as text or as whole numbers"
        )
    times = [time for _, time in rows if isinstance(time, int)]
    if not times:
        raise DienError(form_needed(file, texts[0]))
    if file.table.time_format:
        return None
    if all(_COMPACT_DATE.fullmatch(text) for text in texts):
        raise DienError(form_needed(file, texts[0]))
    return form_needed(file, texts[0]) if max(times) < 1000 * _LEAST_EPOCH else None


def form_needed(file: TableFile, example: str) -> str:
    table = file.table
    expected = table.time_format or "ISO 8601 or plainly an epoch time"
    if re.fullmatch(r"[-\d. ]+", example) and "-" not in example[1:]:
        fitting = (
            form
            for form in (*_COMPACT_FORMS, *(form.replace("%Y", "%y") for form in _COMPACT_FORMS))
            if _is_recent_date(example, form)
        )
        forms = f"{table.advice('time_format', next(fitting, 'excel'))}, "
        forms += "or another form for strptime, or seconds or days"
    else:
        year = "%Y" if re.search(r"\d{4}", example) else "%y"
        forms = f"{table.advice('time_format', f'%d/%m/{year} %H:%M:%S')} (day first), "
        forms += f"or '%m/%d/{year} %I:%M:%S %p' (month first)"
    return (
        f"{file.path}: the timestamp {example[:40]!r} is not {expected}; give its form, as in "
        f"{forms}; or name another column with {table.column_advice('timestamp', 'NAME')}"
    )


def _is_recent_date(text: str, form: str) -> bool:
    try:
        date = datetime.datetime.strptime(text, form)
    except ValueError:
        return False
    return date.strftime(form) == text and 1970 <= date.year < 2050
