"""Dense, batch norm and ReLU on many rows, each of which may choose among several kernels.

A norm needs the statistics of all rows. So it is left, with its ReLU, to the next layer, which
applies both as it reads. Each layer's output is then written once and read once.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pcnets.ops.cpu import dense as cpu
from pcnets.ops.dispatch import by_platform, differentiated_as
from pcnets.ops.mlp import Layer, Statistics, batch_statistics, row_count, typical_of
from pcnets.ops.sharding import with_automatic_axes

_FEW_INPUTS = 8  # Up to here, their covariance is the cheapest way to the output's statistics.


class Activations(NamedTuple):
    """Stands for `maximum(values * gain + shift, floor)`, or without `pending`, for `values`."""

    values: Float[Array, "b n c"]
    pending: Float[Array, "3 c"] | None = None  # Gain, shift and floor.

    @classmethod
    def of(cls, *parts: "Float[Array, 'b n _'] | Activations") -> "Activations":
        """The channels of all the parts."""
        each = [part if isinstance(part, Activations) else cls(part) for part in parts]
        values = jnp.concatenate([part.values for part in each], axis=-1)
        if all(part.pending is None for part in each):
            return cls(values)
        return cls(values, jnp.concatenate([part.affine() for part in each], axis=-1))

    @property
    def width(self) -> int:
        return self.values.shape[-1]

    def affine(self) -> Float[Array, "3 c"]:
        if self.pending is None:
            return jnp.tile(jnp.array([[1], [0], [-jnp.inf]], self.values.dtype), self.width)
        return self.pending

    def resolved(self) -> Float[Array, "b n c"]:
        if self.pending is None:
            return self.values
        gain, shift, floor = self.pending
        normed = self.values * gain + shift
        return jnp.where(normed <= floor, floor, normed)

    def paired(self) -> "Activations":
        """Rows 2i and 2i + 1, side by side."""
        batch, rows, width = self.values.shape
        pending = None if self.pending is None else jnp.tile(self.pending, 2)
        return Activations(self.values.reshape(batch, rows // 2, 2 * width), pending)


@jax.jit
def dense(
    x: Activations,
    layer: Layer,
    mask: Bool[Array, "b n_or_1"],
    axes: Int[Array, "b n"] | None = None,
    biases: Float[Array, "axes columns"] | None = None,
) -> tuple[Activations, Statistics]:
    """One layer, and the statistics that it used.

    Args:
        x: Finite, even where masked.
        layer: A kernel with several times as many columns as the norm gives as many rows for each.
        mask: The rows that count in batch statistics.
        axes: Which of a stack of kernels each row takes.
        biases: One for each of those kernels.
    """
    width, weights = len(layer.scale), jnp.broadcast_to(mask, x.values.shape[:2])
    values, statistics, typical = with_automatic_axes(
        _dense, x, layer, weights.astype(x.values.dtype), axes, biases
    )
    gain, shift = layer.affine(statistics._replace(mean=statistics.mean - typical))
    batch, rows, columns = values.shape
    values = values.reshape(batch, rows * columns // width, width)
    return Activations(values, jnp.stack([gain, shift, jnp.zeros_like(gain)])), statistics


def _dense(
    x: Activations, layer: Layer, weights: Array, axes: Array | None, biases: Array | None
) -> tuple[Array, Statistics, Array]:
    """The products less a typical one, the statistics of the products, and that typical one."""
    width, typical = len(layer.scale), jnp.zeros_like(layer.scale)
    if axes is None and x.pending is None and x.width <= _FEW_INPUTS:
        statistics = layer.statistics or layer.statistics_for_input(*_spread(x.values, weights))
        return x.values @ layer.kernel, statistics, typical

    kernels = layer.kernel.reshape(-1, *layer.kernel.shape[-2:])
    biases = jnp.zeros_like(kernels[:, 0]) if biases is None else biases
    axes = jnp.zeros(weights.shape, jnp.int32) if axes is None else axes
    axes = jnp.clip(axes, 0, len(kernels) - 1).astype(jnp.int32)  # The kernels check no bounds.
    training = layer.statistics is None
    if training and x.pending is None:  # Only a caller's features can be far from zero.
        first = _by_axis(x.values[:, :1], kernels, biases, axes[:, :1])
        typical = typical_of(first[:, 0, :width], weights[:, 0])
        biases = biases - jnp.tile(typical, kernels.shape[-1] // width)

    fused = cpu.product if training else differentiated_as(_product, cpu.product)
    values, columns = by_platform(
        _product, fused, x.values, x.affine(), kernels, biases, axes, weights
    )
    means, variances = (moment.reshape(-1, width) for moment in columns)
    measured = Statistics(means.mean(axis=0) + typical, variances.mean(axis=0) + means.var(axis=0))
    return values, layer.statistics or measured, typical


def _product(
    values: Array, affine: Array, kernels: Array, biases: Array, axes: Array, weights: Array
) -> tuple[Float[Array, "b n columns"], Statistics]:
    products = _by_axis(Activations(values, affine).resolved(), kernels, biases, axes)
    return products, batch_statistics(products, weights)


def _by_axis(x: Array, kernels: Array, biases: Array, axes: Array) -> Float[Array, "b n columns"]:
    # Gathering a matrix for each row would move far more memory than applying them all.
    every_axis = jnp.einsum("bnc,acw->bnaw", x, kernels) + biases
    return every_axis.sum(axis=2, where=(axes[..., None] == jnp.arange(len(kernels)))[..., None])


def _spread(x: Float[Array, "b n c"], weights: Float[Array, "b n"]) -> tuple[Array, Array]:
    """The mean and the covariance."""
    einsum, count = functools.partial(jnp.einsum, precision="highest"), row_count(weights)
    mean = einsum("bn,bnc->c", weights, x) / count
    return mean, einsum("bnc,bnd->cd", weights[..., None] * (x - mean), x - mean) / count
