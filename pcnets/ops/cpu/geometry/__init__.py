"""CPU kernels for sorting, sampling, neighbor search, interpolation and kd-trees."""
