"""Linen modules for point clouds. Their results depend on neither point order nor padding."""

from pcnets.layers.grouping import Ball, Grouping, Nearest, dilated
from pcnets.layers.heads import ClassifierHead, PointHead
from pcnets.layers.kd import KdMerge, KdSplit
from pcnets.layers.level import Level, Stage
from pcnets.layers.point_set import PointSet
from pcnets.layers.propagation import FeaturePropagation
from pcnets.layers.residual import ResidualBlock
from pcnets.layers.set_abstraction import GroupAll, MultiResolution, Scale, SetAbstraction

__all__ = [
    "Ball",
    "ClassifierHead",
    "FeaturePropagation",
    "GroupAll",
    "Grouping",
    "KdMerge",
    "KdSplit",
    "Level",
    "MultiResolution",
    "Nearest",
    "PointHead",
    "PointSet",
    "ResidualBlock",
    "Scale",
    "SetAbstraction",
    "Stage",
    "dilated",
]
