"""Divides a user's files where their folder does not."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence, Sized
from pathlib import Path

from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.data.source import Item, Source, contents


def for_training(source: Source, test: float, validation: float) -> Source:
    """With all the splits that are asked for, and no file in two of them."""
    files, later = dict(source.files), set()
    for split in ("test", "val", "train"):
        files[split] = _without(
            files.get(split, []), later, f"{split} files that are scored on too"
        )
        later.update(contents(files[split]))
    source = dataclasses.replace(
        source, files={split: items for split, items in files.items() if items}
    )
    if not files["train"]:
        raise UsageError("there is no file to train on, but for those that are scored on")
    check_validation(validation, files["val"])
    if not files["test"]:
        source = _held_out(source, "test", test)
    return _held_out(source, "val", validation) if validation else source


def check_validation(share: float, own: Sized) -> None:
    if share and len(own):
        raise UsageError("the data has its own val split, so data.validation must be 0")


def for_scoring(source: Source, trained_on: Collection[str]) -> Source:
    """The test split, or without one all the files, but for those that a model was trained on."""
    items = source.files.get("test") or [item for items in source.files.values() for item in items]
    test = _without(items, trained_on, "files that the model was trained on")
    return dataclasses.replace(source, files={"test": test})


def _held_out(source: Source, split: str, share: float) -> Source:
    """Moves a share of each class from training to `split`. Tiny classes stay in training.

    Files are drawn by the hash of their bytes, so copies stay together and names do not matter.
    """
    items = source.files.get("train", [])
    keys, by_class = _kinship(items), {}
    for item, key in zip(items, keys, strict=True):
        by_class.setdefault(source.class_of and source.class_of(item), set()).add(key)
    held = set()
    for members in by_class.values():
        count = min(
            max(round(share * len(members)), 1), len(members) - (2 if source.class_of else 1)
        )
        held.update(sorted(members)[: max(count, 0)])
    if not held:
        needed = "three different shapes of a class" if source.class_of else "two different files"
        raise UsageError(f"there is no {split} folder, and to hold files out takes {needed}")
    files = {
        "train": _chosen(items, (key not in held for key in keys)),
        split: _chosen(items, (key in held for key in keys)),
    }
    log.warning(f"Held out {len(files[split]):,} of {len(items):,} files as the {split} split.")
    return dataclasses.replace(source, files={**source.files, **files})


def _without(items: Sequence[Item], keys: Collection[str], description: str) -> list[Item]:
    kept = _chosen(items, (not key or key not in keys for key in contents(items)))
    if len(kept) < len(items):
        log.warning(f"Left out {len(items) - len(kept):,} {description}.")
    return kept


def _kinship(items: Sequence[Item]) -> list[str]:
    """A key for each, which its copies and the same name in other formats share."""
    keys, stems = (
        contents(items),
        [item.with_suffix("") if isinstance(item, Path) else item.name for item in items],
    )
    least: dict[object, str] = {}
    for stem, key in sorted(zip(stems, keys, strict=True), key=lambda pair: pair[1]):
        least[stem] = least[key] = min(least.get(stem, key), least.get(key, key))
    return [least[key] for key in keys]


def _chosen(items: Sequence[Item], wanted: Iterable[bool]) -> list[Item]:
    return [item for item, is_wanted in zip(items, wanted, strict=True) if is_wanted]
