"""A layer of Dense, batch norm and ReLU as plain arrays, shared by every form that computes it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

EPSILON = 1e-5


class Statistics(NamedTuple):
    """What batch norm divides by and subtracts."""

    mean: Float[Array, " width"]
    variance: Float[Array, " width"]

    @classmethod
    def of_moments(cls, mean: Array, mean_square: Array, *, about: Array | float) -> Statistics:
        """From moments about a typical value. About zero, a large mean drowns the variance."""
        return cls(mean + about, jnp.maximum(mean_square - mean**2, 0))


class Layer(NamedTuple):
    """One layer's parameters. Without `statistics` it is in training, and uses the batch's."""

    kernel: Float[Array, "*axes inputs width"]
    scale: Float[Array, " width"]
    bias: Float[Array, " width"]
    statistics: Statistics | None

    def affine(self, statistics: Statistics) -> tuple[Array, Array]:
        """The batch norm as `x * gain + shift`."""
        gain = self.scale * jax.lax.rsqrt(statistics.variance + EPSILON)
        return gain, self.bias - statistics.mean * gain

    def statistics_for_input(self, mean: Array, covariance: Array) -> Statistics:
        """Those of the product with the kernel, without computing that product."""
        variance = jnp.sum(self.kernel * (covariance @ self.kernel), axis=0)
        return Statistics(mean @ self.kernel, jnp.maximum(variance, 0))

    def activate(
        self, x: Float[Array, "*rows width"], weights: Float[Array, "*rows"]
    ) -> tuple[Float[Array, "*rows width"], Statistics]:
        """Batch norm and ReLU of `x`, the product with the kernel. A row counts `weights` times."""
        statistics = self.statistics or batch_statistics(x, weights)
        gain, shift = self.affine(statistics)
        return jax.nn.relu(x * gain + shift), statistics


def unchanged(width: int, dtype: jnp.dtype) -> Float[Array, "3 width"]:
    """The gain, shift and floor that leave a value as it is."""
    return jnp.tile(jnp.array([[1], [0], [-jnp.inf]], dtype), width)


def row_count(weights: Float[Array, "*rows"]) -> Float[Array, ""]:
    """What weighted sums are divided by. A batch of nothing but padding must stay finite."""
    return jnp.maximum(weights.sum(), 1)


def typical_of(rows: Float[Array, "b c"], weights: Shaped[Array, " b"]) -> Float[Array, " c"]:
    """A constant to take moments about."""
    return jax.lax.stop_gradient((weights[:, None] * rows).sum(axis=0) / row_count(weights))


def batch_statistics(x: Float[Array, "*rows width"], weights: Float[Array, "*rows"]) -> Statistics:
    """In one pass over the rows, but for the first of each cloud."""
    rows, first = tuple(range(weights.ndim)), (slice(None), *[0] * (weights.ndim - 1))
    typical = typical_of(x[first], weights[first])
    terms = weights[..., None] * (x - typical)
    moments = (each.sum(axis=rows) / row_count(weights) for each in (terms, terms * (x - typical)))
    return Statistics.of_moments(*moments, about=typical)
