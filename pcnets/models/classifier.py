"""The classifier: an encoder that summarises each cloud in one vector, then a head."""

import abc
from typing import Any

import flax.linen as nn
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, Real

from pcnets.layers import ClassifierHead, PointSet
from pcnets.models import rotations
from pcnets.models.embedding import Embedding, normalized
from pcnets.models.network import Geometry, Network


class Encoder(nn.Module, abc.ABC):
    """The base class of modules that summarise each cloud in one vector, for a `Classifier`.

    A subclass defines `geometry`, decorated with `nn.nowrap`, and `__call__`.
    """

    @abc.abstractmethod
    def geometry(self, cloud: PointSet, key: PRNGKeyArray | None, *, train: bool) -> Any:
        """Computes what depends on coordinates alone, such as groups or trees, without parameters.

        Args:
            cloud: The input.
            key: Randomises the result, if given.
            train: Whether it is for a training step.

        Returns:
            Any pytree, which is passed on to `__call__`.
        """

    @abc.abstractmethod
    def __call__(self, cloud: PointSet, geometry: Any, *, train: bool) -> Float[Array, "b c"]:
        """Encodes the clouds.

        Args:
            cloud: The input.
            geometry: What `geometry` returned for it.
            train: Uses batch statistics.

        Returns:
            One feature vector for each cloud.
        """


class Classifier(Network):
    """A network that gives logits for each cloud.

    Attributes:
        encoder: Summarises a cloud in one vector.
        head: Maps that vector to logits.
        pool_rotations: Encodes each cloud in 20 fixed rotations, and gives the head the maximum of
            their features.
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
        """Classifies clouds of any size, whose points may be in any order.

        A `sampling` key among the module's `rngs` randomises the first center or the kd-tree.

        Args:
            points: The clouds, with up to three coordinates. They are not normalised here.
            features: A row of features for each point.
            mask: Which points are real. By default, all that are finite.
            train: Uses batch statistics and dropout. This needs a `dropout` key and mutable
                `batch_stats`.
            geometry: What `geometry` returned for these points, to save computing it again.

        Returns:
            Logits for each cloud.

        Raises:
            ValueError: If the shapes are not those above, or `geometry` was made for another shape
                or mask.
        """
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
        """Computes a descriptor of each cloud, for retrieval or clustering.

        Args:
            points: The clouds.
            features: A row of features for each point.
            mask: Which points are real.
            train: As in `__call__`.
            geometry: As in `__call__`.

        Returns:
            The descriptors and logits. The gradient of these logits reaches only the last layer.

        Raises:
            ValueError: As in `__call__`.
        """
        encoded = self._encode(points, features, mask, train, geometry)
        hidden, logits = self.head(*encoded, train=train, probe=True)
        return Embedding(normalized(hidden), logits)

    @nn.nowrap
    def _encoder_geometry(self, cloud: PointSet, key: PRNGKeyArray | None, train: bool) -> Any:
        return self.encoder.geometry(self._views(cloud), key, train=train)

    @nn.nowrap
    def _views(self, cloud: PointSet) -> PointSet:
        return rotations.rotated_copies(cloud) if self.pool_rotations else cloud

    def _encode(
        self, points: Any, features: Any, mask: Any, train: bool, geometry: Geometry | None
    ) -> tuple[Float[Array, "b c"], Bool[Array, " b"]]:
        """Returns each cloud's feature vector, and which clouds have a real point."""
        cloud, parts = self._prepare_inputs(points, features, mask, train, geometry)
        views = self.encoder(self._views(cloud), parts, train=train)
        if self.pool_rotations:
            views = views.reshape(-1, rotations.COUNT, views.shape[-1]).max(axis=1)
        return views, cloud.mask.any(axis=1)
