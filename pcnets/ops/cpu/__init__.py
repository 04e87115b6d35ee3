"""Numba kernels for the CPU, and the bridge that lets jitted code call them."""
