"""Feature maps. As a model, each means "linear in these features"."""

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlfast import _checks as check
from rlfast._checks import Array
from rlfast._native import core
from rlfast.envs.resolve import spaces_of
from rlfast.envs.spaces import Spaces
from rlfast.models.base import Model
from rlfast.models.weights import Layout

_MOST_FEATURES = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Features(Model):
    """A map φ from an observation to d numbers. Each output of the model has a row of weights."""

    def transform(self, env: object, obs: ArrayLike) -> NDArray[np.float64]:
        """Return the features of N observations, `[N, d]`; or `[N, A, d]` for state-action features."""
        spaces, _ = spaces_of(env)
        return self._matrix(spaces, spaces.batch(obs)[0].reshape(-1, spaces.obs_size))

    def _matrix(self, spaces: Spaces, rows: Array) -> NDArray[np.float64]:
        shape = len(rows), *([spaces.num_actions] if self._of_pairs else []), self._checked_size(spaces)
        core.require_memory(8 * math.prod(shape), f"the features of {len(rows):,} observations")
        matrix = np.zeros(shape)
        self._features(spaces).transform(rows, matrix, check.threads(None))
        return matrix

    @abstractmethod
    def _size(self, spaces: Spaces) -> int:
        """d. This raises if the map does not suit the spaces."""

    @abstractmethod
    def _features(self, spaces: Spaces) -> core.Features: ...

    def _is_binary(self, spaces: Spaces) -> bool:
        return False

    def _checked_size(self, spaces: Spaces) -> int:
        if (size := self._size(spaces)) > _MOST_FEATURES:
            raise ValueError(f"{self!r} has over 10^{int(math.log10(size))} features here, and the limit is 2^31")
        return size

    def _layout(self, spaces: Spaces, outputs: int) -> Layout:
        return Layout({"weight": (1 if self._of_pairs else outputs, self._checked_size(spaces))}, np.float64)

    def _native(self, spaces: Spaces, outputs: int) -> core.Model:
        return core.make_linear(self._features(spaces), outputs)

    def _adam_rate(self, spaces: Spaces) -> float:
        return float(0.1 / self._steepness(spaces) ** 0.5)


def _require_finite(spaces: Spaces, user: str, works: str) -> int:
    if not spaces.num_states:
        raise ValueError(f"{user} needs discrete observations, not {spaces.observation_space}: use {works}")
    return spaces.num_states


@dataclass(frozen=True)
class Tabular(Features):
    """One feature for each discrete observation. Among several discrete parts, the last changes fastest."""

    def _size(self, spaces: Spaces) -> int:
        return _require_finite(spaces, "Tabular", "Tiles or an MLP")

    def _features(self, spaces: Spaces) -> core.Features:
        return core.make_tabular(spaces.categories)

    def _is_binary(self, spaces: Spaces) -> bool:
        return True

    def _steepness(self, spaces: Spaces) -> float:
        return 1


def raw_size(spaces: Spaces) -> int:
    """The numbers in an observation as `Raw` reads it, without the constant."""
    return sum(count or 1 for count in spaces.categories) if spaces.coordinates is None else spaces.coordinates.shape[1]


def raw_features(spaces: Spaces, coordinates: Array | None, constant: bool) -> core.Features:
    """The observation as `Raw` reads it, or these coordinates in its place."""
    if coordinates is None:
        return core.make_raw(spaces.categories, constant)
    return core.of_states(core.make_raw([0] * coordinates.shape[1], constant), spaces.num_states, coordinates)


@dataclass(frozen=True)
class Raw(Features):
    """The flattened observation, with discrete parts one-hot, and a constant, which comes last."""

    def _size(self, spaces: Spaces) -> int:
        return raw_size(spaces) + 1

    def _features(self, spaces: Spaces) -> core.Features:
        return raw_features(spaces, spaces.coordinates, constant=True)

    def _is_binary(self, spaces: Spaces) -> bool:
        return spaces.coordinates is None and all(spaces.categories)

    def _steepness(self, spaces: Spaces) -> float:
        largest = abs(spaces.input_range).max(0)
        if spaces.coordinates is None:
            largest[(largest > 1e6) | np.array(spaces.categories, bool)] = 1
        return float(1 + largest @ largest)

    def _adam_rate(self, spaces: Spaces) -> float:
        return 0.1


@dataclass(frozen=True, eq=False, repr=False)
class FeatureTable(Features):
    """Your own features of each state, `[S, d]`, or of each state-action pair, `[S, A, d]`."""

    matrix: Any

    def __post_init__(self) -> None:
        self._check("matrix", check.frozen, np.float64)
        if self.matrix.ndim not in (2, 3) or not self.matrix.size:
            raise ValueError(f"matrix must have shape [S, d] or [S, A, d], not {self.matrix.shape}")
        check.array("matrix", self.matrix, np.float32)  # so that products of features stay finite

    def __repr__(self) -> str:
        return f"FeatureTable(<{' x '.join(map(str, self.matrix.shape))}>)"

    @property
    def _of_pairs(self) -> bool:
        return bool(self.matrix.ndim == 3)

    def _size(self, spaces: Spaces) -> int:
        wanted = (spaces.num_states, spaces.num_actions)[: self.matrix.ndim - 1]
        if not spaces.is_index or self.matrix.shape[:-1] != wanted:
            raise ValueError(f"{self!r} needs a row for each Discrete state, or state and action; env has {spaces}")
        return int(self.matrix.shape[-1])

    def _features(self, spaces: Spaces) -> core.Features:
        return core.make_lookup(self.matrix, spaces.num_states, spaces.num_actions if self._of_pairs else 1)

    def _is_binary(self, spaces: Spaces) -> bool:
        return bool(np.isin(self.matrix, (0, 1)).all())

    def _steepness(self, spaces: Spaces) -> float:
        return float(np.square(self.matrix).sum(-1).max()) or 1


