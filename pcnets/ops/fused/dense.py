"""Dense, batch norm and ReLU on many rows, each of which may choose among several kernels.

A norm needs the statistics of all rows. So it is left, with its ReLU, to the next layer, which
applies both as it reads. Each layer's output is then written once and read once.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from pcnets.ops.cpu.mlp import dense as cpu
from pcnets.ops.dispatch import by_platform, differentiated_as
from pcnets.ops.fused.mlp import Layer, Statistics, batch_statistics, typical_of, unchanged
from pcnets.ops.precision import lowered
from pcnets.ops.sharding import with_automatic_axes


class Activations(NamedTuple):
    """Stands for `maximum(values * gain + shift, floor)`, or without `pending`, for the values.

    They are the channels of one array or two, which need not be copied to be joined.
    """

    parts: tuple[Float[Array, "b n _"], ...]
    pending: Float[Array, "3 c"] | None = None  # Gain, shift and floor.

    @classmethod
    def of(cls, *given: Float[Array, "b n _"] | Activations | None) -> Activations:
        """The channels of all that are given."""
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
        return self.parts[0].shape[:2]

    @property
    def width(self) -> int:
        return sum(part.shape[-1] for part in self.parts)

    def both(self) -> tuple[Array, Array]:
        first, *rest = self.parts
        return first, rest[0] if rest else first[..., :0]

    def affine(self) -> Float[Array, "3 c"]:
        return unchanged(self.width, self.parts[0].dtype) if self.pending is None else self.pending

    def resolved(self) -> Float[Array, "b n c"]:
        values = jnp.concatenate(self.parts, axis=-1)
        if self.pending is None:
            return values
        gain, shift, floor = self.pending
        normed = values * gain + shift
        return jnp.where(normed <= floor, floor, normed)

    def mapped(self, function: Callable[[Array], Array]) -> Activations:
        """With other rows, which the function picks."""
        return self._replace(parts=tuple(map(function, self.parts)))

    def paired(self) -> Activations:
        """Rows 2i and 2i + 1, side by side."""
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
    """One layer, and the statistics that it used.

    Args:
        x: Finite, even where masked.
        layer: A kernel with several times as many columns as the norm gives as many rows for each.
        mask: The rows that count in batch statistics.
        axes: Which of a stack of kernels each row takes.
        biases: One for each of those kernels.
    """
    width, weights = len(layer.scale), jnp.broadcast_to(mask, x.rows).astype(x.parts[0].dtype)
    values, statistics, typical = with_automatic_axes(_dense, x, layer, weights, axes, biases)
    gain, shift = layer.affine(statistics._replace(mean=statistics.mean - typical))
    batch, rows, columns = values.shape
    values = values.reshape(batch, rows * columns // width, width)
    return Activations((values,), jnp.stack([gain, shift, jnp.zeros_like(gain)])), statistics


@functools.partial(jax.jit, static_argnames="train")
def linear(
    x: Activations, kernel: Float[Array, "c width"], bias: Float[Array, " width"], *, train: bool
) -> Float[Array, "b n width"]:
    """A last layer, without norm or ReLU. With `train` it has only a first gradient."""

    def apply(x: Activations, kernel: Array, bias: Array) -> Array:
        axes, weights = jnp.zeros(x.rows, jnp.int32), jnp.zeros(x.rows, x.parts[0].dtype)
        return _products(x, kernel[None], bias[None], axes, weights, train)[0]

    return with_automatic_axes(apply, x, kernel, bias)


def maximum(x: Activations, weights: Float[Array, "b n"]) -> Float[Array, "b 1 c"]:
    """Over each cloud's rows that have weight, or zero. Only the winning rows are activated."""
    (values,), gain = x.parts, x.affine()[0]
    rows = by_platform(_winners, cpu.winners, *jax.lax.stop_gradient((values, gain, weights)))
    highest = x.mapped(lambda values: jnp.take_along_axis(values, rows, axis=1)).resolved()
    return jnp.where((weights > 0).any(axis=1)[:, None, None], highest, 0)


def _dense(
    x: Activations, layer: Layer, weights: Array, axes: Array | None, biases: Array | None
) -> tuple[Array, Statistics, Array]:
    """The products less a typical one, the statistics of the products, and that typical one."""
    width, typical = len(layer.scale), jnp.zeros_like(layer.scale)
    kernels = layer.kernel.reshape(-1, *layer.kernel.shape[-2:])
    biases = jnp.zeros_like(kernels[:, 0]) if biases is None else biases
    axes = jnp.zeros(weights.shape, jnp.int32) if axes is None else axes
    axes = jnp.clip(axes, 0, len(kernels) - 1).astype(jnp.int32)  # The kernels check no bounds.
    training = layer.statistics is None
    if training and x.pending is None:  # Only a caller's features can be far from zero.
        first = _by_axis(
            x.mapped(lambda part: part[:, :1]).resolved(), kernels, biases, axes[:, :1]
        )
        typical = typical_of(first[:, 0, :width], weights[:, 0])
        biases = biases - jnp.tile(typical, kernels.shape[-1] // width)

    values, columns = _products(x, kernels, biases, axes, weights, training)
    means, variances = (moment.reshape(-1, width) for moment in columns)
    measured = Statistics(means.mean(axis=0) + typical, variances.mean(axis=0) + means.var(axis=0))
    return values, layer.statistics or measured, typical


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
    products = _by_axis(Activations((left, right), affine).resolved(), kernels, biases, axes)
    return products, batch_statistics(products, weights)


def _by_axis(x: Array, kernels: Array, biases: Array, axes: Array) -> Float[Array, "b n columns"]:
    x, kernels = lowered(x), lowered(kernels)
    if len(kernels) == 1:
        return x @ kernels[0] + biases[0]
    # Gathering a matrix for each row would move far more memory than applying them all.
    every_axis = jnp.einsum("bnc,acw->bnaw", x, kernels) + biases
    return every_axis.sum(axis=2, where=(axes[..., None] == jnp.arange(len(kernels)))[..., None])


def _winners(values: Array, gain: Array, weights: Array) -> Int[Array, "b 1 c"]:
    """A NaN wins, so that bad features show."""
    signed = jnp.where(weights[..., None] > 0, values * gain, -jnp.inf)
    return signed.argmax(axis=1, keepdims=True).astype(jnp.int32)
