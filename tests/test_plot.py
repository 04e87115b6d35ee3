import io

import matplotlib.image
import numpy as np
import pytest

from pcnets import UsageError, ops, plot
from pcnets.plot.canvas import projected
from pcnets.plot.colors import colors_of
from tests.helpers import random_clouds, run_python

POINTS = random_clouds(256, 3)


def test_each_label_has_a_color_of_its_own():
    assert len(np.unique(colors_of(np.arange(-1, 60), np.arange(60)).round(2), axis=0)) == 61


@pytest.mark.parametrize("axis", range(3))
def test_the_up_axis_points_up_and_nothing_is_mirrored(axis):
    view = projected(np.eye(3), "xyz"[axis])
    assert view[axis, 0] == 0 and view[axis, 1] > 0.9 and np.linalg.det(view) == pytest.approx(1)


def test_a_legend_names_the_labels_that_occur_as_they_are_written():
    figure = plot.cloud(
        POINTS, (POINTS[:, 0] > 0) * 5, names={0: "_a", 5: "$^$", 9: "c"}, title="$_$"
    )
    assert [text.get_text().strip() for text in figure.legends[0].texts] == ["_a", r"\$^\$"]
    assert matplotlib.image.imread(io.BytesIO(figure._repr_png_())).std() > 0.05
    with pytest.raises(UsageError, match="a label for each"):
        plot.cloud(POINTS, [1, 2])


def test_balls_and_tree_cells():
    centers = POINTS[np.asarray(ops.farthest_point_sample(POINTS, 8))]
    neighbors = ops.ball_query(POINTS, centers, radius=0.4, k=8)
    (panel,) = plot.groups(POINTS, centers, neighbors, radius=0.4).axes
    assert [ball.radius for ball in panel.patches] == [0.4] * 6
    flat = POINTS[:, :2]
    assert [len(each.lines) for each in plot.kdtree(flat, ops.build_kdtree(flat)[0]).axes] == [
        8,
        16,
        32,
    ]


def test_plotting_loads_neither_pyplot_nor_jax():
    script = (
        "import sys, pcnets; pcnets.plot.png(pcnets.plot.cloud([[0, 0, 0], [1, 1, 1]])); "
        "print('matplotlib.pyplot' in sys.modules, 'jax' in sys.modules)"
    )
    assert run_python("-c", script).split() == ["False", "False"]
