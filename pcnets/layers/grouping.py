"""Ways to choose the points that belong to each center."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Protocol

from jaxtyping import Array, Bool, Float

from pcnets import ops
from pcnets.ops.neighbors import Neighbors


class Grouping(Protocol):
    """Any function of this form. It may leave anything in slots that are not valid."""

    def __call__(
        self,
        points: Float[Array, "b n d"],
        centers: Float[Array, "b m d"],
        /,
        *,
        mask: Bool[Array, "b n"],
    ) -> Neighbors:
        """Returns `(indices, valid)`, each of shape (b, m, k)."""
        ...


@dataclasses.dataclass(frozen=True)
class Ball:
    """Up to `k` points within `radius`, and no nearer than `min_radius` but for the center."""

    radius: float
    k: int
    min_radius: float = 0.0

    def __call__(self, points: Array, centers: Array, /, *, mask: Array) -> Neighbors:
        return ops.ball_query(points, centers, mask=mask, **dataclasses.asdict(self))


@dataclasses.dataclass(frozen=True)
class Nearest:
    """The `k` nearest points."""

    k: int

    def __call__(self, points: Array, centers: Array, /, *, mask: Array) -> Neighbors:
        return ops.nearest_neighbors(points, centers, k=self.k, mask=mask)


def dilated(balls: Sequence[Ball]) -> tuple[Ball, ...]:
    """Hollows growing balls into shells, each of which begins where the one before it ends."""
    shells = (
        Ball(outer.radius, outer.k, inner.radius) for inner, outer in itertools.pairwise(balls)
    )
    return balls[0], *shells
