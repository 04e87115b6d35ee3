"""LAS, LAZ and COPC.

laspy interprets the header and the point records. The file's own bytes are handled here, since
laspy rewrites a header from the parts that it understands and drops the rest.
"""

from pcnets.io.formats.las.append import append_to_las
from pcnets.io.formats.las.clouds import read_las, write_las
from pcnets.io.formats.las.stream import Stream

__all__ = ["Stream", "append_to_las", "read_las", "write_las"]
