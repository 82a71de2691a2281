"""From whatever users pass as `env` to one description of the problem."""

import functools
import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from rlfast import _checks as check
from rlfast._native import core
from rlfast._settings import Settings
from rlfast.envs.spaces import Spaces

NATIVE_IDS = tuple(core.classic_control_ids())


@functools.cache
def _original_class(env_id: str) -> Any:
    return load_env_creator(str(gymnasium.spec(env_id).entry_point))


@functools.cache
def _keywords(env_id: str) -> dict[str, object]:
    """The keyword arguments that Gymnasium's class takes, with their defaults."""
    parameters = inspect.signature(_original_class(env_id)).parameters
    return {name: parameter.default for name, parameter in parameters.items() if name != "render_mode"}


@functools.cache
def _spaces(env_id: str) -> Spaces:
    return Spaces.of(_original_class(env_id)())


def check_limit(name: str, value: object) -> int:
    """A time limit: a positive count, or -1 for none."""
    return -1 if value == -1 else check.count(name, value)


@dataclass(frozen=True)
class Task(Settings):
    """A native environment with its keyword arguments and its time limit."""

    id: str
    kwargs: Mapping[str, float]
    max_episode_steps: int

    def __post_init__(self) -> None:
        self._check("id", check.choice, NATIVE_IDS)
        self._check("kwargs", self._check_kwargs)
        self._check("max_episode_steps", check_limit)

    def _check_kwargs(self, _: str, kwargs: Mapping[str, object]) -> dict[str, float]:
        defaults = _keywords(self.id)
        if unknown := [name for name in kwargs if name not in defaults]:
            raise TypeError(f"{self.id} has no argument {unknown[0]!r}; it takes {', '.join(defaults) or 'none'}")
        return {
            name: (check.flag if isinstance(defaults[name], bool) else check.number)(name, value)
            for name, value in kwargs.items()
        }

    def changed(self, max_episode_steps: int | None, kwargs: Mapping[str, Any]) -> "Task":
        """This task with more keyword arguments, and with another time limit unless that is None."""
        limit = self.max_episode_steps if max_episode_steps is None else max_episode_steps
        return Task(self.id, {**self.kwargs, **kwargs}, limit)

    @property
    def spaces(self) -> Spaces:
        """What a model needs to know of the observations and actions."""
        return _spaces(self.id)

    def original(self, render_mode: str | None = None) -> Any:
        """Gymnasium's own implementation, which lends its spaces, metadata and pictures."""
        return _original_class(self.id)(render_mode=render_mode, **self.kwargs)

    def dynamics(self) -> core.Dynamics:
        """The compiled rules."""
        return core.make_classic_control(self.id, self.kwargs)

    def native(self, max_steps: float = math.inf) -> core.Task:
        """The compiled rules with the time limit, or with `max_steps` if that is shorter."""
        limit = max_steps if self.max_episode_steps == -1 else min(max_steps, self.max_episode_steps)
        return core.Task(self.dynamics(), limit)


@functools.cache
def _task_named(name: str) -> Task:
    env_id = check.choice("env", name.removeprefix("rlfast:").removeprefix("rlfast/"), NATIVE_IDS)
    return Task(env_id, {}, gymnasium.spec(env_id).max_episode_steps or -1)


def task_of(env: object) -> Task:
    """The task behind an id, the result of `rlfast.make`, or a function that returns either."""
    if isinstance(env, str):
        return _task_named(env)
    if isinstance(task := getattr(env, "_task", env), Task):
        return task
    if callable(env):
        return task_of(env())
    raise TypeError(f"env must be one of {', '.join(NATIVE_IDS)}, or the unwrapped result of rlfast.make, not {env!r}")


def spaces_of(env: object) -> tuple[Spaces, Task | None]:
    """The spaces of any environment, and its task if it has one. Policies need no more than the spaces."""
    if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv) and not hasattr(env, "_task"):
        return Spaces.of(env), None
    if callable(env):
        return spaces_of(env())
    task = task_of(env)
    return task.spaces, task
