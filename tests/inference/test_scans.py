import json
import re
import tomllib
import tracemalloc
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest

import pcnets
from pcnets import Cloud
from pcnets.io import formats
from tests import surveys
from tests.helpers import on_x_axis
from tests.inference.exports import exported

pytestmark = pytest.mark.slow  # They share the real network, trained.

SURVEY = surveys.survey(9, side=30)


def with_intensity(points):
    return Cloud(points, {"intensity": np.zeros(len(points))})


def test_a_survey_is_learnt_and_reported_by_its_own_ids(segmenter):
    assert segmenter.results["miou"] > 0.7
    assert [name for name in segmenter.results if "/" in name] == [
        "iou/ground",
        "iou/high_vegetation",
        "iou/building",
    ]
    page = (segmenter.workdir / "report.html").read_text()
    assert f"<td>test/1.laz</td><td>{segmenter.results['points']:,}</td>" in page
    assert re.search(r'<img alt="test/1.laz: \d+% right"', page)
    saved = tomllib.loads((segmenter.workdir / "config.toml").read_text())["data"]
    assert (
        saved["features"] == ["intensity_rank"] and 0.2 < saved["voxel_size"] < saved["radius"] < 5
    )
    assert pcnets.load(segmenter).evaluate() == segmenter.results
    assert (
        pcnets.train(segmenter.workdir / "config.toml", workdir=segmenter).results
        == segmenter.results
    )


def test_each_point_gets_a_descriptor_that_tells_its_class(segmenter):
    cloud = Cloud(np.vstack([SURVEY.points, [np.nan] * 3]), {"intensity": np.zeros(3601)})
    descriptors = pcnets.load(segmenter).embed(cloud)
    assert len(descriptors) == 3601 and not descriptors[-1].any()
    np.testing.assert_allclose(np.linalg.norm(descriptors[:-1], axis=1), 1, atol=1e-5)
    similarity = descriptors[:-1:2] @ descriptors[1:-1:2].T
    assert np.mean(SURVEY.labels[1::2][similarity.argmax(axis=1)] == SURVEY.labels[::2]) > 0.85


def test_prediction_gives_the_metrics_of_evaluation(segmenter):
    (name,) = json.loads((segmenter.workdir / "split.json").read_text())["test"]
    result = pcnets.load(segmenter).predict(segmenter.workdir.parent / "data" / name)
    truth = result.cloud.labels
    assert set(result.labels) == {2, 5, 6, 18}
    assert (
        np.mean((result.labels == truth)[(truth != 0) & (truth != 18)])
        == segmenter.results["accuracy"]
    )
    np.testing.assert_allclose(result.probabilities.sum(axis=1), truth != 18, atol=1e-5)
    assert result._repr_png_().startswith(b"\x89PNG")


def test_order_position_and_nan_rows_touch_no_other_point(segmenter, capsys):
    predictor, order = (
        pcnets.load(segmenter),
        np.random.default_rng(0).permutation(len(SURVEY.points)),
    )
    points = np.vstack([SURVEY.points[order] - surveys.CORNER, [np.nan, 0, 0]])
    changed = Cloud(points, {"Intensity": np.append(SURVEY.fields["intensity"][order], 0)})
    first, second = predictor.predict([SURVEY, changed])
    assert second.labels.tolist() == [*first.labels[order], 0]
    assert second.confidence.tolist() == [*first.confidence[order], 0]
    said = capsys.readouterr().err
    assert "Left out 1 points" in said and "spacing" not in said


@pytest.mark.parametrize(
    "points",
    [
        np.column_stack(
            [np.random.default_rng(0).uniform(0, 220, (200_000, 2)), np.zeros(200_000)]
        ),
        np.random.default_rng(0).uniform(0, 10, (50, 3)) * [1, 1, 0],
        on_x_axis(*[0] * 5, *[9] * 5),
        np.vstack([SURVEY.points, [0, 0, 0]]),
    ],
)
def test_every_point_is_labelled_and_scored(segmenter, points):
    result = pcnets.load(segmenter).predict(with_intensity(points))
    assert np.isin(result.labels, [2, 5, 6]).all() and (result.confidence >= 0.25).all()
    assert len(result.labels) == len(points)


