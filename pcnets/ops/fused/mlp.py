"""A layer of Dense, batch norm and ReLU as plain arrays, shared by every form that computes it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

EPSILON = 1e-5


class Statistics(NamedTuple):
    """The mean and variance by which batch norm normalises each channel."""

    mean: Float[Array, " width"]
    variance: Float[Array, " width"]

    @classmethod
    def of_moments(cls, mean: Array, mean_square: Array, *, about: Array | float) -> Statistics:
        """Converts the first two moments of `x - about` to the statistics of `x`.

        `about` should be near the mean, or rounding would destroy a variance that is much smaller
        than the squared mean.
        """
        return cls(mean + about, jnp.maximum(mean_square - mean**2, 0))


class Layer(NamedTuple):
    """One layer's parameters. Without `statistics` it is in training, and uses the batch's."""

    kernel: Float[Array, "*axes inputs width"]
    scale: Float[Array, " width"]
    bias: Float[Array, " width"]
    statistics: Statistics | None

    def affine(self, statistics: Statistics) -> tuple[Array, Array]:
        """Returns the gain and shift that express the batch norm as `x * gain + shift`."""
        gain = self.scale * jax.lax.rsqrt(statistics.variance + EPSILON)
        return gain, self.bias - statistics.mean * gain

    def statistics_for_input(self, mean: Array, covariance: Array) -> Statistics:
        """Returns the statistics of `x @ kernel` from the mean and covariance of `x`."""
        variance = jnp.sum(self.kernel * (covariance @ self.kernel), axis=0)
        return Statistics(mean @ self.kernel, jnp.maximum(variance, 0))

    def activate(
        self, x: Float[Array, "*rows width"], weights: Float[Array, "*rows"]
    ) -> tuple[Float[Array, "*rows width"], Statistics]:
        """Applies batch norm and ReLU to `x`, and returns the statistics that it used too.

        A row counts `weights` times in batch statistics.
        """
        statistics = self.statistics or batch_statistics(x, weights)
        gain, shift = self.affine(statistics)
        return jax.nn.relu(x * gain + shift), statistics


def identity_affine(width: int, dtype: jnp.dtype) -> Float[Array, "3 width"]:
    """Returns the gain, shift and floor that leave every value unchanged."""
    return jnp.tile(jnp.array([[1], [0], [-jnp.inf]], dtype), width)


def row_count(weights: Float[Array, "*rows"]) -> Float[Array, ""]:
    """Returns the sum of the weights, but at least 1, so that a batch of padding stays finite."""
    return jnp.maximum(weights.sum(), 1)


def rough_mean(rows: Float[Array, "b c"], weights: Shaped[Array, " b"]) -> Float[Array, " c"]:
    """Returns the weighted mean of a few rows, as a constant to take moments about."""
    return jax.lax.stop_gradient((weights[:, None] * rows).sum(axis=0) / row_count(weights))


def batch_statistics(x: Float[Array, "*rows width"], weights: Float[Array, "*rows"]) -> Statistics:
    """Returns the weighted mean and variance of each channel, in one pass over the rows."""
    rows, first = tuple(range(weights.ndim)), (slice(None), *[0] * (weights.ndim - 1))
    pivot = rough_mean(x[first], weights[first])
    terms = weights[..., None] * (x - pivot)
    moments = (each.sum(axis=rows) / row_count(weights) for each in (terms, terms * (x - pivot)))
    return Statistics.of_moments(*moments, about=pivot)
