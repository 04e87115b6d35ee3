import json
import struct

import numpy as np
import pytest
import trimesh

from pcnets import UsageError, io
from pcnets.data.objects.shape import preprocess
from tests.data.test_layouts import load
from tests.io.helpers import saved

TRIANGLE = "0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"
FACET = "facet\nouter loop\n vertex 0 0 0\n vertex 1 0 0\n vertex 0 1 0\nendloop\nendfacet\n"
# A floor of area 1/2, a face without area, and a wall of area 3/2.
CORNERS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 3], [9, 9, 9]], float)
FACES = np.array([[0, 1, 2], [0, 0, 4], [0, 2, 3]])


def read(folder, name, content):
    return io.read(saved(folder, content, name))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("fused.off", f"OFF3 1 0\n{TRIANGLE}"),
        ("windows.OFF", f"\ufeffOFF\n# 9 9\n\n3 1 0\n{TRIANGLE}".replace("\n", "\r\n")),
        ("latin.obj", b"# mod\xe8le\nmtllib gone.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"),
        ("marked.obj", "\ufeffv 0 0 0\nv 1 0 0\nv 0 1 0\nf -3 -2 -1"),
        ("textured.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvn 0 0 1\nf 1/1/1 2/1/1 3/1/1\n"),
        ("path.obj", "# C:\\models\\\nv 0 0 0 # \\\nv 1 0 0\ng a\\\nv 0 1 0\nf 1 2 \\\r\n3\n"),
        (
            "small.stl",
            b"solid vertex ".ljust(80) + struct.pack("<I12fH", 1, *[0] * 6, 1, 0, 0, 0, 1, 0, 0),
        ),
        ("text.stl", f"solid vertex 1\n{FACET}endsolid vertex 1\n".upper()),
        ("tabs.obj", "v\t0\t0\t0\n  v\t1\t0\t0\nv\t0\t1\t0\nf\t1\t2\t3\n"),
    ],
)
def test_one_triangle_as_people_save_it(tmp_path, name, content):
    mesh = read(tmp_path, name, content)
    assert mesh.points[mesh.faces].tolist() == [[[0, 0, 0], [1, 0, 0], [0, 1, 0]]]
    assert len(mesh.points) == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.off", f"OFF\n3 2 0\n{TRIANGLE}", "4 vertices and faces, but its header says 5"),
        (
            "cut_quads.off",
            "OFF\n4 2 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n4 0 1 2 3\n",
            "its header says 6",
        ),
        ("cut.obj", "v 0 0 0\nv 1 0 0\nv 0 1", "line 3"),
        ("zero.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 0 1 2", "none of its 3 vertices"),
        ("beyond.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 4", "none of its 3 vertices"),
        ("cut_face.off", f"OFF\n3 2 0\n{TRIANGLE}3 0 1", "line 7"),
        ("short_face.off", "OFF\n3 2 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1\n3 0 1 2", "line 6"),
        ("cut_face.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nf 1 2", "fewer than three"),
        ("more_faces.off", f"OFF\n3 1 0\n{TRIANGLE}3 2 1 0", "more data .* line 7"),
        ("more_points.off", "OFF\n2 0 0\n0 0 0\n1 0 0\n0 1 0", "more data .* line 5"),
        ("lost_keyword.obj", "v 0 0 0\n1 0 0\nv 0 1 0", "line 2 is not an OBJ statement"),
        ("lost_vertex.stl", f"solid\n{FACET.replace('vertex 1', '1')}endsolid", "line 8 .* of 2"),
        ("unfinished.stl", f"solid\n{FACET}endsolid\nsolid\n{FACET}", "ends within a solid"),
        ("more.stl", bytes(80) + struct.pack("<I", 1) + bytes(100), "not the 1 triangles"),
        ("empty.off", "", "is empty"),
        ("empty.obj", "# nothing", "no vertices"),
    ],
)
def test_a_broken_mesh_is_refused(tmp_path, name, content, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, name, content)


def test_an_obj_file_of_several_objects_with_relative_indices(tmp_path):
    part = "o part\nusemtl {0}\nv 0 0 {0}\nv 1 0 {0}\nv 1 1 {0}\nv 0 1 {0}\nf -4 -3 \\\n -2 -1\n"
    mesh = read(tmp_path, "two.obj", part.format(5) + "v 9 9 9\n" + part.format(7))
    assert len(mesh.points) == 9
    assert sorted(mesh.points[mesh.faces][..., 2].tolist()) == [[5, 5, 5]] * 2 + [[7, 7, 7]] * 2


@pytest.mark.parametrize("kind", ["obj", "off"])
@pytest.mark.parametrize("way", [1, -1])
def test_a_concave_face_keeps_its_area_and_its_side(tmp_path, kind, way):
    outline = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0)][::way]
    lines = {
        "obj": [*(f"v {x} {y} 0" for x, y in outline), "f 1 2 3 4 5 6"],
        "off": ["OFF", "6 1 0", *(f"{x} {y} 0" for x, y in outline), "6 0 1 2 3 4 5 0.5 0.5 0.5"],
    }
    mesh = read(tmp_path, f"l.{kind}", "\n".join(lines[kind]))
    a, b, c = mesh.points[mesh.faces].swapaxes(0, 1)
    areas = way * np.cross(b - a, c - a)[:, 2] / 2
    assert areas.min() >= 0 and areas.sum() == 3


