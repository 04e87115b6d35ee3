"""Data sets: from folders and downloads, through one cache, to augmented batches."""

from pcnets.data.augmentation import Augmentation
from pcnets.data.batches import UNLABELLED, Batch, evaluation_batch, training_batch
from pcnets.data.blank import blank_batch
from pcnets.data.datasets import DATASETS
from pcnets.data.in_memory import Arrays
from pcnets.data.loading import load_test, load_training
from pcnets.data.parts import Parts, PartShapes
from pcnets.data.scans.split import Scans
from pcnets.data.settings import DATA_KINDS, AnyDataSettings, DataSettings, ScanSettings
from pcnets.data.shapes import Shapes
from pcnets.data.splits import Splits

__all__ = [
    "DATASETS",
    "DATA_KINDS",
    "UNLABELLED",
    "AnyDataSettings",
    "Arrays",
    "Augmentation",
    "Batch",
    "DataSettings",
    "PartShapes",
    "Parts",
    "ScanSettings",
    "Scans",
    "Shapes",
    "Splits",
    "blank_batch",
    "evaluation_batch",
    "load_test",
    "load_training",
    "training_batch",
]
