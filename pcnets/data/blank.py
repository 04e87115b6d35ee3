"""The shapes of a model's inputs, without any data."""

from typing import Any

import numpy as np

from pcnets.data.batches import Batch
from pcnets.data.datasets import DATASETS
from pcnets.data.scans import features


def blank_batch(settings: Any, size: int, num_classes: int) -> Batch:
    """Zeros in place of a batch, for a `[data]` section in which nothing is left to derive."""
    dataset, rows = DATASETS[settings.name], (size, settings.num_points)

    def zeros(*shape: int, dtype: type = np.float32, wanted: object = True) -> Any:
        return np.zeros(shape, dtype) if wanted else None

    if dataset.labels == "points":
        has_normals, channels = (
            features.has_normals(settings.features),
            len(settings.feature_means) + 1,
        )
    else:
        has_normals, channels = settings.normals, int(settings.keep_size)
    per_point = dataset.labels != "shapes"
    return Batch(
        zeros(*rows, dataset.axes),
        np.ones(rows, bool),
        zeros(*rows[: 1 + per_point], dtype=np.int32),
        zeros(*rows, dataset.axes, wanted=has_normals),
        zeros(*rows, channels, wanted=channels),
        zeros(size, dtype=np.int32, wanted=dataset.labels == "parts"),
        zeros(size, num_classes, wanted=per_point),
    )
