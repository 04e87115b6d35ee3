"""What every network has: geometry that needs no parameters, and can be made ahead of time."""

import abc
from typing import Any

import flax.linen as nn
import flax.struct
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Bool, PRNGKeyArray, Real

from pcnets.layers import PointSet
from pcnets.layers.level import sampling_key
from pcnets.ops.clouds import is_known


class Geometry(flax.struct.PyTreeNode):
    """An encoder's geometry, with the mask and the batch shape that it was made for."""

    parts: Any
    mask: Any
    shape: tuple[int, ...] = flax.struct.field(pytree_node=False)


class Network(nn.Module, abc.ABC):
    """Takes clouds in any order and of any size."""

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
        """Groups or trees, which need no parameters. The result keeps the mask for `apply`."""
        cloud = PointSet.of(points, features, mask)
        return Geometry(self._parts(cloud, key, train), mask, cloud.mask.shape)

    @abc.abstractmethod
    def _parts(self, cloud: PointSet, key: PRNGKeyArray | None, train: bool) -> Any:
        """The encoder's geometry."""

    @nn.nowrap
    def _prepared(
        self, points: Any, features: Any, mask: Any, train: bool, geometry: Geometry | None
    ) -> tuple[PointSet, Any]:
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
    return is_known(first) and is_known(second) and not np.array_equal(first, second)
