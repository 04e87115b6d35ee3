"""Cuts a map into blocks. They follow from its points alone, however those are filed."""

import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float64, Int64

type Cells = Int64[np.ndarray, "n 2"]  # Places on a grid over the map.
type Box = Int64[np.ndarray, "2 2"]  # The lowest cell and the highest.

BLOCK_POINTS = 5_000_000  # With the margin. Each takes about 450 bytes while it is labelled.

_CELL, _MARGIN = 25, 300  # In voxels.
# A block is cut until its margin fits, but not below this share of its room. Dense points then get
# a narrower margin, and not blocks that are nearly all margin.
_LEAST_OWN_SHARE = 0.6
_FARTHEST = 2**30


def cells_of(places: Float64[np.ndarray, "n 2"]) -> Cells:
    """Returns the cell of each place, which is given in voxels."""
    # The offset keeps the cells' edges off the round numbers where points lie.
    return np.floor(places / _CELL + math.sqrt(0.5)).clip(-_FARTHEST, _FARTHEST).astype(np.int64)


def tally(cells: Cells, counts: np.ndarray | None = None) -> tuple[Cells, Int64[np.ndarray, " m"]]:
    """Returns each cell once, with the sum of its counts, or else with how often it occurs."""
    keys = (cells + _FARTHEST) @ [1 << 32, 1]
    keys, places = np.unique(keys, return_inverse=True)
    cells = np.column_stack(np.divmod(keys, 1 << 32)) - _FARTHEST
    return cells, np.bincount(places, counts).astype(np.int64)


def bounds(cells: Cells) -> Box:
    """Returns the smallest box that holds some cells."""
    return np.array([cells.min(axis=0), cells.max(axis=0)])


def within(cells: Cells, box: Box) -> Bool[np.ndarray, " n"]:
    """Marks the cells that a box holds."""
    (x, y), ((west, south), (east, north)) = cells.T, box
    return (x >= west) & (x <= east) & (y >= south) & (y <= north)


def blocks(cells: Cells, counts: Int64[np.ndarray, " n"]) -> Iterator[tuple[Box, Box]]:
    """Yields each block's own box and its box with the margin, with neighbors close in turn.

    Args:
        cells: The occupied cells, each once.
        counts: The number of points in each.
    """
    widest, pending = _MARGIN // _CELL, [(bounds(cells), cells, counts)]
    while pending:
        box, cells, counts = pending.pop()
        distances = np.maximum(box[0] - cells, cells - box[1]).max(axis=1).clip(0)
        cells, counts, distances = (x[distances <= widest] for x in (cells, counts, distances))
        by_margin = np.bincount(distances, counts, widest + 1).cumsum()
        own, axis = cells[distances == 0], np.argmax(box[1] - box[0])
        is_small = by_margin[0] <= _LEAST_OWN_SHARE * BLOCK_POINTS or len(own) == 1
        if by_margin[-1] <= BLOCK_POINTS or is_small:
            margin = max(np.count_nonzero(by_margin <= BLOCK_POINTS) - 1, 1)
            yield box, box + np.array([[-margin], [margin]])
            continue
        # In proportion to the blocks that each side will need, so that all are about equally full.
        shares = max(math.ceil(by_margin[0] / (_LEAST_OWN_SHARE * BLOCK_POINTS)), 2)
        weights = counts[distances == 0]
        cut = np.quantile(
            own[:, axis], shares // 2 / shares, weights=weights, method="inverted_cdf"
        )
        is_first = own[:, axis] <= min(cut, box[1, axis] - 1)
        pending += [(bounds(own[side]), cells, counts) for side in (~is_first, is_first)]
