"""The retrieval metrics of the SHREC contests, by their evaluator's rules since February 2017."""

import numpy as np
from jaxtyping import Float, Int

LONGEST_LIST = 1000
NAMES = "precision", "recall", "f1", "map", "ndcg"

_QUERIES_AT_ONCE = 256  # So that memory grows with the gallery, and not with its square.


def unit_rows(descriptors: Float[np.ndarray, "*n c"]) -> Float[np.ndarray, "*n c"]:
    """Scales each row to unit length, so that products are cosines. A row of zeros stays zero."""
    return descriptors / np.maximum(np.linalg.norm(descriptors, axis=-1, keepdims=True), 1e-12)


def by_query(
    descriptors: Float[np.ndarray, "n c"],
    predicted: Int[np.ndarray, " n"],
    labels: Int[np.ndarray, " n"],
    sublabels: Int[np.ndarray, " n"],
) -> dict[str, Float[np.ndarray, " n"]]:
    """Returns each shape's metrics as a query of all the shapes, itself included.

    It retrieves a list by falling cosine, which is as long as the number of shapes predicted to
    share its class.
    """
    descriptors = unit_rows(descriptors)
    lengths = np.minimum(np.bincount(predicted)[predicted], LONGEST_LIST)
    members = {label: np.flatnonzero(labels == label)[:LONGEST_LIST] for label in np.unique(labels)}
    rows = []
    for start in range(0, len(labels), _QUERIES_AT_ONCE):
        similarities = descriptors[start : start + _QUERIES_AT_ONCE] @ descriptors.T
        for query, similarity in enumerate(similarities, start):
            returned, relevant = _most_similar(similarity, lengths[query]), members[labels[query]]
            gains, possible = (
                _gains(query, items, labels, sublabels) for items in (returned, relevant)
            )
            rows.append(_score(gains, np.sort(possible)[::-1]))
    return dict(zip(NAMES, np.transpose(rows), strict=True))


def _most_similar(similarity: Float[np.ndarray, " n"], count: int) -> Int[np.ndarray, " count"]:
    """Returns the most similar items in order. Ties go to the lowest index."""
    candidates = np.flatnonzero(similarity >= np.partition(similarity, -count)[-count])
    return candidates[np.argsort(-similarity[candidates], kind="stable")[:count]]


def _gains(query: int, items: np.ndarray, labels: np.ndarray, sublabels: np.ndarray) -> np.ndarray:
    """Returns 3 for the query's subclass, 2 for its class without one, and 1 for another."""
    within_class = np.where(sublabels[items] == sublabels[query], 3, 1 + (sublabels[items] < 0))
    return within_class * (labels[items] == labels[query])


def _score(gains: np.ndarray, ideal_gains: np.ndarray) -> tuple[float, ...]:
    places, relevant = np.flatnonzero(gains) + 1, len(ideal_gains)
    hits = len(places)
    average_precision = np.sum(np.arange(1, hits + 1) / places) / relevant
    ndcg = _discounted(gains[:relevant]) / _discounted(ideal_gains)
    return (
        hits / len(gains),
        hits / relevant,
        2 * hits / (len(gains) + relevant),
        average_precision,
        ndcg,
    )


def _discounted(gains: np.ndarray) -> float:
    return np.sum(gains / np.log2(np.maximum(np.arange(1, len(gains) + 1), 2)))
