"""The shipped models on objects in any pose, with strays, and from any exporter."""

import json

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import pcnets
from pcnets import UsageError, cli, studies
from pcnets.data.objects import part_names
from tests.helpers import STAND_IN, Pooled, two_kinds

Y_UP = Rotation.from_euler("x", -90, degrees=True)


def chair():
    """A mesh with z up, whose back is at -x."""

    def board(size, middle):
        return trimesh.creation.box(size).apply_translation(middle)

    legs = [board((0.05, 0.05, 0.45), (x, y, 0.22)) for x in (-0.2, 0.2) for y in (-0.2, 0.2)]
    seat, back = board((0.46, 0.46, 0.05), (0, 0, 0.47)), board((0.05, 0.46, 0.5), (-0.2, 0, 0.74))
    return trimesh.util.concatenate([*legs, seat, back])


POINTS = np.asarray(trimesh.sample.sample_surface(chair(), 1024, seed=0)[0])
POSES = [POINTS, Y_UP.apply(POINTS), *(turn.apply(POINTS) for turn in Rotation.random(20, rng=0))]


@pytest.fixture(scope="module")
def lite():
    return pcnets.load("modelnet40_lite")


def test_a_chair_is_named_and_stood_up_in_nearly_any_pose_and_with_a_stray(lite):
    with_stray = np.vstack([POSES[1][1:], [30, 0, 0]])
    *results, strayed, backwards = lite.predict([*POSES, with_stray, POSES[-1][::-1]])
    heights = np.array([np.ptp(each.points[:, 2]) for each in results])
    is_right = [each.label == "chair" for each in results] & (abs(heights - 0.99) < 0.06)
    assert is_right[:2].all() and is_right[2:].mean() >= 0.85 and strayed.label == "chair"
    np.testing.assert_array_equal(results[-1].probabilities, backwards.probabilities)
    others = lite.predict([POSES[-1], np.random.default_rng(0).normal(size=(99, 3))])
    np.testing.assert_allclose(others[0].probabilities, backwards.probabilities, atol=1e-4)
    assert results[0].top(2)[0] == ("chair", results[0].confidence)


def test_what_is_known_of_the_pose_is_kept(lite):
    lying = Y_UP.apply(POINTS)
    for kept in lite.predict([lying, lying], orientation="aligned"):
        np.testing.assert_allclose(np.ptp(kept.points, axis=0), np.ptp(lying, axis=0), atol=1e-5)
    with pytest.raises(UsageError, match="aligned, upright, any"):
        lite.predict(lying, orientation="sideways")


@pytest.mark.slow
def test_an_up_axis_is_believed(lite):
    lying = Y_UP.apply(POINTS)
    heights = np.ptp(lite.predict(lying, up_axis="z").points[:, 2])
    np.testing.assert_allclose(heights, np.ptp(lying[:, 2]), atol=1e-5)


@pytest.mark.slow
def test_the_command_names_an_exporters_meshes_with_the_next_best(tmp_path, capsys):
    mesh = chair()
    mesh.vertices = Y_UP.apply(np.array(mesh.vertices)) * 1000
    for suffix in ("glb", "obj", "stl"):
        mesh.export(tmp_path / f"chair.{suffix}")
    assert cli.main(["predict", "--model=modelnet40_ssg", "--top=2", "--json", str(tmp_path)]) == 0
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [row["label"] for row in rows] == ["chair"] * 3
    assert all(row["confidence"] > row["confidence_2"] > 0 for row in rows)


@pytest.mark.slow
def test_parts_are_named_in_nearly_any_pose_without_a_category():
    predictor = pcnets.load("shapenet_part_lite")
    z = POINTS[:, 2]
    truth = np.where(z < 0.44, "Chair/leg", np.where(z > 0.5, "Chair/back", "Chair/seat"))
    results = predictor.predict([np.vstack([POINTS[:-1], [0, 0, 20]]), *POSES])
    names = [np.array(each.classes)[each.probabilities.argmax(axis=1)] for each in results]
    is_right = np.mean(names == truth, axis=1) > 0.88
    assert is_right[:3].all() and is_right[3:].mean() >= 0.85
    assert set(results[0].labels) == {12, 13, 14}


def test_parts_have_names_and_keep_their_ids():
    classes = pcnets.load("shapenet_part_kdnet").classes
    assert [part_names.category_and_id(name)[1] for name in classes] == list(range(50))
    assert (classes[12], classes[36]) == ("Chair/back", "Mug/handle")
    assert part_names.named("Valve/12") == "Valve/12"


def test_a_glb_has_y_up_unless_the_user_says_otherwise(tmp_path, lite):
    mesh = chair()
    mesh.vertices = Y_UP.apply(np.array(mesh.vertices))
    mesh.export(tmp_path / "chair.glb")
    for options, height in ({}, 0.99), ({"up_axis": "z"}, 0.46):
        results = lite.predict([tmp_path / "chair.glb"] * 2, orientation="aligned", **options)
        assert np.ptp(results[0].points[:, 2]) == pytest.approx(height, abs=0.02)


def test_the_resampled_edition_faces_as_the_meshes_do(tmp_path):
    (tmp_path / "chair").mkdir()
    table = np.tile(Y_UP.apply(POINTS * [-1, -1, 1]), 2)
    for split in ("train", "test"):
        np.savetxt(tmp_path / f"chair/{split}.txt", table, delimiter=",")
        (tmp_path / f"modelnet40_{split}.txt").write_text(split)
    (shape,) = pcnets.load("modelnet40_ssg").test_split(tmp_path).items
    np.testing.assert_allclose(
        shape.points.min(axis=0), (POINTS - POINTS.mean(0)).min(0), atol=1e-5
    )


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A classifier that cannot be sure, and whose label smoothing makes it less so."""
    clouds, labels = two_kinds(count=700)
    labels = np.where(np.arange(700) % 10 == 0, 1 - labels, labels)
    settings = {"train.learning_rate": 0.03, "task.label_smoothing": 0.6, "data.validation": 0.3}
    run = pcnets.train(
        "custom_classification",
        model=Pooled(),
        data=(clouds, labels),
        workdir=tmp_path_factory.mktemp("own"),
        epochs=1,
        settings=STAND_IN | settings,
    )
    return pcnets.load(run)


def test_a_users_classifier_drops_strays_and_knows_how_often_it_is_right(own):
    clouds = two_kinds()[0]
    confidence = np.mean([each.confidence for each in own.predict(clouds)])
    assert own.experiment.task.temperature < 0.6 and confidence == pytest.approx(0.9, abs=0.06)
    clouds[:, 0] = [0, 0, 50]
    assert [each.label for each in own.predict(clouds)] == ["0", "1"] * 30


def test_a_pose_that_nothing_can_find_is_refused(own):
    with pytest.raises(UsageError, match=r"another data\.orientation"):
        own.changed({"data.orientation": "aligned"}).predict(POINTS, orientation="any")


def test_the_robustness_study_scores_each_change(own, tmp_path):
    for number, (cloud, label) in enumerate(zip(*two_kinds(count=20), strict=True)):
        (tmp_path / f"{label}/test").mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / f"{label}/test/{number}.npy", cloud * 3)
    (table,) = studies.run("robustness", model=own, data_dir=tmp_path)
    accuracies = {name: row["Accuracy"] for name, row in table.rows.items()}
    assert accuracies["As published"] == accuracies["One far stray"] == 1
    assert accuracies["y up"] < 0.7  # It was trained upright, and nobody asked for more.
