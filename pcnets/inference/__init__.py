"""A trained model: saving it, loading it, scoring it and using it."""

from pcnets.inference.exporting import export
from pcnets.inference.gallery import Gallery, Match
from pcnets.inference.model_file import MODEL_FILE, load, pack, save
from pcnets.inference.predictor import Predictor
from pcnets.inference.results import Prediction, Segmentation

__all__ = [
    "MODEL_FILE",
    "Gallery",
    "Match",
    "Prediction",
    "Predictor",
    "Segmentation",
    "export",
    "load",
    "pack",
    "save",
]
