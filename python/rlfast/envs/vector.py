"""Instances as a Gymnasium vector environment."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from rlfast import _checks as check
from rlfast import _seeds
from rlfast._checks import Array
from rlfast.envs.builtin import Builtin
from rlfast.envs.instances import Instances
from rlfast.envs.task import Task


class VectorEnv(Instances, gymnasium.vector.VectorEnv):
    """The result of `rlfast.make`. It follows Gymnasium's `SyncVectorEnv` seed for seed."""

    def __init__(
        self,
        task: Task,
        num_envs: int,
        autoreset_mode: str | AutoresetMode,
        threads: int | None,
        render_mode: str | None,
    ) -> None:
        self._task, self._plain = task, task.spaces.is_plain
        self.num_envs = check.count("num_envs", num_envs)
        name = getattr(autoreset_mode, "value", autoreset_mode)
        self.autoreset_mode = AutoresetMode(
            check.choice("autoreset_mode", name, [mode.value for mode in AutoresetMode])
        )
        metadata = self._open(task, self.num_envs, self.autoreset_mode.value, threads, render_mode)
        self.metadata = {**metadata, "autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = self._spaces()
        if isinstance(task, Builtin):
            self.spec = dataclasses.replace(
                gymnasium.spec(f"rlfast/{task.name}"),
                max_episode_steps=None if task.max_episode_steps == -1 else task.max_episode_steps,
                kwargs={"env": task.name, **task.kwargs},
            )

    # With millions of instances these are large, and few programs use them.
    @functools.cached_property
    def observation_space(self) -> gymnasium.Space[Any]:  # type: ignore[override]
        """The space of all instances' observations."""
        return batch_space(self.single_observation_space, self.num_envs)

    @functools.cached_property
    def action_space(self) -> gymnasium.Space[Any]:  # type: ignore[override]
        """The space of all instances' actions."""
        return batch_space(self.single_action_space, self.num_envs)

    @property
    def state(self) -> NDArray[np.float64]:
        """A copy of the state, `[num_envs, k]`. Assign a whole array to change it."""
        return self._core.state

    @state.setter
    def state(self, state: ArrayLike) -> None:
        self._core.state = state

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start new episodes, in the instances of `options["reset_mask"]` if it is given.

        Instance i is seeded with `seed + i`, or with its entry in a list. None keeps its stream.
        """
        seeds = [_seeds.words(entry) for entry in self._seed_list(seed)]
        options = dict(options or {})
        which = options.pop("reset_mask", None)
        obs, info = self._core.reset(seeds, which, self._option_values(options))
        self._advise(obs, info)
        if self.render_mode == "human":
            self.render()
        return (obs if self._plain else self._task.spaces.observations(obs)), info

    def _seed_list(self, seed: Any) -> list[Any]:
        """No seed, one for all instances, or one for each."""
        if not np.iterable(seed):
            return [] if seed is None else [seed]
        if len(seeds := list(seed)) != self.num_envs:
            raise ValueError(f"seed must have one entry for each of {self.num_envs} instances, not {len(seeds)}")
        return seeds

    def step(self, actions: ArrayLike) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Return `(obs, rewards, terminated, truncated, info)`. If an action is bad, no instance moves."""
        result = self._core.step(actions) if self._plain else self._translated_step(actions)
        if self._advice is not None:
            self._advise(result[0], result[4])
        if self.render_mode == "human":
            self.render()
        return result

    def _translated_step(self, actions: ArrayLike) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        spaces = self._task.spaces
        rows = spaces.action_rows(actions)
        obs, rewards, terminated, truncated, info = self._core.step(rows[..., 0] if spaces.num_actions else rows)
        for index in np.flatnonzero(info.get("_final_obs", ())):
            info["final_obs"][index] = spaces.observations(np.asarray(info["final_obs"][index]))
        return spaces.observations(obs), rewards, terminated, truncated, info

    def _advise(self, obs: Array, info: dict[str, Any]) -> None:
        if self._advice is None:
            return
        info.update(action_mask=self._advice.take(obs, 0), _action_mask=np.ones(self.num_envs, bool))
        if (ended := info.get("_final_obs")) is not None:
            masks = np.zeros_like(info["action_mask"])
            masks[ended] = self._advice[info["final_obs"][ended].astype(int)]
            info["final_info"].update(action_mask=masks, _action_mask=ended.copy())

    def render(self) -> tuple[Any, ...] | None:
        """Return one frame per instance, or show the first instance in a window if `render_mode` is `"human"`."""
        frames = self._draw(1 if self.render_mode == "human" else self.num_envs)
        return None if self.render_mode == "human" else tuple(frames)

    def close_extras(self, **kwargs: Any) -> None:
        """Free the instances and close the window."""
        self._close()
