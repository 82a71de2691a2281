"""Models: a feature map, which means "linear in these features", or a network."""

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlfast import _checks as check
from rlfast import _seeds
from rlfast._checks import Array
from rlfast._native import core
from rlfast._settings import Settings
from rlfast.envs.spaces import Spaces
from rlfast.envs.task import spaces_of
from rlfast.weights import Layout, Weights


@dataclass(frozen=True)
class Model(Settings, ABC):
    """A frozen description of an architecture. Its sizes come from the environment."""

    @abstractmethod
    def _layout(self, spaces: Spaces, outputs: int) -> Layout: ...

    @abstractmethod
    def _native(self, spaces: Spaces, outputs: int) -> core.Model: ...

    def _initial(self, layout: Layout, key: int) -> Array:
        return np.zeros(layout.size, layout.dtype)

    def _adam_rate(self) -> float:
        """A step for each weight that changes the outputs by a fair amount."""
        return 0.1

    def _require_complete(self) -> None:
        """Raise if weights from elsewhere would leave the function in doubt."""


def check_model(name: str, value: object) -> Model:
    """Check a setting that is a model."""
    if not isinstance(value, Model):
        raise TypeError(f"{name} must be a model, such as rlfast.Raw() or rlfast.MLP(), not {value!r}")
    return value


@dataclass(frozen=True)
class Raw(Model):
    """Linear in the flattened observation and a constant, which comes last."""

    def transform(self, env: object, obs: ArrayLike) -> NDArray[np.float64]:
        """Return the features of N observations as a matrix, `[N, d]`."""
        spaces, _ = spaces_of(env)
        rows = spaces.batch(obs)[0].reshape(-1, spaces.obs_size)
        return np.hstack([rows, np.ones((len(rows), 1))])

    def _layout(self, spaces: Spaces, outputs: int) -> Layout:
        return Layout({"weight": (outputs, spaces.obs_size + 1)}, np.float64)

    def _native(self, spaces: Spaces, outputs: int) -> core.Model:
        return core.make_linear(spaces.obs_size, outputs)


class _LeftOut(str):
    """A default that equals the word, but can be told from it."""


@dataclass(frozen=True)
class MLP(Model):
    """A float32 network on the flattened observation, with `"relu"` or `"tanh"` after each hidden layer.

    Biases start at zero. A hidden layer with n inputs starts with weights from N(0, 2 / n) for ReLU and N(0, 1 / n)
    for tanh. The last layer's are from N(0, 0.0001 / n), so that a policy starts close to uniform.
    """

    hidden: tuple[int, ...] = (64, 64)
    activation: str = _LeftOut("relu")

    def __post_init__(self) -> None:
        self._check("hidden", self._check_hidden)
        if not isinstance(self.activation, _LeftOut):
            self._check("activation", check.choice, ("relu", "tanh"))

    @staticmethod
    def _check_hidden(name: str, widths: Any) -> tuple[int, ...]:
        return tuple(check.count(name, width) for width in (widths if np.iterable(widths) else [widths]))

    def _layout(self, spaces: Spaces, outputs: int) -> Layout:
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, (fan_in, width) in enumerate(itertools.pairwise([spaces.obs_size, *self.hidden, outputs])):
            shapes |= {f"{2 * layer}.weight": (width, fan_in), f"{2 * layer}.bias": (width,)}
        return Layout(shapes, np.float32)

    def _native(self, spaces: Spaces, outputs: int) -> core.Model:
        return core.make_mlp(spaces.obs_size, self.hidden, outputs, self.activation)

    def _initial(self, layout: Layout, key: int) -> Array:
        flat, rng = super()._initial(layout, key), np.random.default_rng(key)
        matrices = [array for array in layout.split(flat).values() if array.ndim == 2]
        for matrix in matrices:
            variance = 1e-4 if matrix is matrices[-1] else 2 if self.activation == "relu" else 1
            rng.standard_normal(dtype=np.float32, out=matrix)
            matrix *= (variance / matrix.shape[1]) ** 0.5
        return flat

    def _adam_rate(self) -> float:
        return 0.32 / max((32, *self.hidden))

    def _require_complete(self) -> None:
        if isinstance(self.activation, _LeftOut):
            raise ValueError("weights cannot tell which activation they were trained with: give MLP(activation=...)")


class BoundModel:
    """A model with the sizes of one environment."""

    def __init__(self, model: Model, spaces: Spaces, outputs: int, copies: int = 3) -> None:
        """`copies` is how many arrays the size of the weights its user will hold."""
        self.model = model
        self.layout = model._layout(spaces, outputs)
        core.require_memory(copies * self.layout.size * np.dtype(self.layout.dtype).itemsize, repr(model))
        self.native = model._native(spaces, outputs)

    def flatten(self, weights: object) -> Array:
        """Check a user's weights, and join them into one vector."""
        self.model._require_complete()
        return self.layout.flatten(weights)

    def function(self, weights: object = None, seed: object = None, purpose: str = "weights") -> core.Function:
        """The compiled function, with the user's weights or else new ones."""
        key = _seeds.key(seed, purpose)
        flat = self.model._initial(self.layout, key) if weights is None else self.flatten(weights)
        return core.Function(self.native, flat)

    def weights(self, function: core.Function) -> Weights:
        """A snapshot of a compiled function's weights."""
        return Weights(self.layout, function.weights)
