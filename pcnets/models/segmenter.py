"""Every segmentation network: an hourglass that gives each point features, then a head."""

import abc
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Real

from pcnets.layers import PointHead, PointSet
from pcnets.models.embedding import Embedding, normalized
from pcnets.models.network import Geometry, Network
from pcnets.ops.clouds import check_rows


class Hourglass(nn.Module, abc.ABC):
    """An encoder with its decoder."""

    @abc.abstractmethod
    def geometry(self, cloud: PointSet, key: PRNGKeyArray | None, *, train: bool) -> Any:
        """A pytree of all that follows from coordinates alone. It needs no parameters."""

    @abc.abstractmethod
    def __call__(
        self, cloud: PointSet, geometry: Any, category: Int[Array, " b"], *, train: bool
    ) -> Float[Array, "b n c"]:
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
        encoded = self._encode(points, features, mask, category, train, geometry)
        return self.head(*encoded, train=train)

    def embed(
        self,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
        *,
        category: Int[ArrayLike, "*#b"] | None = None,
        train: bool = False,
        geometry: Geometry | None = None,
    ) -> Embedding:
        encoded = self._encode(points, features, mask, category, train, geometry)
        hidden, logits = self.head.embed(*encoded, train=train)
        return Embedding(normalized(hidden), logits)

    @nn.nowrap
    def _parts(self, cloud: PointSet, key: PRNGKeyArray | None, train: bool) -> Any:
        return self.encoder.geometry(cloud, key, train=train)

    def _encode(
        self,
        points: ArrayLike,
        features: ArrayLike | None,
        mask: ArrayLike | None,
        category: ArrayLike | None,
        train: bool,
        geometry: Geometry | None,
    ) -> tuple[Float[Array, "b n c"], Bool[Array, "b n"]]:
        cloud, parts = self._prepared(points, features, mask, train, geometry)
        categories = jnp.broadcast_to(-1 if category is None else category, len(cloud.mask))
        x = self.encoder(cloud, parts, categories, train=train)
        check_rows(x, cloud.mask, f"the output of {type(self.encoder).__name__}")
        return x, cloud.mask
