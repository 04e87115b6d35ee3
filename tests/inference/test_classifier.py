import csv
import json
import shutil

import jax
import numpy as np
import pytest

import pcnets
from pcnets import Cloud, UsageError, io, parallel
from pcnets._base import storage
from pcnets.inference.forward import Program
from tests.helpers import random_clouds, run_python
from tests.inference.conftest import STRETCHES, box

pytestmark = pytest.mark.slow  # They share the real network, trained.

RNG = np.random.default_rng(1)
POLE = box(RNG, STRETCHES["=pole"])


def test_the_run_keeps_its_split_and_is_scored_on_it_again(classifier):
    split = json.loads((classifier.workdir / "split.json").read_text())
    assert (len(split["train"]), len(split["test"])) == (24, 6)
    assert classifier.results["accuracy"] == 1
    assert pcnets.load(classifier).evaluate() == classifier.results


def test_the_report_stands_alone_and_keeps_names_as_text(classifier):
    page = (classifier.workdir / "report.html").read_text()
    assert "<td>&lt;b&gt;$_$plate</td><td>2</td><td>100.0%</td>" in page and "<b>" not in page
    assert page.count("src=") == page.count('src="data:image/png;base64,iVBOR') == 2
    assert str(classifier.workdir.parent) not in page
    assert len(list((classifier.workdir / "tensorboard").iterdir())) == 2


def test_a_mesh_rescaled_moved_and_in_another_format(classifier, tmp_path):
    predictor = pcnets.load(classifier)
    pcnets.write(tmp_path / "pole.stl", Cloud(POLE.points * 1000 + 777, faces=POLE.faces))
    lying = Cloud(POLE.points[:, [0, 2, 1]] * [1, 1, -1], faces=POLE.faces)
    first, second = predictor.predict([POLE, tmp_path / "pole.stl"])
    assert first.label == second.label == "=pole"
    np.testing.assert_allclose(second.probabilities, first.probabilities, atol=0.03)
    turned = predictor.predict(lying, up_axis="y")
    np.testing.assert_allclose(turned.probabilities, first.probabilities, atol=1e-4)
    assert np.abs(predictor.predict(lying).probabilities - first.probabilities).max() > 0.01
    assert first._repr_png_().startswith(b"\x89PNG")


def test_order_nan_rows_and_batch_mates_do_not_matter(classifier, capsys):
    predictor, points = pcnets.load(classifier), random_clouds(5000, 3)
    alone = predictor.predict(points).probabilities
    shuffled = np.vstack([[np.nan] * 3, RNG.permutation(points)])
    np.testing.assert_array_equal(predictor.predict(shuffled.tolist()).probabilities, alone)
    assert "Left out 1 points" in capsys.readouterr().err
    np.testing.assert_allclose(predictor.predict([POLE, points])[1].probabilities, alone, atol=1e-5)
    assert len(predictor.predict(random_clouds(3, 9, 3))) == 3 and predictor.predict([]) == []


def test_files_of_many_sizes_share_a_few_programs(classifier):
    predictor, before = pcnets.load(classifier), Program.scores._cache_size()
    assert len(predictor.predict([random_clouds(size, 3) for size in range(1, 300)])) == 299
    assert Program.scores._cache_size() - before <= 2


def test_inputs_that_cannot_be_used_are_named(classifier):
    predictor = pcnets.load(classifier)
    for inputs, options, message in [
        ("gone.off", {}, r"gone\.off: No such file"),
        ([POLE, np.zeros((3, 99))], {}, r"input 1: expected shape \(points, 3\)"),
        (np.zeros((9, 2)), {}, "2 coordinates"),
        (POLE, {"up_axis": "w"}, "up_axis"),
        (POLE, {"category": "Mug"}, "only a model of parts"),
    ]:
        with pytest.raises(UsageError, match=message):
            predictor.predict(inputs, **options)


