"""Runs what `export` writes."""

import jax
import numpy as np
import onnx
import onnxruntime

import pcnets


def run(content, inputs):
    onnx.checker.check_model(onnx.load_from_string(content), full_check=True)
    return onnxruntime.InferenceSession(content).run(None, inputs)


def exported(predictor, prepared, tmp_path, share=1):
    """Returns the outputs of the ONNX file, after checking them against the JAX export."""
    for suffix in ("onnx", "jax"):
        pcnets.export(predictor, tmp_path / f"m.{suffix}", batch_size=len(prepared["points"]))
    outputs = run((tmp_path / "m.onnx").read_bytes(), prepared)
    function = jax.export.deserialize(bytearray((tmp_path / "m.jax").read_bytes()))
    for found, expected in zip(
        outputs, jax.tree.leaves(function.call(*prepared.values())), strict=True
    ):
        assert np.mean(np.abs(found - expected) <= 5e-3) >= share
    return outputs
