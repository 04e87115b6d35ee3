"""The file that a labelled copy is made from."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcnets._base.errors import UsageError
from pcnets.io.cloud import Cloud, Columns

type Fields = Mapping[str, np.ndarray]  # One value for each point, by name.


class Original(NamedTuple):
    """A file, the cloud that was read from it, and the column names that it was read with."""

    path: Path
    cloud: Cloud
    columns: Columns = None

    def check_unchanged(self, count: int) -> None:
        """Refuses the file if it now has another number of points than were read."""
        if count != len(self.cloud.points):
            raise UsageError(f"cannot be written, since {self.path} changed after it was read")
