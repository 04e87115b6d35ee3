"""Tests that need four CPU devices, which `test_devices.py` runs in a process that has them."""

import chex
import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import pcnets
from pcnets import ops, parallel
from tests.helpers import TINY, assert_close, class_folders, on_x_axis, random_clouds, run_python
from tests.layers import test_kd
from tests.layers.test_fused_form import LAYERS, inputs, outputs_statistics_gradients, variables_for
from tests.ops.test_transforms import neighborhoods


def test_an_operator_on_the_second_device():
    second = jax.devices()[1]
    points = jax.device_put(on_x_axis(0, 5, 5.1), second)
    indices, valid = ops.ball_query(points, points[1:2], radius=0.2, k=3)
    assert indices[valid].tolist() == [1, 2]
    assert indices.devices() == {second}


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_operators_on_sharded_batches(path, axis_type):
    points = random_clouds(8, 40, 3)
    expected = jax.device_get(neighborhoods(points, points))
    mesh, split = jax.make_mesh((4,), ("x",), axis_types=(axis_type,)), PartitionSpec("x")
    sharded = jax.device_put(points, NamedSharding(mesh, split))
    manual = jax.shard_map(neighborhoods, in_specs=split, out_specs=split)
    with path(), jax.set_mesh(mesh):
        for function in (neighborhoods, manual):
            chex.assert_trees_all_equal(
                jax.device_get(jax.jit(function)(sharded, sharded)), expected
            )


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_operators_on_sharded_batches_without_a_current_mesh(axis_type):
    points, mesh = random_clouds(8, 40, 3), jax.make_mesh((4,), ("x",), axis_types=(axis_type,))
    sharded = jax.device_put(points, NamedSharding(mesh, PartitionSpec("x")))
    chex.assert_trees_all_equal(*jax.device_get([neighborhoods(p, p) for p in (sharded, points)]))


@pytest.mark.parametrize("train", [True, False])
def test_fused_layers_agree_when_one_device_holds_only_padding(train):
    layer = LAYERS["three_layers"]
    variables = variables_for(layer)
    with ops.pure():
        expected = outputs_statistics_gradients(layer, train, variables, *inputs())
    with parallel.all_devices():
        arguments = layer, train, variables, *parallel.shard(inputs())
        assert not np.asarray(arguments[-1].addressable_shards[3].data).any()
        program = outputs_statistics_gradients.lower(*arguments).compile().as_text()
        found = jax.device_get(outputs_statistics_gradients(*arguments))
    assert "all-gather" not in program
    assert ("pcnets_sweep_backward" in program) == train
    assert_close(found, expected, 3e-4)


@pytest.mark.parametrize("style", ["explicit", "shard_map"])
def test_training_gradients_in_a_users_own_mesh(style):
    layer, split = LAYERS["three_layers"], PartitionSpec("x")
    variables = variables_for(layer)

    def gradients(params, *clouds):
        def total(params):
            own = {**variables, "params": params}
            return layer.apply(own, *clouds, train=True, mutable="batch_stats")[0].features.sum()

        return jax.grad(total)(params)

    if style == "shard_map":
        specs = PartitionSpec(), split, split, split
        gradients = jax.shard_map(gradients, in_specs=specs, out_specs=PartitionSpec())
    with jax.set_mesh(jax.make_mesh((4,), ("x",))):
        arguments = variables["params"], *jax.device_put(inputs(8), split)
        fused = jax.jit(gradients)(*arguments)
        with ops.pure():
            assert_close(*jax.device_get([fused, jax.jit(gradients)(*arguments)]), 3e-4)


def test_kd_layers_agree_when_one_device_holds_only_padding():
    layer, arguments = test_kd.LAYERS["leaves"], test_kd.inputs(64)
    variables = test_kd.variables_for(layer)
    with ops.pure():
        expected = test_kd.outputs_statistics_gradients(layer, True, variables, *arguments)
    with parallel.all_devices():
        arguments = layer, True, variables, *parallel.shard(arguments)
        program = test_kd.outputs_statistics_gradients.lower(*arguments).compile().as_text()
        found = jax.device_get(test_kd.outputs_statistics_gradients(*arguments))
    assert "pcnets_product_backward" in program and "all-gather" not in program
    assert_close(found, expected, 3e-4)


def test_a_run_matches_one_device(tmp_path):
    """Batches of five or six are filled up to eight, which leaves the last device only padding."""
    data, settings = (
        class_folders(tmp_path / "data"),
        TINY | {"train.batch_size": 6, "train.epochs": 1},
    )
    four = pcnets.train(data_dir=data, workdir=tmp_path / "four", settings=settings)
    again = f"--experiment={four.workdir}/config.toml", f"--workdir={tmp_path}/one"
    run_python("launch.py", *again, JAX_NUM_CPU_DEVICES="1")
    one = pcnets.train(data_dir=data, workdir=tmp_path / "one", settings=settings)

    assert four.results["count"] == 9
    np.testing.assert_allclose(
        four.history[0]["train_loss"], one.history[0]["train_loss"], rtol=1e-3
    )
    assert_close(*(pcnets.load(run).variables["batch_stats"] for run in (four, one)), 2e-2)
