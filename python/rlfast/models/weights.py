"""Weights as users see them: a mapping of arrays, named and shaped as PyTorch's."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from rlfast import _checks as check
from rlfast._checks import Array


@dataclass(frozen=True)
class Layout:
    """The names and shapes of a model's weights, in the order of the core's flat vector."""

    shapes: dict[str, tuple[int, ...]]
    dtype: type[np.floating]

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(math.prod(shape) for shape in self.shapes.values())

    def split(self, flat: Array) -> dict[str, Array]:
        """Named views of a flat vector."""
        arrays, start = {}, 0
        for name, shape in self.shapes.items():
            arrays[name] = flat[start : (start := start + math.prod(shape))].reshape(shape)
        return arrays

    def flatten(self, weights: object) -> Array:
        """Check a user's mapping of arrays or tensors, and join it into a new flat vector."""
        if not isinstance(weights, Mapping):
            raise TypeError(
                f"weights must be a mapping with the keys {list(self.shapes)}, not {type(weights).__name__}"
            )
        if set(weights) != set(self.shapes):
            raise ValueError(f"weights must have the keys {list(self.shapes)}, not {list(weights)}")
        parts = [check.array(f"weights[{k!r}]", weights[k], self.dtype, shape) for k, shape in self.shapes.items()]
        return np.concatenate(parts, axis=None)


class Weights(Mapping[str, Array]):
    """A read-only snapshot, so that an edit in place raises instead of being lost."""

    def __init__(self, layout: Layout, flat: Array) -> None:
        flat.flags.writeable = False
        self._layout, self._flat = layout, flat
        self._arrays = layout.split(flat)

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return set(self) == set(other) and all(np.array_equal(self[name], other[name]) for name in self)

    def __repr__(self) -> str:
        return f"Weights({self._arrays!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return Weights, (self._layout, self._flat)
