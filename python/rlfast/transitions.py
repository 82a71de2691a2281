"""Recorded transitions, and the returns and advantages that follow from them."""

import contextlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlfast import _checks as check
from rlfast._checks import Array
from rlfast._native import core
from rlfast.envs.spaces import Spaces


@dataclass(eq=False, repr=False)
class Transitions:
    """Arrays of shape `[steps, num_envs, ...]`, or `[steps, ...]` for one instance. Every row is a real transition.

    `next_obs` is the true successor, also where an episode ended. `episode_returns` holds the whole return of each
    episode that ended in a rollout, by step and then by instance. Where actions are masked, `next_allowed` has a flag
    for each action in `next_obs`.
    """

    obs: Any
    actions: Any
    rewards: NDArray[np.float32]
    next_obs: Any
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    _: KW_ONLY
    log_probs: NDArray[np.float32] | None = None
    next_allowed: NDArray[np.bool_] | None = None
    episode_returns: NDArray[np.float64] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.rewards, self.terminated, self.truncated = self._outcomes()
        shape = self.rewards.shape
        for name in ("obs", "actions", "next_obs"):
            setattr(self, name, _elements(name, getattr(self, name), shape))
        if _shapes(self.next_obs) != _shapes(self.obs):
            raise ValueError(f"next_obs must have the shape of obs, {_shapes(self.obs)}, not {_shapes(self.next_obs)}")
        if self.log_probs is not None:
            self.log_probs = check.array("log_probs", self.log_probs, np.float32, shape)
        if self.next_allowed is not None:
            self.next_allowed = _elements(
                "next_allowed", check.array("next_allowed", self.next_allowed, np.bool_), shape
            )

    def _outcomes(self) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_]]:
        rewards = check.array("rewards", self.rewards, np.float32)
        if rewards.ndim not in (1, 2):
            raise ValueError(f"rewards must have shape [steps, num_envs] or [steps], not {rewards.shape}")
        terminated = check.array("terminated", self.terminated, np.bool_, rewards.shape)
        return rewards, terminated, check.array("truncated", self.truncated, np.bool_, rewards.shape)

    def __repr__(self) -> str:
        return f"<Transitions of shape {self.rewards.shape}>"


def _shapes(value: Any) -> object:
    if isinstance(value, dict):
        return {key: _shapes(part) for key, part in value.items()}
    return tuple(map(_shapes, value)) if isinstance(value, tuple) else value.shape


def _elements(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    """Observations or actions, which keep their dtype: an array, or a dict or a tuple of such."""
    if isinstance(value, Mapping):
        return {key: _elements(f"{name}[{key!r}]", part, shape) for key, part in value.items()}
    if isinstance(value, tuple):
        with contextlib.suppress(ValueError):  # then it is a sequence of steps
            return tuple(_elements(name, part, shape) for part in value)
    dtype = getattr(value, "dtype", None)
    if not (isinstance(dtype, np.dtype) and dtype.kind in "biu"):
        check.array(name, value, np.float32 if dtype == np.float32 else np.float64)
    array = np.asarray(value.detach() if hasattr(value, "detach") else value)
    if array.shape[: len(shape)] != shape:
        raise ValueError(f"{name} must have a shape that starts with {shape}, as rewards has, not {array.shape}")
    return array


def _columns(data: Transitions, **values: ArrayLike) -> list[Any]:
    """The rewards, the flags and the given values, each checked and as `[steps, num_envs]`."""
    if not isinstance(data, Transitions):
        raise TypeError(f"data must be Transitions, not {type(data).__name__}")
    columns: list[Array] = list(data._outcomes())
    shape = columns[0].shape
    for name, value in values.items():
        array = check.array(name, value, np.float64)
        columns.append(check.array(name, array, np.float64, shape) if array.ndim else np.full(shape, array))
    return [column if column.ndim == 2 else column[:, None] for column in columns]


def recorded(data: Transitions, spaces: Spaces, masked: bool) -> dict[str, Any]:
    """The core's arrays, `[steps, num_envs, ...]`, checked against an environment."""
    rewards, terminated, truncated = _columns(data)
    arrays = {
        "obs": spaces.batch(data.obs)[0],
        "actions": spaces.action_rows(data.actions),
        "next_obs": spaces.batch(data.next_obs, "next_obs")[0],
    }
    for name, array in arrays.items():
        if array.shape[:-1] != np.shape(data.rewards):
            raise ValueError(
                f"{name} must have one entry for each reward, {np.shape(data.rewards)}, not {array.shape[:-1]}"
            )
        arrays[name] = array.reshape(*rewards.shape, array.shape[-1])
    allowed = next_allowed = None
    if data.next_allowed is not None:
        shape = (*np.shape(data.rewards), spaces.num_actions)
        next_allowed = check.array("next_allowed", data.next_allowed, np.bool_, shape).reshape(
            *rewards.shape, shape[-1]
        )
        if not (next_allowed.any(2) | terminated).all():
            raise ValueError("next_allowed leaves no action in a row that did not terminate")
        allowed = np.ones_like(next_allowed)  # all that is known is what the row before says
        allowed[1:] = next_allowed[:-1] | (terminated | truncated)[:-1, :, None]
    if spaces.allowed is not None:
        allowed, by_table = spaces.allowed[arrays["obs"][..., 0]], spaces.allowed[arrays["next_obs"][..., 0]]
        next_allowed = by_table if next_allowed is None else next_allowed
        if not np.take_along_axis(allowed, arrays["actions"], 2).all():
            raise ValueError("actions has one that its state does not allow")
    if masked and next_allowed is None:
        raise ValueError("this environment masks its actions, so data needs next_allowed")
    flags = {"terminated": terminated, "truncated": truncated, "allowed": allowed, "next_allowed": next_allowed}
    return {**arrays, "rewards": rewards, **flags}


def discounted_returns(data: Transitions, next_values: ArrayLike, *, gamma: float) -> NDArray[np.float64]:
    """Return each row's discounted return, shaped like `data.rewards`.

    `next_values` (the values of `data.next_obs`, or one number) stands in for the rest where a time limit or the last
    row cuts a return off. Nothing follows termination.
    """
    rewards, terminated, truncated, later = _columns(data, next_values=next_values)
    returns = core.discounted_returns(rewards, terminated, truncated, later, check.fraction("gamma", gamma))
    return returns.reshape(np.shape(data.rewards))


def advantages(
    data: Transitions, values: ArrayLike, next_values: ArrayLike, *, gamma: float, lam: float
) -> NDArray[np.float64]:
    """Return generalised advantage estimates, from the values of `data.obs` and of `data.next_obs`."""
    rewards, terminated, truncated, now, later = _columns(data, values=values, next_values=next_values)
    gamma, lam = check.fraction("gamma", gamma), check.fraction("lam", lam)
    return core.advantages(rewards, terminated, truncated, now, later, gamma, lam).reshape(np.shape(data.rewards))
