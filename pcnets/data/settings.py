"""The `[data]` section. The kind of data decides which settings it has."""

import copy
from typing import Annotated, ClassVar, Literal, Self, override

import pydantic

from pcnets._base.progress import log
from pcnets._base.settings import (
    Amount,
    CommaSeparated,
    Fraction,
    Names,
    PointCount,
    Positive,
    Probability,
    UserTable,
    one_of,
    section,
)
from pcnets.data.coordinates import Axis
from pcnets.data.scans.units import Unit
from pcnets.data.sources.catalog import DATASETS
from pcnets.io import Cloud, names

type Normalization = Literal["ball", "cube", "none"]
type Orientation = Literal["aligned", "upright", "any"]
# Label ids, or the words that files have in their place.
type Ids = Annotated[
    tuple[Annotated[int | str, pydantic.Field(union_mode="left_to_right")], ...],
    pydantic.BeforeValidator(lambda ids: ids if isinstance(ids, list | tuple) else [ids]),
]


@section
class DataSettings:
    """The settings of every kind of data."""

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
    num_points: PointCount | None = None

    # Whether a network sees crops of a fixed size, which cannot be thinned or rotated to score.
    is_cropped: ClassVar[bool] = False

    @property
    def axes(self) -> int:
        """How many coordinates a point has."""
        return DATASETS[self.name].axes if self.name in DATASETS else 3

    @property
    def fit_into(self) -> Normalization:
        """The shape that each cloud is scaled to fit."""
        return "none"

    @property
    def follows_conventions(self) -> bool:
        """Whether a format or a layout that has a way to stand or face is turned by that."""
        return False

    @property
    def drops_strays(self) -> bool:
        """Whether each cloud's strays are masked before it is scaled."""
        return False

    def for_weights_of(self, trained: DataSettings) -> Self:
        """Returns these settings with the inputs that a model to fine-tune was trained on."""
        return self


@section
class ObjectSettings(DataSettings):
    """The settings of objects, which a network sees whole."""

    num_points: PointCount = 1024  # pyright: ignore[reportIncompatibleVariableOverride]
    normals: bool = False
    normalization: Normalization = "ball"
    keep_size: bool = False
    drop_strays: bool = False
    train_on_val: bool = False
    conventions: bool = False

    @property
    @override
    def follows_conventions(self) -> bool:
        return self.conventions

    def up_axis_of(self, cloud: Cloud) -> Axis:
        """Returns the axis that points up in a file."""
        return (self.conventions and cloud.up_axis) or self.up_axis

    @property
    @override
    def drops_strays(self) -> bool:
        return self.drop_strays

    @property
    @override
    def fit_into(self) -> Normalization:
        return self.normalization


@section
class ScanSettings(DataSettings):
    """The settings of scans, which a network sees in crops. Those that are None are derived."""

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
    unit: Unit | None = None
    drop_noise: bool = False
    context: Annotated[tuple[Literal["height", "terrain", "shape"], ...], CommaSeparated] = (
        "height",
    )
    words: tuple[str, ...] | None = None
    partly_labelled: bool | None = None
    never_ignored: str | None = None
    keep_labels: bool = False
    variants: Annotated[int, pydantic.Field(ge=0, le=100)] = 0
    second_passes: Probability = 0.0
    slope: Amount | None = None
    file_balance: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.0
    class_balance: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.25

    is_cropped: ClassVar[bool] = True

    @property
    def class_ids(self) -> list[list[int]]:
        """The label ids of each class."""
        return list(map(self._ids, self.classes.values()))

    @property
    def learnt_ids(self) -> list[int]:
        """The label ids of all the classes."""
        return [each for ids in self.class_ids for each in ids]

    @property
    def ignored_ids(self) -> list[int]:
        return self._ids(self.ignore)

    @property
    def listed_ids(self) -> list[int]:
        return [*self.ignored_ids, *self.learnt_ids]

    def _ids(self, labels: Ids) -> list[int]:
        """Returns ids, with each word's place in `words`. A word that is not there has none."""
        places: dict[int | str, int] = {word: place for place, word in enumerate(self.words or ())}
        return [each for each in (places.get(x, x) for x in labels) if isinstance(each, int)]

    @override
    def for_weights_of(self, trained: DataSettings) -> Self:
        if not isinstance(trained, ScanSettings):
            return self
        inputs = "features", "feature_means", "feature_scales"
        inherited = {name: getattr(trained, name) for name in inputs if self.features is None}
        if self.context != trained.context:
            log.info(f"data.context is that of the first weights: {list(trained.context)}")
        return copy.replace(self, context=trained.context, **inherited)

    def is_label_field(self, name: str) -> bool:
        """Returns whether a field of that name would be taken for the labels."""
        return names.plain(name) in (
            {names.plain(self.label_field)} if self.label_field else names.LABELS
        )

    def __post_init__(self) -> None:
        ids = self.listed_ids
        if repeated := sorted({each for each in ids if ids.count(each) > 1}):
            raise ValueError(f"classes and ignore list the ids {repeated} more than once")
        first_ids = sorted(self.classes.items(), key=lambda item: self._ids(item[1])[:1])
        vars(self)["classes"] = UserTable(first_ids)  # The order of a model's outputs.
        if empty := [name for name, ids in self.classes.items() if not ids]:
            raise ValueError(f"the class {empty[0]} has no ids")
