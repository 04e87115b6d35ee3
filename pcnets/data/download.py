"""Fetches and unpacks a data set's archive, once, into the cache."""

import dataclasses
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pcnets import progress, storage
from pcnets.errors import UsageError, listed

_CONNECT_AND_READ_SECONDS = 4, 30


@dataclasses.dataclass(frozen=True)
class Archive:
    """A zip file, with the checksum of the copy at each address. They are tried in order."""

    name: str
    checksums: Mapping[str, str]


def downloaded(archive: Archive) -> Path:
    """The folder with the archive's contents."""

    def build(folder: Path) -> None:
        file = _fetch(archive)
        _extract(file, folder)
        file.unlink()

    return storage.cached_folder("downloads", Path(archive.name).stem, build)


def unpacked(file: Path) -> Path:
    """The folder with the contents of a zip file of the user's own."""
    key = f"{file.stem}-{storage.digest(storage.identity(file))}"
    return storage.cached_folder("unpacked", key, lambda folder: _extract(file, folder))


def _fetch(archive: Archive) -> Path:
    import pooch
    import requests

    failures = []
    for url, checksum in archive.checksums.items():
        downloader: Any = pooch.HTTPDownloader(True, 1 << 20, timeout=_CONNECT_AND_READ_SECONDS)
        try:
            folder = storage.cache_dir("downloads")
            return Path(pooch.retrieve(url, checksum, archive.name, folder, downloader=downloader))
        except requests.RequestException as error:
            failures.append(f"{url}: {type(error).__name__}")
        except ValueError:
            failures.append(f"{url}: the file does not have the checksum {checksum}")
    raise UsageError(
        f"could not download {archive.name}:{listed(failures)}\n"
        f"Get that file another way, and pass it or its unpacked folder as --data_dir."
    )


def _extract(file: Path, folder: Path) -> None:
    progress.say(f"Unpacking {file}")
    try:
        with zipfile.ZipFile(file) as archive:
            archive.extractall(folder)  # Strips whatever would lead out of the folder.
    except (zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{file} is neither a folder nor a whole zip file: {error}") from error
