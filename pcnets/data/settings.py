"""The `[data]` section, whose `name` decides which other settings it has."""

from typing import Annotated, ClassVar, Literal

import pydantic

from pcnets._base.settings import Fraction, PointCount, Positive, UserTable, one_of, section
from pcnets.data.datasets import DATASETS
from pcnets.data.source import Axis

type Normalization = Literal["ball", "cube", "none"]
type Orientation = Literal["aligned", "upright", "any"]
type Ids = Annotated[
    tuple[int, ...],
    pydantic.BeforeValidator(lambda ids: ids if isinstance(ids, list | tuple) else [ids]),
]
type Names = Annotated[
    tuple[str, ...],
    pydantic.BeforeValidator(
        lambda names: [n.strip() for n in names.split(",")] if isinstance(names, str) else names
    ),
]


@section
class _Common:
    name: Annotated[str, one_of(DATASETS)]
    dir: str | None = None
    columns: Names | None = None
    up_axis: Axis = "z"
    orientation: Orientation = "aligned"
    validation: Fraction = 0.0
    test: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.2
    skip_bad_files: bool = False
    feature_means: tuple[float, ...] | None = None
    feature_scales: tuple[Positive, ...] | None = None


@section
class DataSettings(_Common):
    """For objects, which a network sees whole."""

    num_points: PointCount = 1024
    normals: bool = False
    normalization: Normalization = "ball"
    keep_size: bool = False


@section
class ScanSettings(_Common):
    """For scans of any size, which a network sees in crops. What is None is derived from them."""

    label_field: str | None = None
    ignore: Ids = ()
    classes: Annotated[dict[str, Ids], pydantic.AfterValidator(UserTable)] = pydantic.Field(
        default_factory=UserTable
    )
    features: Names | None = None
    voxel_size: Positive | None = None
    radius: Positive | None = None
    num_points: Annotated[PointCount, pydantic.Field(ge=16)] | None = None
    spacing: Positive | None = None

    normalization: ClassVar[Normalization] = "none"

    def __post_init__(self) -> None:
        ids = [*self.ignore, *(each for ids in self.classes.values() for each in ids)]
        if repeated := sorted({each for each in ids if ids.count(each) > 1}):
            raise ValueError(f"classes and ignore list the ids {repeated} more than once")
        first_ids = sorted(self.classes.items(), key=lambda item: item[1][:1])
        vars(self)["classes"] = UserTable(first_ids)  # The order of a model's outputs.
        if empty := [name for name, ids in self.classes.items() if not ids]:
            raise ValueError(f"the class {empty[0]} has no ids")


type AnyDataSettings = DataSettings | ScanSettings

DATA_KINDS = {
    name: ScanSettings if dataset.labels == "points" else DataSettings
    for name, dataset in DATASETS.items()
}