@dataclass(frozen=True)
class _Scaled(Features):
    """A map that first scales its k inputs from the range between `low` and `high`."""

    _: KW_ONLY
    low: Any = field(default=None, repr=False)
    high: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            self._check(
                name, lambda name, bound: tuple(check.array(name, bound, np.float64).ravel().tolist()), optional=True
            )

    def __repr__(self) -> str:
        fields = self._fields()
        shown = [name for name in fields if name not in ("low", "high")] + ["low", "high"]
        return f"{type(self).__name__}({', '.join(f'{n}={fields[n]!r}' for n in shown if fields[n] is not None)})"

    @abstractmethod
    def _scaled_features(self, inputs: core.Range) -> core.Features: ...

    def _range(self, spaces: Spaces) -> NDArray[np.float64]:
        bounds = spaces.input_range.copy()
        for side, name in zip(bounds, ("low", "high"), strict=True):
            if (given := getattr(self, name)) is not None:
                if len(given) not in (1, len(side)):
                    raise ValueError(f"{name} must have one number, or one for each of {len(side)} dimensions")
                side[:] = given
            elif (endless := abs(side) > 1e30).any():
                raise ValueError(
                    f"dimension {endless.argmax()} has no {name} bound: give {type(self).__name__} low= and high="
                )
        if (empty := bounds[0] >= bounds[1]).any() and (self.low or self.high):
            raise ValueError(f"low must be below high, and in dimension {empty.argmax()} it is not")
        return bounds

    def _inputs(self, spaces: Spaces) -> int:
        return int(self._range(spaces).shape[1])

    def _features(self, spaces: Spaces) -> core.Features:
        features = self._scaled_features(core.Range(*self._range(spaces).tolist()))
        return core.of_states(features, spaces.num_states, spaces.coordinates) if spaces.is_index else features


@dataclass(frozen=True, repr=False)
class Polynomial(_Scaled):
    """All monomials up to a total degree, of inputs scaled to [-1, 1]: 1, x, y, x², xy, y², ..."""

    degree: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("degree", check.count, 0, _MOST_FEATURES)

    def _size(self, spaces: Spaces) -> int:
        return math.comb(self._inputs(spaces) + self.degree, self.degree)

    def _scaled_features(self, inputs: core.Range) -> core.Features:
        return core.make_polynomial(inputs, self.degree)

    def _steepness(self, spaces: Spaces) -> float:
        return self._size(spaces) / 2


@dataclass(frozen=True, repr=False)
class Fourier(_Scaled):
    """cos(π c·x) for each c in {0, ..., order}^k, with inputs scaled to [0, 1]. The last c changes fastest."""

    order: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("order", check.count, 0, _MOST_FEATURES)

    def _size(self, spaces: Spaces) -> int:
        return int((self.order + 1) ** self._inputs(spaces))

    def _scaled_features(self, inputs: core.Range) -> core.Features:
        return core.make_fourier(inputs, self.order)

    def _steepness(self, spaces: Spaces) -> float:
        return self._size(spaces)


@dataclass(frozen=True, repr=False)
class Tiles(_Scaled):
    """Overlapping grids with asymmetric offsets and no hashing. Inputs beyond the range count as on its edge.

    A tile is 1 / `tiles` of the range wide. One tiling is state aggregation; with more, each has `tiles + 1` a side.
    """

    tilings: int = 8
    tiles: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("tilings", check.count)
        self._check("tiles", check.count)

    def _size(self, spaces: Spaces) -> int:
        return int(self.tilings * (self.tiles + (self.tilings > 1)) ** self._inputs(spaces))

    def _scaled_features(self, inputs: core.Range) -> core.Features:
        return core.make_tiles(inputs, self.tilings, self.tiles)

    def _is_binary(self, spaces: Spaces) -> bool:
        return True

    def _steepness(self, spaces: Spaces) -> float:
        return self.tilings


@dataclass(frozen=True, repr=False)
class RBF(_Scaled):
    """exp(-‖x − c‖² / 2 width²) for c on a grid of `centers` a side, with inputs scaled to [0, 1].

    The default width is the distance between neighbouring centres.
    """

    centers: int
    width: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("centers", check.count, 1, _MOST_FEATURES)
        self._check("width", check.number, 1e-9, optional=True)

    @property
    def _spacing(self) -> float:
        return 1 / max(self.centers - 1, 1)

    def _size(self, spaces: Spaces) -> int:
        return int(self.centers ** self._inputs(spaces))

    def _scaled_features(self, inputs: core.Range) -> core.Features:
        return core.make_rbf(inputs, self.centers, self.width or self._spacing)

    def _steepness(self, spaces: Spaces) -> float:
        along_one_axis = math.sqrt(math.pi) * (self.width or self._spacing) / self._spacing
        return float(np.clip(along_one_axis, 1, self.centers) ** self._inputs(spaces))
