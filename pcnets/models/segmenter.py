"""Every segmentation network: an hourglass that gives each point features, then a head."""

import abc
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Real

from pcnets.layers import PointHead, PointSet
from pcnets.models.network import Geometry, Network
from pcnets.ops.fused.dense import Activations


class Hourglass(nn.Module, abc.ABC):
    """An encoder with its decoder."""

    @abc.abstractmethod
    def geometry(self, cloud: PointSet, key: PRNGKeyArray | None, *, train: bool) -> Any:
        """A pytree of all that follows from coordinates alone. It needs no parameters."""

    @abc.abstractmethod
    def __call__(
        self, cloud: PointSet, geometry: Any, category: Int[Array, " b"], *, train: bool
    ) -> Activations:
        """Features for each point, in the order given. A `category` of -1 is unknown."""


class Segmenter(Network):
    """Gives logits for each point."""

    encoder: Hourglass
    head: PointHead

    def __call__(
        self,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
        *,
        category: Int[ArrayLike, "*#b"] | None = None,
        train: bool = False,
        geometry: Geometry | None = None,
    ) -> Float[Array, "b n classes"]:
        """As a `Classifier`. Some networks read each cloud's `category`, and none enforces it."""
        cloud, parts = self._prepared(points, features, mask, train, geometry)
        categories = jnp.broadcast_to(-1 if category is None else category, len(cloud.mask))
        x = self.encoder(cloud, parts, categories, train=train)
        return self.head(x, cloud.mask, train=train)

    @nn.nowrap
    def _parts(self, cloud: PointSet, key: PRNGKeyArray | None, train: bool) -> Any:
        return self.encoder.geometry(cloud, key, train=train)
