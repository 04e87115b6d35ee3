"""Labelled copies in another format, and whole files through the command line."""

import shutil
from pathlib import Path

import laspy
import numpy as np
import pytest

import pcnets
from pcnets import Cloud, UsageError, cli, io
from tests.io import test_las, test_pcd, test_ply
from tests.io.helpers import assert_same_bits, labelled, predictions, saved

CORNERS = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
OBJ = "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1 4/1\n"


@pytest.mark.parametrize(
    ("name", "content", "lost"),
    [
        ("a.obj", OBJ, "materials, texture coordinates, polygons"),
        ("a.off", f"OFF\n4 1 0\n{CORNERS}3 0 1 2 255 0 0\n", "face colors"),
        ("a.off", f"OFF\n4 1 0\n{CORNERS}3 0 1 2\n", None),
        ("a.csv", "x,y,z,note\n1,2,3,tree\n", "note"),
    ],
)
def test_what_another_format_leaves_out_is_named(tmp_path, capsys, name, content, lost):
    path = saved(tmp_path, content, name)
    old, new = pcnets.read(path), pcnets.read(labelled(path, as_ply=name == "a.csv"))
    np.testing.assert_equal((new.points, new.faces), (old.points, old.faces))
    np.testing.assert_array_equal(new.labels, predictions(len(old.points))[0])
    message = f"The labelled copy of {path} is PLY, without its {lost}.\n"
    assert capsys.readouterr().err == (message if lost else "")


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
        if target.suffix != source.suffix:
            assert all(part in said for part in pcnets.read(source).omitted)
