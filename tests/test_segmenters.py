import functools
import itertools

import jax
import numpy as np
import pytest

import pcnets
from pcnets import config
from pcnets.layers import PointHead
from pcnets.models import KdHourglass, Segmenter
from tests.helpers import assert_close, random_clouds, traced_step
from tests.layers.modules import apply, random_variables
from tests.test_models import count_parameters

SHALLOW = Segmenter(KdHourglass((8,) * 4, 8), PointHead(4))


@functools.cache
def variables_for(model):
    return random_variables(model, random_clouds(1, 16, 3))


def part_logits(name, points, categories):
    model = pcnets.create_model(f"shapenet_part_{name}")
    return np.asarray(apply(model, variables_for(model), points, category=np.array(categories)))


def embed(points, mask):
    return jax.device_get(apply(SHALLOW, variables_for(SHALLOW), points, mask=mask, method="embed"))


@pytest.mark.parametrize(
    ("name", "published"), [("ssg", (1_409_202, 1_405_234)), ("msg", (1_740_958, 1_736_122))]
)
def test_parameter_counts_with_normals_are_the_published_ones(name, published):
    model, points = pcnets.create_model(f"shapenet_part_{name}"), random_clouds(1, 16, 3)
    count = count_parameters(model, points, points)
    assert (count + count_parameters(model, points, points, only="scale"), count) == published


def test_kdnets_parameter_count_is_the_published_one_but_for_biases_that_cancel():
    count = count_parameters(pcnets.create_model("shapenet_part_kdnet"), random_clouds(1, 16, 3))
    levels = 4 * (64 + 128 + 256)
    second_biases, before_norms = 3 * levels, 64 + 256 + (64 + levels) + 2 * 128
    assert count + second_biases + before_norms == 6_140_530


@pytest.mark.parametrize("name", ["ssg", "msg", "kdnet"])
def test_outputs_follow_their_points_whatever_the_order_and_padding(name):
    grid = np.array(list(itertools.product(range(10), range(10), range(6))), np.float32) / 16
    order = np.random.default_rng(0).permutation(630)
    clouds = np.pad(
        [random_clouds(600, 3) / 2, grid], [(0, 0), (0, 30), (0, 0)], constant_values=np.nan
    )
    logits = part_logits(name, np.concatenate([clouds, clouds[:, order]]), [3, 4, 3, 4])
    assert_close(logits[2:], logits[:2, order], 1e-4)
    assert not logits[:2, 600:].any() and np.ptp(logits[0, :600], axis=0).min() > 0


def test_the_multi_scale_network_reads_the_category():
    logits = part_logits("msg", random_clouds(1, 630, 3).repeat(4, 0), [0, 0, 1, 1])
    assert_close(logits[0], logits[1], 1e-6)
    assert np.abs(logits[0] - logits[2]).max() > 1e-3


@pytest.mark.parametrize("count", [5, 8, 11])
def test_a_tree_of_depth_3_labels_every_point(count):
    points, mask = random_clouds(1, 11, 3), np.arange(11)[None] < count
    logits, reversed_logits = (embed(points[:, ::way], mask[:, ::way]).logits for way in (1, -1))
    assert logits.shape == (1, 11, 4)
    assert_close(reversed_logits[:, ::-1], logits, 1e-6)
    assert len(np.unique(logits[mask], axis=0)) == min(count, 8)


def test_embed_gives_each_real_point_a_unit_vector_and_the_usual_logits():
    points, mask = random_clouds(1, 11, 3), np.arange(11)[None] < 7
    descriptors, logits = embed(points, mask)
    assert descriptors.shape == (1, 11, 128)
    assert_close(np.linalg.norm(descriptors, axis=-1), mask.astype(np.float32), 1e-5)
    assert_close(logits, apply(SHALLOW, variables_for(SHALLOW), points, mask=mask), 1e-6)


@pytest.mark.slow
def test_kdnet_trains_in_under_120_mb_for_each_example():
    experiment = config.load_experiment("shapenet_part_kdnet")
    memory = traced_step(experiment, 16, 50).lower().compile().memory_analysis()
    total = memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes
    assert 10e6 < total / 16 < 120e6
