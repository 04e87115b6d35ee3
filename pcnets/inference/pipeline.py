"""Takes a user's files and arrays to results: read, prepare, score, and wrap."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pcnets import io
from pcnets._base import progress
from pcnets._base.errors import FileError, in_file
from pcnets.data import Batch, Input, Split
from pcnets.data.coordinates import count_not_finite
from pcnets.inference.forward import Forward
from pcnets.inference.posing import Posing
from pcnets.inference.prepared import Prepared
from pcnets.tasks.shrec_metrics import unit_rows

type OnError = Callable[[FileError], object]

# Inputs wait until there are this many, or this many points, so that they share batches.
_INPUTS_AT_ONCE, _POINTS_AT_ONCE = 256, 1 << 20


class InputOptions(NamedTuple):
    """What a caller says about its inputs. See `Predictor.predict`."""

    category: str | None = None
    up_axis: str | None = None
    columns: Sequence[str] | str | None = None
    unit: str | None = None
    keep_labels: bool = False
    orientation: str | None = None

    def data_settings(self) -> dict[str, Any]:
        """Returns those that replace settings of `[data]`, by name."""
        own = self._replace(category=None, orientation=None)._asdict()
        return {name: value for name, value in own.items() if value}


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """The steps from inputs to results, for one model and one set of options.

    Attributes:
        empty: A split without items, which prepares each input.
        forward: Scores the prepared inputs.
        result: Makes an input's result from its scores.
        posing: Turns shapes and finds their categories, if either is unknown.
    """

    empty: Split
    forward: Forward
    result: Callable[[Any, Input, Split], Any]
    posing: Posing | None = None

    def run(
        self, inputs: Iterable[Any], on_error: OnError | None = None
    ) -> Iterator[tuple[Any, Any]]:
        """Yields each input with its result. A bad one raises, or else is passed to `on_error`."""
        for group in _in_groups(self._prepared(inputs, on_error)):
            split, known = self._posed([each for _, each in group])
            scored = zip(group, split.items, known or self.forward.item_scores(split), strict=True)
            for (given, each), item, scores in scored:
                yield given, self.result(scores, each._replace(item=item), split)

    def arrays(self, given: Any) -> Prepared:
        """Takes one input as far as the network."""
        ((_, prepared),) = self._prepared([given], None)
        return Prepared(self._posed([prepared])[0], prepared)

    def _posed(self, inputs: Sequence[Input]) -> tuple[Split, list[Any] | None]:
        """Returns the split of these inputs, and its scores if choosing the poses gave them."""
        split = self.empty.with_inputs(inputs)
        if self.posing is None:
            return split, None
        split, scores = self.posing(split, inputs)
        choice = self.posing.choice
        return split, scores if choice and choice.forward is self.forward else None

    def _prepared(
        self, inputs: Iterable[Any], on_error: OnError | None
    ) -> Iterator[tuple[Any, Input]]:
        for number, given in enumerate(inputs):
            name = os.fspath(given) if isinstance(given, str | os.PathLike) else f"input {number}"
            try:
                with in_file(name):
                    cloud = io.as_cloud(given, self.empty.settings.columns)
                    prepared = self.empty.prepare(cloud, name)
            except FileError as error:
                if on_error is None:
                    raise
                on_error(error)
            else:
                progress.warn_not_finite(count_not_finite(cloud), name)
                yield given, prepared


@dataclasses.dataclass(frozen=True)
class Descriptors:
    """Reads a model's descriptors, in place of a task's scores."""

    method: ClassVar[str] = "embed"

    def scores(self, outputs: Any, batch: Batch) -> Any:
        return outputs.descriptors

    def result(self, scores: Any, given: Input, split: Split) -> np.ndarray:
        """Returns a unit vector, or one for each point. A point that is not finite gets zeros."""
        vectors = unit_rows(scores)
        return vectors[given.rows] * (given.rows >= 0)[:, None] if split.per_point else vectors


@contextlib.contextmanager
def reported(path: str | os.PathLike[str], on_error: OnError) -> Iterator[None]:
    """Passes a file's problem to `on_error`, so that the other files go on."""
    try:
        with in_file(path):
            yield
    except FileError as error:
        on_error(error)


def as_list(inputs: Any) -> list[Any] | None:
    """Splits an argument into inputs, or returns None if it is one, as a list of coordinates is."""
    if isinstance(inputs, list | tuple):
        is_rows = (
            len(inputs)
            and isinstance(inputs[0], list | tuple | np.ndarray)
            and np.ndim(inputs[0]) == 1
        )
        is_records = is_rows and getattr(inputs[0], "dtype", np.dtype(float)).names
        return None if is_rows and not is_records else list(inputs)
    if isinstance(inputs, Iterator) or getattr(inputs, "ndim", 0) == 3:
        return list(inputs)
    return None


def _in_groups(inputs: Iterable[tuple[Any, Input]]) -> Iterator[list[tuple[Any, Input]]]:
    group, points = [], 0
    for each in inputs:
        group.append(each)
        points += len(each[1].rows)
        if len(group) == _INPUTS_AT_ONCE or points > _POINTS_AT_ONCE:
            yield group
            group, points = [], 0
    if group:
        yield group
