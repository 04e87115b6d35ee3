"""The parameters and running statistics of Dense, batch norm and ReLU."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from pcnets.ops.mlp import Layer, Statistics

_MOMENTUM = 0.9  # The weight of the old running value.


class DenseNorm(nn.Module):
    """Dense, batch norm and ReLU. The Dense has no bias, since the norm would subtract it again.

    Unlike Flax's own layers it hands out its arrays, so that a fused kernel can compute it.
    """

    inputs: int
    width: int
    num_kernels: int | None = None  # For a stack of kernels that share the norm.

    def setup(self) -> None:
        shape, dtype = (self.width,), jnp.float32
        stack = (self.num_kernels,) if self.num_kernels else ()
        glorot = nn.initializers.glorot_uniform(batch_axis=range(len(stack)))
        self.kernel = self.param("kernel", glorot, (*stack, self.inputs, self.width), dtype)
        self.scale = self.param("scale", nn.initializers.ones, shape, dtype)
        self.bias = self.param("bias", nn.initializers.zeros, shape, dtype)
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, shape, dtype)
        self.variance = self.variable("batch_stats", "variance", jnp.ones, shape, dtype)
        self.batches = self.variable("batch_stats", "batches", jnp.zeros, (), dtype)

    def __call__(
        self, x: Float[Array, "*rows inputs"], mask: Bool[Array, "*rows"], *, train: bool
    ) -> Float[Array, "*rows width"]:
        layer = self.arrays(train=train)
        x, statistics = layer.activate(x @ layer.kernel, mask.astype(x.dtype))
        if train:
            self.track(statistics, mask.any())
        return x

    def arrays(self, *, train: bool) -> Layer:
        """The parameters, and outside training the running statistics."""
        running = Statistics(self.mean.value, self.variance.value)
        return Layer(self.kernel, self.scale, self.bias, None if train else running)

    def track(self, batch: Statistics, has_rows: Bool[Array, ""]) -> None:
        """Moves the running statistics toward a batch's, unless it held nothing but padding."""
        if self.is_initializing():
            return
        # At first a plain mean, or the initial variance of 1 would drown small ones in short runs.
        rate = has_rows * jnp.maximum(1 - _MOMENTUM, 1 / (self.batches.value + 1))
        self.batches.value += has_rows
        for running, measured in zip((self.mean, self.variance), batch, strict=True):
            moved = (1 - rate) * running.value + rate * measured
            running.value = moved.astype(running.value.dtype)
