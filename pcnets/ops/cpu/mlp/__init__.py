"""CPU kernels for the dense layers and the pooled MLP of `ops.fused`."""

from pcnets.ops.cpu.availability import stand_in as __getattr__  # noqa: F401
