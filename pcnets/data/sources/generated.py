"""The `shapes` data set: ten kinds of solid, generated with random proportions, tilt and noise."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float

from pcnets.data.sources.source import Example, Source
from pcnets.io import Cloud

_POINTS, _ROUND = 1024, 64
_PER_KIND = {"train": 160, "test": 40}


def _arc(center: tuple[float, float], radius: float, start: float, end: float) -> np.ndarray:
    angles = np.radians(np.linspace(start, end, 24))
    return center + radius * np.column_stack([np.cos(angles), np.sin(angles)])


# Each is an outline of (distance from the axis, height), revolved about the axis in so many sides.
KINDS = {
    "bowl": (_arc((0, 0), 1, -90, 0), _ROUND),
    "box": ([(0, -0.8), (1, -0.8), (1, 0.8), (0, 0.8)], 4),
    "cone": ([(0, -1), (1, -1), (0, 1)], _ROUND),
    "cylinder": ([(0, -1), (0.8, -1), (0.8, 1), (0, 1)], _ROUND),
    "hourglass": ([(0, -1), (0.8, -1), (0.1, 0), (0.8, 1), (0, 1)], _ROUND),
    "octahedron": ([(0, -1), (1, 0), (0, 1)], 4),
    "prism": ([(0, -1), (1, -1), (1, 1), (0, 1)], 3),
    "pyramid": ([(0, -0.8), (1.2, -0.8), (0, 0.8)], 4),
    "sphere": (_arc((0, 0), 1, -90, 90), _ROUND),
    "torus": (_arc((1, 0), 0.35, 0, 360), _ROUND),
}


def source() -> Source:
    """Returns the same shapes on every call. This module stands in for their files."""
    return Source({split: [Path(__file__)] for split in _PER_KIND}, _generate, up_axis="z")


def _generate(_: Path, split: str) -> Iterator[Example]:
    rng = np.random.default_rng(list(split.encode()))
    for kind, (outline, sides) in KINDS.items():
        for _shape in range(_PER_KIND[split]):
            points = _revolve(np.asarray(outline, float), sides, rng)
            distortion = np.eye(3) + rng.normal(0, 0.1, (3, 3))
            points = points @ distortion + rng.normal(0, 0.01, points.shape)
            yield Example(kind, Cloud(points))


def _revolve(
    outline: Float[np.ndarray, "corners 2"], sides: int, rng: np.random.Generator
) -> Float[np.ndarray, "n 3"]:
    steps = np.linspace(0, len(outline) - 1, 1000)
    fine = np.column_stack([np.interp(steps, range(len(outline)), column) for column in outline.T])
    areas = fine[1:, 0] * np.linalg.norm(np.diff(fine, axis=0), axis=1)
    radius, height = rng.choice(fine[1:], _POINTS, p=areas / areas.sum()).T
    corner = np.exp(2j * np.pi * (rng.random() + rng.integers(sides, size=_POINTS) / sides))
    along_side = 1 + rng.random(_POINTS) * (np.exp(2j * np.pi / sides) - 1)
    flat = radius * corner * along_side
    return np.column_stack([flat.real, flat.imag, height])
