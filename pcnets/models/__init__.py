"""The networks, by the names that experiments use."""

from collections.abc import Callable

import flax.linen as nn

from pcnets.models import pointnet, small
from pcnets.models.classifier import Classifier, Geometry

# Each takes the number of classes, and a dropout rate whose default is the published one.
ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    "pointnet": pointnet.vanilla,
    "ssg": pointnet.single_scale,
    "msg": pointnet.multi_scale,
    "msg_dilated": pointnet.multi_scale_dilated,
    "mrg": pointnet.multi_resolution,
    "small": small.small,
}

__all__ = ["ARCHITECTURES", "Classifier", "Geometry"]
