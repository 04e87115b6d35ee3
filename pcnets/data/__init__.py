"""Data sets: from folders and downloads, through one cache, to augmented batches."""

from pcnets.data.augmentation import Augmentation
from pcnets.data.batches import UNLABELLED, Batch
from pcnets.data.loading import load_splits, load_test
from pcnets.data.objects.parts import Parts, PartShapes
from pcnets.data.objects.shapes import Shapes
from pcnets.data.objects.targets import TargetShapes
from pcnets.data.scans.scans import Scans
from pcnets.data.settings import DataSettings, ObjectSettings, ScanSettings
from pcnets.data.sources.arrays import Arrays
from pcnets.data.sources.catalog import DATASETS
from pcnets.data.split import Input, Piece, Split, Splits

__all__ = [
    "DATASETS",
    "UNLABELLED",
    "Arrays",
    "Augmentation",
    "Batch",
    "DataSettings",
    "Input",
    "ObjectSettings",
    "PartShapes",
    "Parts",
    "Piece",
    "ScanSettings",
    "Scans",
    "Shapes",
    "Split",
    "Splits",
    "TargetShapes",
    "load_splits",
    "load_test",
]
