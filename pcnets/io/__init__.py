"""One cloud or mesh to and from a file."""

from pcnets.io import names
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats import FORMATS, as_cloud, read, write
from pcnets.io.labelled import labelled_name, write_labelled
from pcnets.io.tables import as_text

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
