"""Labels many files into a folder, without harm to anything that is there."""

import csv
import functools
import io as stdlib_io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from pcnets import io
from pcnets._base import limits, storage
from pcnets._base.errors import UsageError, in_file
from pcnets.inference import model_file
from pcnets.inference.inputs import Input, find_inputs
from pcnets.inference.ledger import Ledger
from pcnets.inference.predicting import Reading, raising
from pcnets.inference.predictor import Predictor
from pcnets.inference.results import Segmentation
from pcnets.plot.colors import colors_of

type Outcome = dict[str, Any] | UsageError

DEFAULT_FOLDER = "predictions"
_TABLE = "predictions.csv"


def predict_files(
    predictor: Predictor,
    paths: Sequence[str | os.PathLike[str]],
    reading: Reading,
    out: str | os.PathLike[str] | None = None,
    *,
    as_ply: bool = False,
    overwrite: bool = False,
) -> Iterator[Outcome]:
    """For each file, or each under a folder, what came of it."""
    is_classifier = predictor.experiment.task.labels == "shapes"
    if is_classifier and as_ply:
        raise UsageError("--ply is for models that label points")
    folder = Path(out or DEFAULT_FOLDER).expanduser()
    if folder.is_file() or (folder.suffix.lower() in io.FORMATS and not folder.is_dir()):
        raise UsageError(f"--out is the folder to write into, and not a file such as {folder}")
    inputs = find_inputs(paths)
    if is_classifier:
        ledger = Ledger(folder, inputs, overwrite) if out else None
        yield from _classified(predictor, inputs, reading, ledger)
    else:
        yield from _segmented(predictor, inputs, reading, Ledger(folder, inputs, overwrite), as_ply)


def _classified(
    predictor: Predictor, inputs: Sequence[Input], reading: Reading, ledger: Ledger | None
) -> Iterator[Outcome]:
    table = stdlib_io.StringIO()
    rows = csv.writer(table, lineterminator="\n")
    rows.writerow(["file", "label", "confidence"])
    for each, result in zip(
        inputs, predictor.predict_each([e.path for e in inputs], reading), strict=True
    ):
        if isinstance(result, UsageError):
            yield result
            continue
        rows.writerow(
            [*map(io.as_text, (str(each.path), result.label)), f"{result.confidence:.4f}"]
        )
        yield {"file": str(each.path), "label": result.label, "confidence": result.confidence}
    if ledger:
        content = table.getvalue().encode(errors="surrogateescape")
        ledger.write(
            ledger.folder / _TABLE, storage.digest(content), lambda file: file.write(content)
        )


def _segmented(
    predictor: Predictor, inputs: Sequence[Input], reading: Reading, ledger: Ledger, as_ply: bool
) -> Iterator[Outcome]:
    model = model_file.fingerprint(predictor), reading.settings.up_axis, reading.settings.columns
    for each, name in zip(inputs, _output_names(inputs, as_ply), strict=True):
        target = ledger.folder / name
        try:
            with in_file(each.path):
                limits.FILE_BYTES.check(each.path.stat().st_size)
                content = storage.content_digest(each.path)
                recipe = storage.digest(model, reading.category, as_ply, content)
                record = ledger.finished(target, recipe)
            if record:
                points = record.points
            else:
                (result,) = raising(predictor.predict_each([each.path], reading))
                points = len(result.labels)
                fill = functools.partial(
                    _write, each.path, result, as_ply, reading.settings.columns
                )
                with in_file(target):
                    ledger.write(target, recipe, fill, points)
            yield {"file": str(each.path), "points": points, "out": str(target)}
        except UsageError as error:
            yield error


def _output_names(inputs: Sequence[Input], as_ply: bool) -> list[Path]:
    """Each input's own name, or where two would share one, with a mark of where it lies."""
    names = [io.labelled_name(each.name, as_ply=as_ply) for each in inputs]
    uses = Counter(str(name).lower() for name in names)
    return [
        name.with_stem(f"{name.stem}-{storage.digest(str(each.path.resolve()))[:6]}")
        if uses[str(name).lower()] > 1
        else name
        for each, name in zip(inputs, names, strict=True)
    ]


def _write(
    source: Path,
    result: Segmentation,
    as_ply: bool,
    columns: io.Columns,
    file: BinaryIO,
) -> None:
    colors = functools.partial(colors_of, result.labels, result.ids)
    io.write_labelled(
        file,
        source,
        result.cloud,
        result.labels,
        result.confidence,
        colors=colors,
        as_ply=as_ply,
        columns=columns,
    )
