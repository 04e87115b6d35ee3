"""Every classifier: an encoder that sums a cloud up in one vector, then a head."""

import abc
from typing import Any

import flax.linen as nn
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, Real

from pcnets.layers import ClassifierHead, PointSet
from pcnets.models import rotations
from pcnets.models.embedding import Embedding, normalized
from pcnets.models.network import Geometry, Network


class Encoder(nn.Module, abc.ABC):
    """The part in which the families of networks differ."""

    @abc.abstractmethod
    def geometry(self, cloud: PointSet, key: PRNGKeyArray | None, *, train: bool) -> Any:
        """A pytree of all that follows from coordinates alone. It needs no parameters."""

    @abc.abstractmethod
    def __call__(self, cloud: PointSet, geometry: Any, *, train: bool) -> Float[Array, "b c"]:
        """One vector for each cloud."""


class Classifier(Network):
    """Gives logits for each cloud.

    Attributes:
        encoder: Sums up a cloud.
        head: Turns that into logits.
        pool_rotations: The encoder sees 20 fixed rotations, and the head their maximum.
    """

    encoder: Encoder
    head: ClassifierHead
    pool_rotations: bool = False

    def __call__(
        self,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
        *,
        train: bool = False,
        geometry: Geometry | None = None,
    ) -> Float[Array, "b classes"]:
        """Gives logits. Training needs a `dropout` key; a `sampling` key randomises geometry."""
        return self.head(*self._encode(points, features, mask, train, geometry), train=train)[1]

    def embed(
        self,
        points: Real[ArrayLike, "b n d"],
        features: Real[ArrayLike, "b n c"] | None = None,
        mask: Bool[ArrayLike, "b n"] | None = None,
        *,
        train: bool = False,
        geometry: Geometry | None = None,
    ) -> Embedding:
        """The last layer's input at unit length. A loss on these logits trains only that layer."""
        encoded = self._encode(points, features, mask, train, geometry)
        hidden, logits = self.head(*encoded, train=train, probe=True)
        return Embedding(normalized(hidden), logits)

    @nn.nowrap
    def _parts(self, cloud: PointSet, key: PRNGKeyArray | None, train: bool) -> Any:
        return self.encoder.geometry(self._views(cloud), key, train=train)

    @nn.nowrap
    def _views(self, cloud: PointSet) -> PointSet:
        return rotations.in_every_rotation(cloud) if self.pool_rotations else cloud

    def _encode(
        self, points: Any, features: Any, mask: Any, train: bool, geometry: Geometry | None
    ) -> tuple[Float[Array, "b c"], Bool[Array, " b"]]:
        cloud, parts = self._prepared(points, features, mask, train, geometry)
        views = self.encoder(self._views(cloud), parts, train=train)
        if self.pool_rotations:
            views = views.reshape(-1, rotations.COUNT, views.shape[-1]).max(axis=1)
        return views, cloud.mask.any(axis=1)
