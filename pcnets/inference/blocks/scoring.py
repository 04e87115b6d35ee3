"""Labels one block, and spends no time on the network in its margin."""

import copy
import dataclasses
import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any, override

import numpy as np
from jaxtyping import Bool

from pcnets._base.progress import log
from pcnets.data import Piece, Scans
from pcnets.inference.blocks.footprints import Frame
from pcnets.inference.pipeline import Pipeline
from pcnets.io import Cloud
from pcnets.tasks import Segmentation


class BlockScorer:
    """Labels the blocks of one map, and makes each remark about them once."""

    def __init__(self, pipeline: Pipeline, frame: Frame, name: str) -> None:
        self._pipeline, self._name = pipeline, name
        self._remarks: set[str] = set()
        # A block knows too little of its files to tell their labels, or that they are in degrees.
        settings = pipeline.empty.settings
        unit = "degree" if frame.is_in_degrees else settings.unit
        settings = copy.replace(settings, keep_labels=False, unit=unit)
        self._empty = copy.replace(pipeline.empty, settings=settings)

    def label(self, cloud: Cloud, is_own: Bool[np.ndarray, " n"]) -> Segmentation:
        """Returns a result that holds for the block's own points."""
        log.addFilter(self._is_new)
        try:
            given = self._empty.prepare(cloud, self._name)
        finally:
            log.removeFilter(self._is_new)
        is_wanted = np.zeros(len(given.item.points), bool)
        is_wanted[given.rows[is_own].clip(0)] = True
        empty = self._empty
        split = _Block(
            settings=empty.settings, classes=empty.classes, items=[given.item], is_wanted=is_wanted
        )
        (scores,) = self._pipeline.forward.item_scores(split)
        return self._pipeline.result(scores, given, split)

    def _is_new(self, record: logging.LogRecord) -> bool:
        remark = re.sub(r"[\d.]+", "", record.getMessage())
        is_new = remark not in self._remarks
        self._remarks.add(remark)
        return is_new


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Block(Scans):
    """One scan, of which only some voxels need scores."""

    is_wanted: Bool[np.ndarray, " m"]

    @override
    def cut(self, item: int, votes: int) -> Iterator[Piece]:
        return (piece for piece in super().cut(item, votes) if self.is_wanted[piece.rows].any())

    @override
    def join(self, item: int, outputs: Iterable[tuple[Piece, Any]]) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # The voxels that no piece holds get NaN.
            return super().join(item, outputs)
