"""Checks of single arguments. Each returns the value in its plain form, or raises an error that names it."""

import math
import os
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from rlfast._native import core

Array: TypeAlias = NDArray[Any]
Scalar = TypeVar("Scalar", bound=np.generic)

LARGEST_COUNT = 2**62
_MOST_THREADS = 1024


def _real(name: str, value: Any) -> Any:
    if type(value) is float:
        return value
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return value


def count(name: str, value: object, low: int = 1, high: float = LARGEST_COUNT) -> int:
    """A whole number in a range; `5e6` will do."""
    if type(value) is int and low <= value <= high:
        return value
    real = _real(name, value)
    if not low <= real <= high or real % 1 != 0:
        limit = "" if high == math.inf or (real <= high == LARGEST_COUNT) else f" and at most {high}"
        raise ValueError(f"{name} must be a whole number of at least {low}{limit}, not {value!r}")
    return int(real)


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number in a closed range."""
    real = _real(name, value)
    if not abs(real) < 1e308:
        raise ValueError(f"{name} must be finite, not {value!r}")
    if not low <= real <= high:
        wanted = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {wanted}, not {value!r}")
    return float(real)


def positive(name: str, value: object) -> float:
    """A finite number above zero."""
    if number(name, value) <= 0:
        raise ValueError(f"{name} must be positive, not {value!r}")
    return number(name, value)


def fraction(name: str, value: object) -> float:
    """A number from 0 to 1."""
    return number(name, value, 0, 1)


def flag(name: str, value: object) -> bool:
    """True or False."""
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    """One of some words, in any letter case and with hyphens, spaces or underscores."""

    def letters(word: str) -> str:
        return "".join(filter(str.isalnum, word.lower()))

    for option in options:
        if isinstance(value, str) and letters(value) == letters(option):
            return option
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")


def array(name: str, value: object, dtype: type[Scalar], shape: tuple[int, ...] | None = None) -> NDArray[Scalar]:
    """A finite, C-contiguous array of bool, int64, float32 or float64. It may share memory with `value`."""
    result = core.checked(name, value, np.dtype(dtype))
    if shape is not None and result.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {result.shape}")
    return result


def frozen(
    name: str, value: object, dtype: type[Scalar], shape: tuple[int | None, ...] | None = None
) -> NDArray[Scalar]:
    """The same, as a copy that nobody can change. None in the shape is any positive size."""
    result = array(name, value, dtype)
    if shape is not None and not (
        result.ndim == len(shape) and all(n and m in (n, None) for n, m in zip(result.shape, shape, strict=True))
    ):
        raise ValueError(f"{name} must have shape {str(shape).replace('None', 'k')}, not {result.shape}")
    result = result.copy()
    result.flags.writeable = False
    return result


def numbers(name: str, value: object) -> Array:
    """An array of real numbers in their own dtype, which need not be finite."""
    return core.numbers(name, value)


def conform(name: str, value: object, dtype: np.dtype[Any]) -> Array:
    """A C-contiguous array of any dtype. Floats may be rounded, and no other value may change."""
    given = numbers(name, value)
    with np.errstate(all="ignore"):
        result = np.require(given, dtype, ["C", "A"])
    if not (kept := np.isfinite(result) if dtype.kind == "f" else result == given).all():
        raise ValueError(f"{name} has {given[~kept][0]}, which is not a finite {dtype}")
    return result


def threads(value: object) -> int:
    """How many threads a call may use: by default, the cores that this process may run on."""
    if value is not None:
        return count("threads", value, 1, _MOST_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
