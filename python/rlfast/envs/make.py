"""`make`. Importing this module registers the native ids with Gymnasium, as `rlfast/<id>`."""

from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode

from rlfast.envs.builtin import NATIVE_IDS
from rlfast.envs.interpreted import GymnasiumTask
from rlfast.envs.interpreted_vector import InterpretedVectorEnv
from rlfast.envs.resolve import task_of
from rlfast.envs.vector import VectorEnv


def make(
    env: object,
    num_envs: int = 1,
    *,
    max_episode_steps: int | None = None,
    autoreset_mode: str | AutoresetMode = "NextStep",
    threads: int | None = None,
    render_mode: str | None = None,
    **env_kwargs: Any,
) -> VectorEnv:
    """Make `num_envs` instances of an environment, as a Gymnasium vector environment.

    `max_episode_steps=None` keeps the environment's own time limit, and -1 removes it.
    """
    task = task_of(env).changed(max_episode_steps, env_kwargs)
    kind = InterpretedVectorEnv if isinstance(task, GymnasiumTask) else VectorEnv
    return kind(task, num_envs, autoreset_mode, threads, render_mode)


for _id in NATIVE_IDS:
    gymnasium.register(
        f"rlfast/{_id}",
        entry_point="rlfast.envs.single:Env",
        vector_entry_point="rlfast:make",
        max_episode_steps=gymnasium.spec(_id).max_episode_steps,
        reward_threshold=gymnasium.spec(_id).reward_threshold,
        kwargs={"env": _id},
    )
