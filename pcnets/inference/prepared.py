"""A cloud as the arrays that an exported network takes."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from pcnets._base.errors import UsageError
from pcnets.data import Batch, Input, Piece, Split


def exported_inputs(batch: Batch) -> dict[str, np.ndarray]:
    """Returns the arrays that an export takes, by name. Padding becomes points of NaN."""
    batch = batch._replace(points=np.where(batch.mask[..., None], batch.points, np.float32("nan")))
    arrays = {name: getattr(batch, name) for name in ("points", "normals", "features", "category")}
    return {name: array for name, array in arrays.items() if array is not None}


class Prepared(dict[str, np.ndarray]):
    """The inputs of an export by name, each with a row for an object or for each tile of a scan."""

    def __init__(self, split: Split, given: Input) -> None:
        self._split, self._rows = split, given.rows
        self._pieces: Sequence[Piece] = list(split.cut(0, 1))
        clouds = [piece.clouds[0] for piece in self._pieces]
        super().__init__(exported_inputs(split.stack(clouds, len(clouds))))

    def for_each_point(
        self, outputs: Float[np.ndarray, "rows n c"]
    ) -> Float[np.ndarray, "points c"]:
        """Blends and interpolates an export's outputs, for a model that labels points.

        Args:
            outputs: Its probabilities for all the rows.

        Returns:
            A row for each point of the cloud, which is zero for a point that takes no part.
        """
        if not self._split.per_point:
            raise UsageError("this model gives one result for a whole shape")
        votes = np.asarray(outputs)[:, None]
        scores = self._split.join(0, zip(self._pieces, votes, strict=True))
        return scores[self._rows] * (self._rows >= 0)[:, None]
