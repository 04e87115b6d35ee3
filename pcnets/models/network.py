"""The base class of classifiers and segmenters, and the geometry that they can precompute."""

import abc
from typing import Any

import flax.linen as nn
import flax.struct
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Bool, PRNGKeyArray, Real

from pcnets.layers import PointSet
from pcnets.layers.level import sampling_key
from pcnets.ops.clouds import is_concrete


class Geometry(flax.struct.PyTreeNode):
    """A network's groups or trees for one batch, as its `geometry` method returns them.

    They need no parameters, so they can be computed ahead of time and reused.

    Attributes:
        parts: The encoder's own pytree of groups or trees.
        mask: The mask that it was made with, or None.
        shape: The numbers of clouds and points that it was made for.
    """

    parts: Any
    mask: Any
    shape: tuple[int, ...] = flax.struct.field(pytree_node=False)


class Network(nn.Module, abc.ABC):
    """A module that takes clouds of any size and order, and can precompute their geometry."""

    @nn.nowrap
    def geometry(
        self,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
        *,
        key: PRNGKeyArray | None = None,
        train: bool = False,
    ) -> Geometry:
        """Computes groups or trees. It needs no parameters, so call it without `apply`.

        Args:
            points: The clouds.
            features: A row of features for each point, which breaks ties between coincident points.
            mask: Which points are real. The result keeps it, so `apply` does not need it again.
            key: Randomises the first center or the kd-tree.
            train: Gives each cloud's kd-tree random draws of its own.

        Returns:
            The value for the network's `geometry` argument.

        Raises:
            ValueError: If the shapes are not those above.
        """
        cloud = PointSet.of(points, features, mask)
        return Geometry(self._encoder_geometry(cloud, key, train), mask, cloud.mask.shape)

    @abc.abstractmethod
    def _encoder_geometry(self, cloud: PointSet, key: PRNGKeyArray | None, train: bool) -> Any:
        """Returns the encoder's geometry."""

    @nn.nowrap
    def _prepare_inputs(
        self, points: Any, features: Any, mask: Any, train: bool, geometry: Geometry | None
    ) -> tuple[PointSet, Any]:
        """Returns the checked input and the encoder's geometry, computed unless given."""
        if geometry is None:
            geometry = self.geometry(points, features, mask, key=sampling_key(self), train=train)
        elif geometry.shape != jnp.shape(points)[:2]:
            raise ValueError(f"geometry is for {geometry.shape} points, not {jnp.shape(points)}")
        elif mask is not None and geometry.mask is None:
            raise ValueError("this geometry was made without a mask; give it to `geometry` too")
        elif mask is not None and _differ(mask, geometry.mask):
            raise ValueError("this geometry was made with another mask")
        return PointSet.of(points, features, geometry.mask), geometry.parts


def _differ(first: Any, second: Any) -> bool:
    return is_concrete(first) and is_concrete(second) and not np.array_equal(first, second)
