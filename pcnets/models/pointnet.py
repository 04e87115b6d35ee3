"""The published classifiers: PointNet (arXiv 1612.00593) and PointNet++ (arXiv 1706.02413)."""

from collections.abc import Callable, Sequence

from pcnets.layers import (
    Ball,
    ClassifierHead,
    GroupAll,
    Level,
    MultiResolution,
    Scale,
    SetAbstraction,
    dilated,
)
from pcnets.models.classifier import Classifier
from pcnets.models.levels import LevelEncoder


def vanilla(num_classes: int, dropout: float) -> Classifier:
    """Builds PointNet without its transform networks."""
    head = ClassifierHead(num_classes, dropout=(0.0, dropout))
    return Classifier(LevelEncoder((GroupAll((64, 64, 64, 128, 1024)),)), head)


def single_scale(num_classes: int, dropout: float) -> Classifier:
    """Builds PointNet++ with single-scale grouping (SSG)."""
    levels = (
        one_scale(512, Ball(0.2, k=32), (64, 64, 128)),
        one_scale(128, Ball(0.4, k=64), (128, 128, 256)),
        GroupAll((256, 512, 1024)),
    )
    return _classifier(levels, num_classes, dropout)


def multi_scale(num_classes: int, dropout: float) -> Classifier:
    """Builds PointNet++ with multi-scale grouping (MSG)."""
    return _classifier(_multi_scale_levels(tuple), num_classes, dropout)


def multi_scale_dilated(num_classes: int, dropout: float) -> Classifier:
    """Builds MSG with shells that do not overlap, in place of nested balls."""
    return _classifier(_multi_scale_levels(dilated), num_classes, dropout)


def multi_resolution(num_classes: int, dropout: float) -> Classifier:
    """Builds PointNet++ with multi-resolution grouping (MRG).

    The paper gives the second branch 512 centers, which cannot be joined with the first's 64.
    """
    regions = MultiResolution(
        levels=(
            one_scale(512, Ball(0.2, k=32), (64, 64, 128)),
            one_scale(64, Ball(0.4, k=64), (128, 128, 256)),
        ),
        direct=one_scale(64, Ball(0.4, k=128), (64, 128, 256)),
    )
    whole = MultiResolution(
        levels=(regions, GroupAll((256, 512, 1024))), direct=GroupAll((64, 128, 256, 512))
    )
    return _classifier((whole,), num_classes, dropout)


def _multi_scale_levels(shape: Callable[[Sequence[Ball]], Sequence[Ball]]) -> tuple[Level, ...]:
    fine = shape([Ball(0.1, k=16), Ball(0.2, k=32), Ball(0.4, k=128)])
    coarse = shape([Ball(0.2, k=32), Ball(0.4, k=64), Ball(0.8, k=128)])
    fine_widths = (32, 32, 64), (64, 64, 128), (64, 96, 128)
    coarse_widths = (64, 64, 128), (128, 128, 256), (128, 128, 256)
    return (
        SetAbstraction(512, tuple(map(Scale, fine, fine_widths, strict=False))),
        SetAbstraction(128, tuple(map(Scale, coarse, coarse_widths, strict=False))),
        GroupAll((256, 512, 1024)),
    )


def one_scale(num_centers: int, ball: Ball, widths: tuple[int, ...]) -> SetAbstraction:
    """Builds a set abstraction level with a single ball."""
    return SetAbstraction(num_centers, (Scale(ball, widths),))


def _classifier(levels: tuple[Level, ...], num_classes: int, dropout: float) -> Classifier:
    return Classifier(LevelEncoder(levels), ClassifierHead(num_classes, dropout=dropout))
