"""A trained model: saving it, loading it and scoring it."""

from pcnets.inference.model_file import CONFIG_FILE, MODEL_FILE, load, save
from pcnets.inference.predictor import Predictor

__all__ = ["CONFIG_FILE", "MODEL_FILE", "Predictor", "load", "save"]
