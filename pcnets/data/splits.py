"""All that training needs of its data."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pcnets._base import storage
from pcnets.data.settings import AnyDataSettings


class Splits(NamedTuple):
    """Splits of one kind (`Shapes`, `PartShapes` or `Scans`), all with the classes of `train`.

    Attributes:
        settings: Those given, with what was derived from the data.
        files: For a user's own data, the names of each split's files.
        trained_on: And the keys of those that training has seen.
    """

    train: Any
    validation: Any
    test: Any
    settings: AnyDataSettings
    files: Mapping[str, Sequence[str]] = {}
    trained_on: Sequence[str] = ()

    def fingerprint(self) -> str:
        splits = self.train, self.validation, self.test
        return storage.digest(*(split.fingerprint for split in splits if split is not None))
