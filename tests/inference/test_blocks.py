"""Adjacent tiles and large files, with a stand-in for the network and with small blocks."""

import errno
import io
import tracemalloc
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import laspy
import numpy as np
import pyproj
import pytest

import pcnets
from pcnets import Cloud
from pcnets._base import storage
from pcnets.config import load_experiment
from pcnets.inference.blocks import layout, maps, ranks, scoring
from pcnets.inference.blocks.shelf import Shelf
from pcnets.inference.blocks.tiles import selected
from pcnets.inference.labelling import Host, predict_files
from pcnets.inference.pipeline import InputOptions
from pcnets.inference.predictor import Predictor
from pcnets.io.formats import las
from tests import surveys
from tests.io import helpers, test_las
from tests.training import test_hosts


class BrightAndHigh(nn.Module):
    """Reads the rank of intensity, and the height over the widest opening of the terrain."""

    def __call__(self, points, features, mask=None, *, train=False):
        bright, high = 9 * features[..., 0] - 4.5, 9 * features[..., 6] - 12
        return jnp.stack([0 * high, bright, high, bright + high], axis=-1)


@pytest.fixture(scope="module")
def model():
    classes = {"other": [1], "ground": [2], "tree": [5], "roof": [6]}
    data = {"classes": classes, "features": ["intensity_rank"], "context": ["terrain"]}
    data |= {"feature_means": [0], "feature_scales": [1], "num_points": 512}
    data |= {"voxel_size": 0.2, "radius": 1.0, "spacing": 0.7, "ignore": [0]}
    settings = {f"data.{name}": value for name, value in data.items()}
    experiment = load_experiment("custom_segmentation", settings)
    return Predictor(experiment, tuple(classes), {}, module=BrightAndHigh())


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_POINTS", 3000)
    monkeypatch.setattr("pcnets.io.formats.las.points._POINTS_AT_ONCE", 1000)


def town(side=50):
    """Level ground that is brighter in the east, and a roof that covers one quarter's file."""
    rng, count = np.random.default_rng(0), 2 * side**2
    xy = rng.uniform(0, side, (count, 2))
    points = np.column_stack([xy, 8.0 * (xy > 0.45 * side).all(axis=1) * (xy < 48).all(axis=1)])
    fields = {
        "intensity": (20 * xy[:, 0] + rng.integers(1, 200, count)).astype(np.uint16),
        "classification": np.where(np.arange(count) % 200, 0, 7).astype(np.uint8),
    }
    return Cloud(np.round(points * 64) / 64 + surveys.CORNER, fields)


TOWN = town()
QUARTER = (TOWN.points[:, :2] - surveys.CORNER[:2] > 25) @ [1, 2]


def save(path, cloud, crs=None):
    Path(path).parent.mkdir(exist_ok=True)
    if Path(path).suffix in (".las", ".laz"):
        header = laspy.LasHeader(version="1.4", point_format=6)
        header.scales, header.offsets = np.full(3, 1 / 64), surveys.CORNER
        if crs:
            header.add_crs(pyproj.CRS(crs))
        cloud = Cloud(cloud.points, cloud.fields, header=header)
    pcnets.write(path, cloud, overwrite=True)
    return path


def quarters(suffix=".laz", cloud=TOWN):
    rows = [np.flatnonzero(number == QUARTER) for number in range(4)]
    return [save(f"in/{n}{suffix}", selected(cloud, each)) for n, each in enumerate(rows)]


def predict(model, paths, errors=None, keep_labels=False, out="out", **options):
    on_error = (lambda error: pytest.fail(str(error))) if errors is None else errors.append
    given = InputOptions(keep_labels=keep_labels)
    return predict_files(model, paths, given, on_error, out=out, **options)


def written(path):
    fields = pcnets.read(path).fields
    return np.column_stack(
        [fields["label" if "label" in fields else "classification"], fields["confidence"]]
    )


def of_quarters(suffix=".laz", folder="out"):
    found = np.empty((len(QUARTER), 2))
    for number in range(4):
        found[number == QUARTER] = written(f"{folder}/{number}{suffix}")
    return found


def in_memory(model, path):
    result = model.predict(path)
    return np.column_stack([result.labels, result.confidence])


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".npz"])
def test_a_tile_in_four_files_gets_the_labels_of_the_whole(model, suffix):
    paths = quarters(suffix)
    assert len(list(predict(model, ["in"]))) == 4
    whole = in_memory(model, save(f"whole{suffix}", TOWN))
    np.testing.assert_array_equal(of_quarters(suffix), whole)
    assert np.mean(model.predict(paths[3]).labels == whole[QUARTER == 3, 0]) < 0.8


