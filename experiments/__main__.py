"""`dien NAME` is `python -m experiments.NAME`."""

import runpy
import sys

COMMANDS = ("run", "prepare", "table", "evaluate", "explain", "predict", "export")


def main() -> None:
    name = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    usage = f"usage: dien {{{','.join(COMMANDS)}}} [--help | flags]"
    if name in COMMANDS:
        runpy.run_module(f"experiments.{name}", run_name="__main__", alter_sys=True)
    elif name in ("-h", "--help"):
        print(usage)
    else:
        sys.exit(f"error: there is no command {name!r}; {usage}")


if __name__ == "__main__":
    main()
