"""The base of everything that is a frozen description: models, schedules, algorithms, tasks."""

import dataclasses
import functools
import inspect
import pickle
from collections.abc import Callable
from typing import Any, ClassVar

import cloudpickle
import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Settings:
    """A frozen dataclass whose fields are checked when it is made, and which can be saved.

    A subclass that may hold arrays says `eq=False`, and so keeps the comparison below.
    """

    by_name: ClassVar[dict[str, type["Settings"]]] = {}

    def __init_subclass__(cls, holds_code: bool = False) -> None:
        if not holds_code:  # a file may name any of the others
            Settings.by_name.setdefault(cls.__name__, cls)

    def _check(self, name: str, check: Callable[..., object], *limits: object, optional: bool = False) -> None:
        """Replace a field by its checked, plain form. An optional field may stay None."""
        value = getattr(self, name)
        if not (optional and value is None):
            object.__setattr__(self, name, check(name, value, *limits))

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.init}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(map(_same, self._fields().values(), other._fields().values()))

    def __hash__(self) -> int:
        return hash(type(self))

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self._fields()
        if type(self).__name__ in Settings.by_name and not any(map(inspect.isfunction, fields.values())):
            return functools.partial(type(self), **fields), ()
        return pickle.loads, (
            cloudpickle.dumps(_Call(type(self), fields)),
        )  # which takes lambdas and notebooks' functions


@dataclasses.dataclass
class _Call:
    function: Callable[..., object]
    keywords: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(self.function, **self.keywords), ()


def _same(a: Any, b: Any) -> bool:
    return np.array_equal(a, b) if isinstance(a, np.ndarray) or isinstance(b, np.ndarray) else bool(a == b)