def test_blocks_do_not_depend_on_the_files_and_agree_with_the_whole(model, small_blocks):
    list(predict(model, quarters()))
    list(predict(model, [save("whole.las", TOWN)]))
    np.testing.assert_array_equal(of_quarters(), by_blocks := written("out/whole.las"))
    assert np.mean(by_blocks[:, 0] == model.predict("whole.las").labels) > 0.97
    assert (by_blocks[::200] == [7, 0]).all()
    assert not list(storage.cache_dir("scratch").iterdir())


def test_a_large_file_in_another_format_keeps_its_rows_that_are_not_finite(model, small_blocks):
    points = TOWN.points.copy()
    points[5] = np.nan
    list(predict(model, [save("whole.npz", Cloud(points, TOWN.fields))], as_ply=True))
    found = written("out/whole.ply")
    assert found[5].tolist() == [0, 0]
    assert np.mean(found[:, 0] == model.predict("whole.npz").labels) > 0.97


def test_tiles_with_a_buffer_agree_where_they_overlap(model):
    east = TOWN.points[:, 0] - surveys.CORNER[0]
    first, second = np.flatnonzero(east < 28), np.flatnonzero(east > 22)
    list(
        predict(
            model, [save("a.las", selected(TOWN, first)), save("b.las", selected(TOWN, second))]
        )
    )
    np.testing.assert_array_equal(
        written("out/a.las")[east[first] > 22], written("out/b.las")[east[second] < 28]
    )


@pytest.mark.parametrize("case", ["on top", "far apart", "other system", "saved by the release"])
def test_other_files_are_labelled_each_alone(model, case):
    first, second = (selected(TOWN, np.flatnonzero(n == QUARTER)) for n in (2, 3))
    shift = {"on top": -20, "far apart": 40}.get(case, 0)
    save("a.las", first, "EPSG:32632")
    crs = "EPSG:32633" if case == "other system" else "EPSG:32632"
    save("b.las", Cloud(second.points + np.array([shift, 0, 0]), second.fields), crs)
    model = model.changed({"data.drop_noise": case != "saved by the release"})
    list(predict(model, ["a.las", "b.las"]))
    for name in ("a.las", "b.las"):
        np.testing.assert_array_equal(written(f"out/{name}"), in_memory(model, name))


def test_boxes_belong_together_if_they_touch_and_lie_on_no_other():
    def groups(*boxes):
        return sorted(maps.adjacent(100.0 * np.reshape(boxes, (-1, 2, 2))))

    row = (0, 0, 1, 1), (1, 0, 2, 1), (2.1, 0, 3, 1), (2.8, 0, 4, 1)
    assert groups(*row, (9, 0, 10, 1)) == [[0, 1, 2, 3], [4]]
    assert groups(*row, row[0]) == [[0], [1, 2, 3], [4]]
    assert groups((0, 0, 20, 2), (0, 0, 2, 20)) == [[0], [1]]  # Corridors, each from its origin.
    assert groups(*[row[0]] * 5000) == [[number] for number in range(5000)]


