"""Kernels for NVIDIA GPUs, in Pallas. Each gives the results of an operator's plain form."""
