"""Times the networks of `torch_pointnet` and `torch_kdnet`."""

# pyright: reportMissingImports=false

import numpy as np
import torch
from torch import nn

from benchmarks import torch_kdnet, torch_pointnet
from benchmarks.measure import Work


def network(clouds: np.ndarray, device: str, name: str, train: bool) -> Work:
    torch.backends.cuda.matmul.allow_tf32 = True  # As JAX does by default.
    model, points = (
        build(name.removeprefix("modelnet40_")).to(device).train(train),
        torch.tensor(clouds, device=device),
    )
    adamw = torch.optim.AdamW(model.parameters(), fused=True)
    targets = torch.randint(40, (len(clouds),), device=device)

    def learn() -> float:
        loss = nn.functional.cross_entropy(model(points), targets)
        loss.backward()
        adamw.step()
        adamw.zero_grad()
        return loss.item()

    return learn if train else torch.inference_mode()(lambda: model(points).cpu())


def build(name: str) -> nn.Module:
    """A classifier for 40 classes."""
    return torch_kdnet.KdNet() if name == "kdnet" else torch_pointnet.build(name)
