"""The `[model]` section, whose `name` decides which other settings it has."""

import abc
import functools
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal, override

import flax.linen as nn
import pydantic

from pcnets._base.settings import Amount, Count, Fraction, Share, section
from pcnets.layers import ClassifierHead, PointHead
from pcnets.models import kd_hourglass, kdnet, lite, pointnet, pointnet_parts, small
from pcnets.models.classifier import Classifier
from pcnets.models.deepening import deepened
from pcnets.models.levels import LevelEncoder
from pcnets.models.segmenter import Segmenter
from pcnets.models.sizes import Sizes
from pcnets.models.thinning import Thinning

type Blocks = Annotated[int, pydantic.Field(ge=0, le=16)]

_CLASSIFIERS: dict[str, Callable[[int, float], Classifier]] = {
    "pointnet": pointnet.vanilla,
    "ssg": pointnet.single_scale,
    "msg": pointnet.multi_scale,
    "msg_dilated": pointnet.multi_scale_dilated,
    "mrg": pointnet.multi_resolution,
    "small": small.small,
    "lite": lite.single_scale,
    "lite_msg": lite.multi_scale,
    "lite_msg_dilated": functools.partial(lite.multi_scale, shells=True),
    "lite_mrg": lite.multi_resolution,
}
_SEGMENTERS: dict[str, Callable[[Sizes, float], Segmenter]] = {
    "part_ssg": pointnet_parts.single_scale,
    "part_msg": pointnet_parts.multi_scale,
    "part_lite": lite.parts,
    "scene": lite.scene,
}


@section
class ModelSettings(abc.ABC):
    """The settings of one family of networks."""

    name: str

    per_point: ClassVar[bool | None] = None  # Whether it labels each point, if that is known.

    @abc.abstractmethod
    def build(self, sizes: Sizes) -> nn.Module:
        """Returns the network for data of these sizes."""


@section
class PointNetSettings(ModelSettings):
    """PointNet and PointNet++ classifiers."""

    dropout: Fraction = 0.5
    pool_rotations: bool = False
    center_share: Share = 1.0
    max_neighbors: Count | None = None
    blocks: Blocks = 0

    per_point = False

    @override
    def build(self, sizes: Sizes) -> Classifier:
        classifier = _CLASSIFIERS[self.name](sizes.classes, self.dropout)
        thin = Thinning(self.center_share, self.max_neighbors)
        levels = tuple(deepened(thin(level), self.blocks) for level in classifier.encoder.levels)
        return Classifier(LevelEncoder(levels), classifier.head, self.pool_rotations)


@section
class PointNetSegmenterSettings(ModelSettings):
    """PointNet++ for parts and scenes."""

    dropout: Fraction = 0.5
    blocks: Blocks = 0

    per_point = True

    @override
    def build(self, sizes: Sizes) -> Segmenter:
        segmenter = _SEGMENTERS[self.name](sizes, self.dropout)
        levels = tuple(deepened(level, self.blocks) for level in segmenter.encoder.levels)
        return segmenter.clone(encoder=segmenter.encoder.clone(levels=levels))


@section
class _TreeSettings(ModelSettings, abc.ABC):
    tree: Literal["random", "fixed"] = "random"
    gamma: Amount = 10.0
    repeat_noise: Amount = 0.01

    @property
    def _gamma(self) -> float | None:
        return self.gamma if self.tree == "random" else None


@section
class KdNetSettings(_TreeSettings):
    """Kd-Net classifiers, with the paper's ablations. See `KdEncoder`."""

    leaf_features: bool = True
    shared_weights: bool = False
    pool_rotations: bool = False

    per_point = False

    @override
    def build(self, sizes: Sizes) -> Classifier:
        encoder = kdnet.KdEncoder(
            kdnet.WIDTHS[self.name],
            self._gamma,
            self.leaf_features,
            self.shared_weights,
            self.repeat_noise,
        )
        hidden = (128,) if self.pool_rotations else ()  # Mixes what was pooled.
        head = ClassifierHead(sizes.classes, hidden, dropout=0.0)
        return Classifier(encoder, head, self.pool_rotations)


@section
class KdNetSegmenterSettings(_TreeSettings):
    """Kd-Net's part network. See `KdHourglass`."""

    per_point = True

    @override
    def build(self, sizes: Sizes) -> Segmenter:
        hourglass = kd_hourglass.KdHourglass(
            kd_hourglass.PART_WIDTHS, gamma=self._gamma, repeat_noise=self.repeat_noise
        )
        return Segmenter(hourglass, PointHead(sizes.classes, (128, 128), dropout=0.0))


MODELS: dict[str, type[ModelSettings]] = {
    **dict.fromkeys(_CLASSIFIERS, PointNetSettings),
    **dict.fromkeys(_SEGMENTERS, PointNetSegmenterSettings),
    **dict.fromkeys(kdnet.WIDTHS, KdNetSettings),
    "part_kdnet": KdNetSegmenterSettings,
}
