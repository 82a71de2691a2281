"""The base of everything that is a frozen description: models, schedules, algorithms."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar


@dataclasses.dataclass(frozen=True)
class Settings:
    """A frozen dataclass whose fields are checked when it is made, and which can be written as JSON."""

    by_name: ClassVar[dict[str, type["Settings"]]] = {}

    def __init_subclass__(cls) -> None:
        Settings.by_name.setdefault(cls.__name__, cls)

    def _check(self, name: str, check: Callable[..., object], *limits: object, optional: bool = False) -> None:
        """Replace a field by its checked, plain form. An optional field may stay None."""
        value = getattr(self, name)
        if not (optional and value is None):
            object.__setattr__(self, name, check(name, value, *limits))


def to_json(settings: Settings) -> dict[str, Any]:
    """The `default` hook of `json.dumps`."""
    fields = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    return {"class": type(settings).__name__, **fields}


def from_json(fields: dict[str, Any]) -> object:
    """The `object_hook` of `json.loads`. It makes nothing but settings, whose own checks then run."""
    return Settings.by_name[fields.pop("class")](**fields) if "class" in fields else fields
