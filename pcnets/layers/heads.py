"""The last layers of a network, which turn features into scores."""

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
    """Hidden layers, each followed by dropout at one rate or its own, then the logits."""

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
        """The last hidden features, and the logits. A `probe` trains the last layer alone."""
        features, rates = x, np.broadcast_to(self.dropout, len(self.widths)).tolist()
        for depth, (width, rate) in enumerate(zip(self.widths, rates, strict=True)):
            features = DenseNorm(x.shape[-1], width, name=f"layer_{depth}")(x, mask, train=train)
            x = nn.Dropout(rate, deterministic=not train)(features)
        last = nn.Dense(self.num_classes, name="logits")
        return features, last(jax.lax.stop_gradient(x) if probe else x)


class PointHead(nn.Module):
    """Hidden layers on each point, then dropout and the logits."""

    num_classes: int
    widths: Sequence[int] = (128,)
    dropout: float = 0.5

    def __call__(
        self, x: Float[Array, "b n c"], mask: Bool[Array, "b n"], *, train: bool = False
    ) -> Float[Array, "b n num_classes"]:
        return self._layers(x, mask, train=train, probe=False)[1]

    def embed(
        self, x: Float[Array, "b n c"], mask: Bool[Array, "b n"], *, train: bool = False
    ) -> tuple[Float[Array, "b n width"], Float[Array, "b n num_classes"]]:
        hidden, logits = self._layers(x, mask, train=train, probe=True)
        return zero_padding(hidden.resolved(), mask), logits

    @nn.compact
    def _layers(
        self, inputs: Array, mask: Array, *, train: bool, probe: bool
    ) -> tuple[Activations, Array]:
        x = Activations.of(zero_padding(inputs, mask))
        x = hidden = shared_mlp(x, self.widths, mask, train=train)
        if train and self.dropout:
            # A full random number for each activation would cost more than the layer.
            seeds = jax.random.bits(self.make_rng("dropout"), (*mask.shape, 1), jnp.uint32)
            kept = hashed(seeds, x.width) >= np.uint32(self.dropout * 2**32)
            x = Activations.of(jnp.where(kept, x.resolved() / (1 - self.dropout), 0))
        last = _Logits(self.num_classes, name="logits")
        logits = last(jax.lax.stop_gradient(x) if probe else x, train=train)
        return hidden, zero_padding(logits, mask)


class _Logits(nn.Module):
    """`nn.Dense` for activations."""

    width: int

    @nn.compact
    def __call__(self, x: Activations, *, train: bool) -> Float[Array, "b n width"]:
        initial = nn.initializers.lecun_normal()
        kernel = self.param("kernel", initial, (x.width, self.width), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.width,), jnp.float32)
        return linear(x, kernel, bias, train=train)
