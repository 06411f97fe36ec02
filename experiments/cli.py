"""Turns option classes into absl flags, and errors into one line and a status."""

import dataclasses
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from absl import app, flags

from dien_tf.errors import DienError, Interrupted
from dien_tf.options import REQUIRED, Options, value_type

_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
}


def main(
    call: Callable[..., object], *groups: type[Options], required: Sequence[str] = ()
) -> NoReturn:
    """Prints what `call` returns for the flags that were given."""
    fields = [field for group in groups for field in dataclasses.fields(group)]
    for field in fields:
        _define_flag(field)
    flags.mark_flags_as_required(list(required))

    def run(_: object) -> None:
        _show_messages()
        signal.signal(signal.SIGTERM, _terminate)
        given = (flags.FLAGS[field.name] for field in fields)
        try:
            print(call(**{flag.name: flag.value for flag in given if flag.present}))
        except (DienError, OSError) as error:
            _exit(f"error: {error}", 1)
        except Interrupted as stop:
            _exit(str(stop), 128 + stop.signal_number)
        except KeyboardInterrupt:
            _exit("stopped", 128 + signal.SIGINT)
        _leave(0)

    app.run(run, flags_parser=_parse)


def _define_flag(field: dataclasses.Field[Any]) -> None:
    default, text = field.default, field.metadata["help"]
    if choices := field.metadata["choices"]:
        text = f"<{'|'.join(choices)}>: {text}"
    if default is REQUIRED:
        default = None
        text += " Required."
    elif isinstance(default, tuple):
        default = list(default)
    # absl's --help lists the flags of the main module, which it knows by this name.
    _DEFINERS[value_type(field)](field.name, default, text, module_name=sys.argv[0])


def _terminate(number: int, frame: object) -> NoReturn:
    """Unwinds, so that a table's processes stop and drafts are removed."""
    _exit("stopped", 128 + number)


def _parse(argv: list[str]) -> None:
    try:
        extra = flags.FLAGS(argv)[1:]
    except flags.Error as error:
        _exit(f"error: {error}", 2)
    except SystemExit:  # absl has shown the help, and would call that a failure
        sys.exit(0)
    if extra:
        _exit(f"error: {extra[0]!r} is not a flag; flags look like --name=value", 2)


def _show_messages() -> None:
    log = logging.getLogger("dien_tf")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.getLogger().setLevel(logging.ERROR)
    logging.getLogger("absl").addFilter(lambda record: record.levelno >= logging.ERROR)


def _exit(message: str, status: int) -> NoReturn:
    print(" ".join(message.splitlines()), file=sys.stderr)
    _leave(status)


def _leave(status: int) -> NoReturn:
    if "tensorflow_io" in sys.modules:  # its S3 client aborts the process on an ordinary exit
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
