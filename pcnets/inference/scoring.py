"""A network's scores for whole shapes, for their points, and for scans."""

import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from pcnets import data, ops
from pcnets._base import progress
from pcnets.data import Batch, PartShapes, Scans, Shapes, transforms
from pcnets.data.scans.scan import Scan
from pcnets.inference.forward import Forward

type PointScores = Float[np.ndarray, "points classes"]


def split_scores(forward: Forward, split: Shapes | PartShapes | Scans) -> Any:
    """What the split's task assesses."""
    if isinstance(split, Scans):
        return (
            voxel_scores(forward, scan) for scan in progress.bar(split.items, "Scoring", "scans")
        )
    if isinstance(split, PartShapes):
        return point_scores(forward, split)
    return shape_scores(forward, split)


def shape_scores(forward: Forward, shapes: Shapes) -> Any:
    """The mean over the votes, with a row for each shape."""
    means = [
        jax.tree.map(lambda *votes: np.mean(votes, axis=0)[: len(items)], *scores)  # noqa: B023
        for items, _, scores in _voted(forward, shapes, shapes.axes)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *means)


def point_scores(forward: Forward, split: PartShapes) -> Iterator[PointScores]:
    """For every point of each shape. Those that a vote has not drawn get theirs from neighbors."""
    for items, batches, scores in _voted(forward, split, split.shapes.axes):
        for slot, item in enumerate(items):
            shape = split.shapes.items[item]
            if len(shape.faces) or len(shape.points) > batches[0].mask.shape[1]:
                votes = [
                    _carried(batch.points[slot], own[slot], shape.points)
                    for batch, own in zip(batches, scores, strict=True)
                ]
            else:
                votes = [own[slot, : len(shape.points)] for own in scores]
            yield np.mean(votes, axis=0)


def voxel_scores(forward: Forward, scan: Scan) -> PointScores:
    """Blended from overlapping tiles, so that the device never holds more than a batch of them."""
    settings: Any = forward.experiment.data
    size, tiles = forward.batch_size(len(scan.boxes)), scan.tiles(settings.num_points)

    def jobs() -> Iterator[Any]:
        while group := list(itertools.islice(tiles, size)):
            crops = [scan.crop(chosen, settings) for chosen, _ in group]
            batch = Batch.of(crops, size, settings.num_points)
            yield from ((group, batch, vote, None) for vote in forward.votes)

    totals = np.zeros((len(scan.points), len(settings.classes)), np.float32)
    count = len(scan.boxes) * len(forward.votes)
    with progress.bar(None, "Labelling", "tiles", total=count) as bar:
        for group, scores in forward.run(jobs()):
            for (chosen, weights), own in zip(group, scores, strict=False):
                totals[chosen] += weights[:, None].astype(np.float32) * own[: len(chosen)]
            bar.update(len(group))
    totals /= totals.sum(axis=1, keepdims=True)
    return totals


def _voted(
    forward: Forward, split: Shapes | PartShapes, axes: int
) -> Iterator[tuple[np.ndarray, list[Batch], list[Any]]]:
    """For each batch of shapes: their numbers, and each vote's clouds and scores."""
    experiment, size = forward.experiment, forward.batch_size(len(split))
    turns = None
    if experiment.evaluate.rotated:  # A fixed one for each shape, and some more for filler.
        turns = np.asarray(transforms.random_rotations(jax.random.key(0), len(split) + size, axes))

    def jobs() -> Iterator[Any]:
        for start in range(0, len(split), size):
            items = np.arange(start, min(start + size, len(split)))
            for vote in forward.votes:
                batch = data.evaluation_batch(split, items, size, experiment.data, vote)
                yield (
                    (items, batch),
                    batch,
                    vote,
                    None if turns is None else turns[start : start + size],
                )

    results = forward.run(jobs())
    with progress.bar(None, "Scoring", "clouds", total=len(split)) as bar:
        while votes := list(itertools.islice(results, len(forward.votes))):
            (items, _), _ = votes[0]
            yield items, [batch for (_, batch), _ in votes], [scores for _, scores in votes]
            bar.update(len(items))


def _carried(drawn: Any, scores: PointScores, points: Float[np.ndarray, "n d"]) -> PointScores:
    """In equal pieces, so that shapes of every size share one compiled program."""
    size, unit = 2 * len(drawn), np.abs(points).max() or 1
    pieces = [
        ops.interpolate(
            drawn / unit,
            scores,
            np.resize(points[start : start + size] / unit, (size, points.shape[1])),
        )
        for start in range(0, len(points), size)
    ]
    return np.concatenate(pieces)[: len(points)]
