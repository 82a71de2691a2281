"""From whatever users pass as `policy` to the core's policy, or to a table of probabilities."""

import copy
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rlfast import _checks as check
from rlfast._native import core
from rlfast.envs.spaces import Spaces
from rlfast.envs.task import Task
from rlfast.finite.outcomes import SUM_TOLERANCE
from rlfast.policies import Policy

PolicyLike: TypeAlias = Policy | Sequence[Any] | NDArray[Any] | str | None


def check_policy(name: str, policy: Any) -> Any:
    """Check a setting that is a policy, and keep a copy that later changes leave alone."""
    if isinstance(policy, str):
        return check.choice(name, policy, ["uniform"])
    return copy.copy(policy) if isinstance(policy, Policy) else check.frozen(name, policy, np.float64)


def _is_uniform(name: str, policy: object) -> bool:
    return policy is None or (isinstance(policy, str) and bool(check.choice(name, policy, ["uniform"])))


def native_policy(policy: Any, task: Task, deterministic: bool = False, name: str = "policy") -> core.Policy:
    """The form in which the core runs a policy."""
    deterministic = check.flag("deterministic", deterministic)
    if isinstance(policy, Policy):
        policy._spaces.require_same(task.spaces, name)
        return policy._native(deterministic)
    if _is_uniform(name, policy):
        if deterministic:
            raise ValueError("the uniformly random policy has no deterministic form: give a policy")
        return core.make_uniform_policy(task.dynamics())
    table = policy_table(policy, task.spaces, name)
    return core.make_table_policy(_certain(table.argmax(1), table.shape[1]) if deterministic else table)


def policy_table(policy: Any, spaces: Spaces, name: str = "policy") -> NDArray[np.float64]:
    """The probability of each action in each state, `[S, A]`, as a new array."""
    if not (spaces.is_index and spaces.num_actions):
        raise TypeError(f"{name} can be an array only for Discrete states and actions; give a policy object or None")
    shape = spaces.num_states, spaces.num_actions
    allowed = np.broadcast_to(True, shape) if spaces.allowed is None else spaces.allowed
    if _is_uniform(name, policy):
        return np.asarray(allowed / allowed.sum(1, keepdims=True))
    if isinstance(policy, Policy):
        policy._spaces.require_same(spaces, name)
        return policy._drawing.probabilities(spaces.states(), spaces.allowed, check.threads(None))

    table = check.array(name, policy, np.float64)
    if table.shape == shape[:1]:
        table = _certain(spaces.action_rows(policy, name)[:, 0], shape[1])
    if table.shape != shape:
        raise ValueError(f"{name} must be actions of shape {shape[:1]} or probabilities {shape}, not {table.shape}")
    sums = table.sum(1)
    if (wrong := (table.min(1) < 0) | (abs(sums - 1) > SUM_TOLERANCE)).any():
        raise ValueError(f"{name} has {table[wrong.argmax()]} in state {wrong.argmax()}, which are not probabilities")
    if len(barred := np.argwhere((table > 0) & ~allowed)):
        raise ValueError(f"{name} takes action {barred[0, 1]} in state {barred[0, 0]}, where it is not allowed")
    return np.asarray(table / sums[:, None])


def _certain(actions: NDArray[np.int64], count: int) -> NDArray[np.float64]:
    return np.equal(actions[:, None], np.arange(count)).astype(np.float64)
