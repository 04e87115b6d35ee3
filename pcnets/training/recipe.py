"""The order of a run's batches, and what the data decides about its length."""

import dataclasses
import itertools
import math

import numpy as np

from pcnets._base.progress import log
from pcnets.config import Experiment
from pcnets.data import Splits
from pcnets.data.orders import Order

# Without `train.epochs`: passes over the data, and the fewest and most steps.
_LENGTHS = {
    "shapes": (100, 3_000, 100_000),
    "parts": (100, 3_000, 100_000),
    "points": (100, 1_500, 50_000),
}


def completed(experiment: Experiment, splits: Splits) -> Experiment:
    """The experiment with all that the data decides, which it prints."""
    done = dataclasses.replace(experiment, data=splits.settings)
    if done.train.epochs is None:
        passes, fewest, most = _LENGTHS[done.task.labels]
        steps = np.clip(passes * len(_pass(done, splits, 0, 0)), fewest, most)
        done = done.changed({"train.epochs": math.ceil(steps / len(epoch_order(done, splits, 0)))})
    given = experiment.settings()
    chosen = [
        f"{path} = {list(value) if isinstance(value, tuple) else value}"
        for path, value in done.settings().items()
        if path not in given and not path.startswith(("data.classes.", "data.feature_"))
    ]
    if chosen:
        log.info(f"Chosen from the data: {', '.join(chosen)}")
    return done


def epoch_order(experiment: Experiment, splits: Splits, epoch: int) -> Order:
    """An epoch's batches: one pass over the data, or as many as `train.min_epoch_steps` takes."""
    order: Order = []
    for repeat in itertools.count():
        order += _pass(experiment, splits, epoch, repeat)
        if len(order) >= experiment.train.min_epoch_steps:
            break
    return order


def _pass(experiment: Experiment, splits: Splits, epoch: int, repeat: int) -> Order:
    recipe = experiment.train
    return experiment.task.order(splits.train, recipe.batch_size, (recipe.seed, epoch, repeat))
