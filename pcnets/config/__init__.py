"""Experiments: their settings, their TOML files, and the user's code that they name."""

from pcnets.config.building import create_model, load_data
from pcnets.config.experiment import Experiment
from pcnets.config.files import (
    CONFIG_FILE,
    ExperimentLike,
    load_experiment,
    shipped,
    shipped_models,
)
from pcnets.config.sections import EvaluateSettings, TrainSettings

__all__ = [
    "CONFIG_FILE",
    "EvaluateSettings",
    "Experiment",
    "ExperimentLike",
    "TrainSettings",
    "create_model",
    "load_data",
    "load_experiment",
    "shipped",
    "shipped_models",
]
