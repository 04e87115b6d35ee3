"""PointNet++ as it is usually written in PyTorch, with what tuning a careful user would add.

Layers act on rows, channels last. Balls are found without sorting, and sampling is compiled code on
the CPU.
"""

# pyright: reportMissingImports=false

from typing import Any

import numpy as np
import torch
from torch import nn

# For each level: centers, then each scale's radius, neighbors and widths.
_SCALES = {
    "ssg": {512: [(0.2, 32, 64, 64, 128)], 128: [(0.4, 64, 128, 128, 256)]},
    "msg": {
        512: [(0.1, 16, 32, 32, 64), (0.2, 32, 64, 64, 128), (0.4, 128, 64, 96, 128)],
        128: [(0.2, 32, 64, 64, 128), (0.4, 64, 128, 128, 256), (0.8, 128, 128, 128, 256)],
    },
}


def build(name: str) -> nn.Module:
    """A classifier for 40 classes."""
    stages, channels = [], 3
    for count, scales in _SCALES[name].items():
        stages.append(_Abstraction(count, scales, channels))
        channels = 3 + sum(scale[-1] for scale in scales)
    head = rows_mlp(1024, 512), nn.Dropout(), rows_mlp(512, 256), nn.Dropout(), nn.Linear(256, 40)
    return nn.Sequential(*stages, _Pooled(channels, 256, 512, 1024), *head)


def rows_mlp(channels: int, *widths: int) -> nn.Module:
    stack = nn.Sequential()
    for width in widths:
        stack.extend([nn.Linear(channels, width, False), nn.BatchNorm1d(width), nn.ReLU(True)])
        channels = width
    return stack


class _Pooled(nn.Module):
    """An MLP on every row, then the maximum over the axis before the channels."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.mlp = rows_mlp(*widths)

    def forward(self, groups: torch.Tensor) -> torch.Tensor:
        return self.mlp(groups.flatten(0, -2)).unflatten(0, groups.shape[:-1]).max(-2)[0]


class _Abstraction(nn.Module):
    """Takes and gives (batch, points, 3 + features)."""

    def __init__(self, count: int, scales: list[Any], channels: int) -> None:
        super().__init__()
        self.count, self.balls = count, [scale[:2] for scale in scales]
        self.nets = nn.ModuleList(_Pooled(channels, *scale[2:]) for scale in scales)

    def forward(self, cloud: torch.Tensor) -> torch.Tensor:
        xyz, features = cloud[..., :3].detach().contiguous(), cloud[..., 3:].contiguous()
        centers = _rows(xyz, _farthest(xyz, self.count))
        table, outputs = torch.cdist(centers, xyz), [centers]
        for (radius, k), net in zip(self.balls, self.nets, strict=True):
            tally = torch.cumsum(table < radius, 2, dtype=torch.int32)
            ranks = torch.arange(k, dtype=torch.int32, device=xyz.device)
            members = torch.searchsorted(tally, ranks * (ranks < tally[:, :, -1:]), right=True)
            offsets = _rows(xyz, members) - centers.unsqueeze(2)
            has_features = features.shape[-1] > 0
            outputs.append(
                net(torch.cat((offsets, _rows(features, members)), 3) if has_features else offsets)
            )
        return torch.cat(outputs, 2)


def _rows(source: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    batch, count, _ = source.shape
    firsts = torch.arange(0, batch * count, count, device=source.device)
    flat = chosen + firsts.view(batch, *[1] * (chosen.ndim - 1))
    return torch.index_select(source.flatten(0, 1), 0, flat.ravel()).unflatten(0, chosen.shape)


def _farthest(xyz: torch.Tensor, count: int) -> torch.Tensor:
    if xyz.is_cpu:
        from fpsample import bucket_fps_kdline_sampling

        found = np.array([bucket_fps_kdline_sampling(one, count, 3) for one in xyz.numpy()], int)
        return torch.as_tensor(found)
    chosen = xyz.new_zeros((len(xyz), count), dtype=torch.long)
    gaps = torch.full_like(xyz[..., 0], torch.inf)
    for slot in range(1, count):
        latest = _rows(xyz, chosen[:, slot - 1 : slot])
        gaps = torch.minimum(gaps, torch.linalg.vector_norm(xyz - latest, dim=2))
        chosen[:, slot] = gaps.argmax(dim=1)
    return chosen
