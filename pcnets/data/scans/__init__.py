"""Scans of any size: thinned to voxels, cut into cells, and seen in crops of a fixed size."""
