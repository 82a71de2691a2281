"""From whatever users pass as `env` to a task."""

from typing import Any

import gymnasium

from rlfast import _checks as check
from rlfast.envs.builtin import NATIVE_IDS, builtin
from rlfast.envs.spaces import Spaces
from rlfast.envs.task import Task


def task_of(env: Any) -> Task:
    """The task behind an id, a FiniteMDP, the result of `rlfast.make`, or a function that returns one of those."""
    if isinstance(env, str):
        return builtin(check.choice("env", env.removeprefix("rlfast:").removeprefix("rlfast/"), NATIVE_IDS))
    if isinstance(task := getattr(env, "_task", env), Task):
        return task
    if callable(env):
        return task_of(env())
    raise TypeError(f"env must be an id, a FiniteMDP or the unwrapped result of rlfast.make, not {env!r}")


def spaces_of(env: object) -> tuple[Spaces, Task | None]:
    """The spaces of any environment, and its task if it has one. Policies need no more than the spaces."""
    if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv) and not hasattr(env, "_task"):
        return Spaces.of(env), None
    if callable(env):
        return spaces_of(env())
    task = task_of(env)
    return task.spaces, task


def autoreset_mode_of(env: Any) -> str:
    """Of anyone's vector environment. In some Gymnasium releases, environments of one class share their metadata."""
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode", "NextStep")
    return check.choice("autoreset_mode", getattr(mode, "value", mode), ("NextStep", "SameStep", "Disabled"))
