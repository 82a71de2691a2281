"""Replay buffers, for training loops of your own. DQN uses the same ones."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self

from rlfast import _checks as check
from rlfast import _seeds
from rlfast._files import Arrays, Header, Saveable
from rlfast._native import core
from rlfast._settings import Settings
from rlfast.envs import trees
from rlfast.envs.resolve import autoreset_mode_of, task_of
from rlfast.envs.trees import Space
from rlfast.transitions import Transitions


class Batch(NamedTuple):
    """Transitions of up to `n_step` steps. The target is `rewards + discounts * value(next_obs)`."""

    obs: Any
    actions: Any
    rewards: NDArray[np.float32]
    next_obs: Any
    terminated: NDArray[np.bool_]
    discounts: NDArray[np.float32] | None
    """γ^k for the k rewards summed, or 0 after termination. None unless the buffer was given `gamma`."""
    indices: NDArray[np.int64]
    """Row ids, which are never used again."""
    weights: NDArray[np.float32]
    """Importance weights: all 1 unless the buffer is prioritised."""
    next_allowed: NDArray[np.bool_] | None


_batch = functools.partial(tuple.__new__, Batch)


@dataclass(frozen=True, eq=False)
class ReplaySettings(Settings):
    """All that a buffer is made from."""

    observation_space: Space
    action_space: Space
    num_envs: int | None
    autoreset_mode: str
    masked: bool
    capacity: int
    n_step: int
    gamma: float | None
    alpha: float | None

    def __post_init__(self) -> None:
        self._check("num_envs", check.count, 1, 2**32, optional=True)
        self._check("masked", check.flag)
        self._check("capacity", check.count)
        self._check("n_step", check.count)
        self._check("gamma", check.fraction, optional=True)
        self._check("alpha", check.number, 0, 4, optional=True)
        if self.n_step > 1 and self.gamma is None:
            raise ValueError("n_step above 1 needs gamma, to add up the rewards")
        if self.masked and not isinstance(self.action_space, gymnasium.spaces.Discrete):
            raise ValueError(f"only Discrete actions can be masked, not {self.action_space}")


def _leaves(space: Space, name: str) -> list[core.Leaf]:
    leaves = []
    for path, leaf in trees.leaves(space, name):
        counts = np.broadcast_to(trees.counts(leaf), leaf.shape)
        low = (counts * 0 + getattr(leaf, "start", 0)).ravel() if counts.any() else np.zeros(0, int)
        high = low + counts.ravel()[: len(low)] - 1
        leaves.append(
            core.Leaf(
                path.removeprefix(name), leaf.dtype, leaf.shape, math.prod(leaf.shape), low.tolist(), high.tolist()
            )
        )
    return leaves


class ReplayBuffer(Saveable):
    """Keeps the latest `capacity` transitions, and draws them uniformly, with replacement.

    It reads the spaces, the number of instances and the autoreset mode from `env`: any Gymnasium vector environment, or
    a single environment or an id, whose steps are then not batched.
    """

    def __init__(
        self, env: object, capacity: int, *, n_step: int = 1, gamma: float | None = None, seed: int | None = None
    ) -> None:
        self._open(ReplaySettings(*_source(env), capacity, n_step, gamma, None), seed)

    @classmethod
    def from_spaces(
        cls,
        observation_space: Space,
        action_space: Space,
        capacity: int,
        *,
        num_envs: int | None = None,
        masked: bool = False,
        **settings: Any,
    ) -> Self:
        """A buffer for which every row is a transition. With `num_envs=None`, a step is not batched.

        With `masked`, each step's `info["action_mask"]` is kept. The other settings are those of the class.
        """
        return cls(_Source(observation_space, action_space, num_envs, "Disabled", masked), capacity, **settings)

    def _open(self, settings: ReplaySettings, seed: int | None) -> None:
        self._settings = settings
        spaces = settings.observation_space, settings.action_space
        self._nested = any(isinstance(space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple) for space in spaces)
        self._as_given = not (self._nested or settings.masked or settings.autoreset_mode == "SameStep")
        self._as_drawn = not self._nested and settings.gamma is not None
        self._core = core.Replay(
            _leaves(settings.observation_space, "obs"),
            _leaves(settings.action_space, "actions"),
            self._nested,
            int(getattr(settings.action_space, "n", 0)) if settings.masked else 0,
            [] if settings.num_envs is None else [settings.num_envs],
            settings.autoreset_mode == "NextStep",
            settings.capacity,
            1 if settings.gamma is None else settings.gamma,
            settings.alpha,
            _seeds.key(seed, "replay"),
            check.conform,
        )

    @property
    def capacity(self) -> int:
        """The most transitions that it keeps."""
        return self._settings.capacity

    def __len__(self) -> int:
        return len(self._core)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} of {self.capacity:,} transitions>"

    def add(
        self,
        obs: Any,
        actions: Any,
        rewards: ArrayLike,
        next_obs: Any,
        terminated: ArrayLike,
        truncated: ArrayLike,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        """Store one `env.step`, as it was returned. If anything is wrong with it, nothing is stored.

        Next-step reset rows are left out. Under same-step autoreset, true successors come from `info`.
        """
        if self._as_given:
            return self._core.add(obs, actions, rewards, next_obs, terminated, truncated, None)
        info = {} if info is None else info
        obs, actions, next_obs = self._parts(obs, actions, next_obs)
        allowed = _needed(info, "action_mask", "the actions are masked") if self._settings.masked else None
        if self._settings.autoreset_mode == "SameStep":
            shape = (self._settings.num_envs or 1,)
            ended = check.array("terminated", terminated, np.bool_, shape) | check.array(
                "truncated", truncated, np.bool_, shape
            )
            if ended.any():
                next_obs, allowed = self._true_successors(next_obs, allowed, ended, info)
        return self._core.add(obs, actions, rewards, next_obs, terminated, truncated, allowed)

    def _parts(self, obs: Any, actions: Any, next_obs: Any) -> tuple[Any, Any, Any]:
        if not self._nested:
            return obs, actions, next_obs
        seen, done = self._settings.observation_space, self._settings.action_space
        return (
            trees.split(seen, obs, "obs"),
            trees.split(done, actions, "actions"),
            trees.split(seen, next_obs, "next_obs"),
        )

    def _true_successors(self, next_obs: Any, allowed: Any, ended: NDArray[np.bool_], info: Mapping[str, Any]) -> Any:
        space, reason = self._settings.observation_space, "an episode ended under same-step autoreset"
        finals = _needed(info, "final_obs", reason)
        if len(finals) != len(ended) or any(finals[i] is None for i in np.flatnonzero(ended)):
            raise ValueError("info['final_obs'] lacks an instance that ended")
        rows = zip(*(trees.split(space, finals[i], "final_obs") for i in np.flatnonzero(ended)), strict=True)
        parts = []
        for (name, leaf), part, final in zip(
            trees.leaves(space, "next_obs"), next_obs if self._nested else [next_obs], rows, strict=True
        ):
            parts.append(check.conform(name, part, leaf.dtype).copy())
            if parts[-1].shape[:1] == ended.shape:  # otherwise the core names the fault
                parts[-1][ended] = check.conform("final_obs", final, leaf.dtype)
        if allowed is not None:
            allowed = np.where(
                ended[:, None], _needed(_needed(info, "final_info", reason), "action_mask", reason), allowed
            )
        return parts if self._nested else parts[0], allowed

    def extend(self, data: Transitions) -> None:
        """Store a rollout, or your own `Transitions`."""
        if not isinstance(data, Transitions):
            raise TypeError(f"data must be Transitions, not {type(data).__name__}")
        if self._settings.masked != (data.next_allowed is not None):
            raise ValueError("data must have next_allowed if the buffer is masked, and only then")
        obs, actions, next_obs = self._parts(data.obs, data.actions, data.next_obs)
        shape = data._outcomes()[0].shape
        self._core.extend(
            shape, obs, actions, data.rewards, next_obs, data.terminated, data.truncated, data.next_allowed
        )

    def end_episodes(self, mask: ArrayLike | None = None) -> None:
        """Say that all instances, or those in `mask`, were reset by hand: their next rows start new episodes."""
        count = self._settings.num_envs
        self._core.end_episodes(
            None if mask is None else check.array("mask", mask, np.bool_, (count,) if count else ())
        )

    def sample(self, batch_size: int) -> Batch:
        """Draw transitions. A window is shorter than `n_step` at an episode's end, and among the newest rows."""
        return self._sample(batch_size, 0)

    def _sample(self, batch_size: int, beta: float) -> Batch:
        drawn = self._core.sample(check.count("batch_size", batch_size, 0), self._settings.n_step, beta)
        if self._as_drawn:
            return _batch(drawn)
        obs, actions, rewards, next_obs, terminated, discounts, *rest = drawn
        if self._nested:
            obs, next_obs = (trees.nest(self._settings.observation_space, iter(parts)) for parts in (obs, next_obs))
            actions = trees.nest(self._settings.action_space, iter(actions))
        return _batch(
            (obs, actions, rewards, next_obs, terminated, None if self._settings.gamma is None else discounts, *rest)
        )

    def _describe(self) -> tuple[Header, Arrays]:
        return {"settings": self._settings}, self._core.archive()

    @classmethod
    def _rebuild(cls, header: Header, arrays: Arrays, env: object = None) -> Self:
        buffer = cls.__new__(cls)
        buffer._open(header["settings"], 0)
        if (buffer._settings.alpha is None) == isinstance(buffer, PrioritizedReplayBuffer):
            raise ValueError("its alpha does not suit its kind")
        buffer._core.restore(arrays)
        return buffer


