"""The one training loop."""

import collections
import functools
import math
import time
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from pcnets import data, parallel
from pcnets._base import limits, progress
from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.config import Experiment
from pcnets.data import Batch, Splits
from pcnets.inference import Predictor, load
from pcnets.training import hosts
from pcnets.training.checkpoints import Checkpoints, Position
from pcnets.training.folder import RunFolder
from pcnets.training.own_model import check_outputs
from pcnets.training.recipe import epoch_order
from pcnets.training.signals import Interrupted, deferred_signals
from pcnets.training.step import Learner, Prepared, State, steps_at_once
from pcnets.training.transfer import transferred

_STEPS_TO_AGREE = 5  # Hosts must wait for each other to learn whether any wants to save.


def fit(
    experiment: Experiment, splits: Splits, folder: RunFolder, module: nn.Module | None
) -> Predictor:
    """Trains from the last checkpoint to the end.

    Returns:
        The model of the epoch that did best on the validation split, or without one, of the last.
    """
    log.info(
        f"Training {experiment.name} on {splits.train}, "
        f"with {jax.device_count()} x "
        f"{jax.devices()[0].device_kind}, in {folder.path}"
    )
    with (
        limits.within_memory("Lower --batch_size, or else data.num_points."),
        parallel.all_devices(),
        Checkpoints(folder.checkpoints) as checkpoints,
    ):
        return _Loop(experiment, splits, folder, checkpoints, module).run()


class _Loop:
    def __init__(
        self,
        experiment: Experiment,
        splits: Splits,
        folder: RunFolder,
        checkpoints: Checkpoints,
        module: nn.Module | None,
    ) -> None:
        self.experiment, self.splits, self.module = experiment, splits, module
        self.data_settings = experiment.data_in_training
        self.epochs = experiment.train.epochs or 0
        self.folder, self.checkpoints = folder, checkpoints
        self.order = functools.lru_cache(2)(functools.partial(epoch_order, experiment, splits))
        self.epoch_steps = len(self.order(0))
        model = module or experiment.build_model(splits.train.classes)
        self.learner = Learner(experiment, model, self.epochs * self.epoch_steps)
        parallel.make_room_for_programs()
        if module:
            check_outputs(module, experiment, self._batch(0), len(splits.train.classes))
        self.state, self.best, self.position = self._resume_or_start()
        self.first_step, self.ahead = self.position.step, steps_at_once(experiment)
        self.prepared: collections.deque[Prepared] = collections.deque()
        self.running: collections.deque[tuple[int, int, Any]] = collections.deque()
        self.saved_at = self.counted_at = time.monotonic()

    def run(self) -> Predictor:
        position, epochs = self.position, self.epochs
        interval = 60 * self.experiment.train.checkpoint_minutes
        patience = 1 if jax.process_count() == 1 else _STEPS_TO_AGREE
        with deferred_signals() as signals, self._bar() as self.bar:
            while position.step < self.learner.total_steps:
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
        """The state, the best variables by validation (none without it), and the position."""
        state = parallel.replicate(self.learner.initial_state(self._batch(0)))
        best = jax.tree.map(jax.numpy.copy, state.variables) if self.splits.validation else {}
        if restored := self.checkpoints.restore((state, best)):
            (state, best), position = restored
            log.info(f"Resuming at step {position.step:,} of {self.learner.total_steps:,}.")
        else:
            position = Position()
            if init_from := self.experiment.train.init_from:
                source = load(init_from)
                position.inherited = list(source.trained_on)
                variables = transferred(
                    state.variables, self.splits.train.classes, source, init_from
                )
                state = state._replace(variables=parallel.replicate(variables))
        hosts.on_writer(lambda: self.folder.write_history(position.history))
        return state, best, position

    def _batch(self, step: int) -> Batch:
        recipe, (epoch, index) = self.experiment.train, divmod(step, self.epoch_steps)
        items, size = self.order(epoch)[index], parallel.padded_size(recipe.batch_size)
        own = data.training_batch(
            self.splits.train,
            items,
            parallel.own_rows(size),
            self.data_settings,
            (recipe.seed, step),
        )
        return parallel.shard(own)

    def _bar(self) -> Any:
        done, index = divmod(self.position.step, self.epoch_steps)
        sizes = [len(items) for items in self.order(done)]
        total = self.epochs * sum(sizes)
        initial = done * sum(sizes) + sum(sizes[:index])
        return progress.bar(None, "", "clouds", total=total, initial=initial, delay=0, smoothing=0)

    def _start_step(self) -> None:
        number = self.position.step
        if not self.prepared:
            last = self.learner.total_steps - 1
            batches = [self._batch(min(step, last)) for step in range(number, number + self.ahead)]
            self.prepared.extend(self.learner.prepare(batches, np.int32(number)))
        if number == self.first_step:
            parallel.check_room(Learner.step, self.learner, self.state, self.prepared[0])
        self.state, figures = self.learner.step(self.state, self.prepared.popleft())
        epoch, index = divmod(number, self.epoch_steps)
        self.running.append((number, len(self.order(epoch)[index]), figures))
        self.position.step += 1

    def _collect(self, leave: int = 0) -> None:
        """Waits for the steps that have been started, but the last `leave`, and counts them."""
        while len(self.running) > leave:
            number, clouds, figures = self.running.popleft()
            figures = {name: float(value) for name, value in jax.device_get(figures).items()}
            if not math.isfinite(figures["loss"]):
                raise UsageError(
                    f"the loss is not finite at step {number + 1}, so training has stopped without "
                    f"saving that step. Try a lower train.learning_rate."
                )
            now, totals = time.monotonic(), self.position.totals
            sums = {name: value * clouds for name, value in figures.items()}
            for name, value in {**sums, "clouds": clouds, "seconds": now - self.counted_at}.items():
                totals[name] = totals.get(name, 0) + value
            self.counted_at = now
            self.bar.set_postfix_str(f"loss {totals['loss'] / totals['clouds']:.3f}", False)
            self.bar.update(clouds)

    def _end_epoch(self) -> None:
        self._collect()
        history, totals = self.position.history, self.position.totals
        clouds, seconds = totals.pop("clouds"), totals.pop("seconds")
        figures = {f"train_{name}": total / clouds for name, total in sorted(totals.items())}
        if self.splits.validation:
            one_vote = self._predictor(self.state.variables).changed({"evaluate.votes": 1})
            figures |= {
                f"val_{name}": value
                for name, value in one_vote.assess(self.splits.validation).metrics.items()
                if isinstance(value, float) and "/" not in name
            }
            headline = f"val_{self.experiment.task.headline}"
            if all(figures[headline] >= line[headline] for line in history):
                self.best = jax.tree.map(jax.numpy.copy, self.state.variables)
        history.append({"epoch": len(history) + 1, **figures, "seconds": round(seconds, 2)})
        totals.clear()
        self._save()
        hosts.on_writer(lambda: self.folder.write_history(history, first_new=len(history) - 1))
        summary = ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
        log.info(f"Epoch {len(history)}: {summary}, {clouds / seconds:,.1f} clouds/s")

    def _save(self) -> None:
        self._collect()
        self.checkpoints.save((self.state, self.best), self.position)
        self.saved_at = self.counted_at = time.monotonic()

    def _predictor(self, variables: dict[str, Any]) -> Predictor:
        classes, trained_on = (
            self.splits.train.classes,
            [*self.splits.trained_on, *self.position.inherited],
        )
        return Predictor(self.experiment, classes, variables, trained_on, self.module)
