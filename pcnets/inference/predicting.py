"""From a user's files and arrays to results, so that a bad one costs only itself."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pcnets import io
from pcnets._base import progress
from pcnets._base.errors import UsageError, in_file, suggestion
from pcnets._base.progress import log
from pcnets.config import Experiment
from pcnets.data import Parts, PartShapes, Shapes
from pcnets.data.preprocessing import Shape, preprocess
from pcnets.data.scans import scan as scans
from pcnets.inference import scoring
from pcnets.inference.forward import Forward
from pcnets.inference.results import Prediction, Segmentation
from pcnets.tasks.shrec_metrics import unit_rows

_SHAPES_AT_ONCE, _POINTS_AT_ONCE = 256, 1 << 22
_FAR_SPACING = 2  # How many times closer or wider than in training a scan's points may lie.


class Reading(NamedTuple):
    """A model's `[data]` section with the caller's changes, and the inputs' category."""

    settings: Any
    category: str


class _Ready(NamedTuple):
    cloud: io.Cloud
    shape: Shape
    rows: np.ndarray


def as_list(inputs: Any) -> list[Any] | None:
    """The inputs, if there are several. Rows of numbers are one."""
    if isinstance(inputs, list | tuple):
        is_rows = (
            len(inputs)
            and isinstance(inputs[0], list | tuple | np.ndarray)
            and np.ndim(inputs[0]) == 1
        )
        is_records = is_rows and getattr(inputs[0], "dtype", np.dtype(float)).names
        return None if is_rows and not is_records else list(inputs)
    if isinstance(inputs, Iterator) or getattr(inputs, "ndim", 0) == 3:
        return list(inputs)
    return None


def raising(results: Iterable[Any]) -> Iterator[Any]:
    for result in results:
        if isinstance(result, UsageError):
            raise result
        yield result


def reading(
    experiment: Experiment, classes: Sequence[str], category: str | None, up_axis: Any, columns: Any
) -> Reading:
    given = {"data.up_axis": up_axis, "data.columns": columns}
    settings = experiment.changed({k: v for k, v in given.items() if v is not None}).data
    if experiment.task.labels != "parts":
        if category is not None:
            raise UsageError("only a model of parts takes a category")
        return Reading(settings, "")
    known = {name.lower(): name for name in Parts(classes).categories}
    if category is None and len(known) > 1:
        raise UsageError(f"this model needs a category. Choose from {', '.join(known.values())}.")
    wanted = next(iter(known)) if category is None else str(category).lower()
    if wanted not in known:
        raise UsageError(f"the category {category} is unknown. {suggestion(wanted, known)}")
    return Reading(settings, known[wanted])


def predictions(
    forward: Forward, classes: Sequence[str], inputs: Sequence[Any], reading: Reading
) -> Iterator[Any]:
    task, settings = forward.experiment.task, reading.settings
    if task.labels == "points":
        for number, given in enumerate(inputs):
            ready = _attempt(_scan, given, number, reading)
            if isinstance(ready, UsageError):
                yield ready
            else:
                yield _labelled_scan(forward, ready[0], ready[1], settings)
        return

    def classify(group: list[_Ready], shapes: Shapes) -> Iterator[Prediction]:
        scores = scoring.shape_scores(_as_given(forward), shapes)
        for ready, own in zip(group, scores[1] if task.method == "embed" else scores, strict=True):
            yield Prediction(classes, own, ready.shape.sketch())

    def segment(group: list[_Ready], shapes: Shapes) -> Iterator[Segmentation]:
        split = PartShapes.of(shapes, classes)
        scores, ids = scoring.point_scores(_as_given(forward), split), split.parts.ids
        for ready, own in zip(group, scores, strict=True):
            yield Segmentation(
                ready.cloud, classes, ids, _spare(ids), settings.up_axis, own, ready.rows
            )

    yield from _in_groups(segment if task.labels == "parts" else classify, forward, inputs, reading)


def descriptors(forward: Forward, inputs: Sequence[Any], reading: Reading) -> Iterator[Any]:
    def embed(_: list[_Ready], shapes: Shapes) -> np.ndarray:
        return unit_rows(scoring.shape_scores(_as_given(forward), shapes)[0])

    return _in_groups(embed, forward, inputs, reading)


def _in_groups(
    score: Callable[[list[_Ready], Shapes], Iterable[Any]],
    forward: Forward,
    inputs: Sequence[Any],
    reading: Reading,
) -> Iterator[Any]:
    def prepare(cloud: io.Cloud, name: object, reading: Reading) -> _Ready:
        shape, rows = preprocess(cloud, reading.settings.up_axis)
        if shape.points.shape[1] != (axes := forward.experiment.axes):
            raise UsageError(f"has {shape.points.shape[1]} coordinates, but the model takes {axes}")
        if reading.settings.normals and not shape.has_normals:
            raise cloud.lacks("normals, which the model needs")
        progress.warn_not_finite(int((rows < 0).sum()), name)
        return _Ready(cloud, shape, rows)

    group: list[Any] = []
    for number, given in enumerate(inputs):
        group.append(_attempt(prepare, given, number, reading))
        good = [each for each in group if isinstance(each, _Ready)]
        is_full = len(good) == _SHAPES_AT_ONCE or sum(len(e.rows) for e in good) > _POINTS_AT_ONCE
        if is_full or number == len(inputs) - 1:
            shapes = Shapes.unlabelled([each.shape for each in good], reading.category)
            results = iter(score(good, shapes) if good else ())
            yield from (next(results) if isinstance(each, _Ready) else each for each in group)
            group = []


def _attempt(prepare: Callable[..., Any], given: Any, number: int, reading: Reading) -> Any:
    name = given if isinstance(given, str | os.PathLike) else f"input {number}"
    try:
        with in_file(name):
            return prepare(io.as_cloud(given, reading.settings.columns), name, reading)
    except UsageError as error:
        return error


def _scan(cloud: io.Cloud, name: object, reading: Reading) -> tuple[io.Cloud, scans.Scan]:
    scan = scans.prepared(cloud, reading.settings, labelled=False)
    progress.warn_not_finite(int((scan.owners < 0).sum()), name)
    spacing, trained = scan.spacing(), reading.settings.spacing
    if not spacing:
        log.warning(
            f"{name} fills only {len(scan.points)} voxels of {reading.settings.voxel_size:g}. "
            "Is it in the model's units?"
        )
    elif not 1 / _FAR_SPACING <= spacing / trained <= _FAR_SPACING:
        log.warning(
            f"The spacing of {name} is about {spacing:.2g}, but the model was trained at "
            f"{trained:.2g}. Its labels may be poor; is it in the model's units?"
        )
    return cloud, scan


def _labelled_scan(
    forward: Forward, cloud: io.Cloud, scan: scans.Scan, settings: Any
) -> Segmentation:
    ids = np.array([each[0] for each in settings.classes.values()])
    no_label = settings.ignore[0] if settings.ignore else _spare(ids)
    scores = scoring.voxel_scores(forward, scan)
    return Segmentation(
        cloud, tuple(settings.classes), ids, no_label, settings.up_axis, scores, scan.owners
    )


def _as_given(forward: Forward) -> Forward:
    """Without the turns that an experiment may give its test shapes."""
    if not forward.experiment.evaluate.rotated:
        return forward
    return dataclasses.replace(
        forward, experiment=forward.experiment.changed({"evaluate.rotated": False})
    )


def _spare(ids: np.ndarray) -> int:
    return -1 if -1 not in ids else int(ids.min()) - 1