def test_the_command_repeats_in_another_process_and_a_bad_file_costs_only_itself(
    classifier, command, tmp_path
):
    pcnets.write(tmp_path / "-pole.off", POLE)
    (tmp_path / "bad.ply").write_text("ply")
    status, out, err = command(
        "predict", classifier, "bad.ply", "./-pole.off", "--json", "--out=out"
    )
    assert status == 1 and "bad.ply: " in err
    assert json.loads(out).keys() == {"file", "label", "confidence"}
    again = run_python(
        "launch.py", "predict", f"--model={classifier.workdir}", tmp_path / "-pole.off", "--json"
    )
    assert json.loads(again)["confidence"] == json.loads(out)["confidence"]
    rows = list(csv.reader((tmp_path / "out/predictions.csv").read_text().splitlines()))
    assert rows[1][:2] == ["'-pole.off", "'=pole"]


def test_a_file_that_another_command_is_writing_is_left_alone(classifier, command, tmp_path):
    pcnets.write(tmp_path / "pole.off", POLE)
    (tmp_path / "out").mkdir()
    with storage.whole_file(tmp_path / "out/packed") as file:
        file.write(b"weights")
        assert command("predict", classifier, "pole.off", "--out=out")[0] == 0
    assert (tmp_path / "out/packed").read_bytes() == b"weights"


def test_programs_are_dropped_before_they_take_every_memory_map(classifier, monkeypatch):
    pcnets.load(classifier).predict([POLE, POLE])
    pcnets.load(classifier).predict(POLE)
    assert Program.scores._cache_size() >= 2
    monkeypatch.setattr(parallel, "_MOST_MAPS", 0)
    pcnets.load(classifier).predict(POLE)
    assert Program.scores._cache_size() == 1


def test_retrieval_reads_each_file_of_a_gallery_once(classifier, command, tmp_path, monkeypatch):
    gallery = shutil.copytree(classifier.workdir.parent / "data", tmp_path / "gallery")
    query = gallery / "cube/3.ply"
    status, out, _ = command(
        "retrieve", classifier, "--gallery=gallery", query, "--top=10", "--json"
    )
    matches = json.loads(out)["matches"]
    assert status == 0 and all("cube" in match["file"] for match in matches)
    assert matches[0] == {"file": "gallery/cube/3.ply", "similarity": pytest.approx(1, abs=1e-5)}

    pcnets.write(gallery / "cube/3.ply", POLE, overwrite=True)
    for suffix in (".off", ".obj", ".stl", ".glb"):
        monkeypatch.delitem(io.FORMATS, suffix)
    found = pcnets.Gallery(pcnets.load(classifier), "gallery")
    assert len(found.files) == 30 and found.search(POLE, top=1)[0].file.name == "3.ply"
    np.testing.assert_allclose(np.linalg.norm(found.descriptors, axis=1), 1, atol=1e-5)


def test_an_export_runs_without_pcnets(classifier, command, tmp_path):
    status, out, _ = command("export", classifier, "--out=model.jax")
    assert status == 0 and json.loads(out)["inputs"] == {"points": "float32[1,128,3]"}
    points = random_clouds(1, 128, 3) * 7
    points[0, 100:] = np.nan
    np.save(tmp_path / "points.npy", points)
    script = f"""
import sys, pathlib, jax, numpy
sys.modules["pcnets"] = sys.modules["flax"] = sys.modules["numba"] = None
function = jax.export.deserialize(bytearray(pathlib.Path(r"{tmp_path}/model.jax").read_bytes()))
print(function.call(numpy.load(r"{tmp_path}/points.npy"))[0].tolist())
"""
    with pcnets.ops.pure():
        expected = pcnets.load(classifier).changed({"evaluate.votes": 1}).predict(points[0])
    np.testing.assert_allclose(
        json.loads(run_python("-c", script)), expected.probabilities, atol=1e-4
    )
    assert "--overwrite" in command("export", classifier, "--out=model.jax")[2]
    assert (
        jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes())).platforms[1]
        == "cuda"
    )
