"""A whole run: from an experiment's name to a scored model in a folder."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn

from pcnets._base import storage
from pcnets._base.progress import log
from pcnets._base.settings import is_reference
from pcnets.config import Experiment, ExperimentLike, code, load_data, load_experiment
from pcnets.data import Arrays, Splits
from pcnets.data.sources.catalog import OWN_FOLDERS
from pcnets.inference import Predictor, Run, model_file
from pcnets.inference.loading import open_model
from pcnets.tasks import Loss
from pcnets.training import hosts
from pcnets.training.folder import RunFolder
from pcnets.training.loop import fit
from pcnets.training.optimizers import OwnOptimizer
from pcnets.training.own_code import OwnCode
from pcnets.training.recipe import completed
from pcnets.training.report import report

type PathLike = str | os.PathLike[str]


def train(
    experiment: ExperimentLike = "shapes",
    *,
    data_dir: PathLike | None = None,
    workdir: PathLike | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    init_from: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    model: nn.Module | None = None,
    data: Arrays | None = None,
    loss: Loss | None = None,
    optimizer: OwnOptimizer | None = None,
) -> Run:
    """Trains an experiment and scores its test split. The same call again resumes or reports.

    Args:
        experiment: A name from `pcnets list`, a TOML file, or an `Experiment`.
        data_dir: The data set's folder or zip file. By default it is downloaded.
        workdir: The run's folder, by default `runs/<experiment>`.
        epochs: Short for the setting `train.epochs`.
        batch_size: Short for `train.batch_size`, which all devices share.
        seed: Short for `train.seed`.
        init_from: A model, as for `pcnets.load`, to take the first weights from.
        settings: Any others by dotted path, such as `{"augment.input_dropout": 0.875}`.
        model: Your own module, in place of the experiment's network.
        data: `(clouds, labels)`, or such pairs under "train", "test" and perhaps "val", in place
            of a folder.
        loss: Your own `loss(outputs, targets)`, which gives a value for each cloud or point.
        optimizer: Your own `optimizer(schedule)`, which gives an optax transformation.

    Returns:
        The run, with its results. `pcnets.load` opens its model.

    Raises:
        UsageError: For bad settings or data, a folder that holds another run, or divergence.
        KeyboardInterrupt: After saving, on Ctrl-C or SIGTERM.
    """
    shorthands = {
        "data.dir": data_dir,
        "train.epochs": epochs,
        "train.batch_size": batch_size,
        "train.seed": seed,
        "train.init_from": init_from,
    }
    given = {path: value for path, value in shorthands.items() if value is not None}
    own = OwnCode(model, loss, optimizer)
    loaded = load_experiment(experiment, {**(settings or {}), **given, **own.settings()})
    if data is not None and is_reference(loaded.data.name):  # The arrays replace the loader.
        loaded = loaded.changed({"data.name": OWN_FOLDERS[loaded.task.kind.labelled_with]})
    own = own.resolved(loaded)
    path = Path(workdir or Path("runs", loaded.name)).expanduser().absolute()
    folder = RunFolder(path, hashes := own.hashes(loaded))
    # Mistakes are looked for before a long download or read, and not only after it.
    if name := loaded.train.init_from:
        is_resumed = hosts.on_writer(folder.holds_a_run)  # That model may be gone by now.
        source = folder.experiment() if is_resumed else open_model(name).experiment
        loaded = loaded.for_weights_of(source)
    asked_for = (settings or {}).keys()
    later = hosts.on_writer(folder.later_settings)
    if unknown_then := set(later) & loaded.settings().keys() - asked_for:
        loaded = load_experiment(loaded, dict.fromkeys(unknown_then, False))
    hosts.on_writer(lambda: folder.check(loaded))
    splits = load_data(loaded, data=data)
    loaded = completed(loaded, splits.train)
    key = storage.digest(
        loaded.without_paths().settings(), hashes, splits.files_digest or splits.fingerprint()
    )
    hosts.check_same(key, "settings and data")

    with contextlib.ExitStack() as claim:
        hosts.on_writer(lambda: claim.enter_context(folder.claimed(loaded, splits)))
        if hosts.on_writer(folder.results) is None:
            _finish(loaded, splits, folder, own)
        else:
            log.info(f"The run in {folder.path} has already finished.")
        return Run(path, hosts.on_writer(folder.results), hosts.on_writer(folder.history), model)


def _finish(experiment: Experiment, splits: Splits, folder: RunFolder, own: OwnCode) -> None:
    """Trains and saves the model unless that is done, then scores what was saved."""
    model = own.model or experiment.build_model(splits.classes)
    if not hosts.on_writer(folder.model.exists):
        file = code.file_of(experiment.model.name)
        sources = code.sources(file) if file else {}  # Now, since it may be edited during training.
        trained = fit(experiment, splits, folder, model, own)
        trained = trained.calibrated_on(splits.val) if splits.val else trained
        hosts.on_writer(lambda: model_file.write(trained, folder.model, sources=sources))
    variables = model_file.read(folder.model)[1]
    predictor = Predictor(experiment, splits.classes, variables, module=model)
    test = predictor.assess(splits.test)
    hosts.on_writer(
        lambda: storage.write_whole(folder.report, report(predictor, folder.history(), test))
    )
    hosts.on_writer(lambda: folder.write_results(test.metrics))
    log.info(f"Wrote {folder.report}")
