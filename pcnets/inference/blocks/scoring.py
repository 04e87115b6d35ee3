"""Labels one block, and spends no time on the network in its margin."""

import copy
import logging
import re
from typing import cast

import numpy as np
from jaxtyping import Bool

from pcnets._base.progress import log
from pcnets.data import Scans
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
        self._empty = cast(Scans, copy.replace(pipeline.empty, settings=settings))

    def label(self, cloud: Cloud, is_own: Bool[np.ndarray, " n"]) -> Segmentation:
        """Returns a result that holds for the block's own points."""
        log.addFilter(self._is_new)
        try:
            given = self._empty.prepare(cloud, self._name)
        finally:
            log.removeFilter(self._is_new)
        is_wanted = np.zeros(len(given.item.points), bool)
        is_wanted[given.rows[is_own].clip(0)] = True
        split = copy.replace(self._empty, items=[given.item], is_wanted=is_wanted)
        (scores,) = self._pipeline.forward.item_scores(split)
        return self._pipeline.result(scores, given, split)

    def _is_new(self, record: logging.LogRecord) -> bool:
        remark = re.sub(r"[\d.]+", "", record.getMessage())
        is_new = remark not in self._remarks
        self._remarks.add(remark)
        return is_new
