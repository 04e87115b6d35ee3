"""The last layers of a network, which map features to logits."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from pcnets.layers.dense import DenseNorm, shared_mlp
from pcnets.ops.clouds import zero_padding
from pcnets.ops.fused.dense import Activations, linear
from pcnets.ops.hashing import hashed


class ClassifierHead(nn.Module):
    """An MLP that maps each cloud's feature vector to logits.

    Each hidden layer is Dense, batch norm, ReLU and dropout.

    Attributes:
        num_classes: The number of logits.
        widths: The width of each hidden layer.
        dropout: The dropout rate of all hidden layers, or a rate for each.
    """

    num_classes: int
    widths: Sequence[int] = (512, 256)
    dropout: float | Sequence[float] = 0.5

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "*rows c"],
        mask: Bool[Array, "*rows"],
        *,
        train: bool = False,
        probe: bool = False,
    ) -> tuple[Float[Array, "*rows width"], Float[Array, "*rows num_classes"]]:
        """Computes the logits.

        Args:
            x: A feature vector for each cloud.
            mask: Which clouds are real. Only those count in batch statistics.
            train: Uses batch statistics and dropout. This needs a `dropout` key and mutable
                `batch_stats`.
            probe: Stops the gradient of the logits before the last layer, as in a linear probe.

        Returns:
            The output of the last hidden layer before its dropout, and the logits.
        """
        features, rates = x, np.broadcast_to(self.dropout, len(self.widths)).tolist()
        for depth, (width, rate) in enumerate(zip(self.widths, rates, strict=True)):
            features = DenseNorm(x.shape[-1], width, name=f"layer_{depth}")(x, mask, train=train)
            x = nn.Dropout(rate, deterministic=not train)(features)
        last = nn.Dense(self.num_classes, name="logits")
        return features, last(jax.lax.stop_gradient(x) if probe else x)


class PointHead(nn.Module):
    """A shared MLP that maps each point's features to logits.

    Attributes:
        num_classes: The number of logits.
        widths: The width of each hidden layer, which is Dense, batch norm and ReLU.
        dropout: The rate of the dropout before the last layer.
    """

    num_classes: int
    widths: Sequence[int] = (128,)
    dropout: float = 0.5

    def __call__(
        self, x: Float[Array, "b n c"], mask: Bool[Array, "b n"], *, train: bool = False
    ) -> Float[Array, "b n num_classes"]:
        """Computes the logits.

        Args:
            x: A row of features for each point.
            mask: Which points are real. The other rows may hold anything.
            train: Uses batch statistics and dropout. This needs a `dropout` key and mutable
                `batch_stats`.

        Returns:
            Logits for each point, and zeros for padding.
        """
        return self._layers(x, mask, train=train, probe=False)[1]

    def embed(
        self, x: Float[Array, "b n c"], mask: Bool[Array, "b n"], *, train: bool = False
    ) -> tuple[Float[Array, "b n width"], Float[Array, "b n num_classes"]]:
        """Computes the hidden features as well as the logits.

        Args:
            x: A row of features for each point.
            mask: Which points are real.
            train: As in `__call__`.

        Returns:
            The output of the last hidden layer, and the logits, both with zeros for padding. The
            gradient of these logits reaches only the last layer.
        """
        hidden, logits = self._layers(x, mask, train=train, probe=True)
        return zero_padding(hidden.materialize(), mask), logits

    @nn.compact
    def _layers(
        self, inputs: Array, mask: Array, *, train: bool, probe: bool
    ) -> tuple[Activations, Array]:
        x = Activations.of(zero_padding(inputs, mask))
        x = hidden = shared_mlp(x, self.widths, mask, train=train)
        if train and self.dropout:
            # Hashing one seed per point, since JAX's generator would cost more than the layer.
            seeds = jax.random.bits(self.make_rng("dropout"), (*mask.shape, 1), jnp.uint32)
            kept = hashed(seeds, x.width) >= np.uint32(self.dropout * 2**32)
            x = Activations.of(jnp.where(kept, x.materialize() / (1 - self.dropout), 0))
        last = _Logits(self.num_classes, name="logits")
        logits = last(jax.lax.stop_gradient(x) if probe else x, train=train)
        return hidden, zero_padding(logits, mask)


class _Logits(nn.Module):
    """The same as `nn.Dense`, for an input whose norm and ReLU are pending."""

    width: int

    @nn.compact
    def __call__(self, x: Activations, *, train: bool) -> Float[Array, "b n width"]:
        initial = nn.initializers.lecun_normal()
        kernel = self.param("kernel", initial, (x.width, self.width), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.width,), jnp.float32)
        return linear(x, kernel, bias, train=train)
