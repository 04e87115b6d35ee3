"""A PointNet++ with the same weights, but fewer centers and neighbors."""

import copy
import dataclasses
import math
from typing import Any

from pcnets.layers import Level, MultiResolution, Scale, SetAbstraction


@dataclasses.dataclass(frozen=True)
class Thinning:
    """Keeps a share of each level's centers, and at most `max_neighbors` points in a group.

    In canonical order the points that stay are spread evenly, so what the thinned network learns
    carries over to the full one.
    """

    center_share: float
    max_neighbors: int | None

    def __call__(self, level: Level) -> Level:
        """Returns a thinned copy of a level, or the level itself if it has no groups to thin."""
        # Cloning keeps a subclass and its own fields.
        if isinstance(level, MultiResolution):
            return level.clone(levels=tuple(map(self, level.levels)), direct=self(level.direct))
        if isinstance(level, SetAbstraction):
            centers = math.ceil(self.center_share * level.num_centers)
            return level.clone(num_centers=centers, scales=tuple(map(self._scale, level.scales)))
        return level

    def _scale(self, scale: Scale) -> Scale:
        grouping: Any = scale.grouping
        k = getattr(grouping, "k", None) if hasattr(grouping, "__replace__") else None
        if k is None or self.max_neighbors is None or k <= self.max_neighbors:
            return scale
        return scale._replace(grouping=copy.replace(grouping, k=self.max_neighbors))
