"""Data sets: from folders and downloads, through one cache, to augmented batches."""

from pcnets.data.augmentation import Augmentation
from pcnets.data.batches import Batch, evaluation_batch, training_batch
from pcnets.data.datasets import DATASETS, DataSettings
from pcnets.data.loading import Splits, load_test, load_training
from pcnets.data.shapes import Shapes

__all__ = [
    "DATASETS",
    "Augmentation",
    "Batch",
    "DataSettings",
    "Shapes",
    "Splits",
    "evaluation_batch",
    "load_test",
    "load_training",
    "training_batch",
]
