"""Puts values and names into SQL, where they stay what they are whatever text they hold."""


def literal(value: object) -> str:
    """Of None, a boolean, a number, a text, or a list or dict of those."""
    if isinstance(value, str):
        pieces = ("'" + piece.replace("'", "''") + "'" for piece in value.split("\0"))
        return " || chr(0) || ".join(pieces)
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    return "NULL" if value is None else repr(value)


def quoted(*names: str) -> str:
    """A column's name, or a list of them."""
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)
