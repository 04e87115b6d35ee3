"""Labelled copies in another format, and whole files through the command line."""

import re
import shutil
from pathlib import Path

import laspy
import numpy as np
import pytest
import trimesh

import pcnets
from pcnets import Cloud, UsageError, cli, io
from tests.io import test_las, test_pcd, test_ply
from tests.io.helpers import assert_same_bits, labelled, predictions, saved

CORNERS = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
OBJ = re.sub("(?m)^(?=.)", "v ", CORNERS)


@pytest.mark.parametrize(
    ("name", "content", "lost"),
    [
        ("a.obj", OBJ + "l 1 2\nvt a b\nf 1/1 2/1 3/1", "lines, texture coordinates"),
        ("a.off", f"OFF\n4 1 0\n{CORNERS}3 0 1 2 red\n", "face colors"),
        ("a.off", f"OFF\n4 1 0\n{CORNERS}3 0 1 2\n", None),
        ("a.glb", trimesh.creation.box().export(file_type="glb", include_normals=True), "normals"),
        ("a.csv", "x,y,z,note\n1,2,3,tree\n", "note"),
    ],
    ids=lambda value: str(value)[:5],
)
def test_what_another_format_leaves_out_is_named(tmp_path, capsys, name, content, lost):
    path = saved(tmp_path, content, name)
    old, new = pcnets.read(path), pcnets.read(labelled(path, as_ply=name == "a.csv"))
    np.testing.assert_equal((new.points, new.faces), (old.points, old.faces))
    np.testing.assert_array_equal(new.labels, predictions(len(old.points))[0])
    message = f"The labelled copy of {path} is PLY, without its {lost}.\n"
    assert capsys.readouterr().err == (message if lost else "")


def faces_by_trimesh(path):
    """Each face property of a PLY file. A list comes with its length, which is dropped."""
    mesh = trimesh.load_mesh(path, process=False, fix_texture=False, skip_materials=True)
    rows = mesh.metadata["_ply_raw"]["face"]["data"]
    return {
        name: rows[name]["f1"] if rows[name].dtype.names else rows[name]
        for name in rows.dtype.names
    }


def test_the_ply_from_an_obj_has_its_textures_normals_and_groups(tmp_path, capsys):
    content = f"mtllib my house.mtl\n{OBJ}vt 0 0\nvt 0.5 0\nvt 0.5 0.25 0\nvt 0 0.25\nvn 0 0 0.1\n"
    content += "f 4 3 1\ng roof\nusemtl tile\nf 1/1/1 2/2/-1 -2/-2/1 4/4/1\n"
    target = labelled(saved(tmp_path, content, "a.obj"))
    faces, points = faces_by_trimesh(target), pcnets.read(target).points
    np.testing.assert_array_equal(faces["vertex_indices"], pcnets.read(tmp_path / "a.obj").faces)
    expected = points[faces["vertex_indices"][1:], :2] * [0.5, 0.25]
    np.testing.assert_array_equal(faces["texcoord"], [[np.nan] * 6, *expected.reshape(2, 6)])
    assert faces["normals"][1:].tolist() == [[0, 0, 0.1] * 3] * 2
    assert (faces["polygon"].tolist(), faces["material"].tolist()) == ([0, 1, 1], [-1, 0, 0])
    header = b"comment mtllib my house.mtl\ncomment group 0 roof\ncomment material 0 tile\n"
    assert header in target.read_bytes() and not capsys.readouterr().err


def test_the_ply_from_an_off_or_stl_has_its_face_colors(tmp_path, capsys):
    off = saved(tmp_path, f"OFF\n4 2 0\n{CORNERS}4 0 1 2 3 255 9 0\n3 2 1 0 0 7 0\n", "a.off")
    faces = faces_by_trimesh(labelled(off))
    assert (faces["original_green"].tolist(), faces["polygon"].tolist()) == ([9, 9, 7], [0, 0, 1])
    stl = saved(tmp_path, bytes(80) + b"\1\0\0\0" + bytes(48) + b"\x1f\x80", "a.stl")
    assert faces_by_trimesh(labelled(stl))["attribute"].tolist() == [0x801F]
    assert not capsys.readouterr().err


