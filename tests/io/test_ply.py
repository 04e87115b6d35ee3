import struct

import numpy as np
import pytest
import trimesh

import pcnets
from pcnets import UsageError
from tests.io.helpers import NUMBERS, labelled, predictions, random_bits, saved
from tests.io.test_formats import FACES, PLY

TYPE_NAMES = "char uint8 short ushort int32 uint int64 uint64 float double"
TYPES = dict(zip(NUMBERS, TYPE_NAMES.split(), strict=True))
ENCODINGS = "ascii", "binary_little_endian", "binary_big_endian"
SQUARE = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"


def random_elements(rng, count, has_vertex_lists):
    """For each element and property, its values: an array, or a list of them."""

    def scalars(size):
        return {
            f"p{i}": random_bits(rng, rng.choice(NUMBERS), size) for i in range(rng.integers(4))
        }

    def lists(size, dtype):
        lengths = rng.integers(0, 4, size) if rng.random() < 0.5 else [2] * size
        return [random_bits(rng, dtype, length) for length in lengths]

    dtype = rng.choice(["f4", "f8"])
    vertex = scalars(count) | {axis: rng.normal(size=count).astype(dtype) for axis in "zxy"}
    vertex |= {"label": random_bits(rng, "u2", count)} if rng.random() < 0.5 else {}
    vertex |= {"views": lists(count, "i2")} if has_vertex_lists else {}
    corners = [rng.permutation(count)[: rng.integers(3, 6)].astype("i4") for _ in range(4)]
    elements = {
        "vertex": vertex,
        "face": {"vertex_indices": corners, "texcoord": lists(4, "f4"), **scalars(4)},
        "camera": {"focal": random_bits(rng, "f8", 2), **scalars(2)},
    }
    return {name: elements[name] for name in rng.permutation(list(elements))}


def encoded(elements, encoding, ending):
    """A PLY file by its specification."""
    lines = [
        "ply",
        f"format {encoding} 1.0",
        "comment TextureFile b\xe2ti.png",
        "obj_info end_header",
    ]
    body = b""
    for name, properties in elements.items():
        lines += [f"element {name} {len(next(iter(properties.values())))}"]
        for title, values in properties.items():
            kind = TYPES[values[0].dtype.str[1:]]
            lines += [f"property {'list uchar ' * isinstance(values, list)}{kind} {title}"]
        lines += [f"comment after {name}"]
        for row in zip(*properties.values(), strict=True):
            cells = [c for v in row for c in ([np.uint8(len(v)), *v] if np.ndim(v) else [v])]
            if encoding == "ascii":
                words = (
                    f"{c:.4f}" if c.dtype.kind == "f" and c * 16 in range(16) else str(c)
                    for c in cells
                )
                body += (" ".join(words) + ending).encode()
            else:
                body += b"".join(c.tobytes()[:: -1 if "big" in encoding else 1] for c in cells)
    return ending.join([*lines, "end_header", ""]).encode("latin-1") + body


@pytest.mark.filterwarnings("ignore:.*encountered in scalar multiply")
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("seed", range(12))
def test_a_labelled_file_is_the_original_with_two_more_properties(tmp_path, encoding, seed):
    rng, ending = np.random.default_rng(seed), ["\n", "\r\n", "\r"][seed % 3]
    elements = random_elements(rng, 9, has_vertex_lists=seed % 2)
    path = saved(tmp_path, encoded(elements, encoding, ending), "a.ply")

    cloud, old = pcnets.read(path), elements["vertex"]
    np.testing.assert_allclose(cloud.points.T, [old[axis] for axis in "xyz"], 1e-6)
    for name, values in old.items():
        if name in cloud.fields and name != "views" and values.dtype.kind in "iu":
            assert cloud.fields[name].tolist() == values.tolist()
    labels, confidence = predictions(9)
    new = {"original_label" if name == "label" else name: values for name, values in old.items()}
    elements["vertex"] = new | {"label": labels.astype("i4"), "confidence": confidence}
    expected = encoded(elements, encoding, ending).replace(b"int32 label", b"int label")
    assert labelled(path).read_bytes() == expected


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_trimesh_finds_the_labels_beside_the_faces_own_values(tmp_path, encoding):
    mesh = trimesh.creation.icosahedron()
    mesh.face_attributes["quality"] = np.arange(20, dtype=np.float32)
    path = saved(tmp_path, mesh.export(file_type="ply", encoding=encoding), "a.ply")
    new = trimesh.load_mesh(labelled(path), process=False)
    raw = new.metadata["_ply_raw"]
    np.testing.assert_array_equal(new.faces, mesh.faces)
    np.testing.assert_array_equal(raw["face"]["data"]["quality"].ravel(), np.arange(20))
    np.testing.assert_array_equal(raw["vertex"]["data"]["label"].ravel(), predictions(12)[0])


