"""The HDF5 distributions of ModelNet40 and ScanObjectNN."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError, in_file, library_parsing
from pcnets.data.sources.source import Example, Source
from pcnets.io import Cloud, names

_SCANOBJECTNN_CLASSES = (
    "bag", "bin", "box", "cabinet", "chair", "desk", "display", "door", "shelf", "table", "bed",
    "pillow", "sink", "sofa", "toilet",
)  # fmt: skip


def modelnet_hdf5(root: Path) -> Source | None:
    """`modelnet40_ply_hdf5_2048`. Its own lists of files hold wrong paths, and are not used."""
    files = {split: sorted(root.glob(f"ply_data_{split}*.h5")) for split in ("train", "test")}
    if not any(files.values()):
        return None
    listing = root / "shape_names.txt"
    with in_file(listing), library_parsing():
        classes = listing.read_text(encoding="utf-8-sig").split()
    return Source(files, lambda path, _: _read(path, classes), up_axis="y", other_files=[listing])


def scanobjectnn(root: Path) -> Source | None:
    """The hardest variant, PB_T50_RS, which is the one usually reported."""
    for folder in (root, root / "main_split"):
        files = {
            split: list(folder.glob(f"{prefix}_objectdataset_augmentedrot_scale75.h5"))
            for split, prefix in (("train", "training"), ("test", "test"))
        }
        if any(files.values()):
            return Source(files, lambda path, _: _read(path, _SCANOBJECTNN_CLASSES), up_axis="y")
    return None


def _read(path: Path, classes: Sequence[str]) -> Iterator[Example]:
    import h5py

    with library_parsing(), h5py.File(path, "r", locking=False) as file:

        def array(name: str) -> np.ndarray:
            is_own = isinstance(file.get(name, h5py.HardLink(), getlink=True), h5py.HardLink)
            stored: Any = file[name] if is_own else None
            if not is_own or stored.external or stored.is_virtual:
                raise UsageError(f"its {name} is a link to data elsewhere, which is not followed")
            limits.FILE_BYTES.check(stored.nbytes, f"its {name}")
            return np.asarray(stored)

        points, labels = array("data"), array("label").ravel()
        normals = array("normal") if "normal" in file else None
    if points.ndim != 3 or points.shape[-1] != 3 or len(points) != len(labels):
        raise UsageError(f"expected data of shape ({len(labels)}, points, 3), got {points.shape}")
    if normals is not None and normals.shape != points.shape:
        raise UsageError(f"expected normals of shape {points.shape}, got {normals.shape}")
    if not np.isin(labels, np.arange(len(classes))).all():
        raise UsageError(f"expected labels from 0 to {len(classes) - 1}, got {np.unique(labels)}")
    for row, label in enumerate(labels):
        fields = {} if normals is None else dict(zip(names.NORMALS[0], normals[row].T, strict=True))
        yield Example(classes[int(label)], Cloud(points[row], fields))
