"""Compiles Numba kernels and calls them from XLA, and the vector primitives that they use."""
