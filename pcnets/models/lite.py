"""Small PointNet++ networks, with few neighbors, two-layer MLPs and offsets in units of radius."""

from typing import Any

from pcnets.layers import (
    Ball,
    ClassifierHead,
    FeaturePropagation,
    GroupAll,
    Level,
    MultiResolution,
    PointHead,
    Scale,
    SetAbstraction,
    dilated,
)
from pcnets.models.classifier import Classifier
from pcnets.models.levels import LevelEncoder, LevelHourglass
from pcnets.models.segmenter import Segmenter
from pcnets.models.sizes import Sizes

_GLOBAL_WIDTHS = 256, 768  # Of the last level, which pools the whole shape.
_CROP_RADII = 16  # The extent of a flat crop of 4,096 voxels. An outlier may lie at hundreds.


def single_scale(num_classes: int, dropout: float) -> Classifier:
    """Builds the single-scale classifier, for shapes in the unit ball."""
    return _classifier((*_stack(), GroupAll(_GLOBAL_WIDTHS)), num_classes, dropout)


def multi_scale(num_classes: int, dropout: float, *, shells: bool = False) -> Classifier:
    """Builds a classifier whose levels also read a ball, or its shell, of twice the radius."""

    def doubled(level: SetAbstraction) -> SetAbstraction:
        ball: Any = level.scales[0].grouping
        balls = ball, Ball(2 * ball.radius, ball.k)
        widths = tuple(width // 2 for width in level.scales[0].widths)
        scales = (Scale(b, widths, b.radius) for b in (dilated(balls) if shells else balls))
        return SetAbstraction(level.num_centers, tuple(scales))

    return _classifier((*map(doubled, _stack()), GroupAll(_GLOBAL_WIDTHS)), num_classes, dropout)


def multi_resolution(num_classes: int, dropout: float) -> Classifier:
    """Builds a classifier that also encodes its last regions and the shape from the raw points."""
    regions = MultiResolution(_stack(), direct=_level(48, 0.42, 40, (32, 64)))
    whole = MultiResolution((regions, GroupAll(_GLOBAL_WIDTHS)), direct=GroupAll((32, 128)))
    return _classifier((whole,), num_classes, dropout)


def parts(sizes: Sizes, dropout: float) -> Segmenter:
    """Builds the part segmenter, for shapes in the unit ball."""
    levels = (
        _level(512, 0.1, 16, (32, 64)),
        _level(128, 0.22, 16, (64, 128)),
        _level(32, 0.5, 16, (128, 256)),
        GroupAll((512,)),
    )
    decoder = tuple(map(FeaturePropagation, [(256,), (128,), (128,), (64,)]))
    return Segmenter(
        LevelHourglass(levels, decoder, num_categories=sizes.categories),
        PointHead(sizes.classes, (64,), dropout),
    )


def scene(sizes: Sizes, dropout: float) -> Segmenter:
    """Builds the segmenter for crops of a scan, whose unit of length is the first radius."""
    widths = (32, 64), (64, 128), (128, 128), (128, 256)
    levels = tuple(
        _level(max(sizes.points >> 2 * (depth + 1), 1), 2.0**depth, 16, each)
        for depth, each in enumerate(widths)
    )
    decoder = tuple(map(FeaturePropagation, [(256,), (128,), (128,), (64,), (64,)]))
    return Segmenter(
        LevelHourglass((*levels, GroupAll((256,), _CROP_RADII)), decoder, skip_coordinates=False),
        PointHead(sizes.classes, (64,), dropout),
    )


def _stack() -> tuple[SetAbstraction, ...]:
    return _level(192, 0.2, 20, (32, 64)), _level(48, 0.42, 20, (96, 192))


def _classifier(levels: tuple[Level, ...], num_classes: int, dropout: float) -> Classifier:
    return Classifier(LevelEncoder(levels), ClassifierHead(num_classes, (256,), dropout))


def _level(num_centers: int, radius: float, k: int, widths: tuple[int, ...]) -> SetAbstraction:
    return SetAbstraction(num_centers, (Scale(Ball(radius, k), widths, unit=radius),))
