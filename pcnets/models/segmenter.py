"""The segmenter: an encoder and decoder that give each point features, then a head."""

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
    """The base class of encoder-decoders that give each point features, for a `Segmenter`.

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
    def __call__(
        self, cloud: PointSet, geometry: Any, category: Int[Array, " b"], *, train: bool
    ) -> Float[Array, "b n c"]:
        """Computes each point's features.

        Args:
            cloud: The input.
            geometry: What `geometry` returned for it.
            category: Each cloud's object category, or -1 if it is unknown.
            train: Uses batch statistics.

        Returns:
            A row for each point, in the order given. Rows of padding may hold anything.
        """


class Segmenter(Network):
    """A network that gives logits for each point.

    Attributes:
        encoder: Computes each point's features.
        head: Maps those features to logits.
    """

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
        """Labels the points of clouds of any size, whose points may be in any order.

        A `sampling` key among the module's `rngs` randomises the first center or the kd-tree.

        Args:
            points: The clouds, with up to three coordinates. They are not normalised here.
            features: A row of features for each point.
            mask: Which points are real. By default, all that are finite.
            category: The object category of all clouds or of each, which some networks take as an
                input. It does not restrict the logits to that category's parts.
            train: Uses batch statistics and dropout. This needs a `dropout` key and mutable
                `batch_stats`.
            geometry: What `geometry` returned for these points, to save computing it again.

        Returns:
            Logits for each point in the order given, and zeros for padding.

        Raises:
            ValueError: If the shapes are not those above, or `geometry` was made for another shape
                or mask.
        """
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
        """Computes a descriptor of each point.

        Args:
            points: The clouds.
            features: A row of features for each point.
            mask: Which points are real.
            category: As in `__call__`.
            train: As in `__call__`.
            geometry: As in `__call__`.

        Returns:
            The descriptors and logits, with zeros for padding. The gradient of these logits reaches
            only the last layer.

        Raises:
            ValueError: As in `__call__`.
        """
        encoded = self._encode(points, features, mask, category, train, geometry)
        hidden, logits = self.head.embed(*encoded, train=train)
        return Embedding(normalized(hidden), logits)

    @nn.nowrap
    def _encoder_geometry(self, cloud: PointSet, key: PRNGKeyArray | None, train: bool) -> Any:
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
        cloud, parts = self._prepare_inputs(points, features, mask, train, geometry)
        categories = jnp.broadcast_to(-1 if category is None else category, len(cloud.mask))
        x = self.encoder(cloud, parts, categories, train=train)
        check_rows(x, cloud.mask, f"the output of {type(self.encoder).__name__}")
        return x, cloud.mask
