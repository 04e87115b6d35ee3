"""Decides which of a command's files are tiles of one map."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from pcnets._base import progress
from pcnets._base.errors import UsageError, in_file
from pcnets.data.settings import ScanSettings
from pcnets.inference.blocks import layout
from pcnets.inference.blocks.footprints import Footprint, Frame, footprint_of
from pcnets.inference.pipeline import Pipeline

_WIDEST_GAP = 16  # Between tiles that nearly touch, in voxels.
_DEEPEST_OVERLAP = 0.3  # Of the narrower tile's width, by which two tiles' buffers may overlap.


class Job(NamedTuple):
    """Files that are labelled together.

    Attributes:
        paths: One file, or the tiles of a map from west to east.
        footprints: Those of the files, if they are labelled by blocks.
    """

    paths: list[Path]
    footprints: dict[Path, Footprint] | None = None


def plan(paths: Sequence[Path], pipeline: Pipeline) -> list[Job]:
    """Returns the jobs that cover some files, in the order of the files."""
    settings = pipeline.empty.settings
    # A model that keeps noise anchors its grids at a file's median, and must see it as it is.
    if not isinstance(settings, ScanSettings) or not settings.drop_noise:
        return [Job([path]) for path in paths]
    footprints: dict[Path, Footprint] = {}
    by_frame: dict[Frame, list[Path]] = defaultdict(list)
    for path in progress.bar(paths, "Locating", "files"):
        # A bad file stays alone, and is reported in its turn.
        with contextlib.suppress(UsageError), in_file(path):
            footprints[path] = footprint_of(path, settings)
            by_frame[footprints[path].frame].append(path)

    jobs: dict[Path, Job] = {}
    for members in by_frame.values():
        members.sort(key=lambda path: footprints[path].box)
        for group in adjacent(np.array([footprints[path].box for path in members])):
            tiles = {members[number]: footprints[members[number]] for number in group}
            if len(tiles) > 1 or footprints[members[group[0]]].points > layout.BLOCK_POINTS:
                jobs |= dict.fromkeys(tiles, Job(list(tiles), tiles))
    in_order = (jobs.get(path) or Job([path]) for path in paths)
    return list({job.paths[0]: job for job in in_order}.values())


def adjacent(boxes: Float64[np.ndarray, "n 2 2"]) -> list[list[int]]:
    """Groups boxes that touch or nearly do. One that lies on top of another stays alone."""
    from scipy import sparse

    lows, highs = boxes[:, 0], boxes[:, 1]
    sizes, axis = highs - lows, np.ptp(lows, axis=0).argmax()
    order = np.argsort(lows[:, axis])
    starts, reach = lows[order, axis], sizes[:, axis].max() + _WIDEST_GAP
    is_stacked, pairs = np.zeros(len(boxes), bool), [np.empty((0, 2), int)]
    for number, (low, high) in enumerate(boxes):
        if is_stacked[number]:  # Or many frames of one place would each be compared with all.
            continue
        near = order[slice(*starts.searchsorted([low[axis] - reach, low[axis] + reach]))]
        near = near[near != number]
        overlaps = np.minimum(highs[near], high) - np.maximum(lows[near], low)
        is_deep = overlaps >= _DEEPEST_OVERLAP * np.minimum(sizes[near], sizes[number])
        if len(under := near[is_deep.all(axis=1)]):
            is_stacked[number] = is_stacked[under] = True
            continue
        touching = near[(overlaps > -_WIDEST_GAP).all(axis=1)]
        pairs.append(np.column_stack([np.full(len(touching), number), touching]))
    links = np.concatenate(pairs)
    links = links[~is_stacked[links].any(axis=1)]
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(boxes),) * 2)
    groups: dict[int, list[int]] = defaultdict(list)
    for number, group in enumerate(sparse.csgraph.connected_components(graph)[1].tolist()):
        groups[group].append(number)
    return list(groups.values())
