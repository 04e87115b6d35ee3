"""Kd-Net in PyTorch: SciPy's trees on the CPU, and one product for all three axes at each level."""

# pyright: reportMissingImports=false

import itertools

import numpy as np
import torch
from torch import nn

from benchmarks.torch_pointnet import rows_mlp

_WIDTHS = 16, 32, 32, 64, 64, 128, 128, 256, 256, 512, 128


class KdNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.classify = rows_mlp(3, _WIDTHS[0]), nn.Linear(_WIDTHS[-1], 40)
        self.merges = nn.ModuleList(itertools.starmap(_Merge, itertools.pairwise(_WIDTHS)))

    def geometry(self, clouds: torch.Tensor) -> list[torch.Tensor]:
        """Returns all clouds' leaves, and then each level's split axes from the leaves up."""
        low = high = _in_leaf_order(clouds).flatten(0, 1)
        found = [low]
        for _ in self.merges:
            low, high = torch.minimum(low[::2], low[1::2]), torch.maximum(high[::2], high[1::2])
            found.append(torch.argmax(high - low, dim=1))
        return found

    def forward(self, leaves: torch.Tensor, *axes: torch.Tensor) -> torch.Tensor:
        nodes = self.embed(leaves)
        for merge, own in zip(self.merges, axes, strict=True):
            nodes = merge(nodes, own)
        return self.classify(nodes)


class _Merge(nn.Module):
    def __init__(self, below: int, width: int) -> None:
        super().__init__()
        self.for_every_axis, self.norm = nn.Linear(2 * below, 3 * width), nn.BatchNorm1d(width)

    def forward(self, children: torch.Tensor, axes: torch.Tensor) -> torch.Tensor:
        candidates = self.for_every_axis(children.reshape(len(axes), -1)).reshape(3 * len(axes), -1)
        own = torch.arange(0, len(candidates), 3, device=axes.device) + axes
        return torch.relu_(self.norm(candidates.index_select(0, own)))


def _in_leaf_order(clouds: torch.Tensor) -> torch.Tensor:
    if clouds.is_cpu:
        from scipy.spatial import KDTree

        return torch.as_tensor(np.array([one[KDTree(one, 1).indices] for one in clouds.numpy()]))
    cells = clouds
    while cells.shape[1] > 1:
        low, high = torch.aminmax(cells, dim=1, keepdim=True)
        widest = torch.argmax(high - low, dim=2, keepdim=True)
        ranks = torch.argsort(torch.take_along_dim(cells, widest, 2), dim=1)
        cells = torch.take_along_dim(cells, ranks, 1).reshape(2 * len(cells), -1, 3)
    return cells.reshape(clouds.shape)
