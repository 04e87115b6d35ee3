"""The one training loop."""

import collections
import copy
import functools
import math
import time
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from pcnets import parallel
from pcnets._base import limits, progress
from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.config import Experiment
from pcnets.data import Batch, Splits
from pcnets.inference import Predictor
from pcnets.inference.loading import open_model
from pcnets.models import MODELS
from pcnets.training import hosts
from pcnets.training.checkpoints import Checkpoints, Position
from pcnets.training.distillation import teacher_descriptors
from pcnets.training.folder import RunFolder
from pcnets.training.freezing import Frozen
from pcnets.training.optimizers import Optimizer
from pcnets.training.own_code import OwnCode, check_outputs
from pcnets.training.recipe import epoch_order
from pcnets.training.signals import Interrupted, deferred_signals
from pcnets.training.step import Initializer, Preparer, State, StepInputs, Trainer, steps_at_once
from pcnets.training.transfer import transferred

_STEPS_TO_AGREE = 5  # Hosts must wait for each other to learn whether any wants to save.


def fit(
    experiment: Experiment, splits: Splits, folder: RunFolder, model: nn.Module, own: OwnCode
) -> Predictor:
    """Trains from the last checkpoint to the end.

    Returns:
        The model of the epoch that did best on the validation split, or without one, of the last.
    """
    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    log.info(f"Training {experiment.name} on {splits.train}, with {devices}, in {folder.path}")
    with (
        limits.within_memory("Lower --batch_size, or else data.num_points."),
        parallel.all_devices(),
        Checkpoints(folder.checkpoints) as checkpoints,
    ):
        return _Loop(experiment, splits, folder, checkpoints, model, own).run()


def build_trainer(experiment: Experiment, model: nn.Module, steps: int, own: OwnCode) -> Trainer:
    """Returns what takes an experiment's steps."""
    settings = experiment.train
    optimizer = Optimizer.of(settings, steps, own.optimizer)
    frozen, bfloat16 = Frozen(settings.freeze), settings.precision == "bfloat16"
    return Trainer(
        model, experiment.task, optimizer, own.loss, frozen, bfloat16, settings.teacher_weight
    )


