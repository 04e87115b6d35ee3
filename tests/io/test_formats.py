import re
import struct

import laspy
import numpy as np
import pytest
import trimesh

import pcnets
from pcnets import Cloud, UsageError
from pcnets.io import FORMATS
from tests import surveys
from tests.io.helpers import NUMBERS, assert_same_bits, labelled, random_bits, saved

RNG = np.random.default_rng(0)
POINTS = RNG.integers(-50, 50, (90, 3)) / 4
FIELDS = {
    **dict(zip(("red", "green", "blue"), RNG.integers(0, 256, (3, 90), np.uint8), strict=True)),
    "intensity": RNG.integers(0, 999, 90).astype(np.uint16),
    "label": RNG.integers(-5, 70_000, 90),
}
MESH = Cloud(POINTS, FIELDS, np.arange(90).reshape(30, 3))
PLY = (
    "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n"
)
FACES = "element face {}\nproperty list uchar int vertex_indices\nend_header\n"
PCD = "VERSION .7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 {}\nWIDTH {n}\nHEIGHT 1\nPOINTS {n}\nDATA {}\n"  # noqa: E501
WRITTEN = [suffix for suffix, each in FORMATS.items() if each.write]


def written(folder, suffix, cloud=MESH):
    pcnets.write(folder / f"cloud{suffix}", cloud)
    return folder / f"cloud{suffix}"


@pytest.mark.parametrize("suffix", WRITTEN)
def test_what_is_written_reads_back(tmp_path, suffix, capsys):
    cloud = pcnets.read(written(tmp_path, suffix.upper()))
    np.testing.assert_allclose(cloud.points, POINTS, atol=1e-6)
    if suffix in (".ply", ".off", ".obj", ".stl", ".glb", ".npz"):
        np.testing.assert_array_equal(cloud.faces, MESH.faces)
    if "label" in cloud.fields:
        np.testing.assert_array_equal(cloud.fields["label"], FIELDS["label"])
        np.testing.assert_allclose(cloud.colors, MESH.colors, atol=1e-6)
    else:
        assert suffix == ".npy" or "cannot hold" in capsys.readouterr().err
    with pytest.raises(UsageError, match="overwrite=True"):
        written(tmp_path, suffix.upper())


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".laz", ".csv", ".npy", ".npz", ".obj"])
def test_map_coordinates_survive(tmp_path, suffix):
    points = POINTS / 25 + surveys.CORNER
    read = pcnets.read(written(tmp_path, suffix, Cloud(points, faces=MESH.faces)))
    np.testing.assert_allclose(read.points, points, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("name", "head"),
    [("a.ply", PLY.format("ascii", 1) + "end_header\n"), ("a.pcd", PCD.format(1, "ascii", n=1))],
)
def test_text_keeps_more_digits_than_its_stated_type(tmp_path, name, head):
    path = saved(tmp_path, f"{head}5400000.1  2\t3 \n".replace("\n", "\r\n"), name)
    assert pcnets.read(path).points.tolist() == [[5400000.1, 2, 3]]


def test_a_binary_ply_of_mixed_polygons(tmp_path):
    corners = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], ">f4")
    body = corners.tobytes() + struct.pack(">B3iB4i", 3, 0, 1, 2, 4, 0, 1, 2, 3)
    content = (PLY.format("binary_big_endian", 4) + FACES.format(2)).encode() + body
    mesh = pcnets.read(saved(tmp_path, content, "a.ply"))
    assert trimesh.Trimesh(mesh.points, mesh.faces).area == 1.5


