"""Runs a model on many files and writes what it finds, without harm to any file that is there."""

import csv
import functools
import io as stdlib_io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pcnets import io
from pcnets._base import limits, storage
from pcnets._base.errors import FileError, UsageError, in_file
from pcnets.inference import model_file
from pcnets.inference.files import InputFile, find_files
from pcnets.inference.output_folder import OutputFolder
from pcnets.inference.pipeline import InputOptions, OnError, Pipeline
from pcnets.inference.predictor import Predictor
from pcnets.plot.colors import colors_of
from pcnets.tasks import Segmentation

DEFAULT_FOLDER = "predictions"
_TABLE = "predictions.csv"


class Outcome(NamedTuple):
    """What came of one file, as a line of text and as values by name."""

    text: str
    values: dict[str, Any]


def predict_files(
    predictor: Predictor,
    paths: Sequence[str | os.PathLike[str]],
    options: InputOptions,
    on_error: OnError,
    *,
    out: str | os.PathLike[str] | None = None,
    as_ply: bool = False,
    overwrite: bool = False,
) -> Iterator[Outcome]:
    """Returns the outcome of each file, or each under a folder. A bad one goes to `on_error`.

    A label for each point goes into a copy of its file, and any other result into one table.
    """
    pipeline, folder = predictor.pipeline(options), Path(out or DEFAULT_FOLDER)
    folder = folder.expanduser()
    if folder.is_file() or (folder.suffix.lower() in io.FORMATS and not folder.is_dir()):
        raise UsageError(f"--out is the folder to write into, and not a file such as {folder}")
    files = find_files(paths)
    output = OutputFolder(folder, files, overwrite)
    if pipeline.empty.per_point:
        given = {name: value for name, value in options._asdict().items() if value}
        key = storage.digest(model_file.model_key(predictor), given, as_ply)
        return _labelled_copies(pipeline, files, output, key, as_ply, on_error)
    if as_ply:
        raise UsageError("--ply is for models that label points")
    return _table(pipeline, files, output if out else None, on_error)


def _table(
    pipeline: Pipeline, files: Sequence[InputFile], output: OutputFolder | None, on_error: OnError
) -> Iterator[Outcome]:
    rows = []
    for path, result in pipeline.run([each.path for each in files], on_error):
        rows.append({"file": str(path), **result.as_dict()})
        yield Outcome(f"{path}\t{result.as_text()}", rows[-1])
    if output and rows:
        table = stdlib_io.StringIO()
        lines = [list(rows[0]), *(row.values() for row in rows)]
        csv.writer(table, lineterminator="\n").writerows(map(_cell, line) for line in lines)
        content = table.getvalue().encode(errors="surrogateescape")
        output.write(
            output.path / _TABLE, storage.digest(content), lambda file: file.write(content)
        )


def _cell(value: str | float) -> object:
    return io.as_text(value) if isinstance(value, str) else f"{value:.6g}"


def _labelled_copies(
    pipeline: Pipeline,
    files: Sequence[InputFile],
    output: OutputFolder,
    options_key: str,
    as_ply: bool,
    on_error: OnError,
) -> Iterator[Outcome]:
    def label(path: Path, target: Path, recipe: str) -> int:
        ((_, result),) = pipeline.run([path])
        fill = functools.partial(_write, path, result, as_ply, pipeline.empty.settings.columns)
        with in_file(target):
            output.write(target, recipe, fill, len(result.labels))
        return len(result.labels)

    for (path, _), name in zip(files, _output_names(files, as_ply), strict=True):
        target = output.path / name
        try:
            with in_file(path):
                limits.FILE_BYTES.check(path.stat().st_size)
                recipe = storage.digest(options_key, storage.content_digest(path))
                record = output.finished(target, recipe)
                points = record.points if record else label(path, target, recipe)
        except FileError as error:
            on_error(error)
        else:
            values = {"file": str(path), "points": points, "out": str(target)}
            yield Outcome(f"{path}\t{points:,} points\t{target}", values)


def _output_names(files: Sequence[InputFile], as_ply: bool) -> list[Path]:
    """Returns each output's name, with a hash of its input's path where two would share one."""
    names = [io.labelled_name(each.name, as_ply=as_ply) for each in files]
    uses = Counter(str(name).lower() for name in names)
    return [
        name.with_stem(f"{name.stem}-{storage.digest(str(each.path.resolve()))[:6]}")
        if uses[str(name).lower()] > 1
        else name
        for each, name in zip(files, names, strict=True)
    ]


def _write(
    source: Path, result: Segmentation, as_ply: bool, columns: io.Columns, file: BinaryIO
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
