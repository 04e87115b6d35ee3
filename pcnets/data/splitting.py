"""Divides a user's files where their folder does not."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence

from pcnets import progress
from pcnets.data.source import Item, Source, contents
from pcnets.errors import UsageError


def held_out(source: Source, split: str, share: float) -> Source:
    """Moves a share of each class from training to `split`. Tiny classes stay in training.

    Files are drawn by the hash of their bytes, so copies stay together and names do not matter.
    """
    items = source.files.get("train", [])
    keys, by_class = contents(items), {}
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
    progress.say(f"Held out {len(files[split]):,} of {len(items):,} files as the {split} split.")
    return dataclasses.replace(source, files={**source.files, **files})


def unseen(source: Source, trained_on: Collection[str]) -> Source:
    """Makes a test split of the files that a model has not been trained on."""
    items = source.files.get("train", [])
    test = _chosen(items, (key not in trained_on for key in contents(items)))
    if len(test) < len(items):
        progress.say(f"Left out {len(items) - len(test):,} files that the model was trained on.")
    return dataclasses.replace(source, files={"test": test})


def _chosen(items: Sequence[Item], wanted: Iterable[bool]) -> list[Item]:
    return [item for item, is_wanted in zip(items, wanted, strict=True) if is_wanted]