@pytest.mark.parametrize(
    "suffix", [".ply", ".pcd", ".las", ".laz", ".off", ".stl", ".glb", ".npy", ".npz", ".bin"]
)
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.95])
def test_a_file_that_is_cut_short_is_named(tmp_path, suffix, kept):
    content = written(tmp_path, suffix).read_bytes()
    with pytest.raises(UsageError, match=f"cut{suffix}: "):
        pcnets.read(
            saved(tmp_path, content[: int(len(content) * kept) | (kept > 0)], f"cut{suffix}")
        )


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "content",
    [b"<html><body>Not found</body></html>\n" * 9, RNG.bytes(4800)],
    ids=["html", "noise"],
)
def test_a_file_of_another_type_is_named(tmp_path, suffix, content):
    with pytest.raises(UsageError, match=f"wrong{suffix}: "):
        pcnets.read(saved(tmp_path, content, f"wrong{suffix}"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ply", PLY.format("ascii", 10**30) + "end_header\n1 2 3\n"),
        ("a.ply", PLY.format("binary_little_endian", 10**12) + "end_header\n123456789012"),
        ("a.ply", PLY.format("binary_little_endian", 1) + FACES.format(10**12) + "1" * 25),
        ("a.pcd", PCD.format(1, "ascii", n=10**12) + "1 2 3\n"),
        ("a.pcd", PCD.format(1, "binary", n=10**12) + "123456789012"),
        ("a.pcd", PCD.format(10**10, "binary", n=1) + "123456789012"),
        ("a.off", f"OFF\n{10**15} 0 0\n1 2 3\n"),
        ("a.pts", f"{10**15}\n1 2 3\n"),
        ("a.stl", bytes(80) + struct.pack("<I", 2**32 - 1) + bytes(50)),
    ],
    ids=lambda value: str(value)[:5],
)
def test_an_absurd_count_is_refused(tmp_path, name, content):
    with pytest.raises(UsageError, match=f"{name}: .*(header|claims)"):
        pcnets.read(saved(tmp_path, content, name))


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("offset", [96, 100, 243, 247])
def test_an_absurd_count_in_a_las_header_is_refused(tmp_path, suffix, offset):
    content = bytearray(written(tmp_path, suffix).read_bytes())
    content[offset : offset + 4] = b"\xff" * 4
    with pytest.raises(UsageError, match=f"a{suffix}: "):
        pcnets.read(saved(tmp_path, bytes(content), f"a{suffix}"))


def test_no_pickle_is_run(tmp_path):
    np.savez(tmp_path / "a.npz", points=POINTS, extra=np.array([{}]))
    with pytest.raises(UsageError, match=r"a\.npz.*pickle"):
        pcnets.read(tmp_path / "a.npz")


@pytest.mark.parametrize("width", [3, 4, 5, 6])
@pytest.mark.parametrize("signs", [1, -1])
def test_the_width_of_a_bare_lidar_file(tmp_path, width, signs):
    table = np.hstack([RNG.normal(size=(600, 3)) * 9, signs * RNG.random((600, 3))]).astype(
        np.float32
    )
    table[:, :width].tofile(tmp_path / "a.bin")
    np.testing.assert_array_equal(pcnets.read(tmp_path / "a.bin").points, table[:, :3])


def test_a_bare_file_whose_columns_look_alike_must_be_named_and_may_lack_its_labels(tmp_path):
    RNG.random((600, 4), np.float32).tofile(tmp_path / "a.bin")
    with pytest.raises(UsageError, match="--columns"):
        pcnets.read(tmp_path / "a.bin")
    assert len(pcnets.read(tmp_path / "a.bin", columns="x,y,z,intensity,label").points) == 600


@pytest.mark.parametrize("seed", range(10))
def test_a_small_bare_file_is_read_only_if_its_values_tell_its_width(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "a.bin"
    rng.normal(size=(20, 3)).astype("f4").tofile(path)
    with pytest.raises(UsageError, match=r"how many columns.*--columns"):
        pcnets.read(path)
    assert len(pcnets.read(path, columns="x,y,z").points) == 20
    (rng.normal(size=(20, 3)) + np.array([0, 0, 50])).astype("f4").tofile(path)
    assert len(pcnets.read(path).points) == 20
    np.hstack([rng.normal(size=(15, 3)) * 9, rng.random((15, 1))]).astype("f4").tofile(path)
    assert len(pcnets.read(path).points) == 15


@pytest.mark.parametrize("suffix", WRITTEN)
@pytest.mark.parametrize("fields", [{}, {"depth": POINTS[:, 2]}], ids=["bare", "with a field"])
def test_a_2d_cloud_comes_back_the_same_or_is_refused(tmp_path, suffix, fields):
    flat = Cloud(POINTS[:, :2], fields)
    if suffix in (".las", ".laz", ".off", ".obj", ".stl", ".glb", ".bin"):
        with pytest.raises(UsageError, match=r"two coordinates; write one of \.ply"):
            written(tmp_path, suffix, flat)
        return
    cloud = pcnets.read(written(tmp_path, suffix, flat))
    np.testing.assert_equal((cloud.points, cloud.fields), (flat.points, flat.fields))


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".laz", ".npy", ".npz", ".csv"])
def test_fields_of_every_type_keep_their_values(tmp_path, suffix):
    rng = np.random.default_rng(0)
    fields = {f"as_{dtype}": random_bits(rng, dtype, 90) for dtype in NUMBERS}
    path = written(tmp_path, suffix, Cloud(POINTS, fields))
    for cloud in pcnets.read(path), pcnets.read(labelled(path)):
        for name, values in fields.items():
            if suffix == ".csv":
                with np.errstate(invalid="ignore"):
                    np.testing.assert_array_equal(cloud.fields[name].astype(values.dtype), values)
            else:
                assert_same_bits(cloud.fields[name], values)


