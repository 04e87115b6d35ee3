"""Times ONNX Runtime on the exported PyTorch networks, with their compiled geometry in front."""

# pyright: reportMissingImports=false

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import torch

from benchmarks import pytorch
from benchmarks.measure import Unavailable, Work

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


def network(clouds: np.ndarray, device: str, name: str) -> Work:
    """A forward pass in float32. ONNX has no sampling, so the geometry is not in the graph."""
    model, points = pytorch.build(name).eval(), torch.tensor(clouds, device=device)
    run = exported(model, model.geometry(points), device)
    return torch.inference_mode()(lambda: run(*model.geometry(points)))


def exported(model: Any, example: list[torch.Tensor], device: str) -> Callable[..., np.ndarray]:
    """Returns the model as a function of tensors like `example`, which it reads where they lie."""
    graph = torch.onnx.export(model, tuple(each.cpu() for each in example), verbose=False)
    assert graph is not None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.process_cpu_count()
    # Its idle threads would otherwise keep the cores from the geometry.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(
        graph.model_proto.SerializeToString(), options, providers=[_PROVIDERS[device]]
    )
    if _PROVIDERS[device] not in session.get_providers():  # It falls back to the CPU.
        raise Unavailable("needs onnxruntime-gpu in place of onnxruntime")

    def run(*inputs: torch.Tensor) -> np.ndarray:
        binding, inputs = session.io_binding(), tuple(each.contiguous() for each in inputs)
        for slot, tensor in zip(session.get_inputs(), inputs, strict=True):
            dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
            binding.bind_input(slot.name, device, 0, dtype, tuple(tensor.shape), tensor.data_ptr())
        binding.bind_output(session.get_outputs()[0].name)
        if device == "cuda":
            torch.cuda.synchronize()  # The two libraries have a stream each.
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0]

    return run
