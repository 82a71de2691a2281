"""Plots. They need Matplotlib, which the `plot` extra installs. Each takes `ax=` and returns the axes."""

import importlib.util
from typing import TYPE_CHECKING, Any

import numpy as np

from rlfast.agent import Agent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 200


def _matplotlib(module: str) -> Any:
    if not importlib.util.find_spec("matplotlib"):
        raise ImportError("plots need Matplotlib: install it, or rlfast's `plot` extra")
    return importlib.import_module(f"matplotlib.{module}")


def _axes(ax: "Axes | None") -> "Axes":
    return ax or _matplotlib("pyplot").subplots(layout="constrained")[1]


def learning_curves(agent: Agent, *, ax: "Axes | None" = None) -> "Axes":
    """Draw return against steps: the mean of each run of consecutive episodes, in a band of their middle 80%."""
    history = agent.history
    if not len(history.returns):
        raise ValueError("the agent has finished no episode yet: train it first")
    points = min(len(history.returns), _MOST_POINTS)
    groups = np.array_split(history.returns, points)
    steps = [group[-1] for group in np.array_split(history.steps, points)]
    low, high = np.transpose([np.quantile(group, [0.1, 0.9]) for group in groups])
    ax = _axes(ax)
    (line,) = ax.plot(steps, [group.mean() for group in groups], label=type(agent.algorithm).__name__)
    ax.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel="Environment steps", ylabel="Return", title=agent._env.id)
    return ax
