"""Matplotlib, imported on first use."""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def matplotlib(module: str) -> Any:
    if not importlib.util.find_spec("matplotlib"):
        raise ImportError("plots need Matplotlib: install it, or rlfast's `plot` extra")
    return importlib.import_module(f"matplotlib.{module}")


def new_axes(figsize: tuple[float, float] | None = None, **kwargs: Any) -> "Axes":
    axes: Axes = matplotlib("pyplot").subplots(layout="constrained", figsize=figsize, subplot_kw=kwargs)[1]
    return axes
