"""From a `[data]` section to its splits."""

from collections.abc import Collection, Sequence
from typing import Any

from pcnets._base.errors import UsageError
from pcnets.data import shape_loading
from pcnets.data.in_memory import Arrays
from pcnets.data.origin import Origin
from pcnets.data.scans import loading as scan_loading
from pcnets.data.settings import AnyDataSettings, ScanSettings
from pcnets.data.source import contents
from pcnets.data.splits import Splits


def load_training(settings: AnyDataSettings, arrays: Arrays | None = None) -> Splits:
    """Every split. Validation is the data's own, or else `settings.validation` of training."""
    with Origin(settings, arrays) as origin:
        if isinstance(settings, ScanSettings):
            splits = scan_loading.load_training(origin, settings)
        else:
            splits = shape_loading.load_training(origin, settings)
        if len(splits.train.classes) < 2:
            raise UsageError(
                f"training needs two classes, but the data has only {splits.train.classes}"
            )
        if not origin.is_users:
            return splits
        files = origin.source.files
        return splits._replace(
            files={split: list(map(origin.source.name, files[split])) for split in files},
            trained_on=contents([*files["train"], *files.get("val", [])]),
        )


def load_test(
    settings: AnyDataSettings, classes: Sequence[str] = (), trained_on: Collection[str] = ()
) -> Any:
    """The test split alone, labelled by a model's classes if they are given."""
    with Origin(settings, trained_on=frozenset(trained_on)) as origin:
        if isinstance(settings, ScanSettings):
            return scan_loading.load_test(origin, settings)
        return shape_loading.load_test(origin, settings, classes)
