"""The types and the decorator with which each package declares its section of an experiment."""

import re
from collections.abc import Collection
from typing import Annotated, Any, TypeGuard, dataclass_transform

import pydantic

from pcnets._base import limits
from pcnets._base.errors import suggestion

type Count = Annotated[int, pydantic.Field(ge=1)]
type PointCount = Annotated[int, pydantic.Field(ge=1, le=limits.DRAWN_POINTS.most)]
type AtLeastTwo = Annotated[int, pydantic.Field(ge=2)]
type Amount = Annotated[float, pydantic.Field(ge=0)]
type Positive = Annotated[float, pydantic.Field(gt=0)]
type Share = Annotated[float, pydantic.Field(gt=0, le=1)]
type Fraction = Annotated[float, pydantic.Field(ge=0, lt=1)]
type Probability = Annotated[float, pydantic.Field(ge=0, le=1)]
CommaSeparated = pydantic.BeforeValidator(
    lambda names: [n.strip() for n in names.split(",")] if isinstance(names, str) else names
)
type Names = Annotated[tuple[str, ...], CommaSeparated]

OWN = "own"  # A setting's value in place of an object that was passed in Python.
CODE_HINT = "Your own code is named as FILE.py:NAME or package.module:NAME."


class UserTable(dict[str, Any]):
    """A setting whose keys the user chooses. It is hashable, like the section that holds it."""

    def __hash__(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return hash(frozenset(self))


@dataclass_transform(frozen_default=True, kw_only_default=True)
def section[Section](cls: type[Section]) -> type[Section]:
    """Makes a frozen dataclass that converts and checks its values, and refuses unknown keys."""
    rules = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
    return pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=rules)  # pyright: ignore[reportReturnType]


def is_reference(value: object) -> TypeGuard[str]:
    """Returns whether a setting names a user's code, as `FILE.py:NAME` or `package.module:NAME`."""
    return isinstance(value, str) and bool(re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+", value))


def one_of(names: Collection[str]) -> pydantic.AfterValidator:
    """Returns a validator for a setting that takes one of `names`, or a user's code."""

    def check(name: str) -> str:
        if name not in (*names, OWN) and not is_reference(name):
            hint = f"{suggestion(name, names)} " if names else ""
            raise ValueError(f"{name!r} is unknown. {hint}{CODE_HINT}")
        return name

    return pydantic.AfterValidator(check)
