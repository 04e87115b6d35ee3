"""The interface that every kind of data has: objects with classes, parts or targets, and scans."""

import abc
import copy
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from pcnets._base import storage
from pcnets._base.errors import UsageError
from pcnets.data import orders, transforms
from pcnets.data.batches import Batch, Seed
from pcnets.data.settings import DataSettings
from pcnets.data.sources.reader import DatasetReader
from pcnets.data.sources.source import Labels
from pcnets.io import Cloud

_normalize = jax.jit(transforms.normalize, static_argnums=1)


class Input[Item](NamedTuple):
    """A cloud to predict on, and the item that was made from it.

    Attributes:
        cloud: The cloud as it was given.
        item: Its preprocessed form.
        rows: For each point of the cloud, its row in the item, or -1 if it takes no part.
        kept: The labels that stay as the cloud has them, masked for every other point.
    """

    cloud: Cloud
    item: Item
    rows: Int[np.ndarray, " n"]
    kept: np.ma.MaskedArray | None = None


class Piece(NamedTuple):
    """One network input that was cut from an item: a whole object, or a tile of a scan.

    Attributes:
        clouds: The input of each vote, without a batch axis.
        rows: For a tile, the rows of the item that it holds.
        weights: For a tile, the weight of each row's output where tiles overlap.
    """

    clouds: Sequence[Batch]
    rows: Int[np.ndarray, " n"] | None = None
    weights: Float[np.ndarray, " n"] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Split[Item, Settings: DataSettings](abc.ABC):
    """Items of one kind, and every operation that depends on their kind.

    Training, evaluation and prediction use data through these methods alone.

    Attributes:
        settings: The `[data]` section, with nothing left to derive.
        classes: The names of the network's outputs.
        items: The preprocessed objects or scans, whose arrays are mapped from the cache.
        names: The name of each item's file.
        fingerprint: A hash of the items and their labels, which does not depend on their paths.
    """

    settings: Settings
    classes: tuple[str, ...]
    items: Sequence[Item]
    names: Sequence[str] = ()
    fingerprint: str = ""

    labelled_with: ClassVar[Labels]
    per_point: ClassVar[bool]  # Whether a network gives an output for each point.
    settings_type: ClassVar[type[DataSettings]]

    @classmethod
    @abc.abstractmethod
    def load(cls, reader: DatasetReader, settings: Settings) -> Splits:
        """Reads every split, and derives the settings that were not given."""

    @classmethod
    @abc.abstractmethod
    def load_test(cls, reader: DatasetReader, settings: Settings, classes: Sequence[str]) -> Self:
        """Reads the test split, with labels that index a model's `classes` if it has any."""

    @classmethod
    @abc.abstractmethod
    def empty(cls, settings: Settings, classes: Sequence[str], category: str | None = None) -> Self:
        """Returns a split without items, which stands for the inputs of a model."""

    @abc.abstractmethod
    def prepare(self, cloud: Cloud, name: str) -> Input[Item]:
        """Preprocesses a cloud to predict on, or raises `UsageError` if the model cannot."""

    @abc.abstractmethod
    def blank_batch(self, size: int) -> Batch:
        """Returns a batch of zeros, with the shapes and types of a real one."""

    @abc.abstractmethod
    def draw(self, number: int, seed: Seed) -> Batch:
        """Returns a random training cloud, without a batch axis, for a number from `order`."""

    @abc.abstractmethod
    def cut(self, item: int, votes: int) -> Iterator[Piece]:
        """Yields the network inputs that cover an item."""

    @abc.abstractmethod
    def join(self, item: int, outputs: Iterable[tuple[Piece, Any]]) -> Any:
        """Returns an item's output, given each of its pieces with an output for each vote."""

    @abc.abstractmethod
    def default_steps(self, steps_in_a_pass: int) -> float:
        """Returns how long to train, for an experiment without `train.epochs`."""

    def num_pieces(self) -> int:
        """Returns how many pieces `cut` gives for all the items together."""
        return len(self)

    def order(self, batch_size: int, seed: Seed) -> orders.Order:
        """Returns the numbers to `draw` for each batch of one pass over the data."""
        return orders.shuffled(len(self), batch_size, seed)

    def with_inputs(self, inputs: Sequence[Input[Item]]) -> Self:
        """Returns an `empty` split filled with unlabelled inputs."""
        return copy.replace(self, items=[each.item for each in inputs])

    @property
    def categories(self) -> Sequence[str]:
        """The categories of object, if a network must be told which one it sees."""
        return ()

    @property
    def feature_groups(self) -> tuple[int, ...]:
        """The widths of the first features, which an input may lack. The rest are derived."""
        return ()

    def training_batch(self, numbers: Int[np.ndarray, " b"], rows: range, seed: Seed) -> Batch:
        """Returns some rows of the batch that holds a fresh draw of each number, then padding."""
        clouds = [self.draw(int(numbers[row]), (*seed, row)) for row in rows if row < len(numbers)]
        if clouds:
            return self.stack(clouds, len(rows))
        return jax.tree.map(np.zeros_like, self.training_batch(numbers[:1], range(len(rows)), seed))

    def stack(self, clouds: Sequence[Batch], size: int) -> Batch:
        """Returns a padded batch of `size` clouds."""
        return Batch.stack(clouds, size, self.settings.num_points or 0)

    def batches(self, batch_size: int, *, seed: int | None = None) -> Iterator[Batch]:
        """Yields one pass over the split as NumPy batches, normalised but not augmented.

        Args:
            batch_size: The clouds in each batch. The last is padded with clouds whose mask is all
                false.
            seed: With a seed, objects are shuffled and sampled afresh, and scans give random
                crops. Without one, objects come in order and scans in overlapping tiles, in which
                each voxel has its label once and is `UNLABELLED` otherwise.

        Yields:
            Batches whose `points`, `features` and `mask` are a model's arguments, and their
            `labels`.
        """
        if batch_size < 1:
            raise UsageError(f"batch_size must be at least 1, got {batch_size}")
        if seed is None:
            clouds = (piece.clouds[0] for item in range(len(self)) for piece in self.cut(item, 1))
        else:
            numbers = np.concatenate(self.order(batch_size, [seed])).tolist()
            clouds = (self.draw(number, (seed, row)) for row, number in enumerate(numbers))
        for group in itertools.batched(clouds, batch_size, strict=False):
            batch = _normalize(self.stack(group, batch_size), self.settings.fit_into)
            batch = batch._replace(normals=None, features=batch.inputs().get("features"))
            yield jax.tree.map(np.array, batch)

    def __len__(self) -> int:
        return len(self.items)


@dataclasses.dataclass(frozen=True)
class Splits:
    """A data set's splits, all of one kind and with the same classes.

    Attributes:
        train: The training split.
        val: The split that chooses the epoch, or None if there is none.
        test: The split that is scored once, at the end.
        files: For a user's own data, the names of each split's files.
        trained_on: For a user's own data, the content hashes of the `train` and `val` files.
        files_digest: For a user's own data, a hash of all the files. Unlike `fingerprint`, it does
            not depend on how the processor rounds.
    """

    train: Split
    val: Split | None
    test: Split
    files: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict, repr=False)
    trained_on: Sequence[str] = dataclasses.field(default=(), repr=False)
    files_digest: str = dataclasses.field(default="", repr=False)

    @property
    def classes(self) -> tuple[str, ...]:
        """The names that labels index, or for regression those of the targets."""
        return self.train.classes

    def fingerprint(self) -> str:
        """Returns a hash of every split's items and labels."""
        splits = self.train, self.val, self.test
        return storage.digest(*(split.fingerprint for split in splits if split is not None))
