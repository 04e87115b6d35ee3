"""Dense, batch norm and ReLU on many rows, each of which may choose among several kernels.

Batch norm needs the statistics of all rows, so it cannot be applied as the rows are written. The
next layer applies it, with the ReLU, as it reads. Each output is then written once and read once.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pcnets.ops.cpu.mlp import dense as cpu
from pcnets.ops.dispatch import by_platform, differentiated_as
from pcnets.ops.fused.mlp import Layer, Statistics, batch_statistics, identity_affine, rough_mean
from pcnets.ops.precision import to_compute_dtype
from pcnets.ops.sharding import with_automatic_axes


class Activations(NamedTuple):
    """A layer's output, whose batch norm and ReLU may not have been applied yet.

    Attributes:
        parts: One or two arrays whose channels are concatenated. Keeping two saves the copy of a
            skip connection.
        pending: A gain, shift and floor for each channel. The activations are
            `maximum(values * gain + shift, floor)`, or the values themselves if this is None.
    """

    parts: tuple[Float[Array, "b n _"], ...]
    pending: Float[Array, "3 c"] | None = None

    @classmethod
    def of(cls, *given: Float[Array, "b n _"] | Activations | None) -> Activations:
        """Concatenates the channels of arrays and activations, and skips any that are None."""
        each = [
            x if isinstance(x, Activations) else cls((jnp.asarray(x),))
            for x in given
            if x is not None
        ]
        first, *rest = (part for x in each for part in x.parts)
        parts = (first, jnp.concatenate(rest, axis=-1)) if rest else (first,)
        if all(x.pending is None for x in each):
            return cls(parts)
        return cls(parts, jnp.concatenate([x.affine() for x in each], axis=-1))

    @property
    def rows(self) -> tuple[int, ...]:
        """The batch size, and the number of rows in each cloud."""
        return self.parts[0].shape[:2]

    @property
    def width(self) -> int:
        """The number of channels."""
        return sum(part.shape[-1] for part in self.parts)

    def both(self) -> tuple[Array, Array]:
        """Returns exactly two parts, as the kernels take them. The second may have no channels."""
        first, *rest = self.parts
        return first, rest[0] if rest else first[..., :0]

    def affine(self) -> Float[Array, "3 c"]:
        """Returns the pending gain, shift and floor, or the identity if there are none."""
        return (
            identity_affine(self.width, self.parts[0].dtype)
            if self.pending is None
            else self.pending
        )

    def materialize(self) -> Float[Array, "b n c"]:
        """Applies the pending norm and ReLU, and returns one plain array."""
        values = jnp.concatenate(self.parts, axis=-1)
        if self.pending is None:
            return values
        gain, shift, floor = self.pending
        normed = values * gain + shift
        return jnp.where(normed <= floor, floor, normed)

    def without_relu(self) -> Activations:
        """Leaves only the norm pending."""
        gain, shift, floor = self.affine()
        return self._replace(pending=jnp.stack([gain, shift, jnp.full_like(floor, -jnp.inf)]))

    def map_rows(self, function: Callable[[Array], Array]) -> Activations:
        """Applies a function that selects rows to each part, and leaves the norm pending."""
        return self._replace(parts=tuple(map(function, self.parts)))

    def pair_rows(self) -> Activations:
        """Concatenates the channels of rows 2i and 2i + 1, which halves the number of rows."""
        (batch, rows), values = self.rows, jnp.concatenate(self.parts, axis=-1)
        pending = None if self.pending is None else jnp.tile(self.pending, 2)
        return Activations((values.reshape(batch, rows // 2, 2 * self.width),), pending)


@jax.jit
def dense(
    x: Activations,
    layer: Layer,
    mask: Bool[Array, "b n_or_1"],
    axes: Int[Array, "b n"] | None = None,
    biases: Float[Array, "axes columns"] | None = None,
) -> tuple[Activations, Statistics]:
    """Applies one layer to each row.

    Args:
        x: The input, which must be finite even in its padding.
        layer: Its parameters. If the kernel has s times as many columns as the norm has channels,
            each input row gives s output rows.
        mask: The rows that count in batch statistics.
        axes: For a stack of kernels, the index of the one that each row uses.
        biases: A bias for each of those kernels.

    Returns:
        The output with its norm and ReLU pending, and the statistics that the norm uses.
    """
    width, weights = len(layer.scale), jnp.broadcast_to(mask, x.rows).astype(x.parts[0].dtype)
    values, statistics, pivot = with_automatic_axes(_dense, x, layer, weights, axes, biases)
    gain, shift = layer.affine(statistics._replace(mean=statistics.mean - pivot))
    batch, rows, columns = values.shape
    values = values.reshape(batch, rows * columns // width, width)
    return Activations((values,), jnp.stack([gain, shift, jnp.zeros_like(gain)])), statistics


@functools.partial(jax.jit, static_argnames="train")
def linear(
    x: Activations, kernel: Float[Array, "c width"], bias: Float[Array, " width"], *, train: bool
) -> Float[Array, "b n width"]:
    """Computes `x @ kernel + bias`. With `train`, its only derivative is the first gradient."""

    def apply(x: Activations, kernel: Array, bias: Array) -> Array:
        axes, weights = jnp.zeros(x.rows, jnp.int32), jnp.zeros(x.rows, x.parts[0].dtype)
        return _products(x, kernel[None], bias[None], axes, weights, train)[0]

    return with_automatic_axes(apply, x, kernel, bias)


def maximum(x: Activations, weights: Float[Array, "b n"]) -> Float[Array, "b 1 c"]:
    """Max-pools each cloud's rows of positive weight. A cloud without any gives zeros.

    The norm and ReLU are monotonic, so they are applied only to the rows that hold a maximum.
    """
    (values,), gain = x.parts, x.affine()[0]
    rows = by_platform(
        _argmax_rows, cpu.argmax_rows, *jax.lax.stop_gradient((values, gain, weights))
    )
    highest = x.map_rows(lambda values: jnp.take_along_axis(values, rows, axis=1)).materialize()
    return jnp.where((weights > 0).any(axis=1)[:, None, None], highest, 0)


def _dense(
    x: Activations, layer: Layer, weights: Array, axes: Array | None, biases: Array | None
) -> tuple[Array, Statistics, Array]:
    """Returns the products less a rough mean, the products' statistics, and that rough mean."""
    width, pivot = len(layer.scale), jnp.zeros_like(layer.scale)
    kernels = layer.kernel.reshape(-1, *layer.kernel.shape[-2:])
    biases = jnp.zeros_like(kernels[:, 0]) if biases is None else biases
    axes = jnp.zeros(weights.shape, jnp.int32) if axes is None else axes
    axes = jnp.clip(axes, 0, len(kernels) - 1).astype(jnp.int32)  # The kernels check no bounds.
    training = layer.statistics is None
    if training and x.pending is None:  # Only a caller's features can be far from zero.
        first = _by_axis(
            x.map_rows(lambda part: part[:, :1]).materialize(), kernels, biases, axes[:, :1]
        )
        pivot = rough_mean(first[:, 0, :width], weights[:, 0])
        biases = biases - jnp.tile(pivot, kernels.shape[-1] // width)

    values, columns = _products(x, kernels, biases, axes, weights, training)
    means, variances = (moment.reshape(-1, width) for moment in columns)
    measured = Statistics(means.mean(axis=0) + pivot, variances.mean(axis=0) + means.var(axis=0))
    return values, layer.statistics or measured, pivot


def _products(
    x: Activations, kernels: Array, biases: Array, axes: Array, weights: Array, training: bool
) -> tuple[Float[Array, "b n columns"], Statistics]:
    fused = cpu.product if training else differentiated_as(_product, cpu.product)
    return by_platform(_product, fused, *x.both(), x.affine(), kernels, biases, axes, weights)


def _product(
    left: Array,
    right: Array,
    affine: Array,
    kernels: Array,
    biases: Array,
    axes: Array,
    weights: Array,
) -> tuple[Float[Array, "b n columns"], Statistics]:
    """Activates the input, and returns its product with the kernels and that one's statistics."""
    products = _by_axis(Activations((left, right), affine).materialize(), kernels, biases, axes)
    return products, batch_statistics(products, weights)


def _by_axis(x: Array, kernels: Array, biases: Array, axes: Array) -> Float[Array, "b n columns"]:
    """Multiplies each row by the kernel of its axis, and adds that axis's bias."""
    x, kernels = to_compute_dtype(x), to_compute_dtype(kernels)
    if len(kernels) == 1:
        return x @ kernels[0] + biases[0]
    # Gathering a matrix for each row would move far more memory than applying them all.
    every_axis = jnp.einsum("bnc,acw->bnaw", x, kernels) + biases
    return every_axis.sum(axis=2, where=(axes[..., None] == jnp.arange(len(kernels)))[..., None])


def _argmax_rows(values: Array, gain: Array, weights: Array) -> Int[Array, "b 1 c"]:
    """Returns the row of each channel's maximum. NaN counts as highest, so that it propagates."""
    signed = jnp.where(weights[..., None] > 0, values * gain, -jnp.inf)
    return signed.argmax(axis=1, keepdims=True).astype(jnp.int32)
