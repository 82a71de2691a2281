"""Policies: a model with its weights, and a rule that turns its outputs into actions."""

from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlfast import _checks as check
from rlfast import _seeds
from rlfast._checks import Array
from rlfast._files import Arrays, Header, Saveable
from rlfast._native import core
from rlfast.envs.spaces import Spaces
from rlfast.envs.task import Task, spaces_of, task_of
from rlfast.models import BoundModel, Model, check_model
from rlfast.weights import Weights

P = TypeVar("P", bound="Policy")


class Policy(Saveable):
    """A policy over discrete actions, with one output of a model for each."""

    _rule: ClassVar[str]
    _epsilon = 0.0

    def __init__(
        self, env: object, model: Model, weights: Mapping[str, Any] | None = None, *, seed: int | None = None
    ) -> None:
        """Without `weights`, a linear model starts at zero, and a network from `seed`."""
        self._bind(*spaces_of(env), model)
        self._adopt(self._bound.function(weights, seed))

    def _bind(self, spaces: Spaces, task: Task | None, model: Model) -> None:
        self._spaces, self._env = spaces, task
        self._bound = BoundModel(check_model("model", model), spaces, spaces.require_discrete(type(self).__name__))
        self._threads = check.threads(None)

    def _adopt(self, function: core.Function) -> None:
        self._function = function
        self._drawing = core.ModelPolicy(function, self._rule, self._epsilon)
        self._deterministic = core.ModelPolicy(function, "first_best", 0)

    @property
    def model(self) -> Model:
        """The architecture."""
        return self._bound.model

    @property
    def weights(self) -> Weights:
        """The weights, read-only. Assign a whole mapping, such as a PyTorch `state_dict`, to change them."""
        return self._bound.weights(self._function)

    @weights.setter
    def weights(self, weights: Mapping[str, Any]) -> None:
        self._adopt(core.Function(self._bound.native, self._bound.flatten(weights)))

    def __call__(
        self, obs: ArrayLike, *, deterministic: bool = False, allowed: ArrayLike | None = None, seed: int | None = None
    ) -> Any:
        """Draw an action for one observation, or an array of actions for an array of them.

        `deterministic` takes the best action instead, and the lowest one among ties. `allowed` has a flag for each
        action, for all observations or for each.
        """
        array, shape = self._spaces.batch(obs)
        key = _seeds.key(seed, "actions")
        actions = self._native(deterministic).act(array, self._mask(allowed, shape), self._threads, key)
        first = self._spaces.first_action
        if not shape:
            return actions.item() + first
        return (actions + first if first else actions).reshape(shape)

    def probabilities(self, obs: ArrayLike, *, allowed: ArrayLike | None = None) -> NDArray[np.float64]:
        """Return each action's probability: `[A]` for one observation, `[N, A]` for N of them."""
        array, shape = self._spaces.batch(obs)
        rows = self._drawing.probabilities(array, self._mask(allowed, shape), self._threads)
        return rows.reshape(*shape, self._spaces.num_actions)

    def _native(self, deterministic: bool) -> core.ModelPolicy:
        return self._deterministic if check.flag("deterministic", deterministic) else self._drawing

    def _mask(self, allowed: ArrayLike | None, shape: tuple[int, ...]) -> Array | None:
        if allowed is None:
            return None
        mask, full = check.array("allowed", allowed, np.bool_), (*shape, self._spaces.num_actions)
        if mask.shape not in (full, full[-1:]):
            raise ValueError(f"allowed must have shape {full}, not {mask.shape}")
        return np.broadcast_to(mask, full).reshape(-1, full[-1])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.model!r} for {self._spaces}>"

    @classmethod
    def _assemble(cls: type[P], spaces: Spaces, task: Task | None, model: Model, flat: Array, epsilon: float = 0) -> P:
        policy = cls.__new__(cls)
        policy._epsilon = check.fraction("epsilon", epsilon)
        policy._bind(spaces, task, model)
        policy._adopt(core.Function(policy._bound.native, flat))
        return policy

    def _describe(self) -> tuple[Header, Arrays]:
        header = {"env": self._env, "spaces": self._spaces, "model": self.model, "epsilon": self._epsilon}
        return header, {"weights": self._function.weights}

    @classmethod
    def _rebuild(cls: type[P], header: Header, arrays: Arrays, env: object = None) -> P:
        spaces, task = header["spaces"], header["env"] and task_of(header["env"])
        if env is not None:
            given, task = spaces_of(env)
            spaces.require_same(given, "policy")
        return cls._assemble(spaces, task, header["model"], arrays["weights"], header["epsilon"])


class SoftmaxPolicy(Policy):
    """π(a|s) ∝ exp h(s, a), where h is the model's output."""

    _rule = "softmax"


class GreedyPolicy(Policy):
    """Shares `epsilon` among the allowed actions, and the rest among those tied for the highest output."""

    _rule = "greedy"

    def __init__(
        self,
        env: object,
        model: Model,
        weights: Mapping[str, Any] | None = None,
        *,
        epsilon: float = 0,
        seed: int | None = None,
    ) -> None:
        self._epsilon = check.fraction("epsilon", epsilon)
        super().__init__(env, model, weights, seed=seed)

    @property
    def epsilon(self) -> float:
        """The chance of a uniformly random action."""
        return self._epsilon


def native_policy(policy: object, task: Task, deterministic: bool = False) -> core.Policy:
    """The compiled form of whatever users pass as `policy`."""
    if isinstance(policy, Policy):
        policy._spaces.require_same(task.spaces, "policy")
        return policy._native(deterministic)
    if policy is not None:
        raise TypeError(f"policy must be None or a policy object, such as agent.policy, not {policy!r}")
    if check.flag("deterministic", deterministic):
        raise ValueError("the uniformly random policy has no deterministic form: give a policy")
    return core.make_uniform_policy(task.dynamics())
