"""The networks, and the `[model]` section that chooses one."""

from pcnets.models.classifier import Classifier, Encoder
from pcnets.models.embedding import Embedding
from pcnets.models.kd_hourglass import KdHourglass
from pcnets.models.kdnet import KdEncoder
from pcnets.models.levels import LevelEncoder, LevelHourglass
from pcnets.models.network import Geometry
from pcnets.models.segmenter import Hourglass, Segmenter
from pcnets.models.sizes import Sizes
from pcnets.models.zoo import MODELS, ModelSettings

__all__ = [
    "MODELS",
    "Classifier",
    "Embedding",
    "Encoder",
    "Geometry",
    "Hourglass",
    "KdEncoder",
    "KdHourglass",
    "LevelEncoder",
    "LevelHourglass",
    "ModelSettings",
    "Segmenter",
    "Sizes",
]
