"""Each command's call into the library, which it imports only when it runs."""

import json
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from absl import flags

import pcnets
from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.cli import process
from pcnets.cli.options import Command


def _train(given: flags.FlagValues, _: Sequence[str]) -> None:
    """Trains an experiment, or resumes it. This is the default command."""
    settings = dict(map(_setting, given.set))
    process.set_up(distributed=given.distributed)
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


def _evaluate(given: flags.FlagValues, _: Sequence[str]) -> None:
    """Scores a trained model on a test split."""
    process.set_up(distributed=given.distributed)
    predictor = pcnets.load(given.model)
    metrics = predictor.evaluate(
        given.data_dir,
        votes=given.votes,
        num_points=given.num_points,
        rotated=given.rotated,
        task=given.task,
    )
    _print_metrics(metrics, given.json)


def _predict(given: flags.FlagValues, files: Sequence[str]) -> int:
    """Classifies the FILEs or FOLDERs that follow, or writes them again with labels."""
    from pcnets.inference.outputs import predict_files

    def as_text(outcome: dict[str, Any]) -> str:
        if "label" in outcome:
            return "{file}\t{label}\t{confidence:.1%}".format(**outcome)
        return "{file}\t{points:,} points\t{out}".format(**outcome)

    process.set_up()
    predictor = pcnets.load(given.model)
    reading = predictor.reading(given.category, given.up_axis, given.columns)
    outcomes = predict_files(
        predictor, files, reading, given.out, as_ply=given.ply, overwrite=given.overwrite
    )
    return _print_outcomes(outcomes, None if given.json else as_text)


def _retrieve(given: flags.FlagValues, files: Sequence[str]) -> int:
    """Finds the shapes of a gallery that are most like the FILEs or FOLDERs that follow."""

    def as_text(outcome: dict[str, Any]) -> str:
        lines = ("  {similarity:.3f}\t{file}".format(**match) for match in outcome["matches"])
        return "\n".join([outcome["file"], *lines])

    process.set_up()
    predictor = pcnets.load(given.model)
    gallery = pcnets.Gallery(predictor, given.gallery, up_axis=given.up_axis, columns=given.columns)
    outcomes = gallery.search_files(files, given.top)
    return _print_outcomes(outcomes, None if given.json else as_text) + len(gallery.problems)


def _export(given: flags.FlagValues, _: Sequence[str]) -> None:
    """Writes a model as a serialised jax.export function, and prints its inputs and outputs."""
    batch_size = 1 if given.batch_size is None else given.batch_size
    predictor = pcnets.load(given.model)
    print(
        json.dumps(
            pcnets.export(predictor, given.out, batch_size=batch_size, overwrite=given.overwrite)
        )
    )


def _pack(given: flags.FlagValues, _: Sequence[str]) -> None:
    """Writes a model in half precision, to share, and scores it as it is then."""
    process.set_up()
    predictor = pcnets.load(given.model)
    results = pcnets.pack(predictor, given.out, given.data_dir, overwrite=given.overwrite)
    _print_metrics(results, given.json)


def _study(given: flags.FlagValues, _: Sequence[str]) -> None:
    """Trains the networks of one of the papers' studies, and prints and plots their accuracy."""
    from pcnets import studies

    process.set_up()
    options = {"data_dir": given.data_dir, "workdir": given.workdir, "epochs": given.epochs}
    settings = dict(map(_setting, given.set))
    print(*studies.run(given.name, **options, settings=settings), sep="\n\n")


def _list(given: flags.FlagValues, _: Sequence[str]) -> None:
    """Shows the experiments, and the test scores of those that come with weights."""
    from pcnets import config
    from pcnets.inference.model_file import shipped_results

    rows, results = [("Experiment", "Shipped weights", "")], shipped_results()
    for name in config.shipped():
        experiment = config.load_experiment(name)
        metric = experiment.task.headline
        score = f"{results[name][metric]:.1%} {metric}" if name in results else "-"
        rows.append((name, score, experiment.description))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())


COMMANDS = {
    "train": Command(
        _train, "experiment data_dir workdir epochs batch_size seed init_from set distributed json"
    ),
    "evaluate": Command(
        _evaluate, "model! data_dir votes num_points rotated task distributed json"
    ),
    "predict": Command(
        _predict, "model! out category up_axis columns ply overwrite json", takes_files=True
    ),
    "retrieve": Command(_retrieve, "model! gallery! top up_axis columns json", takes_files=True),
    "export": Command(_export, "model! out! batch_size overwrite"),
    "pack": Command(_pack, "model! out! data_dir overwrite json"),
    "study": Command(_study, "name! data_dir workdir epochs set"),
    "list": Command(_list, ""),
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


def _print_metrics(metrics: Mapping[str, float], as_json: bool) -> None:
    if as_json:
        print(json.dumps(metrics))
        return
    width = max(16, *(len(name) + 2 for name in metrics))
    for name, value in metrics.items():
        print(f"{name:<{width}}{value:{',' if isinstance(value, int) else '.2%'}}")


def _print_outcomes(outcomes: Iterable[Any], as_text: Callable[[Any], str] | None) -> int:
    """Results go to standard output as they come. Returns the number of errors among them."""
    failures = 0
    for outcome in outcomes:
        if isinstance(outcome, UsageError):
            log.warning(f"pcnets: {outcome}")
            failures += 1
        else:
            print(as_text(outcome) if as_text else json.dumps(outcome), flush=True)
    return failures
