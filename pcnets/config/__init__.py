"""Experiments: their schema, their TOML files, and the models that they describe."""

from pcnets.config.files import ExperimentLike, create_model, load_experiment, shipped
from pcnets.config.schema import Experiment, TrainSettings

__all__ = [
    "Experiment",
    "ExperimentLike",
    "TrainSettings",
    "create_model",
    "load_experiment",
    "shipped",
]