def test_coloring_by_label_keeps_the_old_colors(tmp_path):
    pcnets.write(tmp_path / "a.ply", pcnets.Cloud([[1, 2, 3]], {"rgb": np.uint8([[7, 8, 9]])}))
    fields = pcnets.read(labelled(tmp_path / "a.ply", as_ply=True)).fields
    assert [fields[name][0] for name in ("original_blue", "red", "blue")] == [9, 255, 51]


def test_comments_and_blank_lines_among_text_rows_stay(tmp_path):
    head = PLY.format("ascii", 2)
    path = saved(tmp_path, f"{head}end_header\n1 2 3 \n\n# next\n4 5 6 # last", "a.ply")
    assert labelled(path).read_text().endswith("1 2 3 1 0.0000 \n\n# next\n4 5 6 2 0.0625 # last")


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_triangle_strips_become_faces_that_all_face_one_way(tmp_path, encoding):
    x, y = np.float32([[0, 0, 1, 1, 2, 2], [1, 0, 1, 0, 1, 0]])
    strips = [np.int32([0, 1, 2, -1, 2, 1, 3, 3, -1]), np.int32([2, 3, 4, 5]), np.int32([])]
    elements = {"vertex": {"x": x, "y": y, "z": 0 * x}, "tristrips": {"vertex_indices": strips}}
    mesh = pcnets.read(saved(tmp_path, encoded(elements, encoding, "\n"), "a.ply"))
    a, b, c = mesh.points[mesh.faces].swapaxes(0, 1)
    assert np.cross(b - a, c - a).tolist() == [[0, 0, 1]] * 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLY.format("ascii", 3) + "end_header\n" + SQUARE, "more data .* line 11"),
        (PLY.format("ascii", 3) + FACES.format(1) + SQUARE + "3 0 1 2\n", "more data"),
        (PLY.format("ascii", 4) + FACES.format(0) + SQUARE + "3 0 1 2\n", "more data"),
        (PLY.format("ascii", 5) + "end_header\n" + SQUARE, "4 lines of vertex, but .* says 5"),
        (PLY.format("binary_little_endian", 1) + "end_header\n" + "1234" * 6, "12 bytes more"),
        (PLY.format("ascii", 1) + "property int x\nend_header\n1 2 3 4", "line 7 .* repeats"),
        (PLY.format("ascii", 1) + "property object a\nend_header\n1 2 3 4", "line 7 .* not valid"),
    ],
)
def test_a_header_that_does_not_match_the_body_is_refused(tmp_path, content, message):
    with pytest.raises(UsageError, match=rf"a\.ply: .*{message}"):
        pcnets.read(saved(tmp_path, content, "a.ply"))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_binary_body_may_begin_with_a_line_feed_and_end_with_one(tmp_path, ending):
    head = (PLY.format("binary_little_endian", 1) + "end_header\n").replace("\n", ending)
    body = b"\n\r\x80\x3f" + struct.pack("<2f", 2, 3)
    points = pcnets.read(saved(tmp_path, head.encode() + body + b"\n", "a.ply")).points
    assert points.tolist() == [list(struct.unpack("<3f", body))]