def test_far_stray_points_hardly_touch_the_labels_of_the_rest(segmenter):
    cloud = surveys.survey(4, side=45)
    kept = cloud.points[:, 2] < np.median(cloud.points[:, 2]) + 30
    without = Cloud(cloud.points[kept], {"intensity": cloud.fields["intensity"][kept]})
    first, second = pcnets.load(segmenter).predict([cloud, without])
    assert not kept.all() and np.mean(first.labels[kept] == second.labels) > 0.97


def test_a_large_plane_keeps_its_order_in_bounded_memory(segmenter):
    rng, predictor = np.random.default_rng(0), pcnets.load(segmenter)
    points, order = rng.uniform(0, 220, (200_000, 3)) * [1, 1, 0], rng.permutation(200_000)
    first = predictor.predict(with_intensity(points))
    tracemalloc.start()
    second = predictor.predict(with_intensity(points[order]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(second.confidence, first.confidence[order])
    assert len(np.unique(first.confidence)) > 1000 and peak < 500 * len(points)


@pytest.mark.release
def test_bare_rows_in_map_coordinates_get_a_label_each_by_the_users_ids(command):
    Path("data").mkdir()
    rng = np.random.default_rng(0)
    for number in range(3):
        points = rng.uniform(0, 2, (300, 3))
        labels = np.array([0, 2, 5, 9])[(2 * points[:, 2]).astype(int)]
        pcnets.write(f"data/{number}.ply", Cloud(points, {"label": labels}))
    settings = {"data.ignore": 0, "data.num_points": 64, "train.min_epoch_steps": 1}
    run = pcnets.train("custom_segmentation", data_dir="data", epochs=1, settings=settings)
    assert [name for name in run.results if "/" in name] == ["iou/2", "iou/5", "iou/9"]

    rows = [f"0.5 {5400000 + row / 10:.1f} {row / 10}" for row in range(20)]
    rows.insert(3, "nan nan nan")
    Path("bare.xyz").write_text("\n".join(rows))
    status, _, err = command("predict", run, "bare.xyz")
    assert status == 0 and "Left out 1 points" in err
    lines = [line.rsplit(" ", 2) for line in Path("predictions/bare.xyz").read_text().splitlines()]
    assert [line[0] for line in lines[-21:]] == rows
    labels = [line[1] for line in lines[-21:]]
    assert labels.pop(3) == "0" and set(labels) <= {"2", "5", "9"}


def test_a_damaged_record_of_a_prediction_is_named(segmenter, command):
    pcnets.write("scan.las", surveys.survey(0, side=10))
    assert command("predict", segmenter, "scan.las")[0] == 0
    (record,) = Path("predictions/.pcnets").glob("*.json")
    record.write_text("{}")
    assert f"{record} is damaged" in command("predict", segmenter, "scan.las")[2]


@pytest.mark.parametrize("unit", [1e-3, 0.2, 3.3, 1e3])
def test_a_scan_in_other_units_is_remarked_on(segmenter, unit, capsys):
    pcnets.load(segmenter).predict(with_intensity(SURVEY.points * unit))
    assert "the model's units" in capsys.readouterr().err


def test_a_scan_that_lacks_a_feature_is_labelled_with_a_remark(segmenter, tmp_path, capsys):
    pcnets.write(tmp_path / "bare.las", SURVEY.points)
    for given in (SURVEY.points, tmp_path / "bare.las"):
        assert agreement(pcnets.load(segmenter).predict(given).labels, SURVEY.labels) > 0.9
        assert "has no intensity_rank" in capsys.readouterr().err


def agreement(first, second):
    return np.mean(first == second)


@pytest.mark.parametrize("flag", [{"classification": 7}, {"withheld": 1}, {}])
def test_points_under_the_ground_leave_the_labels_of_the_rest(segmenter, tmp_path, flag):
    clean, rng = surveys.survey(3, side=50), np.random.default_rng(0)
    copied = rng.choice(np.flatnonzero(clean.labels == 2), 40)
    below = clean.points[copied] - np.outer(rng.uniform(5, 40, 40), [0, 0, 1])
    fields = {"classification": clean.labels, "withheld": np.zeros(10_000, np.uint8)}
    pcnets.write(tmp_path / "clean.las", Cloud(clean.points, fields))
    fields = {name: np.append(old, [flag.get(name, 0)] * 40) for name, old in fields.items()}
    pcnets.write(tmp_path / "noisy.las", Cloud(np.vstack([clean.points, below]), fields))
    first, second = pcnets.load(segmenter).predict([tmp_path / "clean.las", tmp_path / "noisy.las"])
    assert agreement(first.labels, second.labels[:-40]) >= (0.9995 if flag else 0.999)
    if flag:
        assert second.labels[-40:].tolist() == [flag.get("classification", 0)] * 40


@pytest.mark.parametrize("crs", ["EPSG:2263", "EPSG:32618+6360", "EPSG:4979", "EPSG:4978"])
def test_units_come_from_the_coordinate_system(segmenter, tmp_path, crs):
    """Feet; metres with heights in feet; degrees; and geocentric metres."""
    metres = SURVEY.points - SURVEY.points.min(axis=0) + [585_000, 4_510_000, 10]
    if "+" not in crs:
        to_crs = pyproj.Transformer.from_crs("EPSG:32618", crs, always_xy=True)
        points = np.column_stack(to_crs.transform(*metres.T))
    else:
        points = metres.copy()
    points[:, 2] *= 3937 / 1200 if crs in ("EPSG:2263", "EPSG:32618+6360") else 1
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.add_crs(pyproj.CRS(crs))
    header.scales, header.offsets = np.ptp(points, axis=0) / 1e8, points.min(axis=0)
    (las := laspy.LasData(header)).xyz = points
    las.write(tmp_path / "scan.las")
    found, expected = pcnets.load(segmenter).predict([tmp_path / "scan.las", SURVEY.points])
    assert agreement(found.labels, expected.labels) > 0.98


def test_a_unit_can_be_given_and_degrees_are_recognised(segmenter):
    predictor, metres = pcnets.load(segmenter), SURVEY.points - surveys.CORNER
    expected = predictor.predict(metres).labels
    assert agreement(predictor.predict(metres / 0.3048, unit="ft").labels, expected) > 0.999
    degrees = metres / [111_320 / 2, 111_412, 1] + [10, 60, 0]
    assert agreement(predictor.predict(degrees).labels, expected) > 0.98


def test_the_scale_of_intensity_does_not_matter(segmenter):
    brighter = Cloud(SURVEY.points, {"intensity": SURVEY.fields["intensity"] * 16})
    first, second = pcnets.load(segmenter).predict([SURVEY, brighter])
    np.testing.assert_array_equal(first.probabilities, second.probabilities)


def test_keep_labels_fills_in_only_the_points_that_have_none(segmenter, command):
    given = np.resize([0, 1, 9, 2], len(SURVEY.points))
    pcnets.write("scan.las", Cloud(SURVEY.points, {"classification": given}))
    assert command("predict", segmenter, "scan.las", "--keep_labels")[0] == 0
    predicted = pcnets.load(segmenter).predict("scan.las").labels
    written = pcnets.read("predictions/scan.las").fields["classification"]
    np.testing.assert_array_equal(written, np.where(given <= 1, predicted, given))


def test_las_keeps_all_that_it_had(segmenter, command):
    header = laspy.LasHeader(version="1.2", point_format=1)
    header.scales, header.offsets = np.array([0.01, 0.01, 0.005]), surveys.CORNER
    header.vlrs.append(laspy.VLR("LASF_Projection", 2112, record_data=b'PROJCS["UTM 32N"]\0'))
    old = laspy.LasData(header)
    old.xyz, old.withheld = SURVEY.points, np.arange(len(SURVEY.points)) % 50 == 0
    for name, values in SURVEY.fields.items():
        old[name] = values
    old.write("scan.LAZ")
    assert command("predict", segmenter, "scan.LAZ")[0] == 0

    new, expected = laspy.read("predictions/scan.LAZ"), pcnets.load(segmenter).predict("scan.LAZ")
    assert (new.header.version, new.header.are_points_compressed) == ("1.2", True)
    assert new.vlrs[0].string == 'PROJCS["UTM 32N"]'
    np.testing.assert_array_equal(
        [new.header.scales, new.header.offsets], [header.scales, header.offsets]
    )
    for name in set(old.point_format.dimension_names) - {"classification"}:
        np.testing.assert_array_equal(new[name], old[name])
    np.testing.assert_array_equal(new.original_classification, old.classification)
    np.testing.assert_array_equal(
        [new.classification, new.confidence], [expected.labels, expected.confidence]
    )


@pytest.mark.parametrize(
    ("suffix", "written"),
    [(".csv", ".csv"), (".ply", ".ply"), (".pcd", ".pcd"), (".npz", ".npz"), (".bin", ".ply")],
)
def test_each_format_comes_back_with_its_own_values(segmenter, command, suffix, written):
    pcnets.write(
        f"scan{suffix}", Cloud(SURVEY.points - surveys.CORNER * (suffix == ".bin"), SURVEY.fields)
    )
    status, out, _ = command("predict", segmenter, f"scan{suffix}", "--json", "--out=out")
    assert (status, json.loads(out)) == (
        0,
        {"file": f"scan{suffix}", "points": 3600, "out": f"out/scan{written}"},
    )
    expected, new = (
        pcnets.load(segmenter).predict(f"scan{suffix}"),
        pcnets.read(f"out/scan{written}"),
    )
    np.testing.assert_array_equal(new.points, expected.cloud.points)
    for name, values in {**expected.cloud.fields, "label": expected.labels}.items():
        np.testing.assert_array_equal(new.fields[name], values)
    np.testing.assert_allclose(new.fields["confidence"], expected.confidence, atol=1e-4)


def test_a_colored_ply(segmenter, command):
    pcnets.write("scan.las", SURVEY)
    assert command("predict", segmenter, "scan.las", "--ply")[0] == 0
    new = pcnets.read("predictions/scan.ply")
    pairs = np.unique(np.column_stack([new.fields["label"], new.colors]), axis=0)
    assert len(pairs) == len(set(new.fields["label"])) == len(np.unique(new.colors, axis=0)) > 1


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).glob("*.*") if path.is_file()}


