"""The networks, and the `[model]` section that chooses one."""

from pcnets.models.classifier import Classifier, Embedding, Encoder, Geometry
from pcnets.models.kdnet import KdEncoder
from pcnets.models.levels import LevelEncoder
from pcnets.models.zoo import MODELS, ModelSettings

__all__ = [
    "MODELS",
    "Classifier",
    "Embedding",
    "Encoder",
    "Geometry",
    "KdEncoder",
    "LevelEncoder",
    "ModelSettings",
]
