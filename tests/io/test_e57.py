import sys

import laspy
import numpy as np
import pytest
import trimesh

import pcnets
from pcnets import UsageError
from tests.io.helpers import labelled, predictions, saved

pye57 = pytest.importorskip("pye57")
libe57 = pye57.libe57


def write_scans(path, *scans):
    """Each scan is its fields, and further numbers by their paths in the scan's node."""
    with pye57.E57(str(path), "w") as e57:
        file = e57.image_file
        file.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")
        for fields, numbers in scans:
            arrays = {
                name: np.array(values, "q" if isinstance(values[0], int) else "d")
                for name, values in fields.items()
            }
            scan, prototype = libe57.StructureNode(file), libe57.StructureNode(file)
            for name, values in arrays.items():
                is_integer = values.dtype.kind == "i"
                bounds = (0, 0, int(values.max())) if is_integer else ()
                prototype.set(
                    name, (libe57.IntegerNode if is_integer else libe57.FloatNode)(file, *bounds)
                )
            vector = libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True))
            scan.set("points", vector)
            for name, value in numbers.items():
                parent, (*above, leaf) = scan, name.split("/")
                for part in above:
                    if not parent.isDefined(part):
                        parent.set(part, libe57.StructureNode(file))
                    parent = parent[part]
                parent.set(leaf, libe57.FloatNode(file, value))
            e57.data3d.append(scan)
            buffers = libe57.VectorSourceDestBuffer()
            for name, values in arrays.items():
                buffers.append(libe57.SourceDestBuffer(file, name, values, len(values), True, True))
            writer = vector.writer(buffers)
            writer.write(len(values))
            writer.close()
    return path


def cartesian(points):
    return dict(zip(("cartesianX", "cartesianY", "cartesianZ"), np.transpose(points), strict=True))


@pytest.fixture
def survey(tmp_path):
    """Two scans that pye57 wrote, with their poses and some invalid points."""
    rng = np.random.default_rng(0)
    with pye57.E57(str(tmp_path / "a.e57"), "w") as e57:
        for translation in ([612e3, 54e5, 350], [612_020, 54e5, 351]):
            fields = cartesian(rng.normal(size=(30, 3)) * 9) | {
                "intensity": rng.random(30, np.float32),
                "cartesianInvalidState": np.int8([0, 0, 2, 0, 1] * 6),
                **{f"color{name}": rng.integers(0, 256, 30) for name in ("Red", "Green", "Blue")},
            }
            rotation = trimesh.transformations.random_quaternion(rng.random(3))
            e57.write_scan_raw(fields, rotation=rotation, translation=np.array(translation))
    with pye57.E57(str(tmp_path / "a.e57")) as e57:
        scans = [e57.read_scan(number, intensity=True, colors=True) for number in range(2)]
    return tmp_path / "a.e57", {name: np.concatenate([s[name] for s in scans]) for name in scans[0]}


def test_all_scans_are_one_cloud_in_the_common_frame(survey):
    path, expected = survey
    cloud = pcnets.read(path)
    is_valid = np.isfinite(cloud.points).all(axis=1)
    assert is_valid.tolist() == [True, True, False, True, False] * 12
    assert cloud.fields["scan"].tolist() == [0] * 30 + [1] * 30
    for name, values in cartesian(cloud.points[is_valid]).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-8, rtol=0)
    np.testing.assert_array_equal(cloud.fields["intensity"][is_valid], expected["intensity"])
    np.testing.assert_allclose(cloud.colors[is_valid, 1] * 255, expected["colorGreen"], atol=1e-4)


def test_labels_come_back_as_laz_with_every_row(survey, capsys):
    path, expected = survey
    labels = np.where(np.isfinite(pcnets.read(path).points[:, 0]), predictions(60)[0], -1)
    new = laspy.read(target := labelled(path, labels=labels))
    is_valid = np.asarray(new.withheld) == 0
    assert target.suffix == ".laz" and new.header.are_points_compressed
    np.testing.assert_array_equal(is_valid, labels > 0)
    np.testing.assert_array_equal(new.classification, np.maximum(labels, 0))
    np.testing.assert_array_equal(
        [new.scan, new.confidence], [np.arange(60) // 30, predictions(60)[1]]
    )
    for name, values in cartesian(new.xyz[is_valid]).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-7, rtol=0)
    np.testing.assert_array_equal(new.original_intensity[is_valid], expected["intensity"])
    np.testing.assert_allclose(new.intensity[is_valid] / 65535, expected["intensity"], atol=1e-5)
    np.testing.assert_array_equal(new.red[is_valid] / 257, expected["colorRed"])
    assert "without its scanner poses" in capsys.readouterr().err


def test_spherical_coordinates_and_fields_that_only_one_scan_has(tmp_path):
    spherical = {
        "sphericalRange": [2.0, 3.0, 1.0],
        "sphericalAzimuth": [np.pi / 2, 0.0, 0.0],
        "sphericalElevation": [0.0, np.pi / 2, 0.0],
        "sphericalInvalidState": [0, 0, 1],
        **{f"color{name}": [4095, 819, 0] for name in ("Red", "Green", "Blue")},
        "isColorInvalid": [0, 0, 1],
        "rowIndex": [70_000, 1, 2],
    }
    normals = {"nor:normalX": [1.0], "nor:normalY": [0.0], "nor:normalZ": [0.0]}
    pose = {"pose/rotation/z": 0.5**0.5, "pose/rotation/w": 0.5**0.5, "pose/translation/x": 10.0}
    limits = {f"colorLimits/color{name}Maximum": 4095.0 for name in ("Red", "Green", "Blue")}
    path = write_scans(
        tmp_path / "a.e57",
        (spherical, limits),
        (cartesian([[1.0, 0.0, 0.0]]) | normals | {"timeStamp": [1e9 + 0.001]}, pose),
    )
    cloud, nothing = pcnets.read(path), [np.nan] * 3
    np.testing.assert_allclose(cloud.points, [[0, 2, 0], [0, 0, 3], nothing, [10, 1, 0]], atol=1e-9)
    np.testing.assert_allclose(cloud.colors[:, 0], [1, 0.2, np.nan, np.nan])
    np.testing.assert_allclose(cloud.normals, [*[nothing] * 3, [0, 1, 0]], atol=1e-9)
    new = laspy.read(labelled(path))
    assert (new.rowIndex[0], new.timeStamp[3], new.red[1]) == (70_000, 1e9 + 0.001, 13107)


def test_a_damaged_file_is_refused_and_stays(survey):
    content = survey[0].read_bytes()
    for damaged in content[:-1024], content[:99] + b"damage" + content[105:]:
        with pytest.raises(UsageError, match=r"b\.e57: is damaged"):
            pcnets.read(path := saved(survey[0].parent, damaged, "b.e57"))
        assert path.read_bytes() == damaged


def test_without_pye57_the_message_names_the_extra(survey, monkeypatch):
    monkeypatch.setitem(sys.modules, "pye57.libe57", None)
    with pytest.raises(UsageError, match=r"pcnets\[e57\]"):
        pcnets.read(survey[0])
