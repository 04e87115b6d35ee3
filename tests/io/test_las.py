import io
import struct
import sys

import laspy
import lazrs
import numpy as np
import pytest

import pcnets
from pcnets import Cloud, UsageError
from tests.helpers import run_python
from tests.io.helpers import NUMBERS, assert_same_bits, labelled, predictions, random_bits, saved

VERSIONS = ["1.1"] * 2 + ["1.2"] * 2 + ["1.3"] * 2 + ["1.4"] * 5  # The first for each format.
POINTS = np.random.default_rng(0).random((40, 3))


def random_data(rng, point_format, *, count=40, extra=3, version=None):
    """Points of any bits, with extra fields and records."""
    header = laspy.LasHeader(version=version or VERSIONS[point_format], point_format=point_format)
    header.scales, header.offsets = rng.random(3), rng.normal(size=3) * 1e6
    for name in ["height", "confidence", "stamp"][:extra]:
        size = rng.choice([1, 3])
        scaled = (
            {"scales": rng.random(size), "offsets": rng.random(size)} if name == "height" else {}
        )
        kind = f"{size if size > 1 else ''}{rng.choice(NUMBERS)}"
        header.add_extra_dim(
            laspy.ExtraBytesParams(name, kind, "abc", no_data=[7] * size, **scaled)
        )
    header.vlrs.append(laspy.VLR("mine", 7, "notes", rng.bytes(99)))
    header.extra_header_bytes, header.extra_vlr_bytes = rng.bytes(5), b"\xdd\xcc"
    array = random_bits(rng, header.point_format.dtype(), count).copy()
    data = laspy.LasData(header, laspy.PackedPointRecord(array, header.point_format))
    if point_format >= 9:
        data.scanner_channel = np.zeros(count, np.uint8)
    if header.version.minor >= 4:
        data.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("mine", 8, "more", rng.bytes(70_000))])
    return data


def written(folder, data, suffix):
    with np.errstate(all="ignore"):
        data.write(folder / f"a{suffix}")
    return folder / f"a{suffix}"


