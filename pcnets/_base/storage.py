"""Where caches live, and how a file or folder appears whole or not at all."""

import atexit
import contextlib
import functools
import hashlib
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import numpy as np
import platformdirs

from pcnets._base.errors import UsageError, first_line
from pcnets._base.progress import log

_unwritable: set[Path] = set()


def cache_dir(kind: str) -> Path:
    """Returns the folder of one kind of cache, or a temporary one if that cannot be written."""
    if folder := lasting_cache_dir(kind):
        return folder
    try:
        folder = Path(_temporary_cache(_cache_root()).name, kind)
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make a cache ({error}); set PCNETS_CACHE to a folder") from error
    return folder


def lasting_cache_dir(kind: str) -> Path | None:
    """Returns the folder of one kind of cache, or None if it cannot be written.

    It is private, because some of it is code.
    """
    folder = _cache_root() / kind
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()  # Permissions do not tell of every refusal.
    except OSError as error:
        warn_not_cached(error)
        return None
    return folder


def warn_not_cached(error: OSError) -> None:
    """Logs that the cache cannot be written, unless that has been said."""
    if (root := _cache_root()) not in _unwritable:
        _unwritable.add(root)
        log.warning(
            f"Cannot write to the cache {root} ({error.strerror or error}), so each run compiles "
            "and reads its data anew. Set PCNETS_CACHE to another folder."
        )


def _cache_root() -> Path:
    root = os.environ.get("PCNETS_CACHE") or platformdirs.user_cache_dir("pcnets")
    return Path(root).expanduser().absolute()


@functools.cache
def _temporary_cache(root: Path) -> tempfile.TemporaryDirectory[str]:
    """Returns what stands in for a cache until the process ends."""
    folder = tempfile.TemporaryDirectory(prefix="pcnets-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


def cached_folder(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """Returns a cache entry, which `build` fills once however many processes ask at a time."""
    folder = cache_dir(kind) / key
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            with scratch_folder(Path(f"{folder}.partial")) as partial:
                with naming(folder.parent):
                    build(partial)
                partial.rename(folder)
    return folder


def discard(folder: Path) -> None:
    """Removes a cache entry whole, or leaves it whole if a file in it is in use on Windows."""
    with (
        contextlib.suppress(OSError),
        filelock.FileLock(f"{folder}.lock"),
        scratch_folder(Path(f"{folder}.partial")) as partial,
    ):
        folder.rename(partial / "discarded")


def cached_json(kind: str, key: str, compute: Callable[[], Any]) -> Any:
    """Returns a small value from the cache, and computes it only if it is not there."""
    folder = cached_folder(kind, key, lambda new: write_json(new / "value.json", compute()))
    try:
        return json.loads((folder / "value.json").read_text())
    except (FileNotFoundError, ValueError) as error:
        raise damaged(folder) from error


@contextlib.contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder, and removes it afterwards. The caller must lock its name."""
    shutil.rmtree(path, ignore_errors=True)  # Left by a process that was killed.
    path.mkdir()
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def nameless_file() -> BinaryIO:
    """Returns an empty file in the cache, which the system removes however the process ends."""
    return tempfile.TemporaryFile(dir=cache_dir("scratch"))


def damaged(folder: Path) -> UsageError:
    """Returns the error for a cache that cannot be read."""
    return UsageError(f"the cache {folder} is damaged; delete it to have it rebuilt")


def identity(path: Path) -> tuple[str, int, int, int]:
    """Returns a cache key that changes whenever a file does, even if its date is restored."""
    status = path.stat()
    return str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest(*values: object) -> str:
    """Returns a short hash of values whose `repr` is the same in every process."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def checksum(arrays: Iterable[Any], facts: Any) -> int:
    """Returns a CRC of arrays and the JSON beside them, whose formats would not show damage."""
    crc = zlib.crc32(json.dumps(facts, sort_keys=True).encode())
    for array in arrays:
        crc = zlib.crc32(np.ascontiguousarray(array).data, crc)
    return crc


def content_digest(path: Path) -> str:
    """Returns a short hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextlib.contextmanager
def whole_file(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Yields a file that replaces `path` in one step, so that no reader or crash sees a part of it.

    Until then it lies beside `path`, or in the folder `scratch` on the same disk.
    """
    partial = (scratch or path.parent) / f".{digest(path.name, os.getpid())}.partial"
    try:
        with naming(path), partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Removes what a killed `whole_file` left. The caller must hold the folder's lock."""
    for path in folder.glob(f".{'[0-9a-f]' * 16}.partial"):
        path.unlink(missing_ok=True)


def free_path(out: str | os.PathLike[str], overwrite: bool, source: Path | None) -> Path:
    """Checks that an output would replace neither its `source` nor a file, and makes its folder."""
    path = Path(out).expanduser()
    if path.is_dir():
        raise UsageError(f"--out is the file to write, and not a folder such as {path}")
    if source and source.resolve() == path.resolve():
        raise UsageError(f"that would replace the input {path}; choose another --out")
    if path.exists() and not overwrite:
        raise UsageError(f"{path} exists; choose another --out, or add --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def write_json(path: Path, *values: Any) -> None:
    """Writes each value as a line of JSON."""
    write_whole(path, "".join(f"{json.dumps(value)}\n" for value in values).encode())


def read_json[Value](path: Path, kind: type[Value]) -> Value | None:
    """Returns a JSON file's value, checked against a type, or None if there is no such file."""
    return _parsed(path.read_bytes(), kind, path) if path.exists() else None


def read_json_lines[Value](path: Path, kind: type[Value]) -> list[Value]:
    """Returns the value on each line of a file, checked against a type."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    return [_parsed(line, kind, path) for line in lines]


def _parsed[Value](content: bytes, kind: type[Value], path: Path) -> Value:
    import pydantic

    try:
        return pydantic.TypeAdapter(kind).validate_python(json.loads(content))
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {first_line(error)}") from error


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds a path to system errors that have none, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise
