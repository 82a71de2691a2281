"""rlfast's environments for Stable-Baselines3. Only this module imports it."""

import time
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices
from typing_extensions import override

from rlfast._checks import Array
from rlfast.envs.make import make
from rlfast.envs.vector import VectorEnv


def make_vec_env(env: object, num_envs: int = 1, *, seed: int | None = None, **kwargs: Any) -> VecEnv:
    """Return a `VecEnv` with episode logs, so that it needs no `Monitor`. Other keywords go to `rlfast.make`."""
    adapter = _Adapter(make(env, num_envs, autoreset_mode="SameStep", **kwargs))
    if seed is not None:
        adapter.seed(seed)
    return adapter


class _Adapter(VecEnv):
    def __init__(self, env: VectorEnv) -> None:
        self._env, self._start = env, time.time()
        self._returns, self._lengths = np.zeros(env.num_envs), np.zeros(env.num_envs, int)
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    @override
    def reset(self) -> Any:
        options: list[dict[str, Any]] = self._options
        if all(own is options[0] or own == options[0] for own in options):
            obs, _ = self._env.reset(seed=self._seeds, options=options[0])
        else:
            self._env.reset()
            for index, own in enumerate(options):
                obs, _ = self._env.reset(
                    seed=self._seeds, options={**own, "reset_mask": np.arange(self.num_envs) == index}
                )
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        return obs

    @override
    def step_async(self, actions: Array) -> None:
        self._actions = actions

    @override
    def step_wait(self) -> Any:
        obs, rewards, terminated, truncated, info = self._env.step(self._actions)
        dones = terminated | truncated
        self._returns += rewards
        self._lengths += 1
        infos = [{"TimeLimit.truncated": cut} for cut in (truncated & ~terminated).tolist()]
        _spread(info, infos, ~dones)
        for index in np.flatnonzero(dones).tolist():
            episode = {"r": float(self._returns[index]), "l": int(self._lengths[index]), "t": time.time() - self._start}
            infos[index].update(terminal_observation=info["final_obs"][index], episode=episode)
            self._returns[index] = self._lengths[index] = 0
        _spread(info.get("final_info", {}), infos, dones)
        return obs, rewards, dones, infos

    @override
    def close(self) -> None:
        self._env.close()

    @override
    def get_images(self) -> Any:
        return self._env.render()

    @override
    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self._env, attr_name) for _ in self._get_indices(indices)]

    @override
    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"instances have no attributes of their own: give {attr_name} to make_vec_env")

    @override
    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        raise AttributeError(f"instances have no methods of their own, such as {method_name}")

    @override
    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]  # it does Monitor's work


def _spread(info: dict[str, Any], infos: list[dict[str, Any]], wanted: Array) -> None:
    """From Gymnasium's dict of arrays into one dict for each instance."""
    for key, values in info.items():
        if isinstance(values, np.ndarray) and f"_{key}" in info and key != "final_obs":
            for index in np.flatnonzero(info[f"_{key}"] & wanted):
                infos[index].setdefault(key, values[index])
