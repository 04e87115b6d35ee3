"""One cloud or mesh to and from a file."""

from pcnets.io import names
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats import FORMATS, as_cloud, read, write

__all__ = ["FORMATS", "Cloud", "Columns", "as_cloud", "names", "read", "write"]
