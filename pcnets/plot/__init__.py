"""Pictures of clouds, groups, trees and results. The plots return Matplotlib figures."""

from pcnets.plot.canvas import png
from pcnets.plot.charts import accuracies, confusion, curves
from pcnets.plot.maps import error_map
from pcnets.plot.regression import estimates
from pcnets.plot.scenes import cloud, clouds, groups, kdtree, retrieval

__all__ = [
    "accuracies",
    "cloud",
    "clouds",
    "confusion",
    "curves",
    "error_map",
    "estimates",
    "groups",
    "kdtree",
    "png",
    "retrieval",
]
