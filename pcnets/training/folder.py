"""A run's folder: its files, and the check that it holds this run and no other."""

import contextlib
import dataclasses
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import filelock
import pydantic

from pcnets._base import storage
from pcnets._base.errors import UsageError, listed
from pcnets.config import CONFIG_FILE, Experiment, code, load_experiment, schema
from pcnets.data import Splits
from pcnets.inference import MODEL_FILE
from pcnets.io.folders import RUN_FILE
from pcnets.training.events import write_events

FORMAT_VERSION = 2

# These leave the result as it is, so they may change between restarts. Data is known by content.
_FREE_SETTINGS = {"name", "description", "data.dir", "train.checkpoint_minutes"}
_LATER_SWITCHES = "data.conventions", "data.drop_strays"

_Metrics: Any = Annotated[dict[str, int | float], pydantic.Field(min_length=1)]


@dataclasses.dataclass(frozen=True)
class _Identity:
    """`run.json`: hashes of the data, and from format 2 on, of the user's code and files."""

    format_version: int
    data: str = ""
    code: dict[str, str] | None = None
    files: str | None = None

    def has(self, splits: Splits) -> bool:
        """Returns whether the run's data gave the same items, or was the same files."""
        return self.data == splits.fingerprint() or self.files == splits.files_digest


class RunFolder:
    """Guards a folder against being overwritten by another run, and writes its small files.

    Args:
        path: The folder.
        code_hashes: The hashes of the user's code in this run, from `OwnCode.hashes`.
    """

    def __init__(self, path: Path, code_hashes: Mapping[str, str]) -> None:
        self.path, self._code_hashes = path, dict(code_hashes)
        self.checkpoints, self.model = path / "checkpoints", path / MODEL_FILE
        self._config, self._identity = path / CONFIG_FILE, path / RUN_FILE
        self._metrics, self._results = path / "metrics.jsonl", path / "results.json"
        self.report, self._split = path / "report.html", path / "split.json"
        self._events = path / "tensorboard"

    def check(self, experiment: Experiment, splits: Splits | None = None) -> None:
        """Raises if the folder holds saved work of another run, or files that are no run's."""
        identity = storage.read_json(self._identity, _Identity)
        for setting in experiment.code_files():
            if (copies := self.path / _code_folder(setting)).exists() and not code.is_copy(copies):
                raise UsageError(f"a run would overwrite {copies}. Choose another --workdir.")
        if identity is None:
            ours = self.checkpoints, self.model, self._config, self._metrics, self._results
            ours += self.report, self._split, self._events
            if foreign := [path.name for path in ours if path.exists()]:
                raise UsageError(
                    f"{self.path} is no run's folder, and a run would overwrite its "
                    f"{', '.join(foreign)}. Choose another with --workdir."
                )
            return
        if identity.format_version > FORMAT_VERSION:
            raise UsageError(f"{self.path} was made by a newer pcnets; upgrade to open it")
        if not self.has_saved():
            return
        old, new = _comparable(self.experiment()), _comparable(experiment)
        if splits is None:  # What the data decides is not known yet.
            old = {path: value for path, value in old.items() if path in new}
        differences = [
            f"{path}: {old.get(path)} there, {new.get(path)} now"
            for path in sorted((old.keys() | new.keys()) - _FREE_SETTINGS)
            if old.get(path) != new.get(path)
        ]
        if identity.code is not None and not differences:
            differences = [
                f"{path}: its code ({new.get(path, 'a subclass')}) is not what it was then"
                for path in sorted(identity.code.keys() | self._code_hashes.keys())
                if _is_edited(identity.code.get(path), self._code_hashes.get(path))
            ]
        if splits and not identity.has(splits):
            differences.append(
                f"the data is not what {old.get('data.dir', 'its source')} held then"
            )
        if differences:
            raise UsageError(
                f"{self.path} holds a different run:{listed(differences)}\n"
                f"Choose another folder with --workdir. To start there from a finished run's "
                f"weights, add --init_from={self.path}."
            )

    @contextlib.contextmanager
    def claimed(self, experiment: Experiment, splits: Splits) -> Iterator[None]:
        """Makes the folder this run's, and keeps other processes out meanwhile."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UsageError(f"another process is training in {self.path}; see --workdir") from None
        with lock:
            self.check(experiment, splits)
            storage.remove_partial_files(self.path)
            if self.results() is None:
                identity = _Identity(
                    FORMAT_VERSION,
                    splits.fingerprint(),
                    self._code_hashes,
                    splits.files_digest or None,
                )
                storage.write_json(self._identity, dataclasses.asdict(identity))
                storage.write_whole(self._config, self._with_copies(experiment).to_toml().encode())
                if splits.files:
                    storage.write_json(self._split, splits.files)
            yield

    def experiment(self) -> Experiment:
        return load_experiment(self._config)

    def later_settings(self) -> list[str]:
        """Returns the switches that its run is too old to have, and so goes on without."""
        if not self.holds_a_run():
            return []
        self.experiment()  # Which reports any damage.
        saved = schema.flattened(tomllib.loads(self._config.read_text(encoding="utf-8")))
        return [path for path in _LATER_SWITCHES if path not in saved]

    def holds_a_run(self) -> bool:
        return self._identity.exists() and self.has_saved()

    def results(self) -> dict[str, float] | None:
        """Returns the test metrics, or None if the run has not finished."""
        return storage.read_json(self._results, _Metrics)

    def history(self) -> list[dict[str, float]]:
        return storage.read_json_lines(self._metrics, _Metrics)

    def write_results(self, results: dict[str, float]) -> None:
        storage.write_json(self._results, results)

    def write_history(self, history: Sequence[dict[str, float]], first_new: int = 0) -> None:
        storage.write_json(self._metrics, *history)
        write_events(self._events, history, first_new)

    def has_saved(self) -> bool:
        steps = [path for path in self.checkpoints.glob("*") if path.name.isdigit()]
        return bool(steps) or self.model.exists() or self._results.exists()

    def _with_copies(self, experiment: Experiment) -> Experiment:
        """Copies the user's files into the folder, and returns an experiment that names those."""
        changes = {}
        for setting, reference in experiment.code_files().items():
            file, copies = code.file_of(reference) or Path(), _code_folder(setting)
            code.copy_to(file, self.path / copies)
            changes[setting] = code.moved(reference, (copies / file.name).as_posix())
        return experiment.changed(changes)


def _code_folder(setting: str) -> Path:
    return Path("code", setting.partition(".")[0])


def _comparable(experiment: Experiment) -> dict[str, Any]:
    """Returns the settings with a user's files by name alone, since a copy is the same code."""
    names = experiment.without_paths().code_files()
    return experiment.settings() | names


def _is_edited(old: str | None, new: str | None) -> bool:
    """Compares two hashes, unless they were made in different ways, as by two Python versions."""
    if old is None or new is None:
        return True
    return old != new and old.partition(":")[0] == new.partition(":")[0]
