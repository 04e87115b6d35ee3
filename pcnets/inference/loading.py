"""Opens a trained model from a name, a run or a file, and packs one to share."""

import copy
import dataclasses
import os
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np

from pcnets._base import storage
from pcnets._base.errors import UsageError, in_file, suggestion
from pcnets._base.settings import is_reference
from pcnets.config import CONFIG_FILE, Experiment, code, load_experiment, shipped_models
from pcnets.config.files import is_shipped
from pcnets.data.objects import part_names
from pcnets.data.sources.catalog import OWN_FOLDERS
from pcnets.inference import model_file
from pcnets.inference.predictor import Predictor


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run, which `pcnets.train` returns. It serves as the path of its folder.

    Attributes:
        workdir: The run's folder.
        results: The metrics of the test split.
        history: The metrics of each epoch.
    """

    workdir: Path
    results: dict[str, float]
    history: list[dict[str, float]] = dataclasses.field(repr=False)
    module: nn.Module | None = dataclasses.field(default=None, repr=False, compare=False)

    def __fspath__(self) -> str:
        return str(self.workdir)


def load(
    source: str | os.PathLike[str], /, *, model: nn.Module | None = None, trust_code: bool = False
) -> Predictor:
    """Opens a trained model.

    Args:
        source: A shipped model's name, a finished run's folder, a `.safetensors` file, or the
            result of `pcnets.train`.
        model: Your own module, if the run was given one and `source` is only its path.
        trust_code: Allows running the code of a model or a data loader that came from a user's
            file. The result of `pcnets.train` needs no such consent, since its code has just run.

    Raises:
        UsageError: If there is no such model, it is damaged, or it needs code that is not trusted.
    """
    predictor = open_model(source)
    if isinstance(source, Run):
        model, trust_code = model or source.module, True
    predictor = copy.replace(predictor, module=model, trust_code=trust_code)
    if model is None and is_reference(predictor.experiment.model.name):
        return copy.replace(predictor, module=predictor.model)
    return predictor


def open_model(source: str | os.PathLike[str]) -> Predictor:
    """Reads a model's weights and settings. Neither it nor its result runs any code of theirs."""
    given = _located(source)
    path = given / model_file.MODEL_FILE if given.is_dir() else given
    header, variables = model_file.read(path)
    experiment = Experiment.from_settings(header.experiment).without_paths()
    changes: dict[str, object] = {}
    copies = {}
    if (given / CONFIG_FILE).is_file():  # Only the folder knows where the run's data lies.
        run = load_experiment(given / CONFIG_FILE)
        changes["data.dir"], copies = run.data.dir, run.code_files()
    if is_shipped(path) and not experiment.data.is_cropped:
        changes["data.conventions"] = True  # They were trained on the original editions.
    if code.file_of(experiment.data.name):  # Without its loader, it is scored on a folder.
        folder = OWN_FOLDERS[experiment.task.kind.labelled_with]
        changes["data.name"] = copies.get("data.name", folder)
    if file := code.file_of(experiment.model.name):
        with in_file(path):
            place = _model_code(file.name, header.code, code.file_of(copies.get("model.name")))
        changes["model.name"] = code.moved(experiment.model.name, place)
    classes = header.classes
    if experiment.task.kind.labelled_with == "parts":  # Format 1 has numbers for their names.
        classes = tuple(map(part_names.named, classes))
    return Predictor(
        experiment.changed(changes),
        classes,
        variables,
        header.trained_on,
        path=path.absolute(),
    )


def pack(
    predictor: Predictor,
    out: str | os.PathLike[str],
    data_dir: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, float]:
    """Writes a model as one file, with its parameters in half precision.

    Args:
        predictor: The model.
        out: The `.safetensors` file to write.
        data_dir: The data set to score the rounded weights on, by default the run's.
        overwrite: Whether to replace an existing file.

    Returns:
        The test metrics of the rounded weights, which the file records too.
    """
    path = storage.free_path(out, overwrite, predictor.path)
    halved = jax.tree.map(lambda array: array.astype(np.float16), predictor.variables["params"])
    variables = {**predictor.variables, "params": halved}
    results = copy.replace(predictor, variables=model_file.in_float32(variables)).evaluate(data_dir)
    sources = model_file.read_header(predictor.path).code if predictor.path else {}
    model_file.write(copy.replace(predictor, variables=variables), path, results, sources)
    return results


def _model_code(name: str, sources: code.Sources, kept: Path | None) -> Path:
    """Returns a file with a model's code: the run's copy if it is unchanged, or else a new one."""
    if name not in sources:
        raise UsageError(f"is damaged: it lacks the code of {name}")
    if kept and code.holds(kept.parent, sources) and kept.name == name:
        return kept
    key = storage.digest(sorted(sources.items()))
    return storage.cached_folder("code", key, lambda new: code.write_sources(sources, new)) / name


def _located(source: str | os.PathLike[str]) -> Path:
    path, models = Path(source).expanduser(), shipped_models()
    if isinstance(source, str) and source in models:
        if (path / CONFIG_FILE).exists() or (path / model_file.MODEL_FILE).exists():
            raise UsageError(
                f"{source} is both a shipped model and a run in this folder. Write ./{source} "
                f"for the run, or {models[source]} for the shipped one."
            )
        return models[source]
    if source == path.stem and not path.exists():
        raise UsageError(f"there is no {source}, shipped or here. {suggestion(path.stem, models)}")
    return path
