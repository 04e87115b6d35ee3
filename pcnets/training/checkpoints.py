"""The only module that knows Orbax."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any, Self

import jax
from orbax.checkpoint import v1 as ocp

from pcnets._base import storage
from pcnets._base.errors import UsageError, first_line


@dataclasses.dataclass
class Position:
    """How far a run has come.

    Attributes:
        step: The number of steps taken.
        totals: Sums over the epoch so far: of `clouds`, `seconds`, and each metric times clouds.
        history: The lines of `metrics.jsonl`.
        inherited: The files that the model of `train.init_from` was trained on.
    """

    step: int = 0
    totals: dict[str, float] = dataclasses.field(default_factory=dict)
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    inherited: list[str] = dataclasses.field(default_factory=list)


class Checkpoints:
    """The last two states of a run, each with its position."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        keep: Any = ocp.training.preservation_policies.LatestN(2)
        context = ocp.Context()
        context.array.saving.use_compression = False  # Weights barely shrink, and it takes time.
        self._checkpointer = ocp.training.Checkpointer(
            str(self._folder),
            context=context,
            preservation_policy=keep,
            cleanup_tmp_directories=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # After a save that failed, closing raises its error again.
        with contextlib.suppress(*([OSError, ValueError] if failure else [])):
            self._checkpointer.close()

    def is_empty(self) -> bool:
        return self._checkpointer.latest is None

    def save(self, state: Any, position: Position) -> None:
        """Returns once the checkpoint is safe. A step that is saved already is left alone."""
        latest = self._checkpointer.latest
        if latest is None or latest.step < position.step:
            metadata = dataclasses.asdict(position)
            metadata["checksum"] = _checksum(state, metadata)
            try:
                self._checkpointer.save(position.step, state, custom_metadata=metadata, force=True)
            except (OSError, ValueError) as error:  # TensorStore raises the latter.
                raise UsageError(
                    f"could not save a checkpoint in {self._folder} ({first_line(error)}). "
                    f"If the disk is full, make room; the same command then resumes."
                ) from error

    def restore(self, template: Any) -> tuple[Any, Position] | None:
        """Returns the newest checkpoint, with the shardings of `template`, if there is one."""
        latest = self._checkpointer.latest
        if latest is None:
            return None
        try:
            metadata: Any = self._checkpointer.metadata(latest.step).custom_metadata
            if not metadata:  # Orbax only logs that it could not read them.
                raise ValueError("its metadata is missing")
            state, position = self._checkpointer.load(latest.step, template), dict(metadata)
            if position.pop("checksum", None) not in (None, _checksum(state, position)):
                raise ValueError("it is not what was saved")
            return state, Position(**position)
        except Exception as error:  # Orbax and TensorStore raise many kinds.
            raise UsageError(
                f"the checkpoint {self._folder / str(latest.step)} is damaged "
                f"({first_line(error)}). "
                f"Move it away to resume from the one before it."
            ) from error


def _checksum(state: Any, position: dict[str, Any]) -> int:
    return storage.checksum(jax.device_get(jax.tree.leaves(state)), position)
