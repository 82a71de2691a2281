"""Plots. They need Matplotlib, which the `plot` extra installs. Each takes `ax=` and returns the axes."""

from rlfast.plot.curves import learning_curves, sensitivity
from rlfast.plot.worlds import grid, surface

__all__ = ["grid", "learning_curves", "sensitivity", "surface"]
