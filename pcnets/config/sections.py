"""The `[train]` and `[evaluate]` sections."""

from typing import Annotated, Literal

import pydantic

from pcnets._base.settings import (
    Amount,
    AtLeastTwo,
    Count,
    Fraction,
    Names,
    PointCount,
    Positive,
    one_of,
    section,
)

type Precision = Literal["float32", "bfloat16"]


@section
class TrainSettings:
    """The `[train]` section: the batches, the optimiser and its cosine schedule."""

    epochs: Count | None = None
    min_epoch_steps: Count = 1
    batch_size: AtLeastTwo = 32  # Batch norm needs two clouds.
    num_points: PointCount | None = None
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**31)] = 0
    optimizer: Annotated[str, one_of(("adamw", "sgd", "muon"))] = "adamw"
    learning_rate: Positive = 1e-3
    final_learning_rate: Amount = 0.0
    warmup: Fraction = 0.0
    weight_decay: Amount = 0.05
    max_gradient_norm: Positive = 1.0
    precision: Precision = "float32"
    init_from: str | None = None
    teacher: str | None = None
    teacher_weight: Positive = 4.0
    freeze: Names = ()
    checkpoint_minutes: Amount = 3.0


@section
class EvaluateSettings:
    """The `[evaluate]` section."""

    votes: Count = 1
    rotated: bool = False
    precision: Precision = "float32"
