"""A folder of shapes with a table of targets, as people save such tables."""

import numpy as np
import pytest

import pcnets
from pcnets import UsageError

CORNERS = np.array([[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)], float)
FACES = [
    [0, 1, 3], [0, 3, 2], [4, 6, 7], [4, 7, 5], [0, 4, 5], [0, 5, 1],
    [2, 3, 7], [2, 7, 6], [0, 2, 6], [0, 6, 4], [1, 5, 7], [1, 7, 3],
]  # fmt: skip
DENSITY = 2700


def boxes(count):
    """Meshes with sides from 0.2 to 2 m, and their masses in kg."""
    sides = np.random.default_rng(0).uniform(0.2, 2, (count, 3))
    return [pcnets.Cloud(CORNERS * each, faces=FACES) for each in sides], DENSITY * sides.prod(1)


def box_folder(root, count):
    root.mkdir(exist_ok=True)
    meshes, masses = boxes(count)
    for number, mesh in enumerate(meshes):
        pcnets.write(root / f"box_{number}.off", mesh)
    rows = [f"box_{number}.off,{mass}" for number, mass in enumerate(masses)]
    (root / "targets.csv").write_text("\n".join(["file,mass", *rows]))
    return root


def targets_in(folder, table, encoding="utf-8"):
    for number, name in enumerate(["train/a.off", "train/b.off", "test/c.off"]):
        (folder / name).parent.mkdir(exist_ok=True)
        pcnets.write(folder / name, boxes(3)[0][number], overwrite=True)
    (folder / "targets.csv").write_bytes(table.encode(encoding))
    splits = pcnets.load_data("custom_regression", folder)
    return splits.classes, [*splits.train.labels.tolist(), *splits.test.labels.tolist()]


@pytest.mark.parametrize(
    ("table", "encoding"),
    [
        ("file,mass,höhe\ntrain/a.off,1.5,1\ntrain/b.off,2,-2\ntest/c.off,3e2,3\n", "utf-8"),
        ("name;mass;höhe;\r\nc;300;3;\r\nb;2;-2;\r\na;1,5;1;\r\n;;;\r\n", "utf-8-sig"),
        ("\tmass\thöhe\r\n.\\train\\a.off\t1.5\t1\r\nb.off\t2\t-2\r\nc.off\t300\t3", "utf-16"),
        ('"file", "mass", "höhe"\n\n"a", 1.5, 1\n"b", 2, -2\n"c", "300", 3\na,1.5,1', "utf-8"),
    ],
)
def test_every_way_of_saving_the_table_gives_the_same_targets(tmp_path, table, encoding):
    expected = ("mass", "höhe"), [[1.5, 1], [2, -2], [300, 3]]
    assert targets_in(tmp_path, table, encoding) == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "must begin with a header"),
        ("a,1\nb,2\nc,3", "must begin with a header"),
        ("file,mass,mass\na,1,1", "distinct names"),
        ("file,mass\na,1\nb,2,5\nc,3", "line 3 has 2 targets"),
        ('file,mass\na,1\n"b,2\nc,3', "line 4 cannot be read"),
        ("file,mass\na,1\nb,2\nc,3\na.off,4", "line 5 gives a.off other targets"),
        ("file,mass\na,1\nb,2\nd,3", r"(?s)line 4 names d.*no line names test/c\.off"),
    ],
)
def test_a_table_that_cannot_be_used_is_named_with_the_cause(tmp_path, table, message):
    with pytest.raises(UsageError, match=rf"(?s)targets\.csv: .*{message.removeprefix('(?s)')}"):
        targets_in(tmp_path, table)


@pytest.mark.parametrize("cell", ["", "2 kg", "nan"])
def test_a_cell_that_is_no_number_makes_its_file_a_bad_one(tmp_path, cell):
    with pytest.raises(UsageError, match=rf"(?s)b\.off: has '{cell}' for mass.*skip_bad_files"):
        targets_in(tmp_path, f"file,mass\na,1\nb,{cell}\nc,3")


def test_a_name_that_two_folders_have_needs_its_folder(tmp_path):
    (tmp_path / "test").mkdir()
    pcnets.write(tmp_path / "test/a.off", boxes(4)[0][3])
    with pytest.raises(UsageError, match="line 2 names a, which several folders have"):
        targets_in(tmp_path, "file,mass\na,1\nb,2\nc,3")


def test_an_edited_table_is_read_again(tmp_path):
    assert targets_in(tmp_path, "file,mass\na,1\nb,2\nc,3")[1] == [[1], [2], [3]]
    assert targets_in(tmp_path, "file,mass\na,1\nb,2\nc,4")[1] == [[1], [2], [4]]


def test_targets_in_memory_are_numbers_rows_or_named():
    meshes, masses = boxes(5)
    for targets, names in [
        (masses, ("target",)),
        (np.column_stack([masses, masses]), ("target_0", "target_1")),
        ([{"mass": mass} for mass in masses], ("mass",)),
    ]:
        splits = pcnets.load_data("custom_regression", data=(meshes, targets))
        found = np.vstack([splits.train.labels, splits.test.labels])[:, 0]
        assert splits.classes == names and sorted(found) == sorted(masses)