def test_vertices_without_faces_are_a_cloud(tmp_path):
    for name, content in (("a.obj", "v 0 0 0\nv 1 2 3\n"), ("a.off", "OFF\n2 0 0\n0 0 0\n1 2 3\n")):
        cloud = read(tmp_path, name, content)
        assert (cloud.points.tolist(), cloud.faces) == ([[0, 0, 0], [1, 2, 3]], None)


@pytest.mark.parametrize("colors", [None, [[255, 0, 0, 255]] * 5])
def test_a_glb_of_points(tmp_path, colors):
    scene = trimesh.Scene()
    moved = trimesh.transformations.translation_matrix([0, 0, 7])
    scene.add_geometry(trimesh.PointCloud(CORNERS, colors), transform=moved)
    cloud = read(tmp_path, "a.glb", scene.export(file_type="glb"))
    np.testing.assert_array_equal(cloud.points, CORNERS + np.array([0, 0, 7]))
    assert cloud.faces is None
    np.testing.assert_equal(cloud.colors, colors and [[1, 0, 0]] * 5)


@pytest.mark.parametrize(
    ("document", "primitive", "accessor", "cause"),
    [
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, {}, {}, "Draco"),
        ({}, {"extensions": {"KHR_draco_mesh_compression": {}}}, {}, "Draco"),
        ({"extensionsRequired": ["EXT_meshopt_compression"]}, {}, {}, "meshopt"),
        ({}, {}, {"sparse": {"count": 1}}, "sparse"),
        ({}, {}, {"normalized": True}, "quantized"),
        ({}, {"mode": 6}, {}, "triangle fans"),
    ],
)
def test_a_glb_that_would_be_misread_says_why(tmp_path, document, primitive, accessor, cause):
    accessors = [{"componentType": 5126, "count": 3, "type": "VEC3", **accessor}]
    meshes = [{"primitives": [{"attributes": {"POSITION": 0}, **primitive}]}]
    chunk = json.dumps({**document, "accessors": accessors, "meshes": meshes}).encode()
    content = struct.pack("<4s3I4s", b"glTF", 2, 20 + len(chunk), len(chunk), b"JSON") + chunk
    with pytest.raises(UsageError, match=f"uses {cause}"):
        read(tmp_path, "a.glb", content)


def test_samples_follow_the_areas_and_are_uniform_within_a_face():
    shape = preprocess(io.Cloud(CORNERS, faces=FACES), "z")[0]
    rows = np.hstack(shape.draw(100_000, [0], normals=True)[:2])
    points, normals = rows[:, :3] - shape.points[0], rows[:, 3:]
    on_floor = normals[:, 2] == 1
    assert on_floor.mean() == pytest.approx(1 / 4, abs=0.005)
    np.testing.assert_allclose(
        normals[~on_floor], np.tile([1, 0, 0], ((~on_floor).sum(), 1)), atol=1e-6
    )
    x, y, z = points[on_floor].T
    assert min(x.min(), y.min(), (1 - x - y).min()) > -1e-5 and np.abs(z).max() < 1e-5
    corner_quarters = np.mean([x > 0.5, y > 0.5, x + y < 0.5], axis=1)
    np.testing.assert_allclose(corner_quarters, 1 / 4, atol=0.01)


def test_a_huge_triangle_gives_finite_samples_inside_it():
    shape = preprocess(io.Cloud(CORNERS[:3] * 1e12, faces=FACES[:1]), "z")[0]
    rows = np.hstack(shape.draw(1000, [0], normals=True)[:2])
    x, y, _ = ((rows[:, :3] - shape.points[0]) / 1e12).T
    assert min(x.min(), y.min(), (1 - x - y).min()) > -1e-6
    assert rows[:, 3:].tolist() == [[0, 0, 1]] * 1000


def test_samples_do_not_depend_on_how_a_file_lists_its_mesh():
    loose = CORNERS[np.roll(FACES[::-1], 1, axis=1)].reshape(-1, 3)
    with_nan = io.Cloud(
        np.vstack([loose, [[np.nan] * 3]]),
        faces=np.vstack([np.arange(9).reshape(3, 3), [[0, 1, 9]]]),
    )
    first, second = (
        preprocess(mesh, "z")[0].draw(50, [0], normals=True)[:2]
        for mesh in (io.Cloud(CORNERS, faces=FACES), with_nan)
    )
    np.testing.assert_array_equal(first, second)


def test_a_mesh_without_area_is_refused():
    with pytest.raises(UsageError, match="none with any area"):
        preprocess(io.Cloud(CORNERS, faces=FACES[1:2]), "z")


def test_real_meshes_are_parsed_once_and_drawn_afresh(real_data, monkeypatch):
    splits = load(real_data("modelnet10_meshes"), "modelnet10")
    monkeypatch.setitem(io.FORMATS, ".off", None)
    again = load(real_data("modelnet10_meshes"), "modelnet10", normals=True, normalization="cube")
    assert (len(splits.train), len(splits.test)) == (302, 100)
    first, second = (
        again.train.training_batch(np.arange(302), range(302), (0, step)) for step in (0, 1)
    )
    assert first.mask.all() and (first.points != second.points).any(axis=(1, 2)).all()
    np.testing.assert_allclose(np.linalg.norm(first.normals, axis=-1), 1, atol=1e-5)