def patched(path, offset, form, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(form, content, offset, *values)
    path.write_bytes(content)
    return path


def assert_only_labels_are_new(source, target):
    """Compares the points and records through laspy, and the header by its bytes."""
    old, new = laspy.read(source), laspy.read(target)
    for name in set(old.point_format.dimension_names) - {"classification", "ExtraBytes"}:
        values = new["original_confidence" if name == "confidence" else name], old[name]
        raw = [each.array if hasattr(each, "scale") else np.asarray(each) for each in values]
        assert_same_bits(*raw)
    np.testing.assert_array_equal(new.original_classification, old.classification)

    def others(records):
        kept = [each for each in records or () if each.user_id != "copc" and each.record_id != 4]
        return [(each.user_id, each.description, each.record_data_bytes()) for each in kept]

    assert (others(new.vlrs), others(new.evlrs)) == (others(old.vlrs), others(old.evlrs))
    assert new.header.extra_vlr_bytes == old.header.extra_vlr_bytes
    before, after = source.read_bytes(), target.read_bytes()
    size = struct.unpack_from("<H", before, 94)[0]
    for start, end in (0, 96), (104, 105), (107, 227), (243, size):  # All but sizes and offsets.
        assert after[start:end] == before[start:end]
    return new


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("point_format", range(11))
def test_a_labelled_file_keeps_every_other_bit(tmp_path, point_format, suffix):
    extra = point_format % 4
    data = random_data(np.random.default_rng(point_format), point_format, extra=extra)
    path = written(tmp_path, data, suffix)
    new = assert_only_labels_are_new(path, labelled(path))
    np.testing.assert_array_equal([new.classification, new.confidence], predictions(40))
    if extra:  # With its scale, limits and value for no data.
        old_bytes, new_bytes = (
            each.vlrs.get("ExtraBytesVlr")[0].record_data_bytes()
            for each in (laspy.read(path), new)
        )
        assert new_bytes.replace(b"original_confidence", b"confidence" + bytes(9)).startswith(
            old_bytes
        )


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_version_1_0_with_latin_1_text_keeps_its_header(tmp_path, suffix):
    path = written(tmp_path, random_data(np.random.default_rng(0), 1), suffix)
    content = path.read_bytes()
    for old, new in (
        ("OTHER", "K\xf6ln "),
        ("mine", "m\xe8re"),
        ("height", "H\xf6he_m"),
        ("abc", "\xb0C "),
    ):
        content = content.replace(old.encode() + b"\0", new.encode("latin-1") + b"\0")
    patched(saved(tmp_path, content, path.name), 25, "B", 0)

    new = labelled(path).read_bytes()
    assert new[:96] == path.read_bytes()[:96]
    assert all(word in new for word in (b"m\xe8re", b"H\xf6he_m", b"\xb0C"))
    fields = pcnets.read(saved(tmp_path, new, f"b{suffix}")).fields
    assert_same_bits(fields["H?he_m"], pcnets.read(path).fields["H?he_m"])
    np.testing.assert_array_equal(fields["classification"], predictions(40)[0])
    pcnets.write(tmp_path / "c.las", pcnets.read(path))
    assert (tmp_path / "c.las").read_bytes()[24:31] == b"\1\0K\xf6ln "


@pytest.mark.parametrize("count", [1, 8, 30])
def test_extra_bytes_without_a_description_stay_in_their_place(tmp_path, count):
    data = random_data(np.random.default_rng(0), 0, extra=0)
    data.add_extra_dims([laspy.ExtraBytesParams(f"b{i}", "u1") for i in range(count)])
    raw = data.points.array.view(np.uint8).reshape(40, -1)
    raw[:, 20:] = random_bits(np.random.default_rng(0), "u1", 40, count)
    path = written(tmp_path, data, ".las")
    path.write_bytes(path.read_bytes().replace(b"LASF_Spec", b"forgotten"))
    new = laspy.read(labelled(path))
    assert_same_bits(new.points.array.view(np.uint8).reshape(40, -1)[:, 20:-5], raw[:, 20:])
    np.testing.assert_array_equal(new.confidence, predictions(40)[1])


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("version", ["1.3", "1.4"])
def test_waveforms_stay_where_the_header_points(tmp_path, suffix, version):
    data = random_data(np.random.default_rng(0), 4, version=version)
    path = written(tmp_path, data, suffix)
    waveforms = struct.pack("<H16sHQ32s", 0, b"LASF_Spec", 65535, 500, b"") + b"waves" * 100
    patched(path, 227, "<Q", path.stat().st_size).write_bytes(path.read_bytes() + waveforms)
    if version == "1.4":
        patched(path, 243, "<I", 2)
    new = labelled(path).read_bytes()
    assert new[struct.unpack_from("<Q", new, 227)[0] :] == waveforms
    # LASzip reads these wave packets only as version 1 of its item 9.
    assert (struct.pack("<3H", 9, 29, 1) in new) == (suffix == ".laz")


@pytest.mark.parametrize("point_format", [9, 10])
def test_waveform_fields_of_several_channels_are_never_corrupted(tmp_path, point_format):
    data = random_data(np.random.default_rng(0), point_format, extra=0)
    data.scanner_channel = np.arange(40, dtype=np.uint8) % 4
    path = written(tmp_path, data, ".las")
    assert_only_labels_are_new(path, labelled(path))
    with pytest.raises(UsageError, match=r"b\.laz: .*corrupt the waveform.*\.las"):
        pcnets.write(tmp_path / "b.laz", pcnets.read(path))


def copc(folder):
    """Three chunks, of which the last is listed on a second page of the hierarchy."""
    header = laspy.LasHeader(version="1.4", point_format=6)
    data = laspy.LasData(header)
    data.xyz, data.intensity = POINTS * [4, 8, 8] * 0.5, np.arange(40)
    laz = lazrs.LazVlr.new_for_compression(6, 0, True)
    header.vlrs.append(laspy.VLR("copc", 1, record_data=bytes(160)))
    header.vlrs.append(laspy.VLR("laszip encoded", 22204, record_data=laz.record_data()))
    header.are_points_compressed, header.point_count, file = True, 40, io.BytesIO()
    header.mins, header.maxs = np.zeros(3), np.full(3, 8.0)
    header.write_to(file)
    start, compressor = file.tell(), lazrs.LasZipCompressor(file, laz)
    compressor.compress_chunks([each.tobytes() for each in np.split(data.points.array, [5, 22])])
    compressor.done()
    file.seek(start)
    table = [each for each in lazrs.read_chunk_table(file, laz) if each[0]]
    end, offsets = file.seek(0, io.SEEK_END), np.cumsum([start + 8, *(n for _, n in table)])
    keys = [(0, 0, 0, 0), (1, 0, 0, 0), (2, 0, 0, 0)]
    entries = [
        (*key, at, n, count) for key, at, (count, n) in zip(keys, offsets, table, strict=False)
    ]
    entries.insert(2, (*keys[2], end + 60 + 96, 32, -1))
    file.write(struct.pack("<H16sHQ32s", 0, b"copc", 1000, 128, b""))
    file.writelines(struct.pack("<4iQ2i", *entry) for entry in entries)
    path = patched(saved(folder, file.getvalue(), "a.copc.laz"), 235, "<QI", end, 1)
    return patched(path, 375 + 54, "<5d2Q", 4, 4, 4, 4, 1, end + 60, 96)


def test_a_labelled_copc_file_is_still_copc(tmp_path):
    path = copc(tmp_path)
    target = labelled(path)
    assert_only_labels_are_new(path, target)
    with laspy.CopcReader.open(target) as reader:
        root, whole = reader.query(level=0), reader.query()
    assert list(root.intensity) == list(range(5))
    order = np.argsort(whole.intensity)
    np.testing.assert_array_equal(whole.classification[order], predictions(40)[0])
    pcnets.write(tmp_path / "plain.laz", pcnets.read(path))
    assert b"copc" not in (tmp_path / "plain.laz").read_bytes()


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_a_new_file_follows_the_specification(tmp_path, suffix):
    fields = {"height": POINTS[:, 2], "X": np.ones(40, bool), "shape": np.ones((40, 5), "f2")}
    pcnets.write(tmp_path / f"a{suffix}", Cloud(POINTS, fields))
    new = laspy.read(tmp_path / f"a{suffix}")
    assert new.header.global_encoding.wkt and new.header.number_of_points_by_return[0] == 40
    assert set(new.return_number) == set(new.number_of_returns) == {1}
    assert new.vlrs[0].extra_bytes_structs[0].min is None
    np.testing.assert_allclose(new.xyz, POINTS, atol=1e-9)
    np.testing.assert_array_equal([new.X_2, new.shape_4], np.ones((2, 40)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"gps_time": [2**60 + 1]}, "would round"),
        ({"classification": [256]}, "0 to 255, and not 256"),
        ({"n" * 33: [1]}, "1 to 32 bytes"),
    ],
)
def test_values_that_las_would_change_are_refused(tmp_path, fields, message):
    with pytest.raises(UsageError, match=message):
        pcnets.write(tmp_path / "a.las", Cloud([[1, 2, 3]], fields))