class _Loop:
    def __init__(
        self,
        experiment: Experiment,
        splits: Splits,
        folder: RunFolder,
        checkpoints: Checkpoints,
        model: nn.Module,
        own: OwnCode,
    ) -> None:
        self.experiment, self.settings, self.splits = experiment, experiment.train, splits
        self.folder, self.checkpoints = folder, checkpoints
        self.train = copy.replace(splits.train, settings=experiment.data_in_training)
        self.order = functools.lru_cache(2)(
            functools.partial(epoch_order, experiment.task, self.settings, self.train)
        )
        self.epochs, self.epoch_steps = self.settings.epochs or 0, len(self.order(0))
        self.total_steps, self.seed = self.epochs * self.epoch_steps, np.int32(self.settings.seed)

        self.model = model
        self.preparer = Preparer(
            self.model,
            experiment.augmentation,
            experiment.data.fit_into,
            self.train.feature_groups,
            experiment.data.drops_strays,
        )
        self.trainer = build_trainer(experiment, self.model, self.total_steps, own)
        parallel.make_room_for_programs()
        self.teacher = open_model(self.settings.teacher) if self.settings.teacher else None
        self.taught = self.teacher and teacher_descriptors(self.teacher, model, splits.train)
        if experiment.model.name not in MODELS:
            check_outputs(
                self.model,
                experiment.task,
                self._batch(0),
                experiment.task.num_outputs(len(splits.classes)),
            )
        self.state, self.best, self.position = self._resume_or_start()

        self.first_step = self.position.step
        self.ahead = steps_at_once(self.settings.batch_size, self.train.settings.num_points)
        self.prepared: collections.deque[StepInputs] = collections.deque()
        self.running: collections.deque[tuple[int, int, Any]] = collections.deque()
        self.saved_at = self.counted_at = time.monotonic()

    def run(self) -> Predictor:
        position, epochs = self.position, self.epochs
        interval = 60 * self.settings.checkpoint_minutes
        patience = 1 if jax.process_count() == 1 else _STEPS_TO_AGREE
        with deferred_signals() as signals, self._bar() as self.bar:
            while position.step < self.total_steps:
                self.bar.set_description(f"Epoch {len(position.history) + 1}/{epochs}", False)
                self._start_step()
                if position.step == self.first_step + 1:  # Compiling is no part of the rate.
                    self.bar.unpause()
                    self.counted_at = time.monotonic()
                self._collect(leave=self.ahead)  # The device works while more are put together.
                if position.step % self.epoch_steps == 0:
                    self._end_epoch()
                if position.step % patience == 0:
                    is_due = time.monotonic() - self.saved_at > interval
                    signal, is_due = hosts.highest([signals[0] if signals else 0, is_due])
                    if signal or is_due:
                        self._save()
                    if signal:
                        message = (
                            f"Stopped and saved at step {position.step}. Run it again to resume."
                        )
                        raise Interrupted(signal, message)
        return self._predictor(jax.device_get(self.best or self.state.variables))

    def _resume_or_start(self) -> tuple[State, dict[str, Any], Position]:
        """Returns the state, the best variables by validation (if any), and the position."""
        variables = Initializer(self.model).variables(self._batch(0), self.seed)
        position = Position()
        if (name := self.settings.init_from) and self.checkpoints.is_empty():
            source = open_model(name)
            position.inherited = list(source.trained_on)
            variables = transferred(variables, self.splits.classes, source, name)
        state = parallel.replicate(self.trainer.initial_state(parallel.replicate(variables)))
        best = jax.tree.map(jax.numpy.copy, state.variables) if self.splits.val else {}
        if restored := self.checkpoints.restore((state, best)):
            (state, best), position = restored
            log.info(f"Resuming at step {position.step:,} of {self.total_steps:,}.")
        hosts.on_writer(lambda: self.folder.write_history(position.history))
        return state, best, position

    def _batch(self, step: int) -> Batch:
        epoch, index = divmod(step, self.epoch_steps)
        rows = parallel.own_rows(parallel.padded_size(self.settings.batch_size))
        numbers, seed = self.order(epoch)[index], (self.settings.seed, step)
        batch = self.train.training_batch(numbers, rows, seed)
        if self.taught is not None:
            batch = batch._replace(taught=self.taught[numbers.take(rows, mode="wrap")])
        return parallel.shard(batch)

    def _bar(self) -> Any:
        done, index = divmod(self.position.step, self.epoch_steps)
        sizes = [len(items) for items in self.order(done)]
        total = self.epochs * sum(sizes)
        initial = done * sum(sizes) + sum(sizes[:index])
        return progress.bar(None, "", "clouds", total=total, initial=initial, delay=0, smoothing=0)

    def _start_step(self) -> None:
        number = self.position.step
        if not self.prepared:
            last = self.total_steps - 1
            batches = [self._batch(min(step, last)) for step in range(number, number + self.ahead)]
            self.prepared.extend(self.preparer.inputs(batches, self.seed, np.int32(number)))
        if number == self.first_step:
            parallel.check_room(Trainer.step, self.trainer, self.state, self.prepared[0])
        self.state, metrics = self.trainer.step(self.state, self.prepared.popleft())
        epoch, index = divmod(number, self.epoch_steps)
        self.running.append((number, len(self.order(epoch)[index]), metrics))
        self.position.step += 1

    def _collect(self, leave: int = 0) -> None:
        """Waits for the steps that have been started, except the last `leave`, and adds them up."""
        while len(self.running) > leave:
            number, clouds, metrics = self.running.popleft()
            metrics = {name: float(value) for name, value in jax.device_get(metrics).items()}
            if not math.isfinite(metrics["loss"]):
                raise UsageError(
                    f"the loss is not finite at step {number + 1}, so training has stopped without "
                    f"saving that step. Try a lower train.learning_rate."
                )
            now, totals = time.monotonic(), self.position.totals
            sums = {name: value * clouds for name, value in metrics.items()}
            for name, value in {**sums, "clouds": clouds, "seconds": now - self.counted_at}.items():
                totals[name] = totals.get(name, 0) + value
            self.counted_at = now
            self.bar.set_postfix_str(f"loss {totals['loss'] / totals['clouds']:.3f}", False)
            self.bar.update(clouds)

    def _end_epoch(self) -> None:
        self._collect()
        history, totals = self.position.history, self.position.totals
        clouds, seconds = totals.pop("clouds"), totals.pop("seconds")
        metrics = {f"train_{name}": total / clouds for name, total in sorted(totals.items())}
        if self.splits.val:
            one_vote = self._predictor(self.state.variables).changed({"evaluate.votes": 1})
            metrics |= {
                f"val_{name}": value
                for name, value in one_vote.assess(self.splits.val).metrics.items()
                if isinstance(value, float) and "/" not in name
            }
            headline = f"val_{self.experiment.task.headline}"
            if all(metrics[headline] >= line[headline] for line in history):
                self.best = jax.tree.map(jax.numpy.copy, self.state.variables)
        history.append({"epoch": len(history) + 1, **metrics, "seconds": round(seconds, 2)})
        totals.clear()
        self._save()
        hosts.on_writer(lambda: self.folder.write_history(history, first_new=len(history) - 1))
        summary = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
        log.info(f"Epoch {len(history)}: {summary}, {clouds / seconds:,.1f} clouds/s")

    def _save(self) -> None:
        self._collect()
        self.checkpoints.save((self.state, self.best), self.position)
        self.saved_at = self.counted_at = time.monotonic()

    def _predictor(self, variables: dict[str, Any]) -> Predictor:
        trained_on = [*self.splits.trained_on, *self.position.inherited]
        trained_on += self.teacher.trained_on if self.teacher else ()
        return Predictor(self.experiment, self.splits.classes, variables, trained_on, self.model)
