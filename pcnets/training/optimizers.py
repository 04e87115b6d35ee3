"""The built-in optimisers, and the schedule and clipping that every optimiser gets."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import optax

from pcnets._base.errors import UsageError
from pcnets.config import TrainSettings

# A user's optimiser: a function of the learning rate schedule, or one that has its own rate.
type OwnOptimizer = (
    Callable[[optax.Schedule], optax.GradientTransformation] | optax.GradientTransformation
)

_SGD_MOMENTUM = 0.9
_ADAM_RMS = 0.2  # Muon scales its updates to this, so that AdamW's rate and decay suit it too.


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """The settings that decide the updates. Runs that agree in these can share a compiled step."""

    rule: str | OwnOptimizer
    learning_rate: float
    final_learning_rate: float
    warmup_steps: int
    total_steps: int
    weight_decay: float
    max_gradient_norm: float

    @classmethod
    def of(cls, settings: TrainSettings, total_steps: int, own: OwnOptimizer | None = None) -> Self:
        return cls(
            own or settings.optimizer,
            settings.learning_rate,
            settings.final_learning_rate,
            int(settings.warmup * total_steps),
            total_steps,
            settings.weight_decay,
            settings.max_gradient_norm,
        )

    def build(self) -> optax.GradientTransformation:
        schedule = optax.warmup_cosine_decay_schedule(
            init_value=0.0,
            peak_value=self.learning_rate,
            warmup_steps=self.warmup_steps,
            decay_steps=self.total_steps,
            end_value=self.final_learning_rate,
        )
        if isinstance(self.rule, str):
            rule = _BUILT_IN[self.rule](schedule, self.weight_decay)
        else:
            rule = self.rule(schedule) if callable(self.rule) else self.rule
        if not isinstance(rule, optax.GradientTransformation):
            raise UsageError(f"the optimizer must give an optax transformation, got {rule!r}")
        return optax.chain(optax.clip_by_global_norm(self.max_gradient_norm), rule)


def _adamw(schedule: optax.Schedule, weight_decay: float) -> optax.GradientTransformation:
    return optax.adamw(schedule, weight_decay=weight_decay, mask=_is_kernel)


def _sgd(schedule: optax.Schedule, weight_decay: float) -> optax.GradientTransformation:
    """Returns SGD with momentum. Its weight decay is decoupled, as AdamW's is."""
    return optax.chain(
        optax.trace(_SGD_MOMENTUM),
        optax.add_decayed_weights(weight_decay, _is_kernel),
        optax.scale_by_learning_rate(schedule),
    )


def _muon(schedule: optax.Schedule, weight_decay: float) -> optax.GradientTransformation:
    """Returns Muon for each kernel, or each matrix of a stack, and Adam for the rest."""

    def matrix_axes(params: Any) -> Any:
        def axes(path: Any, array: jax.Array) -> Any:
            is_matrix = path[-1].key == "kernel" and array.ndim > 1
            last_two = optax.contrib.MuonDimensionNumbers(-2, -1)
            return last_two if is_matrix else None

        return jax.tree.map_with_path(axes, params)

    return optax.contrib.muon(
        schedule,
        weight_decay=weight_decay,
        muon_weight_dimension_numbers=matrix_axes,
        consistent_rms=_ADAM_RMS,
    )


def _is_kernel(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)


_BUILT_IN = {"adamw": _adamw, "sgd": _sgd, "muon": _muon}
