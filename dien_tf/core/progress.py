"""Progress bars, shown on terminals and in notebooks."""

import sys
from typing import Any

from tqdm.auto import tqdm


def progress_bar(description: str, total: int | None, unit: str, initial: int = 0) -> Any:
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=unit,
        unit_scale=True,
        leave=False,
        disable=not (sys.stderr.isatty() or "ipykernel" in sys.modules),
    )
