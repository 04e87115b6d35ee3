"""The order of a run's batches, and the settings that the data decides."""

import copy
import itertools
import math

from pcnets._base.progress import log
from pcnets.config import Experiment, TrainSettings
from pcnets.data import Split
from pcnets.data.orders import Order
from pcnets.tasks import Task


def completed(experiment: Experiment, train: Split) -> Experiment:
    """Returns the experiment with every setting that the data decides, and logs those."""
    task, settings = experiment.task.fitted_to(train), experiment.train
    if settings.epochs is None:
        one_pass = task.order(train, settings.batch_size, [settings.seed])
        steps = train.default_steps(len(one_pass))
        epochs = math.ceil(steps / len(epoch_order(task, settings, train, 0)))
        settings = copy.replace(settings, epochs=epochs)
    done = copy.replace(experiment, data=train.settings, task=task, train=settings)
    given = experiment.settings()
    chosen = [
        f"{path} = {list(value) if isinstance(value, tuple) else value}"
        for path, value in done.settings().items()
        if path not in given
        and not path.startswith(("data.classes.", "data.feature_", "data.words"))
    ]
    if chosen:
        log.info(f"Chosen from the data: {', '.join(chosen)}")
    return done


def epoch_order(task: Task, settings: TrainSettings, train: Split, epoch: int) -> Order:
    """Returns an epoch's batches: one pass over the data, or enough for `min_epoch_steps`."""
    order: Order = []
    for repeat in itertools.count():
        order += task.order(train, settings.batch_size, (settings.seed, epoch, repeat))
        if len(order) >= settings.min_epoch_steps:
            break
    return order
