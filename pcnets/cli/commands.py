"""Each command's flags, and its one call into the library, which it imports only when it runs."""

import json
import tomllib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from absl import flags

import pcnets
from pcnets import storage
from pcnets.errors import UsageError

FLAGS: dict[str, tuple[Callable[..., Any], Any, str]] = {
    "experiment": (flags.DEFINE_string, "shapes", "A name from `list`, or a TOML file (shapes)."),
    "data_dir": (
        flags.DEFINE_string,
        None,
        "The data set's folder or zip file (the run's, or a download).",
    ),
    "workdir": (flags.DEFINE_string, None, "The run's folder (runs/<experiment>)."),
    "epochs": (flags.DEFINE_integer, None, "How many epochs the schedule spans."),
    "batch_size": (flags.DEFINE_integer, None, "Clouds in a step, over all devices."),
    "seed": (flags.DEFINE_integer, None, "Decides every random draw."),
    "init_from": (flags.DEFINE_string, None, "A finished run to take the first weights from."),
    "set": (flags.DEFINE_multi_string, [], "Any setting, as path=value. May be repeated."),
    "model": (flags.DEFINE_string, None, "A finished run's folder, or its model.safetensors."),
    "votes": (flags.DEFINE_integer, None, "How many passes to average."),
    "num_points": (flags.DEFINE_integer, None, "Thins each cloud to this many points."),
    "rotated": (flags.DEFINE_bool, None, "Gives each shape a fixed random orientation."),
    "task": (flags.DEFINE_string, None, "Scores classification or retrieval (as it was trained)."),
    "json": (flags.DEFINE_bool, False, "Prints the result as JSON."),
}


class Command(NamedTuple):
    """A function whose docstring is its help, and the flags that it takes."""

    run: Callable[[flags.FlagValues], None]
    flag_names: Sequence[str]

    def flag_values(self) -> flags.FlagValues:
        """A fresh set of flags, apart from absl's global ones."""
        values = flags.FlagValues()
        for name in self.flag_names:
            define, default, help_text = FLAGS[name]
            define(name, default, help_text, flag_values=values)
        return values


def _train(given: flags.FlagValues) -> None:
    """Trains an experiment, or resumes it. This is the default command."""
    settings = dict(map(_setting, given.set))
    _cache_compilations()
    run = pcnets.train(
        given.experiment,
        data_dir=given.data_dir,
        workdir=given.workdir,
        epochs=given.epochs,
        batch_size=given.batch_size,
        seed=given.seed,
        init_from=given.init_from,
        settings=settings,
    )
    _print_metrics(run.results, given.json)


def _evaluate(given: flags.FlagValues) -> None:
    """Scores a trained model on a test split."""
    if not given.model:
        raise UsageError("evaluate needs --model, the folder of a finished run")
    _cache_compilations()
    predictor = pcnets.load(given.model)
    metrics = predictor.evaluate(
        given.data_dir,
        votes=given.votes,
        num_points=given.num_points,
        rotated=given.rotated,
        task=given.task,
    )
    _print_metrics(metrics, given.json)


def _list(_: flags.FlagValues) -> None:
    """Shows the experiments."""
    from pcnets import config

    width = max(map(len, config.shipped()))
    for name in config.shipped():
        print(f"{name:<{width}}  {config.load_experiment(name).description}")


COMMANDS = {
    "train": Command(
        _train,
        (
            "experiment",
            "data_dir",
            "workdir",
            "epochs",
            "batch_size",
            "seed",
            "init_from",
            "set",
            "json",
        ),
    ),
    "evaluate": Command(
        _evaluate, ("model", "data_dir", "votes", "num_points", "rotated", "task", "json")
    ),
    "list": Command(_list, ()),
}


def _setting(assignment: str) -> tuple[str, Any]:
    """Lists are written as in TOML. Anything else stays text, which the setting's type converts."""
    path, equals, value = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise UsageError(f"--set takes path=value, such as train.epochs=3, got {assignment}")
    try:
        return path, tomllib.loads(f"it = {value}")["it"] if value[:1] in ("[", '"') else value
    except tomllib.TOMLDecodeError:
        raise UsageError(f"--set {path}: {value} is not valid TOML") from None


def _cache_compilations() -> None:
    import jax

    jax.config.update("jax_compilation_cache_dir", str(storage.cache_dir("xla")))


def _print_metrics(metrics: Mapping[str, float], as_json: bool) -> None:
    if as_json:
        print(json.dumps(metrics))
        return
    for name, value in metrics.items():
        print(f"{name:<16}{value:,}" if name == "count" else f"{name:<16}{value:.2%}")
