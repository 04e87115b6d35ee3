"""The parameters and running statistics of Dense, batch norm and ReLU."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pcnets.ops.fused.dense import Activations, dense
from pcnets.ops.fused.mlp import Layer, Statistics

_MOMENTUM = 0.9  # The weight of the old running value.


class DenseNorm(nn.Module):
    """Dense, batch norm and ReLU. The Dense has no bias, since the norm would subtract it again.

    Unlike Flax's own layers it exposes its arrays, so that a fused kernel can compute it.

    Attributes:
        inputs: The number of input channels.
        width: The number of output channels.
        num_kernels: If given, there is a stack of this many kernels, which share the norm.
        sides: How many output rows each input row gives. They have weights of their own, and share
            the norm.
    """

    inputs: int
    width: int
    num_kernels: int | None = None
    sides: int = 1

    def setup(self) -> None:
        shape, dtype = (self.width,), jnp.float32
        stack = (self.num_kernels,) if self.num_kernels else ()
        glorot = nn.initializers.glorot_uniform(batch_axis=range(len(stack)))
        columns = self.sides * self.width
        self.kernel = self.param("kernel", glorot, (*stack, self.inputs, columns), dtype)
        self.scale = self.param("scale", nn.initializers.ones, shape, dtype)
        self.bias = self.param("bias", nn.initializers.zeros, shape, dtype)
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, shape, dtype)
        self.variance = self.variable("batch_stats", "variance", jnp.ones, shape, dtype)
        self.batches = self.variable("batch_stats", "batches", jnp.zeros, (), dtype)

    def __call__(
        self, x: Float[Array, "*rows inputs"], mask: Bool[Array, "*rows"], *, train: bool
    ) -> Float[Array, "*rows width"]:
        """Applies the layer in plain JAX. Only rows in `mask` count in batch statistics."""
        layer = self.arrays(train=train)
        x, statistics = layer.activate(x @ layer.kernel, mask.astype(x.dtype))
        if train:
            self.update_statistics(statistics, mask.any())
        return x

    def on_rows(
        self,
        x: Activations,
        mask: Bool[Array, "b n_or_1"],
        axes: Int[Array, "b n"] | None = None,
        biases: Float[Array, "axes columns"] | None = None,
        *,
        train: bool,
    ) -> Activations:
        """Applies the layer by `ops.fused.dense.dense`, which is faster for many rows."""
        x, statistics = dense(x, self.arrays(train=train), mask, axes, biases)
        if train:
            self.update_statistics(statistics, mask.any())
        return x

    def arrays(self, *, train: bool) -> Layer:
        """Returns the parameters, with the running statistics unless `train` is set."""
        running = Statistics(self.mean.value, self.variance.value)
        return Layer(self.kernel, self.scale, self.bias, None if train else running)

    def update_statistics(self, batch: Statistics, has_rows: Bool[Array, ""]) -> None:
        """Moves the running statistics toward a batch's, unless it held nothing but padding."""
        if self.is_initializing():
            return
        # A plain mean at first, or in a short run the initial 1 would dominate small variances.
        rate = has_rows * jnp.maximum(1 - _MOMENTUM, 1 / (self.batches.value + 1))
        self.batches.value += has_rows
        for running, measured in zip((self.mean, self.variance), batch, strict=True):
            moved = (1 - rate) * running.value + rate * measured
            running.value = moved.astype(running.value.dtype)


def shared_mlp(
    x: Activations, widths: Sequence[int], mask: Bool[Array, "b n_or_1"], *, train: bool
) -> Activations:
    """Applies an MLP to each row, and adds its layers to the compact module being called."""
    for depth, width in enumerate(widths):
        x = DenseNorm(x.width, width, name=f"layer_{depth}").on_rows(x, mask, train=train)
    return x
