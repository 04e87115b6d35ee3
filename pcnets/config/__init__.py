"""Experiments: their schema, their TOML files, and the models that they describe."""

from pcnets.config.files import (
    CONFIG_FILE,
    ExperimentLike,
    create_model,
    load_experiment,
    shipped,
    shipped_models,
)
from pcnets.config.schema import Experiment

__all__ = [
    "CONFIG_FILE",
    "Experiment",
    "ExperimentLike",
    "create_model",
    "load_experiment",
    "shipped",
    "shipped_models",
]
