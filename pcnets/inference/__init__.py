"""A trained model: saving it, loading it, scoring it and using it."""

from pcnets.inference.exporting import export
from pcnets.inference.gallery import Gallery, Match
from pcnets.inference.loading import Run, load, pack
from pcnets.inference.model_file import MODEL_FILE
from pcnets.inference.predictor import Predictor
from pcnets.inference.prepared import Prepared

__all__ = [
    "MODEL_FILE",
    "Gallery",
    "Match",
    "Predictor",
    "Prepared",
    "Run",
    "export",
    "load",
    "pack",
]
