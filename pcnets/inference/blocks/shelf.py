"""Keeps values until they are needed, in one file whose room is used again."""

import itertools
import pickle
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, BinaryIO

_PAGE = 1 << 16


class Shelf:
    """Lists of values by key. One open file is enough, so it needs no name that could be left."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._fresh = file, itertools.count()
        self._free: list[int] = []
        self._pages: dict[Hashable, list[list[int]]] = defaultdict(list)

    def add(self, key: Hashable, value: Any) -> None:
        """Appends a value to a key's list."""
        content, pages = memoryview(pickle.dumps(value)), []
        for start in range(0, len(content), _PAGE):
            pages.append(self._free.pop() if self._free else next(self._fresh))
            self._file.seek(pages[-1] * _PAGE)
            self._file.write(content[start : start + _PAGE])
        self._pages[key].append(pages)

    def take(self, key: Hashable) -> list[Any]:
        """Removes a key's list, and returns it."""
        values = []
        for pages in self._pages.pop(key, ()):
            # A pickle marks its own end, so the rest of its last page does no harm.
            values.append(pickle.loads(b"".join(map(self._read, pages))))
            self._free += reversed(pages)
        return values

    def _read(self, page: int) -> bytes:
        self._file.seek(page * _PAGE)
        return self._file.read(_PAGE)
