"""`modelnet40_normal_resampled`: a text file of points and normals for each shape."""

from pathlib import Path

import numpy as np

from pcnets._base.errors import UsageError, in_file, library_parsing, listed
from pcnets._base.progress import log
from pcnets.data.sources.source import Example, Source
from pcnets.io import Cloud
from pcnets.io.folders import visible
from pcnets.io.names import WITH_NORMALS


def normal_resampled(root: Path) -> Source | None:
    """Lists of ids give the splits. A part of the shapes may be present."""
    if not any(root.glob("modelnet[14]0_*.txt")):
        return None
    shapes = {path.stem: path for path in visible(root.glob("*/*.txt"))}
    ids = {split: _ids(root, split) for split in ("train", "test")}
    known = ids["train"] | ids["test"]
    if strays := [path for name, path in shapes.items() if name not in known]:
        raise UsageError(
            f"neither modelnet40_train.txt nor modelnet40_test.txt in {root} lists:{listed(strays)}"
        )
    if len(shapes) < len(known):
        log.warning(f"{root} holds {len(shapes):,} of the {len(known):,} shapes that it lists.")
    files = {split: [path for name, path in shapes.items() if name in ids[split]] for split in ids}
    return Source(
        files, _read, up_axis="y", class_of=lambda path: path.parent.name, faces_backwards=True
    )


def _ids(root: Path, split: str) -> set[str]:
    lists = sorted(root.glob(f"modelnet[14]0_{split}.txt"))  # ModelNet40's holds ModelNet10's.
    if not lists:
        return set()
    with in_file(lists[-1]), library_parsing():
        return set(lists[-1].read_text(encoding="utf-8-sig").split())


def _read(path: Path, _: str) -> list[Example]:
    with library_parsing():
        table = np.loadtxt(path, delimiter=",", usecols=range(6), ndmin=2, encoding="utf-8-sig")
    return [Example(path.parent.name, Cloud.from_array(table, WITH_NORMALS))]