class PrioritizedReplayBuffer(ReplayBuffer):
    """Draws a row with probability ∝ priority^alpha. A new row has the largest priority now stored, or else 1."""

    def __init__(
        self,
        env: object,
        capacity: int,
        *,
        alpha: float = 0.6,
        n_step: int = 1,
        gamma: float | None = None,
        seed: int | None = None,
    ) -> None:
        self._open(ReplaySettings(*_source(env), capacity, n_step, gamma, check.number("alpha", alpha)), seed)

    def sample(self, batch_size: int, beta: float = 0.4) -> Batch:
        """Draw transitions, with the weights (N P(row))^-beta over the largest in the batch."""
        return self._sample(batch_size, check.fraction("beta", beta))

    def update_priorities(self, indices: ArrayLike, priorities: ArrayLike) -> None:
        """Set the priorities of drawn rows. Those that have since been overwritten are left out."""
        self._core.set_priorities(indices, priorities)


class _Source(NamedTuple):
    observation_space: Space
    action_space: Space
    num_envs: int | None
    autoreset_mode: str
    masked: bool


def _source(env: Any) -> _Source:
    if isinstance(env, _Source):
        return env
    if isinstance(env, gymnasium.vector.VectorEnv):
        masked = hasattr(env.unwrapped, "_task") and task_of(env.unwrapped).dynamics().mask_size > 0
        return _Source(
            env.single_observation_space, env.single_action_space, env.num_envs, autoreset_mode_of(env), masked
        )
    if isinstance(env, gymnasium.Env):
        return _Source(env.observation_space, env.action_space, None, "Disabled", False)
    if callable(env):
        return _source(env())
    task = task_of(env)
    return _Source(
        task.spaces.observation_space, task.spaces.action_space, None, "Disabled", task.dynamics().mask_size > 0
    )


def _needed(info: Mapping[str, Any], key: str, reason: str) -> Any:
    if key not in info:
        raise ValueError(f"{reason}, so add needs the step's info, with {key!r}")
    return info[key]
