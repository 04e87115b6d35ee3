"""Our own small PointNet++ networks: few neighbors, two layers, and offsets in radii."""

from pcnets.layers import (
    Ball,
    ClassifierHead,
    FeaturePropagation,
    GroupAll,
    PointHead,
    Scale,
    SetAbstraction,
)
from pcnets.models.classifier import Classifier
from pcnets.models.levels import LevelEncoder, LevelHourglass
from pcnets.models.segmenter import Segmenter
from pcnets.models.sizes import Sizes


def classifier(num_classes: int, dropout: float) -> Classifier:
    """For shapes in the unit ball."""
    levels = (
        _level(256, 0.15, 16, (32, 64)),
        _level(64, 0.32, 16, (64, 128)),
        _level(32, 0.6, 12, (128, 256)),
        GroupAll((512,)),
    )
    return Classifier(LevelEncoder(levels), ClassifierHead(num_classes, (256,), dropout))


def scene(sizes: Sizes, dropout: float) -> Segmenter:
    """For crops of a scan, whose unit of length is the first radius."""
    widths = (32, 64), (64, 128), (128, 128), (128, 256)
    levels = tuple(
        _level(max(sizes.points >> 2 * (depth + 1), 1), 2.0**depth, 16, each)
        for depth, each in enumerate(widths)
    )
    decoder = tuple(map(FeaturePropagation, [(256,), (128,), (128,), (64,), (64,)]))
    return Segmenter(
        LevelHourglass((*levels, GroupAll((256,))), decoder, skip_coordinates=False),
        PointHead(sizes.classes, (64,), dropout),
    )


def _level(num_centers: int, radius: float, k: int, widths: tuple[int, ...]) -> SetAbstraction:
    return SetAbstraction(num_centers, (Scale(Ball(radius, k), widths, unit=radius),))
