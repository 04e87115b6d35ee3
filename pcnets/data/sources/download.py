"""Fetches a data set's files into the cache, and opens zip files."""

import contextlib
import dataclasses
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import filelock

from pcnets._base import storage
from pcnets._base.errors import UsageError, listed
from pcnets._base.progress import log

_CONNECT_AND_READ_SECONDS = 4, 30


@dataclasses.dataclass(frozen=True)
class Download:
    """Files with their checksums, and the addresses to try for them, in order."""

    addresses: tuple[str, ...]
    checksums: Mapping[str, str]

    def fetch(self) -> Path:
        """Downloads what is missing. Returns the one file, or the folder of several."""
        folder = storage.cache_dir("downloads") / storage.digest(*self.checksums.values())
        with filelock.FileLock(f"{folder}.lock"), storage.naming(folder):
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
    """Yields a folder as it is, or a zip file unpacked into a temporary one."""
    if path.is_dir():
        yield path
        return
    folder = storage.cache_dir("unpacked") / storage.digest(path)
    with filelock.FileLock(f"{folder}.lock"), storage.scratch_folder(folder):
        log.info(f"Unpacking {path}")
        try:
            with zipfile.ZipFile(path) as archive, storage.naming(folder):
                _check_members(archive, folder)
                archive.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise UsageError(f"{path} is neither a folder nor a whole zip file: {error}") from error
        except RuntimeError as error:  # A password, or a compression that Python lacks.
            raise UsageError(f"cannot unpack {path} ({error}); unpack it yourself") from error
        yield folder


def _check_members(archive: zipfile.ZipFile, folder: Path) -> None:
    """Refuses an archive that is too large, or has paths that leave its folder."""
    # zipfile would move such a path, perhaps into a class or onto another file.
    places = {name: PureWindowsPath(name) for name in archive.namelist()}  # Takes either slash.
    if outside := [name for name, place in places.items() if place.anchor or ".." in place.parts]:
        raise UsageError(f"{archive.filename} has paths that leave its folder:{listed(outside)}")
    needed = sum(member.file_size for member in archive.infolist())
    if needed > (free := shutil.disk_usage(folder).free):
        raise UsageError(
            f"{archive.filename} unpacks to {needed / 1e9:,.1f} GB, and {folder.parent} has "
            f"{free / 1e9:,.1f} GB free. Make room, or set PCNETS_CACHE to another folder."
        )
