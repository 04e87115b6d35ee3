"""CPU kernels for sorting, sampling, neighbor search, interpolation and kd-trees."""

from pcnets.ops.cpu.availability import stand_in as __getattr__  # noqa: F401
