"""A trained model: saving it, loading it and scoring it."""

from pcnets.inference.model_file import MODEL_FILE, load, save
from pcnets.inference.predictor import Predictor

__all__ = ["MODEL_FILE", "Predictor", "load", "save"]
