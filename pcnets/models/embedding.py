"""The result of a model's `embed` method."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class Embedding(NamedTuple):
    """A descriptor and logits for each cloud, or for each point.

    Attributes:
        descriptors: The input of the model's last layer, scaled to unit length. An input of all
            zeros stays zero.
        logits: The output of that layer.
    """

    descriptors: Float[Array, "*rows width"]
    logits: Float[Array, "*rows classes"]


def normalized(features: Float[Array, "*rows width"]) -> Float[Array, "*rows width"]:
    """Scales each row to unit length. A row of zeros stays zero, with a finite gradient."""
    squared_length = jnp.sum(features**2, axis=-1, keepdims=True)
    return features * jax.lax.rsqrt(jnp.maximum(squared_length, 1e-12))
