"""A whole run: from an experiment's name to a scored model in a folder."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn

from pcnets import inference
from pcnets._base import storage
from pcnets._base.progress import log
from pcnets.config import Experiment, ExperimentLike, load_experiment
from pcnets.data import Arrays, Splits, load_training
from pcnets.models import OwnModelSettings
from pcnets.training import hosts
from pcnets.training.folder import RunFolder
from pcnets.training.loop import fit
from pcnets.training.recipe import completed
from pcnets.training.report import report

type PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. It serves as the path of its folder, as in `pcnets.load(run)`."""

    workdir: Path
    results: dict[str, float]
    history: list[dict[str, float]] = dataclasses.field(repr=False)
    module: nn.Module | None = dataclasses.field(default=None, repr=False)

    def __fspath__(self) -> str:
        return str(self.workdir)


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
) -> Run:
    """Trains an experiment and scores its test split. The same call again resumes or reports.

    Args:
        experiment: A name, or a TOML file.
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
    if model is not None:
        given |= {"model.name": "own", "model.module": OwnModelSettings.of(model).module}
    loaded = load_experiment(experiment, {**(settings or {}), **given})
    folder = RunFolder(Path(workdir or Path("runs", loaded.name)).expanduser().absolute())
    # Mistakes are looked for before a long download or read, and not only after it.
    hosts.on_writer(lambda: folder.check(loaded))
    if loaded.train.init_from and not hosts.on_writer(folder.has_saved):
        inference.load(loaded.train.init_from)
    splits = load_training(loaded.data, data)
    loaded = completed(loaded, splits)
    hosts.check_same(
        storage.digest(loaded.changed({"data.dir": None}), splits.fingerprint()),
        "settings and data",
    )

    with contextlib.ExitStack() as claim:
        hosts.on_writer(lambda: claim.enter_context(folder.claimed(loaded, splits)))
        if hosts.on_writer(folder.results) is None:
            _finish(loaded, splits, folder, model)
        else:
            log.info(f"The run in {folder.path} has already finished.")
        return Run(
            folder.path, hosts.on_writer(folder.results), hosts.on_writer(folder.history), model
        )


def _finish(
    experiment: Experiment, splits: Splits, folder: RunFolder, module: nn.Module | None
) -> None:
    if not hosts.on_writer(folder.model.exists):
        trained = fit(experiment, splits, folder, module)
        hosts.on_writer(lambda: inference.save(trained, folder.model))
    predictor = inference.load(folder.path, model=module)
    test = predictor.assess(splits.test)
    hosts.on_writer(
        lambda: storage.write_whole(folder.report, report(predictor, folder.history(), test))
    )
    hosts.on_writer(lambda: folder.write_results(test.metrics))
    log.info(f"Wrote {folder.report}")
