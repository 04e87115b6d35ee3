"""Finds and reads experiments' TOML files."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pcnets._base.errors import UsageError, suggestion
from pcnets.config import code
from pcnets.config.experiment import CODE_SETTINGS, MODEL_SETTINGS, PATH_SETTINGS, Experiment
from pcnets.config.schema import flattened, overridden

type ExperimentLike = str | os.PathLike[str] | Experiment

CONFIG_FILE = "config.toml"  # A run's own experiment, in its folder.


def shipped() -> dict[str, Path]:
    """Returns the experiments that come with pcnets, by name."""
    here = Path(__file__).parent
    in_wheel, in_checkout = here / "experiments", here.parents[1] / "experiments"
    folder = in_wheel if in_wheel.is_dir() else in_checkout
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def shipped_models() -> dict[str, Path]:
    """Returns the trained models that come with pcnets, each by the name of its experiment."""
    folder = Path(__file__).parents[1] / "weights"
    return {path.stem: path for path in sorted(folder.glob("*.safetensors"))}


def is_shipped(model: Path | None) -> bool:
    """Returns whether a file is one of the `shipped_models`."""
    return bool(model and model.resolve() in map(Path.resolve, shipped_models().values()))


def load_experiment(
    experiment: ExperimentLike, settings: Mapping[str, Any] | None = None
) -> Experiment:
    """Reads an experiment. It runs none of the code that the experiment names.

    Args:
        experiment: A name from `pcnets list`, a TOML file, or an `Experiment` to change.
        settings: Changes by dotted path, such as `{"train.epochs": 3}`.

    Raises:
        UsageError: For an unknown experiment, or settings that are invalid or do not fit together.
    """
    changes = _with_absolute_paths(flattened(settings or {}), Path.cwd())
    if isinstance(experiment, Experiment):
        return experiment.changed(changes)
    in_file = _read(_locate(os.fspath(experiment), Path.cwd()), ())
    return Experiment.from_settings(overridden(in_file, changes))


def _locate(name: str, folder: Path) -> Path:
    if name.lower().endswith(".toml"):
        path = folder / Path(name).expanduser()
        if not path.is_file():
            raise UsageError(f"there is no experiment file {path}")
        return path.resolve()
    if name not in shipped():
        for path in (folder / f"{name}.toml", folder / name / CONFIG_FILE):
            if path.is_file():
                raise UsageError(f"unknown experiment {name}. Did you mean the file {path}?")
        raise UsageError(f"unknown experiment {name}. {suggestion(name, shipped())}")
    return shipped()[name]


def _read(path: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    if path in extended_by:
        raise UsageError(f"{path} extends itself")
    try:
        settings = flattened(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    base = settings.pop("extends", None)
    inherited = _read(_locate(str(base), path.parent), (*extended_by, path)) if base else {}
    own = {"name": path.stem, "description": ""} | _with_absolute_paths(settings, path.parent)
    return overridden(inherited, own)


def _with_absolute_paths(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    def absolute(path: str | os.PathLike[str]) -> str:
        return str((folder / Path(path).expanduser()).resolve())

    paths = {key: settings.get(key) for key in PATH_SETTINGS}
    for setting in MODEL_SETTINGS:
        if paths[setting] in list(shipped_models()):
            del paths[setting]
    files = {key: code.file_of(settings.get(key)) for key in CODE_SETTINGS}
    return (
        settings
        | {
            key: absolute(path)
            for key, path in paths.items()
            if isinstance(path, str | os.PathLike)
        }
        | {key: code.moved(settings[key], absolute(file)) for key, file in files.items() if file}
    )
