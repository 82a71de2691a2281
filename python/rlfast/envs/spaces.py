"""What models and policies need to know of an environment's spaces."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from rlfast import _checks as check
from rlfast._checks import Array
from rlfast._settings import Settings


@dataclass(frozen=True)
class Spaces(Settings):
    """The shapes of one observation and one action. Discrete actions are `first_action`, `first_action + 1`, ..."""

    obs_shape: tuple[int, ...]
    action_shape: tuple[int, ...]
    num_actions: int  # 0 if they are continuous
    first_action: int = 0

    def __post_init__(self) -> None:
        for name in ("obs_shape", "action_shape"):
            self._check(name, lambda name, shape: tuple(check.count(name, size) for size in shape))
        self._check("num_actions", check.count, 0)
        self._check("first_action", check.count, -check.LARGEST_COUNT)

    @classmethod
    def of(cls, env: gymnasium.Env[Any, Any] | gymnasium.vector.VectorEnv[Any, Any, Any]) -> "Spaces":
        """Read the spaces of one instance."""
        prefix = "single_" if isinstance(env, gymnasium.vector.VectorEnv) else ""
        observations, actions = getattr(env, f"{prefix}observation_space"), getattr(env, f"{prefix}action_space")
        if not isinstance(observations, Box):
            raise TypeError(f"the observation space must be a Box, not {observations}")
        if isinstance(actions, Discrete):
            return cls(observations.shape, (), int(actions.n), int(actions.start))
        if isinstance(actions, Box):
            return cls(observations.shape, actions.shape, 0)
        raise TypeError(f"the action space must be Discrete or a Box, not {actions}")

    def __str__(self) -> str:
        actions = f"actions {self.first_action} to {self.first_action + self.num_actions - 1}"
        if not self.num_actions:
            actions = f"continuous actions of shape {self.action_shape}"
        return f"observations of shape {self.obs_shape} and {actions}"

    @property
    def obs_size(self) -> int:
        """Numbers in one observation."""
        return math.prod(self.obs_shape)

    def require_discrete(self, user: str) -> int:
        """Return the number of actions, or raise if they are continuous."""
        if not self.num_actions:
            raise ValueError(f"{user} needs a Discrete action space, and this environment's is a Box")
        return self.num_actions

    def require_same(self, other: "Spaces", owner: str) -> None:
        """Raise unless an environment with the `other` spaces suits what was made for these."""
        if self != other:
            raise ValueError(f"the {owner} is for {self}, but env has {other}")

    def batch(self, obs: object) -> tuple[Array, tuple[int, ...]]:
        """Check one observation or an array of them. Return them, and the shape of the array (empty for one)."""
        array = check.array("obs", obs, np.float32)
        split = array.ndim - len(self.obs_shape)
        if split < 0 or array.shape[split:] != self.obs_shape:
            raise ValueError(f"obs must have shape {self.obs_shape}, or be an array of such, not {array.shape}")
        return array, array.shape[:split]
