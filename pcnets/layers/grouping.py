"""Ways to choose the points that belong to each center."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Protocol

from jaxtyping import Array, Bool, Float

from pcnets import ops
from pcnets.ops.neighbors import Neighbors


class Grouping(Protocol):
    """A function that chooses each center's neighbors, such as `Ball` or `Nearest`.

    Any function with this signature can be the grouping of a `Scale`.
    """

    def __call__(
        self,
        points: Float[Array, "b n d"],
        centers: Float[Array, "b m d"],
        /,
        *,
        mask: Bool[Array, "b n"],
    ) -> Neighbors:
        """Finds the group of each center.

        Args:
            points: The clouds.
            centers: The centers of the groups.
            mask: Which of `points` are real.

        Returns:
            `(indices, valid)`, each of shape (b, m, k): indices into `points`, and which slots hold
            a neighbor. The other slots may hold any index.
        """
        ...


@dataclasses.dataclass(frozen=True)
class Ball:
    """Groups the points within a radius of each center, by `pcnets.ops.ball_query`.

    Attributes:
        radius: The radius of the ball.
        k: The most points in a group.
        min_radius: Nearer points are left out, except for the center itself.
    """

    radius: float
    k: int
    min_radius: float = 0.0

    def __call__(self, points: Array, centers: Array, /, *, mask: Array) -> Neighbors:
        """Returns `(indices, valid)` for each center, as `Grouping` describes."""
        return ops.ball_query(points, centers, mask=mask, **dataclasses.asdict(self))


@dataclasses.dataclass(frozen=True)
class Nearest:
    """Groups the points nearest to each center, by `pcnets.ops.nearest_neighbors`.

    Attributes:
        k: The number of points in a group.
    """

    k: int

    def __call__(self, points: Array, centers: Array, /, *, mask: Array) -> Neighbors:
        """Returns `(indices, valid)` for each center, as `Grouping` describes."""
        return ops.nearest_neighbors(points, centers, k=self.k, mask=mask)


def check_groups(groups: Neighbors, centers: Bool[Array, "b m"]) -> None:
    """Raises a `ValueError` unless a grouping gave a group for each center."""
    indices, valid = groups
    if indices.shape != valid.shape or indices.shape[:-1] != centers.shape:
        raise ValueError(
            f"a grouping must give indices and valid of shape {centers.shape} + (k,), "
            f"got {indices.shape} and {valid.shape}"
        )


def dilated(balls: Sequence[Ball]) -> tuple[Ball, ...]:
    """Converts nested balls to shells that do not overlap.

    Args:
        balls: At least one ball, by increasing radius.

    Returns:
        The first ball, then each of the others with the previous radius as its `min_radius`.
    """
    shells = (
        Ball(outer.radius, outer.k, inner.radius) for inner, outer in itertools.pairwise(balls)
    )
    return balls[0], *shells
