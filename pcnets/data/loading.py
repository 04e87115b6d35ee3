"""Loads the splits that a `[data]` section describes."""

import copy
from collections.abc import Collection, Sequence

from pcnets._base import storage
from pcnets.data.settings import DataSettings
from pcnets.data.sources.arrays import Arrays
from pcnets.data.sources.reader import DatasetReader
from pcnets.data.sources.source import content_keys
from pcnets.data.split import Split, Splits


def load_splits(kind: type[Split], settings: DataSettings, arrays: Arrays | None = None) -> Splits:
    """Returns every split. Validation is the data's own, or `settings.validation` of training."""
    with DatasetReader(settings, kind.labelled_with, arrays) as reader:
        splits = kind.load(reader, settings)
        if not reader.is_own_data:
            return splits
        files = reader.source.files
        return copy.replace(
            splits,
            files={split: list(map(reader.source.name, files[split])) for split in files},
            trained_on=content_keys([*files["train"], *files.get("val", [])]),
            files_digest=storage.digest(*map(reader.contents, ("train", "val", "test"))),
        )


def load_test[Kind: Split](
    kind: type[Kind],
    settings: DataSettings,
    classes: Sequence[str] = (),
    trained_on: Collection[str] = (),
    arrays: Arrays | None = None,
) -> Kind:
    """Returns the test split for a model with these `classes`, without the files it trained on."""
    with DatasetReader(settings, kind.labelled_with, arrays, frozenset(trained_on)) as reader:
        return kind.load_test(reader, settings, classes)
