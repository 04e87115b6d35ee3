"""Fetches a data set's files into the cache, and opens zip files."""

import contextlib
import dataclasses
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from pcnets import progress, storage
from pcnets.errors import UsageError, listed

_CONNECT_AND_READ_SECONDS = 4, 30


@dataclasses.dataclass(frozen=True)
class Download:
    """Files with their checksums, and the addresses to try for them, in order."""

    addresses: tuple[str, ...]
    checksums: Mapping[str, str]

    def fetch(self) -> Path:
        """The one file, or the folder of several."""
        folder = storage.cache_dir("downloads") / storage.digest(*self.checksums.values())
        with filelock.FileLock(f"{folder}.lock"):
            files = [self._fetch_file(name, folder) for name in self.checksums]
        return files[0] if len(files) == 1 else folder

    def _fetch_file(self, name: str, folder: Path) -> Path:
        import pooch
        import requests

        checksum, failures = self.checksums[name], []
        downloader: Any = pooch.HTTPDownloader(True, 1 << 20, timeout=_CONNECT_AND_READ_SECONDS)
        for url in (address + name for address in self.addresses):
            try:
                return Path(pooch.retrieve(url, checksum, name, folder, downloader=downloader))
            except requests.RequestException as error:
                failures.append(f"{url}: {type(error).__name__}")
            except ValueError:
                failures.append(f"{url}: the file does not have the checksum {checksum}")
        place = "it or its unpacked folder" if len(self.checksums) == 1 else "their folder"
        raise UsageError(
            f"could not download {name}:{listed(failures)}\n"
            f"Get {', '.join(self.checksums)} another way, and pass {place} as --data_dir."
        )


@contextlib.contextmanager
def as_folder(path: Path) -> Iterator[Path]:
    """A folder as it is, or a zip file unpacked for the time being."""
    if path.is_dir():
        yield path
        return
    folder = storage.cache_dir("unpacked") / storage.digest(path)
    with filelock.FileLock(f"{folder}.lock"), storage.scratch_folder(folder):
        progress.say(f"Unpacking {path}")
        try:
            with zipfile.ZipFile(path) as archive:
                archive.extractall(folder)  # Strips whatever would lead out of the folder.
        except (zipfile.BadZipFile, zlib.error) as error:
            raise UsageError(f"{path} is neither a folder nor a whole zip file: {error}") from error
        yield folder
