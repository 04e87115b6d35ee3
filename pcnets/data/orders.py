"""Which items make up each batch of an epoch."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

type Order = list[Int[np.ndarray, " b"]]


def shuffled(count: int, batch_size: int, seed: Sequence[int]) -> Order:
    """Returns every item once, in random order and in batches of nearly equal size."""
    # A tiny last batch would skew batch norm.
    return np.array_split(np.random.default_rng(seed).permutation(count), -(-count // batch_size))


def class_balanced(
    labels: Int[np.ndarray, " items"], batch_size: int, per_class: int, seed: Sequence[int]
) -> Order:
    """Returns about an epoch of batches, each with equally many items from each of its classes.

    Classes are drawn by their frequency. Where there are too few, each gives more items, and a
    class with too few items repeats them.
    """
    rng, counts = np.random.default_rng(seed), np.bincount(labels)
    members = np.split(labels.argsort(kind="stable"), counts.cumsum()[:-1])
    classes = min(max(batch_size // per_class, 2), np.count_nonzero(counts))

    def batch() -> np.ndarray:
        chosen = rng.choice(len(counts), classes, replace=False, p=counts / len(labels))
        return np.concatenate(
            [np.resize(rng.permutation(members[c]), batch_size // classes) for c in chosen]
        )

    return [batch() for _ in range(-(-len(labels) // batch_size))]
