"""CPU kernels for the dense layers and the pooled MLP of `ops.fused`."""
