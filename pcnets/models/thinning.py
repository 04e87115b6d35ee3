"""A PointNet++ with the same weights, but fewer centers and neighbors."""

import dataclasses
import math
from typing import Any

from pcnets.layers import Level, MultiResolution, Scale, SetAbstraction


@dataclasses.dataclass(frozen=True)
class Thinning:
    """Keeps a share of each level's centers, and at most `max_neighbors` points in a group.

    In canonical order those that stay are spread evenly, so what the thin network learns carries
    over to the whole one.
    """

    center_share: float
    max_neighbors: int | None

    def __call__(self, level: Level) -> Level:
        if isinstance(level, MultiResolution):
            return MultiResolution(tuple(map(self, level.levels)), self(level.direct))
        if isinstance(level, SetAbstraction):
            centers = math.ceil(self.center_share * level.num_centers)
            return SetAbstraction(centers, tuple(map(self._scale, level.scales)))
        return level

    def _scale(self, scale: Scale) -> Scale:
        grouping: Any = scale.grouping
        k = min(grouping.k, self.max_neighbors or grouping.k)
        return scale._replace(grouping=dataclasses.replace(grouping, k=k))
