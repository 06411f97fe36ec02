"""SQL that reads a number or a list from a cell's text."""

from dien_tf.core.sql import literal

MISSING_WORDS = ("null", "nan", "na", "n/a", "#n/a", "<na>", "none", "\\n")
_NO_LIST = ("NA", "NULL", "null", "\\N", "nan", "None", "<NA>")
# As Python, NumPy, R and PostgreSQL print a list.
_PRINTED = r"\[[^\[\]]*\]|\((|[^|]*,[^|]*)\)|c\([^()]*\)|\{[^{}]*\}"


def number(text: str, name: str) -> str:
    message = f"{name} must be a number such as 1234.5, not "
    return f"""CASE WHEN isfinite(try_cast({text} AS FLOAT)) THEN try_cast({text} AS FLOAT)
        WHEN {text} IS NULL OR lower({text}) IN {literal(list(MISSING_WORDS))} THEN NULL
        ELSE error({literal(message)} || left({text}, 40)) END"""


def entries(text: str, separator: str) -> str:
    """A list's entries, from JSON, from Python's or NumPy's printing, or from joined text."""
    bracketed = f"regexp_replace({text}, '^c?[(\\[{{](.*)[)\\]}}]$', '\\1', 's')"
    inner = f"regexp_replace({bracketed}, 'np\\.\\w+\\(([^)]*)\\)', '\\1', 'g')"
    words = literal(r"""'[^']*'|"[^"]*"|\S+""")
    printed = f"""CASE
        WHEN regexp_matches({inner}, '(^|\\s)\\.\\.\\.[\\s,]')
            THEN error('a list was cut short when it was printed: ' || left({text}, 40))
        WHEN contains({text}, ',') THEN ('[' || rtrim({inner}, ',') || ']')::VARCHAR[]
        ELSE [trim(word, '''"') FOR word IN regexp_extract_all({inner}, {words})] END"""
    found = f"""CASE
        WHEN {text} IS NULL OR {text} IN {literal(_NO_LIST)} THEN []::VARCHAR[]
        WHEN left({text}, 1) NOT IN ('[', '(', '{{') AND NOT starts_with({text}, 'c(')
            THEN string_split({text}, {literal(separator)})
        WHEN regexp_matches({text}, '^\\[?\\s*\\{{"[^"]*"\\s*:')
            THEN error('a list must hold plain values, not records as in ' || left({text}, 40))
        WHEN starts_with({text}, '[') AND json_valid({text}) THEN {text} ->> '$[*]'
        WHEN regexp_full_match({text}, {literal(_PRINTED)})
            THEN [if(word IN ('nan', 'None'), NULL, word) FOR word IN {printed}]
        ELSE string_split({text}, {literal(separator)}) END"""
    return f"[if(piece = 'NaN', NULL, nullif(trim(piece), '')) FOR piece IN {found}]"
