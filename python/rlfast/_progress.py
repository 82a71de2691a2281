"""The progress bar of long calls."""

import sys
import time
from typing import Any

from rlfast import _checks as check

_DELAY = 0.5


class Progress:
    """A bar that `wanted=None` shows after a moment, on a terminal or in a notebook."""

    def __init__(self, wanted: bool | None, total: int | None, unit: str) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted = watched if wanted is None else check.flag("progress", wanted)
        self._due = time.monotonic() + (_DELAY if wanted is None else 0)
        self._total, self._unit = total, unit
        self._bar: Any = None

    def show(self, done: int, mean_return: float | None = None) -> None:
        if not self._wanted or time.monotonic() < self._due:
            return
        done = min(done, self._total or done)
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._total, initial=done, unit=f" {self._unit}", unit_scale=True)
        if mean_return is not None:
            self._bar.set_postfix_str(f"mean return {mean_return:.5g}", refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
