"""The flags that set a table's runs apart from their preset."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from dien_tf.config import Config

_SET_FOR_EACH_RUN = ("model", "out")


def differing_flags(configs: Sequence[Mapping[str, Any]]) -> str:
    """The preset, then each option that is not as it would be if left out.

    `configs` are the runs' own, in the order of their seeds. They can differ among themselves: a
    table may be resumed with another kernel, for example.
    """
    preset, protocol, first_seed = (configs[0][name] for name in ("preset", "protocol", "seed"))
    of_preset = Config.from_options({"preset": preset}).as_options()
    of_protocol = Config.from_options({"preset": preset, "protocol": protocol}).as_options()
    flags = [_flag("preset", preset)]
    for config in configs:
        for name, value in {**config, "seed": first_seed}.items():
            flag = _flag(name, value)
            is_default = (
                flag == _flag(name, of_preset.get(name)) == _flag(name, of_protocol.get(name))
            )
            if not is_default and name not in _SET_FOR_EACH_RUN and flag not in flags:
                flags.append(flag)
    return " ".join(flags)


def _flag(name: str, value: object) -> str:
    if isinstance(value, list | tuple):
        text = ",".join(map(str, value))
    elif isinstance(value, bool):
        text = str(value).lower()
    else:
        text = str(value)
    return f"--{name}={shlex.quote(text)}"
