"""A PointNet++ small enough to train in seconds."""

from pcnets.layers import Ball, ClassifierHead, GroupAll, Scale, SetAbstraction
from pcnets.models.classifier import Classifier
from pcnets.models.levels import LevelEncoder


def small(num_classes: int, dropout: float) -> Classifier:
    """Builds a classifier with two levels of two layers, for clouds of a few hundred points."""
    levels = (
        SetAbstraction(64, (Scale(Ball(0.35, k=16), (32, 64)),)),
        SetAbstraction(16, (Scale(Ball(0.7, k=16), (64, 128)),)),
        GroupAll((256,)),
    )
    return Classifier(
        LevelEncoder(levels), ClassifierHead(num_classes, widths=(128,), dropout=dropout)
    )
