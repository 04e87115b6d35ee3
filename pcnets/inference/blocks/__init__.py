"""Labels scans by blocks of the map with a margin, whatever file a point is in.

Adjacent tiles thus see each other's edges, and memory does not follow the size of a file.
"""

from pcnets.inference.blocks.maps import Job, plan
from pcnets.inference.blocks.sweep import label_by_blocks

__all__ = ["Job", "label_by_blocks", "plan"]
