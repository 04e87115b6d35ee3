"""The `[model]` section, whose `name` decides which other settings it has."""

from collections.abc import Callable
from typing import Literal

from pcnets.layers import ClassifierHead
from pcnets.models import kdnet, pointnet, small
from pcnets.models.classifier import Classifier
from pcnets.settings import Amount, Fraction, section

_POINTNETS: dict[str, Callable[[int, float], Classifier]] = {
    "pointnet": pointnet.vanilla,
    "ssg": pointnet.single_scale,
    "msg": pointnet.multi_scale,
    "msg_dilated": pointnet.multi_scale_dilated,
    "mrg": pointnet.multi_resolution,
    "small": small.small,
}


@section
class PointNetSettings:
    """PointNet and PointNet++."""

    name: str
    dropout: Fraction = 0.5
    pool_rotations: bool = False

    def build(self, num_classes: int) -> Classifier:
        classifier = _POINTNETS[self.name](num_classes, self.dropout)
        return classifier.clone(pool_rotations=self.pool_rotations)


@section
class KdNetSettings:
    """Kd-Net, with the paper's ablations. See `KdEncoder`."""

    name: str
    tree: Literal["random", "fixed"] = "random"
    gamma: Amount = 10.0
    leaf_features: bool = True
    shared_weights: bool = False
    repeat_noise: Amount = 0.01
    pool_rotations: bool = False

    def build(self, num_classes: int) -> Classifier:
        encoder = kdnet.KdEncoder(
            kdnet.WIDTHS[self.name],
            self.gamma if self.tree == "random" else None,
            self.leaf_features,
            self.shared_weights,
            self.repeat_noise,
        )
        hidden = (128,) if self.pool_rotations else ()  # Mixes what was pooled.
        head = ClassifierHead(num_classes, hidden, dropout=0.0)
        return Classifier(encoder, head, self.pool_rotations)


ModelSettings = PointNetSettings | KdNetSettings

MODELS = dict.fromkeys(_POINTNETS, PointNetSettings) | dict.fromkeys(kdnet.WIDTHS, KdNetSettings)
