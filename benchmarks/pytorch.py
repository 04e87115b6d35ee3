"""Times the networks of `torch_pointnet` and `torch_kdnet`."""

# pyright: reportMissingImports=false

from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks import torch_kdnet, torch_pointnet
from benchmarks.measure import Unavailable, Work


def network(clouds: np.ndarray, device: str, name: str, train: bool, autocast: bool) -> Work:
    """A forward pass or a training step, with its geometry, which autocast leaves in float32."""
    if autocast and device == "cpu" and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        raise Unavailable("needs a processor with bfloat16")
    torch.backends.cuda.matmul.allow_tf32 = True  # As JAX does by default.
    model, points = build(name).to(device).train(train), torch.tensor(clouds, device=device)
    adamw = torch.optim.AdamW(model.parameters(), fused=True)
    targets = torch.randint(40, (len(clouds),), device=device)

    def logits() -> torch.Tensor:
        geometry = model.geometry(points)
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            return model(*geometry).float()

    def learn() -> float:
        loss = nn.functional.cross_entropy(logits(), targets)
        loss.backward()
        adamw.step()
        adamw.zero_grad()
        return loss.item()

    return learn if train else torch.inference_mode()(lambda: logits().cpu())


def build(experiment: str) -> Any:
    """A classifier for 40 classes, to be called as `model(*model.geometry(clouds))`."""
    name = experiment.removeprefix("modelnet40_")
    return torch_kdnet.KdNet() if name == "kdnet" else torch_pointnet.PointNet2(name)