def test_a_ply_from_las_or_pcd_has_every_field_and_names_the_header(tmp_path, capsys):
    rng = np.random.default_rng(0)
    las = test_las.written(tmp_path, test_las.random_data(rng, 9, extra=0), ".las")
    pcd = test_pcd.written(tmp_path, test_pcd.random_fields(rng, most_values=1), "binary")
    for path, lost in (las, "LAS header records"), (pcd, "HEIGHT, VIEWPOINT"):
        old, new = pcnets.read(path), pcnets.read(labelled(path, as_ply=True))
        for before, after in zip(old.fields.values(), new.fields.values(), strict=False):
            assert_same_bits(after, before)
        assert lost in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".npy", ".csv"])
def test_a_file_that_changed_after_it_was_read_is_refused(tmp_path, suffix):
    path, options = tmp_path / f"a{suffix}", {"colors": None, "as_ply": False, "columns": None}
    pcnets.write(path, np.ones((3, 3)))
    cloud = pcnets.read(path)
    pcnets.write(path, np.ones((4, 3)), overwrite=True)
    with (tmp_path / "out").open("wb") as file, pytest.raises(UsageError, match="changed after"):
        io.write_labelled(file, path, cloud, *predictions(3), **options)


def predict(source, out):
    return cli.main(
        ["predict", "--model=shapenet_part_lite", "--category=Bag", f"--out={out}", str(source)]
    )


def assert_nothing_is_lost(source, target):
    """The points, faces and fields read the same, and a LAS file's records do too."""
    old, new = pcnets.read(source), pcnets.read(target)
    np.testing.assert_equal((new.points, new.faces), (old.points, old.faces))
    if io.formats.is_table(source):  # It may have no names for its columns.
        lines = zip(*(path.read_bytes().splitlines() for path in (source, target)), strict=True)
        assert all(after.startswith(before.rstrip()) for before, after in lines)
        assert len(new.fields) == len(old.fields) + 2
        return
    for name, values in old.fields.items():
        assert_same_bits(new.fields.get(f"original_{name}", new.fields[name]), values)
    assert 0 < new.fields["confidence"].max() <= 1
    if source.suffix == target.suffix:
        assert new.omitted == old.omitted
    if source.suffix in (".las", ".laz"):
        test_las.assert_only_labels_are_new(source, target)


@pytest.mark.slow
def test_predict_adds_fields_to_the_users_own_files(tmp_path):
    rng, folder = np.random.default_rng(1), tmp_path / "in"
    folder.mkdir()
    elements = test_ply.random_elements(rng, 9, has_vertex_lists=False)
    saved(folder, test_ply.encoded(elements, "binary_big_endian", "\n"), "a.ply")
    test_pcd.written(folder, test_pcd.random_fields(rng, most_values=3), "binary_compressed")
    pcnets.write(folder / "a.laz", Cloud(rng.random((50, 3)), {"stamp": np.arange(50) + 2**60}))
    assert predict(folder, tmp_path / "out") == 0
    for path in folder.iterdir():
        assert_nothing_is_lost(path, tmp_path / "out" / path.name)
    assert set(laspy.read(tmp_path / "out/a.laz").classification) <= {4, 5}


@pytest.mark.slow
def test_real_files_lose_nothing_through_predict(real_data, tmp_path, capsys):
    paths = [path for path in real_data("formats").glob("*/*") if path.stem != "LICENSE"]
    assert len(paths) == 52
    for number, path in enumerate(paths):
        source = Path(shutil.copy(path, tmp_path / f"{number}{path.suffix}"))
        status, out = predict(source, tmp_path / "out"), tmp_path / "out"
        said = capsys.readouterr().err
        assert status == 0, said
        target = out / io.labelled_name(source, as_ply=False).name
        assert_nothing_is_lost(source, target)
        assert ("without its" in said) == (source.suffix == ".glb"), said
