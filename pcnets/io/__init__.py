"""Reads and writes point clouds and meshes."""

from pcnets.io import names
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.files import as_cloud, read, write
from pcnets.io.formats import FORMATS
from pcnets.io.formats.table import as_text
from pcnets.io.labelled import labelled_name, write_labelled

__all__ = [
    "FORMATS",
    "Cloud",
    "Columns",
    "as_cloud",
    "as_text",
    "labelled_name",
    "names",
    "read",
    "write",
    "write_labelled",
]
