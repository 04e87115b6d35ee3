import struct
import subprocess
import sys
import zipfile

import jax
import numpy as np
import pytest

import pcnets
from pcnets import UsageError
from pcnets._base import limits
from tests.helpers import ROOT, TINY, Pooled, class_folders
from tests.io.test_formats import PCD, PLY, written

TOO_MANY = limits.POINTS.most + 1
CAPPED = """
import resource, sys
import pcnets
from pcnets.data import ObjectSettings, Shapes, load_splits
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for name in sys.argv[1:]:
    try:
        pcnets.read(name) if "." in name[-4:] else load_splits(Shapes, ObjectSettings(name="custom", dir=name))
    except pcnets.UsageError as error:
        print(repr(error))
"""  # noqa: E501


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and Linux's limits")
def test_what_is_too_large_is_refused_in_a_gigabyte_and_half_a_minute(tmp_path):
    ply = PLY.format("binary_little_endian", "{}") + "end_header\n"
    laz = bytearray(written(tmp_path, ".laz").read_bytes())
    struct.pack_into("<Q", laz, 247, TOO_MANY)
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (TOO_MANY, 3))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("points.npy", "")
        archive.filelist[0].file_size = 1 << 40
    class_folders(tmp_path / "one_large")
    sparse(tmp_path / "one_large/flat/train/a.csv", b"1,2,3\n", 1 << 40)
    for number in range(limits.SHAPE_CLASSES.most + 1):
        (tmp_path / f"classes/{number}").mkdir(parents=True)
        (tmp_path / f"classes/{number}/a.xyz").touch()
    size, points = 13 * TOO_MANY, "1,000,000,001 points, and 1,000,000,000 is the most"
    expected = {
        sparse(tmp_path / "a.ply", ply.format(TOO_MANY).encode(), size): points,
        sparse(tmp_path / "a.pcd", PCD.format(1, "binary", n=TOO_MANY).encode(), size): points,
        sparse(tmp_path / "a.off", f"OFF\n{TOO_MANY} 0 0\n".encode(), size): points,
        sparse(tmp_path / "a.laz", laz, size): points,
        sparse(tmp_path / "a.bin", b"", 16 * TOO_MANY): points,
        tmp_path / "a.npy": points,
        tmp_path / "a.npz": "unpacked, it has 1,099,511,627,776 bytes",
        tmp_path / "one_large": "a.csv: has 1,099,511,627,776 bytes",
        tmp_path / "classes": "5,001 classes, and 5,000 is the most",
        sparse(tmp_path / "b.ply", ply.format(10**9).encode(), size): "does not fit in memory",
    }
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *expected], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for line, message in zip(done.stdout.splitlines(), expected.values(), strict=True):
        assert message in line
    for path in tmp_path.rglob("[ab].*"):
        path.unlink()


def test_a_network_reads_a_bounded_number_of_points():
    with pytest.raises(UsageError, match=r"data\.num_points.*1048576"):
        pcnets.create_model("shapes", settings={"data.num_points": 2**20 + 1})


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator refuses by itself")
def test_a_step_that_cannot_fit_names_the_setting_and_leaves_the_folder_free(tmp_path, monkeypatch):
    options = {"data_dir": class_folders(tmp_path / "data"), "workdir": tmp_path / "run"}
    options |= {"model": Pooled(3), "epochs": 1}
    with monkeypatch.context() as patch:
        patch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 10**3}))
        with pytest.raises(UsageError, match=r"out of memory \(a step needs.*--batch_size"):
            pcnets.train(**options, settings=TINY)
    assert pcnets.train(**options, settings=TINY, seed=1).results["count"] == 9


def test_xlas_own_lack_of_memory_is_recognised():
    with pytest.raises(UsageError, match="Lower it"), limits.within_memory("Lower it."):
        jax.numpy.ones((1 << 25, 1 << 25)).block_until_ready()
