"""Loads the compiled core for the widest instruction set that this processor has."""

import importlib
import os
from typing import TYPE_CHECKING, TypedDict

from rlfast._native import cpu

_AVAILABLE = [level for level in cpu.built_levels.split() if cpu.can_run(level)]
_LEVEL = os.environ.get("RLFAST_SIMD", "").strip().lower() or _AVAILABLE[-1]
if _LEVEL not in _AVAILABLE:
    raise ImportError(f"RLFAST_SIMD is {_LEVEL!r}, but this build and processor offer only {', '.join(_AVAILABLE)}")

if TYPE_CHECKING:
    from rlfast._native import core
else:
    core = importlib.import_module(f"{__name__}.{_LEVEL}.core")

__all__ = ["build_info", "core", "cpu"]


class BuildInfo(TypedDict):
    version: str
    simd: str
    simd_available: list[str]


def build_info() -> BuildInfo:
    """Return the version, the SIMD level in use, and the levels that `RLFAST_SIMD` may name, lowest first."""
    return {"version": cpu.version, "simd": _LEVEL, "simd_available": list(_AVAILABLE)}