def test_nothing_is_overwritten_by_accident_and_finished_files_are_skipped(
    segmenter, command, monkeypatch
):
    for seed, folder in enumerate("ab"):
        Path(folder).mkdir()
        pcnets.write(f"{folder}/scan.las", surveys.survey(seed, side=10))
    status, out, _ = command("predict", segmenter, "a/scan.las", "b", "--out=out")
    before = contents("out")
    assert status == 0 and len(set(before.values())) == 2

    with monkeypatch.context() as patch:
        patch.setitem(formats.FORMATS, ".las", formats.FORMATS[".las"]._replace(read=None))
        assert command("predict", segmenter, "a/scan.las", "b", "--out=out")[:2] == (0, out)
    assert (
        "another model, input or setting"
        in command("predict", segmenter, "a", "b", "--out=out", "--up_axis=y")[2]
    )
    inputs = contents("a"), contents("b")
    assert "replace the input" in command("predict", segmenter, "a", "--out=a", "--overwrite")[2]
    assert "not made by this command" in command("predict", segmenter, "a", "--out=b")[2]
    assert (contents("a"), contents("b"), contents("out")) == (*inputs, before)
    assert (
        command("predict", segmenter, "a", "b", "--out=out", "--up_axis=y", "--overwrite")[0] == 0
    )
    assert contents("out") != before


