"""An experiment's network and its data, for use outside the training loop."""

import os
from collections.abc import Mapping
from typing import Any

import flax.linen as nn

from pcnets._base.errors import UsageError
from pcnets._base.settings import is_reference
from pcnets.config import code
from pcnets.config.files import ExperimentLike, load_experiment
from pcnets.data import DATASETS, Arrays, DataSettings, Splits, load_splits
from pcnets.data.scans.scales import LARGEST_CROP
from pcnets.models import Sizes


def create_model(
    experiment: ExperimentLike,
    *,
    num_classes: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> nn.Module:
    """Builds an experiment's network as a Linen module, without weights.

    Args:
        experiment: A name from `pcnets list`, or a TOML file.
        num_classes: The number of outputs. By default it is that of the published data set.
        settings: Changes by dotted path, such as `{"model.dropout": 0.2}`.

    Raises:
        UsageError: For a bad setting, or if the classes depend on your data and are not given.
    """
    loaded = load_experiment(experiment, settings)
    dataset = DATASETS.get(loaded.data.name, DATASETS["custom"])
    if num_classes is None:
        num_classes = dataset.num_classes or len(getattr(loaded.data, "classes", ()))
    if num_classes < 1:
        raise UsageError(f"give num_classes, since those of {loaded.name} depend on your data")
    points = loaded.data.num_points or LARGEST_CROP
    outputs = loaded.task.num_outputs(num_classes)
    return loaded.model.build(Sizes(outputs, dataset.num_categories, points))


def load_data(
    experiment: ExperimentLike,
    data_dir: str | os.PathLike[str] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    data: Arrays | None = None,
) -> Splits:
    """Loads an experiment's data as training does, for a loop of your own.

    Args:
        experiment: A name from `pcnets list`, or a TOML file.
        data_dir: The data set's folder or zip file. By default it is downloaded.
        settings: Changes by dotted path, such as `{"data.num_points": 512}`.
        data: Clouds and labels in place of a folder, as for `pcnets.train`.

    Returns:
        The splits `train`, `val` and `test`, whose `batches` are NumPy arrays, and the `classes`.

    Raises:
        UsageError: For a bad setting, or files that cannot be used.
    """
    folder = {} if data_dir is None else {"data.dir": data_dir}
    loaded = load_experiment(experiment, {**(settings or {}), **folder})
    return load_splits(
        loaded.task.kind, loaded.data, own_data(loaded.data) if data is None else data
    )


def own_data(settings: DataSettings) -> Arrays | None:
    """Calls the user's function that `data.name` names, if it names one."""
    if not is_reference(settings.name):
        return None
    code.check_arguments(load := code.resolve(settings.name), settings.name)
    arrays = load()
    if arrays is None:
        raise UsageError(f"{settings.name} must return (clouds, labels), and returned nothing")
    return arrays
