"""Each command's call into the library, which it imports only when it runs."""

import json
import tomllib
from collections.abc import Mapping, Sequence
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
    predictor = _model(given)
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
    from pcnets.inference import traces
    from pcnets.inference.labelling import Host, predict_files
    from pcnets.inference.pipeline import InputOptions

    process.set_up()
    host = Host(*process.place_among_hosts()) if given.distributed else None
    failures = _Failures()
    outcomes = predict_files(
        _model(given),
        files,
        InputOptions(
            given.category,
            given.up_axis,
            given.columns,
            given.unit,
            given.keep_labels,
            given.orientation,
        ),
        failures.add,
        out=given.out,
        as_ply=given.ply,
        overwrite=given.overwrite,
        host=host,
        top=given.top,
    )
    with traces.kept():
        for outcome in outcomes:
            print(json.dumps(outcome.values) if given.json else outcome.text, flush=True)
    return failures.count


def _retrieve(given: flags.FlagValues, files: Sequence[str]) -> int:
    """Finds the shapes of a gallery that are most like the FILEs or FOLDERs that follow."""
    process.set_up()
    options = {name: given[name].value for name in ("up_axis", "columns", "orientation")}
    top, failures = 5 if given.top is None else given.top, _Failures()
    gallery = pcnets.Gallery(_model(given), given.gallery, **options)
    for file, matches in gallery.search_files(files, top, failures.add):
        if given.json:
            rows = [{"file": str(path), "similarity": cosine} for path, cosine in matches]
            print(json.dumps({"file": str(file), "matches": rows}), flush=True)
        else:
            lines = (f"  {cosine:.3f}\t{path}" for path, cosine in matches)
            print(file, *lines, sep="\n", flush=True)
    return failures.count + len(gallery.problems)


def _export(given: flags.FlagValues, _: Sequence[str]) -> None:
    """Writes a model as .onnx, or as a .jax function, and prints its inputs and outputs."""
    batch_size = 1 if given.batch_size is None else given.batch_size
    predictor = _model(given)
    print(
        json.dumps(
            pcnets.export(predictor, given.out, batch_size=batch_size, overwrite=given.overwrite)
        )
    )


def _pack(given: flags.FlagValues, _: Sequence[str]) -> None:
    """Writes a model in half precision, to share, and scores it as it is then."""
    process.set_up()
    predictor = _model(given)
    results = pcnets.pack(predictor, given.out, given.data_dir, overwrite=given.overwrite)
    _print_metrics(results, given.json)


def _study(given: flags.FlagValues, _: Sequence[str]) -> None:
    """Trains and compares the networks of a paper's study, or tests a model's robustness."""
    from pcnets import studies

    process.set_up()
    options = {"data_dir": given.data_dir, "workdir": given.workdir, "epochs": given.epochs}
    settings = dict(map(_setting, given.set))
    model = _model(given) if given.model else None
    print(*studies.run(given.name, **options, settings=settings, model=model), sep="\n\n")


def _check(given: flags.FlagValues, _: Sequence[str]) -> int:
    """Checks the operators and some networks on this device against the CPU, and times them."""
    process.set_up()
    import jax

    from pcnets.studies import device

    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}: difference and time, 8 clouds")
    failures = 0
    for check in device.checks():
        print(check, flush=True)
        failures += not check.passed
    return failures


def _list(given: flags.FlagValues, _: Sequence[str]) -> None:
    """Shows the experiments, and the test scores of those that come with weights."""
    from pcnets import config
    from pcnets.inference.model_file import read_header

    rows = [("Experiment", "Shipped weights", "")]
    results = {name: read_header(path).results for name, path in config.shipped_models().items()}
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
        _evaluate,
        "model! trust_code data_dir votes num_points rotated task precision distributed json",
    ),
    "predict": Command(
        _predict,
        "model! trust_code out category up_axis orientation top columns unit keep_labels ply "
        "overwrite precision distributed json",
        takes_files=True,
    ),
    "retrieve": Command(
        _retrieve,
        "model! trust_code gallery! top up_axis orientation columns json",
        takes_files=True,
    ),
    "export": Command(_export, "model! trust_code out! batch_size overwrite"),
    "pack": Command(_pack, "model! trust_code out! data_dir overwrite json"),
    "study": Command(_study, "name! model trust_code data_dir workdir epochs set"),
    "check": Command(_check, ""),
    "list": Command(_list, ""),
}


class _Failures:
    """Logs each bad file as it is found, and counts them."""

    count = 0

    def add(self, error: UsageError) -> None:
        log.warning(f"pcnets: {error}")
        self.count += 1


def _model(given: flags.FlagValues) -> Any:
    predictor = pcnets.load(given.model, trust_code=given.trust_code)
    precision = getattr(given, "precision", None)
    return predictor.changed({"evaluate.precision": precision} if precision else {})


def _setting(assignment: str) -> tuple[str, Any]:
    """Parses `path=value`. Lists and tables are TOML, and other text takes its setting's type."""
    path, equals, value = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise UsageError(f"--set takes path=value, such as train.epochs=3, got {assignment}")
    is_toml = value[:1] in ("[", "{", '"')
    has_no_type = path.startswith("model.args.")
    try:
        return path, tomllib.loads(f"it = {value}")["it"] if is_toml or has_no_type else value
    except tomllib.TOMLDecodeError:
        if is_toml:
            raise UsageError(f"--set {path}: {value} is not valid TOML") from None
        return path, value


def _print_metrics(metrics: Mapping[str, float], as_json: bool) -> None:
    from pcnets.tasks import format_metric

    if as_json:
        print(json.dumps(metrics))
        return
    width = max(16, *(len(name) + 2 for name in metrics))
    for name, value in metrics.items():
        print(f"{name:<{width}}{format_metric(name, value, decimals=2)}")