def test_outputs_inside_the_input_folder_are_not_taken_for_inputs(segmenter, command):
    pcnets.write("scan.las", surveys.survey(0, side=10))
    assert command("predict", segmenter, ".")[:2] == command("predict", segmenter, ".")[:2]
    assert pcnets.load(segmenter).evaluate(".")["count"] == 1
    assert "is the folder" in command("predict", segmenter, "scan.las", "--out=new.las")[2]


def test_an_output_appears_whole_or_not_at_all(segmenter, command, monkeypatch):
    def fail(file, *_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    pcnets.write("a.ply", SURVEY)
    pcnets.write("b.npz", SURVEY)
    monkeypatch.setitem(formats.FORMATS, ".ply", formats.FORMATS[".ply"]._replace(append=fail))
    status, _, err = command("predict", segmenter, "a.ply", "b.npz")
    assert status == 1 and "No space left" in err
    assert [path.name for path in contents("predictions")] == ["b.npz"]


def test_an_export_of_scans_gives_what_predict_does(segmenter, tmp_path):
    predictor, cloud = pcnets.load(segmenter), surveys.survey(9, side=25)
    prepared = predictor.prepare(cloud)
    (found,) = exported(predictor, prepared, tmp_path)
    assert len(found) > 1
    expected = predictor.predict(cloud).probabilities
    np.testing.assert_allclose(prepared.for_each_point(found), expected, atol=5e-3)
