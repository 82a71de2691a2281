"""What all models share, and a model with the sizes of one environment."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from rlfast import _seeds
from rlfast._checks import Array
from rlfast._native import core
from rlfast._settings import Settings
from rlfast.envs.spaces import Spaces
from rlfast.models.weights import Layout, Weights


@dataclass(frozen=True, eq=False)
class Model(Settings, ABC):
    """A frozen description of an architecture. Its sizes come from the environment."""

    @abstractmethod
    def _layout(self, spaces: Spaces, outputs: int) -> Layout: ...

    @abstractmethod
    def _native(self, spaces: Spaces, outputs: int) -> core.Model: ...

    def _initial(self, spaces: Spaces, layout: Layout, key: int) -> Array:
        return np.zeros(layout.size, layout.dtype)

    @abstractmethod
    def _steepness(self, spaces: Spaces) -> float:
        """About the squared norm of an output's gradient: how far a plain step of size 1 moves that output."""

    @abstractmethod
    def _adam_rate(self, spaces: Spaces) -> float:
        """A step for each weight that changes the outputs by a fair amount."""

    @property
    def _of_pairs(self) -> bool:
        """Whether the model needs an action as well as a state."""
        return False

    def _require_complete(self) -> None:
        """Raise if weights from elsewhere would leave the function in doubt."""


def check_model(name: str, value: object) -> Model:
    """Check a setting that is a model."""
    if not isinstance(value, Model):
        raise TypeError(f"{name} must be a model, such as rlfast.Raw() or rlfast.MLP(), not {value!r}")
    return value


class BoundModel:
    """A model with the sizes of one environment."""

    def __init__(
        self, model: Model, spaces: Spaces, actions: int | None, copies: int = 3, spread: bool = False
    ) -> None:
        """`actions` is None for state values. `copies` counts the arrays of this size that its user will hold.

        With `spread`, the outputs are the means of that many continuous actions, and the weights add "log_std".
        """
        if actions is None and model._of_pairs:
            raise ValueError(f"state values need features of the state, [S, d], and {model!r} has them by action")
        self.model, self.spaces, self.actions, outputs = model, spaces, actions, actions or 1
        self.layout = model._layout(spaces, outputs)
        if spread:
            self.layout = Layout({**self.layout.shapes, "log_std": (outputs,)}, self.layout.dtype)
        core.require_memory(copies * self.layout.size * np.dtype(self.layout.dtype).itemsize, repr(model))
        self.native = model._native(spaces, outputs)
        if spread:
            self.native = core.with_spread(self.native)

    def flatten(self, weights: object) -> Array:
        """Check a user's weights, and join them into one vector."""
        self.model._require_complete()
        return self.layout.flatten(weights)

    def function(self, weights: object = None, seed: object = None, purpose: str = "weights") -> core.Function:
        """The compiled function, with the user's weights or else new ones."""
        key = _seeds.key(seed, purpose)
        flat = self.model._initial(self.spaces, self.layout, key) if weights is None else self.flatten(weights)
        return core.Function(self.native, flat)

    def weights(self, function: core.Function) -> Weights:
        """A snapshot of a compiled function's weights."""
        return Weights(self.layout, function.weights)
