"""The errors and warnings whose cause is the user's input or machine."""

from collections.abc import Collection


class DienError(Exception):
    """Something the user can put right. The message is one line that names the cause."""


class InvalidOption(DienError, ValueError):
    """An argument or flag has a value that cannot be used."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InvalidOption(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


class Interrupted(KeyboardInterrupt):
    """Training saved its checkpoint and stopped, because of the signal with this number."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"stopped and saved at step {step}; run the same command to resume")
        self.signal_number = signal_number


def listed(names: list[str], most: int = 20) -> str:
    """Names for a message, which must stay short however many they are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
