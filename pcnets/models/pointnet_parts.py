"""The published part segmentation networks of PointNet++ (arXiv 1706.02413)."""

from pcnets.layers import Ball, FeaturePropagation, GroupAll, PointHead, Scale, SetAbstraction
from pcnets.models.levels import LevelHourglass
from pcnets.models.pointnet import one_scale
from pcnets.models.segmenter import Segmenter
from pcnets.models.sizes import Sizes


def single_scale(sizes: Sizes, dropout: float) -> Segmenter:
    """Builds the part segmenter with single-scale grouping (SSG)."""
    levels = (
        one_scale(512, Ball(0.2, k=64), (64, 64, 128)),
        one_scale(128, Ball(0.4, k=64), (128, 128, 256)),
        GroupAll((256, 512, 1024)),
    )
    decoder = tuple(map(FeaturePropagation, [(256, 256), (256, 128), (128, 128, 128)]))
    return Segmenter(LevelHourglass(levels, decoder), PointHead(sizes.classes, dropout=dropout))


def multi_scale(sizes: Sizes, dropout: float) -> Segmenter:
    """Builds the part segmenter with multi-scale grouping (MSG), which reads the category."""
    fine = (
        Scale(Ball(0.1, k=32), (32, 32, 64)),
        Scale(Ball(0.2, k=64), (64, 64, 128)),
        Scale(Ball(0.4, k=128), (64, 96, 128)),
    )
    coarse = Scale(Ball(0.4, k=64), (128, 128, 256)), Scale(Ball(0.8, k=128), (128, 196, 256))
    levels = SetAbstraction(512, fine), SetAbstraction(128, coarse), GroupAll((256, 512, 1024))
    decoder = tuple(map(FeaturePropagation, [(256, 256), (256, 128), (128, 128)]))
    return Segmenter(
        LevelHourglass(levels, decoder, num_categories=sizes.categories),
        PointHead(sizes.classes, dropout=dropout),
    )
