"""The papers' comparisons, at a short budget: each trains some variants and tabulates accuracy."""

from pcnets.studies.running import run
from pcnets.studies.table import Table

__all__ = ["Table", "run"]
