"""How each part declares its section of an experiment."""

from collections.abc import Collection
from typing import Annotated, Any, dataclass_transform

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


class UserTable(dict[str, Any]):
    """A setting whose keys are the user's. Like its section, it can be hashed."""

    def __hash__(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return hash(tuple(self.items()))


@dataclass_transform(frozen_default=True, kw_only_default=True)
def section[Section](cls: type[Section]) -> type[Section]:
    """Makes a frozen dataclass that converts and checks its values, and refuses unknown keys."""
    rules = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
    return pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=rules)  # pyright: ignore[reportReturnType]


def one_of(names: Collection[str]) -> pydantic.AfterValidator:
    """For `Annotated[str, ...]`: accepts these names, and answers another with the nearest."""

    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"{name!r} is unknown. {suggestion(name, names)}")
        return name

    return pydantic.AfterValidator(check)
