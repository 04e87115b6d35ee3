"""Translates a traced JAX function to standard ONNX operators, one primitive at a time.

jax2onnx would do this, but it requires an Orbax that is too old for the runs' checkpoints.
"""

from pcnets.inference.onnx.translation import to_onnx

__all__ = ["to_onnx"]
