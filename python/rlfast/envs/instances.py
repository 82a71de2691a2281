"""What the vector environment and the single one share: native instances, their state, options and pictures."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any

from rlfast import _checks as check
from rlfast import _seeds
from rlfast._native import core
from rlfast.envs.task import Task


class _Closed:
    """Stands in for the core of a closed environment."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise RuntimeError("the environment is closed")

    def __setattr__(self, name: str, value: object) -> None:
        getattr(self, name)


class Instances:
    """Native instances of a task. They pickle and copy in the middle of an episode."""

    native = True
    """Whether the environment runs as compiled code."""

    render_mode: str | None
    _original: Any

    def _open(
        self, task: Task, count: int, autoreset: str, threads: int | None, render_mode: str | None
    ) -> dict[str, Any]:
        """Make the instances, and return the metadata."""
        self._recipe = task, count, autoreset, threads, render_mode
        self._advice, metadata = task.advice(), task.metadata()
        self.render_mode = self._original = None
        if render_mode is not None:
            if not metadata["render_modes"]:
                raise ValueError(f"{task.name} has no render_mode")
            self.render_mode = check.choice("render_mode", render_mode, metadata["render_modes"])
            self._original = task.original()
            self._original.render_mode = self.render_mode
        self._options = task.dynamics().options
        self._core = core.VectorEnv(task.native(), count, autoreset, check.threads(threads), _seeds.resolve(None))
        return metadata

    def _spaces(self) -> tuple[Any, Any]:
        """Copies, since a space has a random generator."""
        spaces = self._recipe[0].spaces
        return copy.deepcopy((spaces.observation_space, spaces.action_space))

    def _close(self) -> None:
        if self.render_mode:
            self._original.close()
        self._core = _Closed()  # type: ignore[assignment]

    def _option_values(self, options: Mapping[str, object]) -> list[float]:
        if not options:
            return []
        if unknown := [name for name in options if name not in self._options]:  # they may be meant for a wrapper
            warnings.warn(f"reset ignores the options {unknown}; it knows {list(self._options)}", stacklevel=3)
        return [check.number(name, options.get(name, default)) for name, default in self._options.items()]

    def _draw(self, count: int) -> list[Any]:
        """Have Gymnasium draw the first `count` instances."""
        if self.render_mode is None:
            raise ValueError("render() needs an environment that was made with a render_mode")
        frames = []
        for state, action in zip(self._core.state[:count], self._core.actions, strict=False):
            self._recipe[0].pose(self._original, state, action)
            frames.append(self._original.render())
        return frames

    def __getstate__(self) -> dict[str, Any]:
        arrays = None if isinstance(self._core, _Closed) else self._core.archive()
        return {**self.__dict__, "_core": arrays, "_original": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._open(*self._recipe)
        if state["_core"] is None:
            self._close()
        else:
            self._core.restore(state["_core"])
