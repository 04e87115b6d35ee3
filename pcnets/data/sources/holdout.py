"""Holds out test and validation items where the data has no such split."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence, Sized
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int

from pcnets._base.errors import UsageError
from pcnets._base.progress import log
from pcnets.data.sources.source import Item, Source, content_keys


def for_training(source: Source, test: float, validation: float) -> Source:
    """Returns the source with every split that is asked for, and no file in two of them."""
    files, later = dict(source.files), set()
    for split in ("test", "val", "train"):
        files[split] = _without(
            files.get(split, []), later, f"{split} files that are scored on too"
        )
        later.update(content_keys(files[split]))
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


def share_of_each_class(labels: Int[np.ndarray, " n"], share: float) -> Bool[np.ndarray, " n"]:
    """Marks the items of a published set to validate on. Each class keeps one to train on."""
    # The same items for every seed, so that runs compare.
    rng, held = np.random.default_rng(0), np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        held[members[: min(round(share * len(members)), len(members) - 1)]] = True
    if not held.any():
        raise UsageError(f"data.validation = {share} holds out none of the {len(labels)} shapes")
    return held


def for_scoring(source: Source, trained_on: Collection[str]) -> Source:
    """Returns the test files, or all files if there are none, less those a model trained on."""
    items = source.files.get("test") or [item for items in source.files.values() for item in items]
    test = _without(items, trained_on, "files that the model was trained on")
    return dataclasses.replace(source, files={"test": test})


def _held_out(source: Source, split: str, share: float) -> Source:
    """Moves a share of each class from training to `split`. Tiny classes stay in training.

    Files are drawn by the hash of their bytes, so copies stay together and names do not matter.
    """
    items = source.files.get("train", [])
    keys, by_class = _duplicate_groups(items), {}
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
    log.info(f"Held out {len(files[split]):,} of {len(items):,} files as the {split} split.")
    return dataclasses.replace(source, files={**source.files, **files})


def _without(items: Sequence[Item], keys: Collection[str], description: str) -> list[Item]:
    kept = _chosen(items, (not key or key not in keys for key in content_keys(items)))
    if len(kept) < len(items):
        log.warning(f"Left out {len(items) - len(kept):,} {description}.")
    return kept


def _duplicate_groups(items: Sequence[Item]) -> list[str]:
    """Returns a key for each item, shared by its copies and by its name in other formats."""
    keys, stems = (
        content_keys(items),
        [item.with_suffix("") if isinstance(item, Path) else item.name for item in items],
    )
    least: dict[object, str] = {}
    for stem, key in sorted(zip(stems, keys, strict=True), key=lambda pair: pair[1]):
        least[stem] = least[key] = min(least.get(stem, key), least.get(key, key))
    return [least[key] for key in keys]


def _chosen(items: Sequence[Item], wanted: Iterable[bool]) -> list[Item]:
    return [item for item, is_wanted in zip(items, wanted, strict=True) if is_wanted]
