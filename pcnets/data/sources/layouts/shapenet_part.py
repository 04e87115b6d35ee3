"""ShapeNet part, as `.pts` beside `.seg` files or as the `_normal` edition's tables."""

from pathlib import Path

import numpy as np

from pcnets._base import storage
from pcnets._base.errors import UsageError, in_file, listed
from pcnets._base.progress import log
from pcnets.data.sources.source import Example, Source
from pcnets.io import Cloud, names, text
from pcnets.io.folders import visible

# Each synset's name, and the first of its parts among all 50.
_CATEGORIES = {
    "02691156": ("Airplane", 0), "02773838": ("Bag", 4), "02954340": ("Cap", 6),
    "02958343": ("Car", 8), "03001627": ("Chair", 12), "03261776": ("Earphone", 16),
    "03467517": ("Guitar", 19), "03624134": ("Knife", 22), "03636649": ("Lamp", 24),
    "03642806": ("Laptop", 28), "03790512": ("Motorbike", 30), "03797390": ("Mug", 36),
    "03948459": ("Pistol", 38), "04099429": ("Rocket", 41), "04225987": ("Skateboard", 44),
    "04379243": ("Table", 47),
}  # fmt: skip
_SPLITS = "test", "val", "train"  # The published lists repeat some shapes, which go to the first.


def shapenet_part(root: Path) -> Source | None:
    """Lists of ids give the splits. A part of the shapes may be present."""
    lists = {split: root / f"train_test_split/shuffled_{split}_file_list.json" for split in _SPLITS}
    if not any(path.exists() for path in lists.values()):
        return None
    found = visible([*root.glob("*/points/*.pts"), *root.glob("*/*.txt")])
    shapes = {(path.relative_to(root).parts[0], path.stem): path for path in found}
    split_of = {}
    for split, path in lists.items():
        for entry in storage.read_json(path, list[str]) or ():
            split_of.setdefault(tuple(entry.split("/")[-2:]), split)
    if strays := [path for key, path in shapes.items() if key not in split_of]:
        raise UsageError(f"no list in {root / 'train_test_split'} has:{listed(strays)}")
    if len(shapes) < len(split_of):
        log.warning(f"{root} holds {len(shapes):,} of the {len(split_of):,} shapes that it lists.")

    name_files = list(root.glob("synsetoffset2category.txt"))
    categories = {synset: name for synset, (name, _) in _CATEGORIES.items()} | {
        line.split()[-1]: line.rsplit(maxsplit=1)[0].strip()
        for path in name_files
        for line in path.read_text(encoding="utf-8-sig").splitlines()
        if line.strip()
    }

    def read(path: Path, _: str) -> list[Example]:
        synset = path.relative_to(root).parts[0]
        return [Example(categories.get(synset, synset), _cloud(path, synset))]

    files = {split: [p for key, p in shapes.items() if split_of[key] == split] for split in _SPLITS}
    labels = visible(root.glob("*/points_label/*.seg"))
    return Source(files, read, up_axis="y", other_files=[*name_files, *labels], root=root)


def _cloud(path: Path, synset: str) -> Cloud:
    table = _numbers(path)
    if path.suffix == ".txt":
        if table.shape[1] != 7:
            raise UsageError(f"has {table.shape[1]} columns, not x y z nx ny nz label")
        return Cloud(
            table[:, :3], dict(zip((*names.NORMALS[0], "label"), table.T[3:], strict=True))
        )
    labels = _numbers(path.parents[1] / "points_label" / f"{path.stem}.seg")[:, 0]
    # These count from 1 within the category. Both editions must give a part the same id.
    first = _CATEGORIES[synset][1] if synset in _CATEGORIES else 1
    return Cloud(table[:, :3], {"label": labels + first - 1})


def _numbers(path: Path) -> np.ndarray:
    with in_file(path), text.opened(path) as file:
        return text.numbers(enumerate(file, 1))
