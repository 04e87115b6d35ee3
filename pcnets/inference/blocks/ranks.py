"""Ranks of intensity over a whole map, which no block could find from its own points."""

import numpy as np
from jaxtyping import Bool, Float32

from pcnets.data.scans import features
from pcnets.inference.blocks import layout
from pcnets.io import Cloud

_COARSE_LEVELS = 1 << 16


class Intensities:
    """Counts how often each intensity occurs."""

    def __init__(self) -> None:
        self._tallies: list[tuple[np.ndarray, np.ndarray]] = []
        self._length = 0

    def count(self, cloud: Cloud, used: Bool[np.ndarray, " n"]) -> None:
        """Adds some of a cloud's points."""
        if (values := features.lookup(cloud, "intensity", used)) is not None:
            self._add(*np.unique(values[np.isfinite(values)], return_counts=True))

    def include(self, other: Intensities) -> None:
        """Adds all that another has counted."""
        self._add(*other._merged())

    def ranks(self, cloud: Cloud) -> Float32[np.ndarray, " n"]:
        """Returns each point's rank among those counted, or NaN where that says nothing."""
        levels, counts = self._merged()
        values = features.lookup(cloud, "intensity", np.ones(len(cloud.points), bool))
        if values is None or len(levels) < 2:
            return np.full(len(cloud.points), np.nan, np.float32)
        return features.ranks(values[:, 0], levels, counts).astype(np.float32)

    @property
    def vary(self) -> bool:
        """Whether several intensities occur."""
        return len(self._merged()[0]) > 1

    def _add(self, levels: np.ndarray, counts: np.ndarray) -> None:
        self._tallies.append((levels, counts))
        self._length += len(levels)
        # Fractions may all differ. Runs of them then share a rank, so that memory stays bounded.
        if self._length > layout.BLOCK_POINTS:
            levels, counts = self._merged()
            if len(levels) > _COARSE_LEVELS:
                steps = counts.cumsum() * _COARSE_LEVELS // counts.sum()
                ends = np.flatnonzero(np.diff(steps, append=steps[-1] + 1))
                levels, counts = levels[ends], np.diff(counts.cumsum()[ends], prepend=0)
            self._tallies, self._length = [(levels, counts)], len(levels)

    def _merged(self) -> tuple[np.ndarray, np.ndarray]:
        if not self._tallies:
            return np.empty(0, np.float32), np.empty(0, np.int64)
        if len(self._tallies) > 1:
            levels, counts = map(np.concatenate, zip(*self._tallies, strict=True))
            levels, places = np.unique(levels, return_inverse=True)
            self._tallies = [(levels, np.bincount(places, counts).astype(np.int64))]
        return self._tallies[0]