def test_what_a_new_file_leaves_out_is_named(tmp_path, capsys):
    np.savez(tmp_path / "a.npz", points=POINTS, faces=MESH.faces, pose=np.eye(4), id=["a"] * 90)
    written(tmp_path, ".pcd", pcnets.read(tmp_path / "a.npz"))
    assert "cloud.pcd cannot hold id, faces, pose." in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".bin", ".stl", ".glb"])
def test_float32_formats_refuse_map_coordinates(tmp_path, suffix):
    with pytest.raises(UsageError, match="would blur"):
        written(tmp_path, suffix, Cloud(POINTS / 7 + surveys.CORNER, faces=MESH.faces))
    assert not list(tmp_path.iterdir())


def test_las_takes_its_own_fields_by_any_spelling_and_makes_room_for_new_ones(tmp_path):
    ones = np.ones(90, np.uint8)
    cloud = pcnets.read(
        written(tmp_path, ".las", Cloud(POINTS, {"ReturnNumber": ones, "confidence": ones}))
    )
    again = pcnets.read(written(tmp_path, ".laz", cloud.with_fields({"confidence": ones / 2})))
    assert [
        again.fields[name][0] for name in ("return_number", "original_confidence", "confidence")
    ] == [1, 1, 0.5]


@pytest.mark.parametrize(
    "fields", [{"rgb": [[255, 0, 0]]}, {"colors": [[1.0000001, 0, 0]]}, {"rgba": [0xFFFF0000]}]
)
def test_red_in_every_form(fields):
    np.testing.assert_allclose(Cloud([[0, 0, 0]], fields).colors, [[1, 0, 0]], atol=1e-6)


def by_another_library(path, scratch):
    """A real file's points."""
    content = path.read_bytes()
    match path.suffix:
        case ".las" | ".laz":
            return laspy.read(path).xyz
        case ".pcd":
            import pypcd4

            path = saved(scratch, content.replace(b"VERSION .5", b"VERSION .7"), "a.pcd")
            table = pypcd4.PointCloud.from_path(path)
            return table.numpy(table.fields[:3])
        case ".bin":
            return np.fromfile(path, "<f4").reshape(-1, 3 if path.stem == "diamond" else 4)[:, :3]
        case ".txt" | ".xyz" | ".pts":
            return np.loadtxt(content.replace(b",", b" ").splitlines()[path.suffix != ".xyz" :])[
                :, :3
            ]
        case ".obj":
            return np.array(re.findall(rb"(?m)^v +(\S+) +(\S+) +(\S+)", content), float)
        case ".stl" if b"endsolid" in content.lower():
            return np.array(re.findall(rb"(?i)vertex\s+(\S+)\s+(\S+)\s+(\S+)", content), float)
    if path.stem.startswith("platonic"):  # trimesh reads only the text edition.
        path = path.with_stem("platonic_shelf_ascii")
    scene = trimesh.load_scene(path, process=False, fix_texture=False, skip_materials=True)
    return np.vstack([part.vertices for part in scene.dump()])


def test_real_files_have_the_points_that_other_libraries_find(real_data, tmp_path):
    paths = [*real_data("formats").glob("*/*"), *real_data("scans").iterdir()]
    paths = [path for path in paths if path.stem != "LICENSE"]
    assert len(paths) == 54
    for path in paths:
        expected = by_another_library(path, tmp_path)
        np.testing.assert_allclose(
            pcnets.read(path).points, expected, 1e-6, 1e-9, err_msg=path.name
        )


def test_real_las_files_are_written_again_whole(real_data, tmp_path):
    for path in real_data("formats").glob("*/*.la?"):
        pcnets.write(tmp_path / path.name, pcnets.read(path))
        old, new = laspy.read(path), laspy.read(tmp_path / path.name)
        assert new.points.array.tobytes() == old.points.array.tobytes(), path.name
        assert (new.header.version, len(new.vlrs), len(new.evlrs or ())) == (
            old.header.version,
            len(old.vlrs),
            len(old.evlrs or ()),
        )
