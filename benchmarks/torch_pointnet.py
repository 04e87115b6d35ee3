"""PointNet++ as it is usually written in PyTorch, with what tuning a careful user would add.

Layers act on rows, channels last. Balls are found without sorting, and sampling is compiled code on
the CPU.
"""

# pyright: reportMissingImports=false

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


class PointNet2(nn.Module):
    """A classifier for 40 classes."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.scales, self.levels, channels = _SCALES[name], nn.ModuleList(), 3
        for scales in self.scales.values():
            self.levels.append(nn.ModuleList(_Pooled(channels, *scale[2:]) for scale in scales))
            channels = 3 + sum(scale[-1] for scale in scales)
        self.whole = _Pooled(channels, 256, 512, 1024)
        self.head = nn.Sequential(
            rows_mlp(1024, 512), nn.Dropout(), rows_mlp(512, 256), nn.Dropout(), nn.Linear(256, 40)
        )

    def geometry(self, xyz: torch.Tensor) -> list[torch.Tensor]:
        """Returns the points, and for each level its centers and then each scale's balls."""
        found = [xyz]
        for count, scales in self.scales.items():
            centers = _rows(xyz, _farthest(xyz, count))
            table, xyz = torch.cdist(centers, xyz), centers
            found += [centers, *(_balls(table, radius, k) for radius, k, *_ in scales)]
        return found

    def forward(self, xyz: torch.Tensor, *geometry: torch.Tensor) -> torch.Tensor:
        given, features = iter(geometry), None
        for nets in self.levels.children():
            centers, pooled = next(given), []
            for net in nets.children():
                members = next(given)
                groups = _rows(xyz, members) - centers.unsqueeze(2)
                if features is not None:
                    groups = _joined(groups, _rows(features, members))
                pooled.append(net(groups))
            xyz, features = centers, torch.cat(pooled, 2)
        assert features is not None
        return self.head(self.whole(_joined(xyz, features)))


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
        rows = self.mlp(groups.flatten(0, -2)).unflatten(0, groups.shape[:-1])
        # `max` has the quicker gradient, and `amax` is quicker without one.
        return rows.max(-2)[0] if self.training else rows.amax(-2)


def _joined(xyz: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    """Concatenates in the features' type, which spares autocast a copy in float32."""
    return torch.cat((xyz.to(features.dtype), features), -1)


def _balls(distances: torch.Tensor, radius: float, k: int) -> torch.Tensor:
    tally = torch.cumsum(distances < radius, 2, dtype=torch.int32)
    ranks = torch.arange(k, dtype=torch.int32, device=distances.device)
    return torch.searchsorted(tally, ranks * (ranks < tally[:, :, -1:]), right=True)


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
