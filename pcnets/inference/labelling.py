"""Runs a model on many files and writes what it finds, without harm to any file that is there."""

import contextlib
import csv
import dataclasses
import functools
import io as stdlib_io
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pcnets import io
from pcnets._base import limits, storage
from pcnets._base.errors import UsageError
from pcnets.inference import model_file
from pcnets.inference.blocks import Job, label_by_blocks, plan
from pcnets.inference.copies import Fill, write_whole
from pcnets.inference.files import InputFile, find_files
from pcnets.inference.output_folder import OutputFolder
from pcnets.inference.pipeline import InputOptions, OnError, Pipeline, reported
from pcnets.inference.predictor import Predictor

DEFAULT_FOLDER = "predictions"
_TABLE = "predictions.csv"


class Outcome(NamedTuple):
    """What came of one file, as a line of text and as values by name."""

    text: str
    values: dict[str, Any]


class Host(NamedTuple):
    """One of several hosts that were given the same files, of which each labels a share."""

    number: int = 0
    hosts: int = 1


def predict_files(
    predictor: Predictor,
    paths: Sequence[str | os.PathLike[str]],
    options: InputOptions,
    on_error: OnError,
    *,
    out: str | os.PathLike[str] | None = None,
    as_ply: bool = False,
    overwrite: bool = False,
    host: Host | None = None,
    top: int | None = None,
) -> Iterator[Outcome]:
    """Returns the outcome of each file, or each under a folder. A bad one goes to `on_error`.

    A label for each point goes into a copy of its file, and any other result into one table.
    """
    pipeline, folder = predictor.pipeline(options), Path(out or DEFAULT_FOLDER)
    folder = folder.expanduser()
    if folder.is_file() or (folder.suffix.lower() in io.FORMATS and not folder.is_dir()):
        raise UsageError(f"--out is the folder to write into, and not a file such as {folder}")
    if top is not None and (top < 1 or predictor.experiment.task.kind.labelled_with != "classes"):
        raise UsageError("--top is for classifiers, and must be at least 1")
    files = find_files(paths)
    output = OutputFolder(folder, files, overwrite)
    if pipeline.empty.per_point:
        key = model_file.results_key(predictor, options, as_ply)
        names = zip(files, _output_names(files, as_ply), strict=True)
        targets = {each.path: folder / name for each, name in names}
        copies = _Copies(pipeline, output, targets, key, as_ply, on_error)
        jobs = plan(list(targets), pipeline)
        share = _share([path for job in jobs for path in job.paths], host or Host())
        return (outcome for job in jobs for outcome in copies.make(job, share))
    if host:
        raise UsageError("--distributed is for models that label points")
    if as_ply:
        raise UsageError("--ply is for models that label points")
    return _table(pipeline, files, output if out else None, on_error, top)


def _table(
    pipeline: Pipeline,
    files: Sequence[InputFile],
    output: OutputFolder | None,
    on_error: OnError,
    top: int | None,
) -> Iterator[Outcome]:
    rows = []
    for path, result in pipeline.run([each.path for each in files], on_error):
        best = [top] if top else []
        rows.append({"file": str(path), **result.as_dict(*best)})
        yield Outcome(f"{path}\t{result.as_text(*best)}", rows[-1])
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


@dataclasses.dataclass(frozen=True)
class _Copies:
    """Makes the labelled copies of one command that are not finished yet."""

    pipeline: Pipeline
    output: OutputFolder
    targets: dict[Path, Path]
    options_key: str
    as_ply: bool
    on_error: OnError

    def make(self, job: Job, share: set[Path]) -> Iterator[Outcome]:
        """Yields the outcome of each of a job's files that is in this host's share."""
        if share.isdisjoint(job.paths):
            return
        recipes, pending = self._recipes(job, share), []
        for path in filter(share.__contains__, recipes):
            with self._reported(path):
                if record := self.output.finished(self.targets[path], recipes[path]):
                    yield self._outcome(path, record.points)
                else:
                    pending.append(path)
        for path, points, fill in self._labelled(job, list(recipes), pending):
            with self._reported(self.targets[path]):
                self.output.write(self.targets[path], recipes[path], fill, points)
                yield self._outcome(path, points)

    def _recipes(self, job: Job, share: set[Path]) -> dict[Path, str]:
        """Returns a hash of all that decides each output, for the files that can be read."""
        contents = {}
        for path in job.paths:
            with (
                self._reported(path) if path in share else contextlib.suppress(UsageError, OSError)
            ):
                limits.FILE_BYTES.check(path.stat().st_size)
                contents[path] = storage.content_digest(path)
        # Every tile of a map has a part in the ranks of intensity, and in where the blocks lie.
        others = [storage.digest(*sorted(contents.values()))] if len(job.paths) > 1 else []
        return {
            path: storage.digest(self.options_key, content, *others)
            for path, content in contents.items()
        }

    def _labelled(
        self, job: Job, readable: list[Path], pending: list[Path]
    ) -> Iterator[tuple[Path, int, Fill]]:
        if pending and job.footprints:
            footprints = {path: job.footprints[path] for path in readable}
            yield from label_by_blocks(
                self.pipeline, footprints, set(pending), self.as_ply, self.on_error
            )
            return
        columns = self.pipeline.empty.settings.columns
        for path in pending:
            with self._reported(path):
                ((_, result),) = self.pipeline.run([path])
                labels = result.labels, result.confidence, result.ids
                fill = functools.partial(
                    write_whole, path, result.cloud, *labels, self.as_ply, columns
                )
                yield path, len(result.labels), fill

    def _outcome(self, path: Path, points: int) -> Outcome:
        values = {"file": str(path), "points": points, "out": str(self.targets[path])}
        return Outcome(f"{path}\t{points:,} points\t{self.targets[path]}", values)

    def _reported(self, path: Path) -> contextlib.AbstractContextManager[None]:
        return reported(path, self.on_error)


def _share(paths: list[Path], host: Host) -> set[Path]:
    """Returns a host's run of the files, of about as many bytes as every other host's."""
    sizes = [1 + (path.stat().st_size if os.path.isfile(path) else 0) for path in paths]  # noqa: PTH113
    ends, total = itertools.accumulate(sizes), sum(sizes)
    return {
        path
        for path, size, end in zip(paths, sizes, ends, strict=True)
        if (2 * end - size) * host.hosts // (2 * total) == host.number
    }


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
