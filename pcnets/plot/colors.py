"""A color for each label, the same in pictures and in files."""

import colorsys

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

_PALETTE = (
    "4477aa ee6677 228833 ccbb44 66ccee aa3377 ee7733 332288 44aa99 882255 99dd55 ffaabb 8c6d31"
)
_UNKNOWN = 0.6, 0.6, 0.6


def colors_of(labels: ArrayLike, ids: ArrayLike) -> Float[np.ndarray, "n 3"]:
    """Returns each label's color, by its index among the sorted `ids`. Any other label is grey."""
    labels, ids = np.asarray(labels), np.unique(ids)
    codes = _PALETTE.split()[: len(ids)]
    palette = [[byte / 255 for byte in bytes.fromhex(code)] for code in codes]
    palette += [
        colorsys.hls_to_rgb(index * 0.618034 % 1, 0.3 + 0.15 * (index % 3), 0.7)
        for index in range(len(palette), len(ids))
    ]
    indices = np.where(np.isin(labels, ids), ids.searchsorted(labels), len(ids))
    return np.array([*palette, _UNKNOWN])[indices]
