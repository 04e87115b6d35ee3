"""The networks, and the `[model]` section that chooses one."""

from collections.abc import Callable
from typing import Annotated

import flax.linen as nn

from pcnets.models import pointnet, small
from pcnets.models.classifier import Classifier, Geometry
from pcnets.settings import Fraction, one_of, section

__all__ = ["Classifier", "Geometry", "ModelSettings"]

_ARCHITECTURES: dict[str, Callable[[int, float], nn.Module]] = {
    "pointnet": pointnet.vanilla,
    "ssg": pointnet.single_scale,
    "msg": pointnet.multi_scale,
    "msg_dilated": pointnet.multi_scale_dilated,
    "mrg": pointnet.multi_resolution,
    "small": small.small,
}


@section
class ModelSettings:
    """The `[model]` section."""

    name: Annotated[str, one_of(_ARCHITECTURES)]
    dropout: Fraction = 0.5

    def build(self, num_classes: int) -> nn.Module:
        return _ARCHITECTURES[self.name](num_classes, self.dropout)
