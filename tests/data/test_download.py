import dataclasses
import functools
import hashlib
import http.server
import shutil
import socket
import threading
import zipfile

import pytest

from pcnets import UsageError
from pcnets._base import storage
from pcnets.data import DATASETS, ObjectSettings, Shapes, load_splits
from pcnets.data.sources.download import Download, as_folder
from tests.data.test_layouts import write_hdf5


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address and checksum of an archive that is served on loopback, and an empty cache."""
    monkeypatch.setenv("PCNETS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = write_hdf5(tmp_path / "in" / "modelnet40_ply_hdf5_2048")
    shutil.make_archive(tmp_path / "set", "zip", folder.parent)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever).start()
        checksum = hashlib.md5((tmp_path / "set.zip").read_bytes()).hexdigest()
        yield f"http://127.0.0.1:{running.server_port}/", f"md5:{checksum}"
        running.shutdown()


@pytest.fixture
def refusing_address():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/"


@pytest.fixture
def download(monkeypatch):
    def load(addresses, checksum):
        origin = Download(addresses, {"set.zip": checksum})
        monkeypatch.setitem(
            DATASETS, "modelnet40", dataclasses.replace(DATASETS["modelnet40"], default=origin)
        )
        return load_splits(Shapes, ObjectSettings(name="modelnet40"))

    return load


def files_in(kind):
    return [path for path in storage.cache_dir(kind).rglob("*.*") if path.suffix != ".lock"]


def test_tries_each_address_and_then_needs_neither_them_nor_the_file(
    server, refusing_address, download
):
    address, checksum = server
    first = download([refusing_address, f"{address}gone/", address], checksum)
    assert len(first.train) == 6
    assert not files_in("unpacked")
    (archive,) = files_in("downloads")
    archive.unlink()
    assert download([refusing_address], checksum).fingerprint() == first.fingerprint()


def test_a_wrong_file_is_not_kept(server, download):
    with pytest.raises(UsageError, match="does not have the checksum"):
        download([server[0]], "md5:" + "0" * 32)
    assert not files_in("downloads")


def test_offline_it_names_the_file_and_the_flag(server, refusing_address, download):
    with pytest.raises(UsageError, match=r"(?s)set\.zip.*ConnectionError.*--data_dir"):
        download([refusing_address], server[1])


def test_several_files_come_as_a_folder(server, tmp_path):
    shutil.copy(tmp_path / "set.zip", tmp_path / "other")
    folder = Download([server[0]], {"set.zip": server[1], "other": server[1]}).fetch()
    assert sorted(path.name for path in folder.iterdir()) == ["other", "set.zip"]


@pytest.mark.parametrize("name", ["../outside.txt", "/outside.txt", "a\\..\\..\\b", "C:/outside"])
def test_an_archive_whose_paths_leave_its_folder_is_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as archive:
        archive.writestr(name, "text")
    with pytest.raises(UsageError, match="leave its folder"), as_folder(tmp_path / "odd.zip"):
        pass


def test_an_archive_that_the_disk_has_no_room_for_is_refused_at_once(tmp_path):
    with zipfile.ZipFile(tmp_path / "vast.zip", "w") as archive:
        archive.writestr("a.off", "")
        archive.filelist[0].file_size = 1 << 60
    with pytest.raises(UsageError, match="GB free"), as_folder(tmp_path / "vast.zip"):
        pass


def test_half_an_archive_is_refused(server, tmp_path):
    (tmp_path / "half.zip").write_bytes((tmp_path / "set.zip").read_bytes()[:999])
    with pytest.raises(UsageError, match=r"half\.zip is neither a folder nor a whole zip file"):
        load_splits(Shapes, ObjectSettings(name="modelnet40", dir=str(tmp_path / "half.zip")))