@pytest.mark.parametrize("density", [1, 12])
def test_every_cell_is_in_one_block_and_no_block_is_too_full(density):
    cells = np.argwhere(np.ones((90, 70)))
    counts = np.random.default_rng(0).integers(1, 4000 * density, len(cells))
    blocks = list(layout.blocks(cells, counts))
    assert np.all(sum(layout.within(cells, own) for own, _ in blocks) == 1)
    sizes = [counts[layout.within(cells, reach)].sum() for _, reach in blocks]
    assert max(sizes) <= layout.BLOCK_POINTS and sum(sizes) < 2.5 * counts.sum()


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_bad_tile_costs_only_itself(model, is_streamed, request):
    if is_streamed:
        request.getfixturevalue("small_blocks")
    paths, errors = quarters(), []
    list(predict(model, paths[1:], out="without"))
    content = Path(paths[0]).read_bytes()
    Path(paths[0]).write_bytes(content[: len(content) // 2])
    assert len(list(predict(model, [*paths, "missing.laz"], errors))) == 3
    assert [str(error).partition(":")[0] for error in errors] == [paths[0], "missing.laz"]
    for name in ("1.laz", "2.laz", "3.laz"):
        assert Path("out", name).read_bytes() == Path("without", name).read_bytes()


def test_a_stopped_command_goes_on_and_a_changed_neighbor_is_noticed(
    model, small_blocks, monkeypatch
):
    blocks, label, errors = [], scoring.BlockScorer.label, []
    monkeypatch.setattr(scoring.BlockScorer, "label", lambda *x: blocks.append(1) or label(*x))
    paths = quarters()
    list(predict(model, paths, out="at_once"))
    all_blocks, stopped = len(blocks), predict(model, paths)
    for _ in range(3):
        next(stopped)
    blocks.clear()
    assert len(list(Path("out").glob("*.laz"))) == 3
    assert len(list(predict(model, paths))) == 4 and 0 < len(blocks) < all_blocks
    np.testing.assert_array_equal(of_quarters(), of_quarters(folder="at_once"))

    save(paths[0], selected(TOWN, np.flatnonzero(QUARTER == 0)[1:]))
    assert not list(predict(model, paths, errors))
    assert len(errors) == 4 and "--overwrite" in str(errors[3])


def test_hosts_share_the_tiles_and_give_the_labels_of_one(model, small_blocks):
    list(predict(model, paths := quarters(), out="one"))
    shares = [list(predict(model, paths, host=Host(number, 2))) for number in range(2)]
    assert sorted(each.values["file"] for share in shares for each in share) == paths
    assert list(map(len, shares)) == [2, 2]
    np.testing.assert_array_equal(of_quarters(), of_quarters(folder="one"))


@pytest.mark.slow
def test_two_processes_share_a_folder(segmenter):
    quarters()
    processes = test_hosts.start("predict", f"--model={segmenter.workdir}", "in", "--out=out")
    assert [out.count("\n") for out, _ in test_hosts.outputs(processes, 0)] == [2, 2]
    whole = pcnets.load(segmenter).predict(save("whole.laz", TOWN))
    assert np.mean(of_quarters()[:, 0] == whole.labels) > 0.999


@pytest.mark.parametrize("is_streamed", [False, True])
def test_each_file_decides_whether_its_class_1_is_a_label(model, is_streamed, request):
    if is_streamed:
        request.getfixturevalue("small_blocks")
    given = np.resize([1, 2, 0], len(QUARTER))
    given[np.flatnonzero(QUARTER == 0)[:900:3]] = 6  # Not in the last part that is read.
    paths = quarters(cloud=Cloud(TOWN.points, {**TOWN.fields, "classification": given}))
    list(predict(model, paths, keep_labels=True))
    found, is_kept = of_quarters(), (given > 1) | (given == 1) & (QUARTER == 0)
    np.testing.assert_array_equal(found[:, 1] == 0, is_kept)
    np.testing.assert_array_equal(found[is_kept, 0], given[is_kept])


def test_a_full_cache_is_named_and_leaves_no_output(model, small_blocks, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(storage, "nameless_file", Full)
    assert not list(predict(model, quarters(), errors := []))
    assert len(errors) == 4 and all("PCNETS_CACHE" in str(error) for error in errors)
    assert not list(Path().glob("out/*.laz"))


@pytest.mark.slow
def test_memory_does_not_follow_the_file(model, small_blocks):
    def peak(side):
        save(f"{side}.laz", town(side))
        tracemalloc.start()
        list(predict(model, [f"{side}.laz"]))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(45)  # Compiles.
    assert peak(120) < 1.5 * peak(60)


@pytest.mark.parametrize("kind", ["1.las", "1.laz", "7.laz", "copc"])
def test_a_copy_in_parts_has_the_bytes_of_a_copy_at_once(tmp_path, monkeypatch, kind):
    if kind == "copc":
        path = test_las.copc(tmp_path)
    else:
        data = test_las.random_data(np.random.default_rng(0), int(kind[0]))
        path = test_las.written(tmp_path, data, kind[1:])
    expected, file = helpers.labelled(path).read_bytes(), io.BytesIO()
    monkeypatch.setattr("pcnets.io.formats.las.points._POINTS_AT_ONCE", 7)
    (labels, confidence), ends = helpers.predictions(40), [0]

    def new(part):
        ends.append(ends[-1] + len(part.points))
        rows = slice(*ends[-2:])
        return {"classification": labels[rows], "confidence": confidence[rows]}

    las.Stream(path).append(file, new)
    assert file.getvalue() == expected and len(ends) > 2


def test_ranks_stay_close_when_there_are_too_many_intensities_to_count(small_blocks):
    values, counted = np.random.default_rng(0).random(200_000), ranks.Intensities()
    cloud = Cloud(np.zeros((len(values), 3)), {"intensity": values})
    counted.count(cloud, np.ones(len(values), bool))
    found = counted.ranks(cloud)
    assert len(np.unique(found)) < 70_000
    np.testing.assert_allclose(found, values.argsort().argsort() / len(values), atol=1e-4)


def test_a_shelf_uses_its_room_again():
    shelf = Shelf(file := io.BytesIO())
    shelf.add("kept", "throughout")
    for number in range(20):
        shelf.add(number, values := np.arange(20_000 + number))
        np.testing.assert_array_equal(shelf.take(number), [values])
    assert shelf.take("kept") == ["throughout"] and len(file.getvalue()) < 300_000
