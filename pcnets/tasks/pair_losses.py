"""Losses on the pairs of unit descriptors in a batch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int


class Pairs(NamedTuple):
    """Every pair's cosine, and whether it is two real shapes of one class or of two."""

    similarity: Float[Array, "b b"]
    positive: Bool[Array, "b b"]
    negative: Bool[Array, "b b"]

    @classmethod
    def of(
        cls,
        descriptors: Float[Array, "b c"],
        labels: Int[ArrayLike, " b"],
        real: Bool[ArrayLike, " b"],
    ) -> Pairs:
        labels, real = jnp.asarray(labels), jnp.asarray(real)
        same = labels[:, None] == labels
        counted = jnp.outer(real, real) & ~jnp.eye(len(labels), dtype=bool)
        similarity = jnp.matmul(descriptors, descriptors.T, precision="highest")
        return cls(jnp.clip(similarity, -1, 1), counted & same, counted & ~same)

    @property
    def squared_distance(self) -> Float[Array, "b b"]:
        return 2 - 2 * self.similarity


def histogram(pairs: Pairs, bins: int) -> Float[Array, ""]:
    """Returns the chance that a negative pair outranks a positive (Ustinova and Lempitsky 2016)."""
    place = (pairs.similarity.ravel() + 1) / 2 * (bins - 1)
    below = jnp.minimum(place.astype(jnp.int32), bins - 2)
    upper_share = place - below

    def density(chosen: Bool[Array, "b b"]) -> Float[Array, " bins"]:
        weights = chosen.ravel() / jnp.maximum(chosen.sum(), 1)
        lower = jnp.bincount(below, weights * (1 - upper_share), length=bins)
        return lower + jnp.bincount(below + 1, weights * upper_share, length=bins)

    return jnp.sum(density(pairs.negative) * density(pairs.positive).cumsum())


def contrastive(pairs: Pairs, margin: float) -> Float[Array, ""]:
    """Returns the Siamese loss, in which positive and negative pairs each have half the weight."""
    distance = jnp.sqrt(jnp.maximum(pairs.squared_distance, 1e-12))
    pulled = _mean(pairs.squared_distance, pairs.positive)
    return (pulled + _mean(jax.nn.relu(margin - distance) ** 2, pairs.negative)) / 2


def triplet(pairs: Pairs, margin: float) -> Float[Array, ""]:
    """Returns the mean over every anchor, positive and negative, on squared distances."""
    excess = pairs.squared_distance[:, :, None] - pairs.squared_distance[:, None] + margin
    return _mean(jax.nn.relu(excess), pairs.positive[:, :, None] & pairs.negative[:, None])


def _mean(values: Array, chosen: Array) -> Float[Array, ""]:
    return values.sum(where=chosen) / jnp.maximum(chosen.sum(), 1)
