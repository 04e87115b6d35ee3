"""MNIST's idx files, as flat clouds of the centers of bright pixels."""

import gzip
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pcnets._base.errors import UsageError, library_parsing
from pcnets.data.sources.source import Example, Source
from pcnets.io import Cloud

_PREFIXES = {"train": "train", "test": "t10k"}


def mnist(root: Path) -> Source | None:
    """The four files, gzipped or not."""
    images, labels = _files(root, "images"), _files(root, "labels")
    if not images:
        return None

    def read(path: Path, split: str) -> Iterator[Example]:
        if split not in labels:
            raise UsageError(f"has no {_PREFIXES[split]}-labels-idx1-ubyte beside it")
        pixels, digits = _read_idx(path, rank=3), _read_idx(labels[split], rank=1)
        if len(pixels) != len(digits):
            raise UsageError(f"has {len(pixels)} images, but there are {len(digits)} labels")
        for image, digit in zip(pixels, digits, strict=True):
            rows, columns = np.nonzero(image > 127)
            points = np.column_stack([columns, -rows]) * (2 / len(image))  # The image spans 2.
            yield Example(str(digit), Cloud(points))

    files = {split: [path] for split, path in images.items()}
    return Source(files, read, other_files=list(labels.values()))


def _files(root: Path, kind: str) -> dict[str, Path]:
    # Some tools write `.idx3` for `-idx3`, and leave the gzipped file beside the plain one.
    return {
        split: path
        for split, prefix in _PREFIXES.items()
        for path in sorted(root.glob(f"{prefix}-{kind}?idx?-ubyte*"))
        if path.is_file()
    }


def _read_idx(path: Path, rank: int) -> np.ndarray:
    with library_parsing():
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    start = 4 * (1 + rank)
    magic, *shape = np.frombuffer(content[:start].ljust(start), ">u4").tolist()
    if magic != 0x800 + rank:
        raise UsageError(f"{path.name} is no idx file of bytes with {rank} axes")
    if len(content) - start != math.prod(shape):
        raise UsageError(f"{path.name} does not have the length that its header says")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
