"""Gymnasium's nested spaces as flat lists of leaves, and as plain descriptions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import gymnasium
from gymnasium import spaces

Space: TypeAlias = gymnasium.Space[Any]

_LEAVES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


def leaves(space: Space, name: str) -> list[tuple[str, Any]]:
    """The name, such as `obs['goal']`, and the space of each leaf. A kind of space with no arrays is refused."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return [leaf for key, child in _children(space) for leaf in leaves(child, f"{name}[{key!r}]")]
    if not isinstance(space, _LEAVES):
        raise TypeError(
            f"the space of {name} is {space}; rlfast takes Box, Discrete, MultiDiscrete, MultiBinary, Dict and Tuple"
        )
    return [(name, space)]


def counts(leaf: Any) -> Any:
    """How many values each number of a leaf takes, or 0 for a Box."""
    if isinstance(leaf, spaces.Box | spaces.MultiBinary):
        return 2 * isinstance(leaf, spaces.MultiBinary)
    return leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec


def split(space: Space, value: Any, name: str) -> list[Any]:
    """The parts of one value, or of a batch, in the order of the leaves."""
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping) or value.keys() != space.spaces.keys():
            raise ValueError(f"{name} must be a dict with the keys {list(space.spaces)}")
    elif isinstance(space, spaces.Tuple):
        if not isinstance(value, Sequence) or len(value) != len(space.spaces):
            raise ValueError(f"{name} must be a tuple of {len(space.spaces)} parts")
    else:
        return [value]
    return [part for key, child in _children(space) for part in split(child, value[key], f"{name}[{key!r}]")]


def nest(space: Space, parts: Iterator[Any]) -> Any:
    """The reverse of `split`."""
    if isinstance(space, spaces.Dict):
        return {key: nest(child, parts) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(child, parts) for child in space.spaces)
    return next(parts)


def _children(space: Any) -> Any:
    return space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)


_ARGUMENTS: dict[Any, tuple[str, ...]] = {
    spaces.Box: ("low", "high", "shape", "dtype"),
    spaces.Discrete: ("n", "start", "dtype"),
    spaces.MultiDiscrete: ("nvec", "start", "dtype"),
    spaces.MultiBinary: ("n",),
    spaces.Tuple: ("spaces",),
}


def describe(space: Space) -> dict[str, Any]:
    """The name of a space's class, under "space", and its arguments."""
    if isinstance(space, spaces.Dict):
        return {"space": "Dict", "spaces": list(space.spaces.items())}
    kind = next(kind for kind in _ARGUMENTS if isinstance(space, kind))
    return {"space": kind.__name__, **{name: getattr(space, name) for name in _ARGUMENTS[kind]}}


def rebuild(description: dict[str, Any]) -> Space:
    """The reverse of `describe`."""
    kinds = {kind.__name__: kind for kind in (*_ARGUMENTS, spaces.Dict)}
    space: Space = kinds[description.pop("space")](**description)
    return space
