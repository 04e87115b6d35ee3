import functools
import itertools

import jax
import numpy as np
import pytest

import pcnets
from pcnets import ops
from pcnets.layers import ClassifierHead, KdMerge, PointSet
from pcnets.models import Classifier, KdEncoder, rotations
from tests.helpers import assert_close, random_clouds
from tests.layers.modules import KEY, apply, assert_slope_matches, random_variables
from tests.ops import quick
from tests.test_models import count_parameters


@functools.cache
def shallow(**options):
    """A net of depth 3, with its variables."""
    model = Classifier(KdEncoder((8, 16, 16, 32), **options), ClassifierHead(5, (), ()))
    return model, random_variables(model, random_clouds(1, 8, 3))


@functools.partial(quick.jit, static_argnames=("model", "train"))
def geometry(model, points, mask=None, *, key=None, train=False):
    return model.geometry(points, mask=mask, key=key, train=train).parts


@pytest.mark.parametrize(
    ("experiment", "settings", "axes", "published", "spare_biases"),
    [
        ("modelnet40_kdnet", {}, 3, 1_981_064, 16 + 3 * 1600),
        ("modelnet10_kdnet", {}, 3, 1_977_194, 16 + 3 * 1600),
        ("modelnet40_kdnet15", {}, 3, 13_407_320, 8 + 3 * 4192),
        ("modelnet40_kdnet", {"model.shared_weights": True}, 3, 665_992, 16 + 1600),
        ("mnist_kdnet", {}, 2, 1_319_642, 16 + 2 * 1600),
        ("mnist_ssg", {}, 2, 1_464_202, 0),
    ],
)
def test_parameter_counts(experiment, settings, axes, published, spare_biases):
    """The authors have a bias before the leaves' norm, and one for each child, which add up."""
    model = pcnets.create_model(experiment, settings=settings)
    assert count_parameters(model, random_clouds(1, 16, axes)) + spare_biases == published


def test_a_full_cloud_goes_up_the_tree_that_the_operator_builds():
    (model, variables), points = shallow(), random_clouds(2, 8, 3)
    order, axes = quick.build_kdtree(points)
    own = {kind: tree["encoder"]["merge"] for kind, tree in variables.items()}
    merge = KdMerge((16, 16, 32), leaf_width=8)
    roots = np.asarray(apply(merge, own, ops.gather(points, order), axes))[:, 0]
    last = variables["params"]["head"]["logits"]
    assert_close(apply(model, variables, points), roots @ last["kernel"] + last["bias"], 1e-5)


@pytest.mark.parametrize("count", [1, 5, 11])
def test_any_cloud_is_filled_or_thinned_and_only_repeats_get_noise(count):
    leaves = jax.device_get(
        geometry(shallow()[0], random_clouds(1, 11, 3), np.arange(11)[None] < count)
    )
    sources, moved = np.asarray(leaves.sources[0]), np.abs(leaves.noise[0]).max(axis=1)
    assert len(set(sources)) == min(count, 8)
    assert np.bincount(sources).max() == -(-8 // count)
    assert sorted(sources[moved == 0]) == sorted(set(sources))
    assert moved.max() <= 0.01


def test_thinning_a_grid_keeps_both_of_its_layers():
    grid = np.array([list(itertools.product(range(32), range(32), range(2)))], np.float32)
    sources = np.asarray(geometry(pcnets.create_model("modelnet40_kdnet"), grid).sources)
    assert 0.4 < grid[0, sources, 2].mean() < 0.6


@pytest.mark.parametrize("rngs", [{}, {"sampling": KEY}], ids=["widest", "random"])
def test_order_padding_and_place_in_the_batch_do_not_matter(rngs):
    model, variables = shallow()
    for shape in [(5, 1, 1), (2, 2, 2), (3, 3, 2)]:  # Too few points, just enough, and too many.
        grid = np.array(list(itertools.product(*map(range, shape))), np.float32) / 4
        padded = np.pad(grid, [(0, 21 - len(grid)), (0, 0)], constant_values=np.nan)
        batch = np.stack([np.random.default_rng(seed).permutation(padded) for seed in range(4)])
        alone = apply(model, variables, padded[None, :18], rngs=rngs)
        assert_close(apply(model, variables, batch, rngs=rngs), np.tile(alone, (4, 1)), 1e-5)


def test_in_training_each_cloud_draws_its_own_tree_unless_the_tree_is_fixed():
    copies = np.tile(random_clouds(8, 3), (16, 1, 1))
    for gamma, differs in ((10.0, True), (None, False)):
        axes = np.asarray(geometry(shallow(gamma=gamma)[0], copies, key=KEY, train=True).axes)
        assert (axes != axes[0]).any() == differs


def test_without_leaf_features_only_the_axes_count():
    (model, variables), points = shallow(leaf_features=False), random_clouds(1, 8, 3)
    clouds = np.concatenate([points, 3 * points + 1, points[..., ::-1]])
    logits = np.asarray(apply(model, variables, clouds))
    assert_close(logits[1], logits[0], 1e-6)
    assert np.abs(logits[2] - logits[0]).max() > 1e-3


def test_inference_is_differentiable_in_its_points():
    (model, variables), points = shallow(), random_clouds(1, 8, 3)
    assert_slope_matches(lambda points: model.apply(variables, points)[0, 0], points)


def test_the_twenty_rotations_are_spread_over_all_orientations():
    fixed = rotations.spread_rotations()
    drawn, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(20_000, 3, 3)))
    drawn *= np.sign(np.random.default_rng(1).normal(size=(20_000, 1, 3)))  # QR fixes the signs.
    drawn *= np.linalg.det(drawn)[:, None, None]

    def degrees(a, b):
        return np.degrees(np.arccos(np.clip((np.einsum("aij,bij->ab", a, b) - 1) / 2, -1, 1)))

    np.testing.assert_allclose(fixed @ fixed.swapaxes(1, 2), [np.eye(3)] * 20, atol=1e-12)
    np.testing.assert_allclose(np.linalg.det(fixed), 1)
    assert degrees(fixed, fixed)[~np.eye(20, dtype=bool)].min() > 73
    assert degrees(drawn, fixed).min(axis=1).max() < 79


def test_pooling_is_the_maximum_over_one_network_in_each_rotation():
    (model, variables), points = shallow(), random_clouds(2, 8, 3)
    pooled = apply(model.clone(pool_rotations=True), variables, points, method="embed").descriptors
    own = {kind: tree["encoder"] for kind, tree in variables.items()}

    @quick.jit
    def encode(points):
        return model.encoder.apply(
            own, PointSet.of(points), model.geometry(points).parts, train=False
        )

    expected = np.max([encode(points @ each.T) for each in rotations.spread_rotations()], axis=0)
    assert_close(pooled, expected / np.linalg.norm(expected, axis=1, keepdims=True))
