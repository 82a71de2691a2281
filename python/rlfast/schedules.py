"""Settings that change as training goes on."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from rlfast import _checks as check
from rlfast._settings import Settings


@dataclass(frozen=True)
class Decay(Settings):
    """Stays at `start` for `delay` environment steps, goes to `end` over the next `steps`, and stays there.

    What changes at a steady pace is the value (`"linear"`), its logarithm (`"exponential"`) or its reciprocal
    (`"inverse"`).
    """

    start: float
    end: float
    steps: int
    _: KW_ONLY
    delay: int = 0
    shape: str = "linear"

    def __post_init__(self) -> None:
        self._check("start", check.number, 0)
        self._check("end", check.number, 0)
        self._check("steps", check.count)
        self._check("delay", check.count, 0)
        self._check("shape", check.choice, ("linear", "exponential", "inverse"))
        if self.shape != "linear" and min(self.start, self.end) == 0:
            raise ValueError(f"an {self.shape} Decay never reaches 0: give a positive start and end, or shape='linear'")


def check_schedule(name: str, value: object, check_value: Callable[[str, object], float]) -> float | Decay:
    """Check a setting that is a number or a `Decay` between two such numbers."""
    if not isinstance(value, Decay):
        return check_value(name, value)
    check_value(name, max(value.start, value.end))
    return value
