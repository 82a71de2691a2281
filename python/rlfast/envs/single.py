"""A native environment as a plain Gymnasium environment, for `gymnasium.make("rlfast/<id>")`."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlfast import _seeds
from rlfast._checks import Array
from rlfast.envs.instances import Instances
from rlfast.envs.resolve import task_of


class Env(Instances, gymnasium.Env[Array, Any]):
    """One instance, with no time limit of its own: `gymnasium.make` adds that."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["human", "rgb_array", "ansi"]}  # type: ignore[misc]

    def __init__(self, env: str, render_mode: str | None = None, **env_kwargs: Any) -> None:
        task = task_of(env).changed(-1, env_kwargs)
        self.metadata = self._open(task, 1, "Never", 1, render_mode)  # type: ignore[misc]
        self.observation_space, self.action_space = self._spaces()
        self._seeded_from: np.random.Generator | None = None

    @property
    def state(self) -> NDArray[np.float64]:
        """A copy of the state. Assign a whole array to change it."""
        return self._core.state.reshape(-1)

    @state.setter
    def state(self, state: ArrayLike) -> None:
        self._core.state = [state]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """Start a new episode."""
        values = self._option_values(options or {})
        super().reset(seed=None if seed is None else _seeds.resolve(seed))
        seeds = []
        if self.np_random is not self._seeded_from:  # the core's stream follows each new generator
            known = self.np_random_seed != -1
            seeds = [_seeds.words(self.np_random_seed if known else self.np_random.integers(2**63))]
        obs, _ = self._core.reset(seeds, None, values)
        self._seeded_from = self.np_random
        if self.render_mode == "human":
            self.render()
        first = obs[0] if obs.ndim > 1 else obs.item()
        return first, {} if self._advice is None else {"action_mask": self._advice[first].copy()}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Return `(obs, reward, terminated, truncated, info)`."""
        result = self._core.step_one(action)
        if self._advice is not None:
            result[4]["action_mask"] = self._advice[result[0]].copy()
        if self.render_mode == "human":
            self.render()
        return result

    def render(self) -> Any:
        """Return a frame, or show it in a window if `render_mode` is `"human"`."""
        return self._draw(1)[0]

    def close(self) -> None:
        """Free the instance and close the window."""
        self._close()
