import json

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest

import pcnets
from pcnets import UsageError, config, ops
from pcnets.inference import Predictor
from pcnets.inference.onnx import to_onnx
from tests.helpers import random_clouds, shaken
from tests.inference.exports import exported, run


def translated(function, *arrays):
    """Returns what a function gives in ONNX Runtime, and in JAX."""
    inputs = {f"x{number}": array for number, array in enumerate(arrays)}
    with ops.pure():
        expected = jax.tree.leaves(jax.jit(function)(*arrays))
        content = to_onnx(function, inputs, [f"y{n}" for n in range(len(expected))], {})
    return zip(run(content, inputs), expected, strict=True)


def test_the_operators_give_the_same_indices_even_with_ties_and_padding():
    def geometry(points):
        centers = points[:, :9]
        return (
            ops.canonical_order(points, 20, features=points[..., ::-1]),
            ops.ball_query(points, centers, radius=0.8, k=40),
            *(ops.nearest_neighbors(points, centers, k=k) for k in (2, 8)),
            ops.build_kdtree(points),
        )

    points = np.round(random_clouds(2, 64, 3) * 2) / 2
    points[1, 5:] = np.nan
    for found, expected in translated(geometry, points):
        np.testing.assert_array_equal(found, expected)


def test_the_bits_of_floats_and_indices_outside():
    def odd(values, places):
        bits = jax.lax.bitcast_convert_type(values, jnp.uint32)
        return bits, ~bits * jnp.uint32(0x9E3779B9), values[places], jnp.take(values, places)

    values = np.float32([0, 1, -1.5, 1e-40, 1.2e-38, 0.99999994, -3.4e38, np.inf, -np.inf])
    for found, expected in translated(odd, values, np.int32([2, -1, 99])):
        np.testing.assert_array_equal(found, expected)


def test_what_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(UsageError, match="JAX's fft"):
        to_onnx(jnp.fft.fft, {"x": np.ones(4, np.complex64)}, ["y"], {})
    with pytest.raises(UsageError, match=r"\.onnx or \.jax"):
        pcnets.export(pcnets.load("mnist_kdnet"), tmp_path / "model.pb")
    assert not any(tmp_path.iterdir())


def untrained(name, classes, settings):
    experiment = config.load_experiment(name, settings)
    batch, model = experiment.empty_split(classes).blank_batch(1), experiment.build_model(classes)
    shapes = jax.eval_shape(model.init, jax.random.key(0), batch.points, **batch.inputs())
    rng = np.random.default_rng(0)
    variables = jax.tree.map(lambda x: rng.normal(0, 0.08, x.shape).astype(np.float32), shapes)
    return Predictor(experiment, tuple(classes), shaken(variables))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("shapes", {"model.blocks": 1, "task.temperature": 0.5, "data.drop_strays": True}),
        ("mnist_kdnet", {"task.name": "retrieval"}),
        ("shapenet_part_lite", {}),
        pytest.param("shapenet_part_kdnet", {}, marks=pytest.mark.release),
    ],
    ids=["pointnet", "kdnet", "parts", "kd_parts"],
)
def test_an_export_of_objects_gives_what_predict_does(name, settings, tmp_path):
    predictor = untrained(
        name, ["a/0", "a/1", "a/2"], settings | {"data.num_points": 64, "evaluate.votes": 1}
    )
    cloud = random_clouds(50, predictor.experiment.data.axes) * 3 + 100
    prepared = predictor.prepare(cloud)
    found = exported(predictor, prepared, tmp_path)[-1]
    found = prepared.for_each_point(found) if "category" in prepared else found[0]
    np.testing.assert_allclose(found, predictor.predict(cloud).probabilities, atol=5e-3)
    assert np.ptp(found) > 0.05
    metadata = {each.key: each.value for each in onnx.load(tmp_path / "m.onnx").metadata_props}
    assert json.loads(metadata["classes"]) == ["a/0", "a/1", "a/2"]
    assert json.loads(metadata["settings"])["data.num_points"] == 64


REAL = {
    "modelnet": ("modelnet40", "*/test/*1.npy"),
    "shapenet": ("shapenet_part", "*/points/10*.pts"),
    "airborne": ("airborne", "test/france_bat.laz"),
}


@pytest.mark.release
@pytest.mark.parametrize("name", config.shipped_models())
def test_every_shipped_model_on_real_clouds(name, real_data, tmp_path):
    predictor = pcnets.load(name)
    if name.startswith("mnist"):
        clouds = [shape.points for shape in predictor.test_split(real_data("mnist")).items[:4]]
    else:
        folder, pattern = REAL[name[:8]]
        files = sorted(real_data(folder).glob(pattern))
        clouds = files[:: len(files) // 4 + 1]
    each = list(map(predictor.prepare, clouds))
    inputs = {key: np.concatenate([x[key] for x in each])[:4] for key in each[0]}
    # These files are rounded to a grid. Its many equal distances would be told apart by rounding.
    inputs["points"] += 1e-4 * random_clouds(*inputs["points"].shape)
    # A tree that is filled with repeats has near ties of its own.
    exported(predictor, inputs, tmp_path, 0.999 if name == "shapenet_part_kdnet" else 1)