def test_a_label_beyond_five_bits_is_refused_for_an_old_point_format(tmp_path):
    path = written(tmp_path, random_data(np.random.default_rng(0), 3), ".las")
    with pytest.raises(UsageError, match="0 to 31, and not 32"):
        labelled(path, labels=[32] * 40)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("count", [39, 41])
def test_a_wrong_count_is_refused(tmp_path, point_format, suffix, count):
    path = written(tmp_path, random_data(np.random.default_rng(0), point_format), suffix)
    is_counted = (point_format, suffix) != (1, ".laz")
    message = f"40 points, but its header says {count}" if is_counted else "more compr|damaged"
    with pytest.raises(UsageError, match=message):
        pcnets.read(patched(path, 247 if point_format == 6 else 107, "<I", count))


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_a_file_that_ends_within_its_last_record_is_refused(tmp_path, suffix):
    path = written(tmp_path, random_data(np.random.default_rng(0), 6), suffix)
    with pytest.raises(UsageError, match="only 0 of the 1 records"):
        pcnets.read(saved(tmp_path, path.read_bytes()[:-9], path.name))


FORKING = """
import os, signal, sys
import numpy as np, pcnets
pcnets.write(sys.argv[1], np.arange(180_000).reshape(-1, 3))
pcnets.read(sys.argv[1])
if os.fork() == 0:
    signal.alarm(20)
    pcnets.write(sys.argv[1], pcnets.read(sys.argv[1]), overwrite=True)
    os._exit(0)
print(os.wait()[1], len(pcnets.read(sys.argv[1]).points))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_forked_worker_reads_and_writes_laz_after_its_parent_has(tmp_path):
    assert run_python("-c", FORKING, tmp_path / "a.laz").split() == ["0", "60000"]
