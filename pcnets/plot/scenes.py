"""Draws point clouds, neighborhoods, kd-trees and retrieval results."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcnets import io
from pcnets._base.errors import UsageError
from pcnets.io import surfaces
from pcnets.plot.canvas import literal, panels, projected
from pcnets.plot.colors import colors_of

type Names = Mapping[int, str] | Sequence[str] | None

_MOST_POINTS, _MESH_POINTS, _MOST_IN_LEGEND = 40_000, 4_000, 25
_DEFAULT_COLOR, _BACKGROUND_COLOR = (0.27, 0.47, 0.67), (0.8, 0.8, 0.8)


def cloud(
    points: Any,
    labels: ArrayLike | None = None,
    *,
    names: Names = None,
    title: str = "",
    up_axis: str = "z",
) -> Any:
    """Draws one point cloud or mesh.

    Args:
        points: A path, a `Cloud`, or an array with a row for each point.
        labels: A label for each point, to color by. Without them the cloud has its own colors.
        names: The legend's name for each label, as a mapping or as a sequence indexed by label.
        title: The text above the picture.
        up_axis: The axis to show pointing up: "x", "y" or "z".

    Returns:
        The Matplotlib figure.

    Raises:
        UsageError: If the cloud cannot be read, or the labels do not match its points.
    """
    return clouds([points], [labels], titles=[title], names=names, up_axis=up_axis)


def clouds(
    shapes: Sequence[Any],
    labels: Sequence[ArrayLike | None] | None = None,
    *,
    titles: Sequence[str] | None = None,
    names: Names = None,
    up_axis: str = "z",
    columns: int = 4,
) -> Any:
    """Draws several point clouds side by side, with one legend.

    Args:
        shapes: Paths, clouds or arrays.
        labels: For each cloud, a label for each point, or None to use its own colors.
        titles: The text above each cloud.
        names: The legend's name for each label, as a mapping or as a sequence indexed by label.
        up_axis: The axis to show pointing up: "x", "y" or "z".
        columns: The most clouds in a row.

    Returns:
        The Matplotlib figure.

    Raises:
        UsageError: If a cloud cannot be read, or its labels do not match its points.
    """
    size = 5.5 if len(shapes) == 1 else 3.2 if columns > 2 else 5
    figure, axes = panels(len(shapes), columns, size, 0.85 * size)
    labels = [None] * len(shapes) if labels is None else labels
    given = [np.ravel(each) for each in labels if each is not None]
    shown = np.unique(np.concatenate(given)) if given else []
    names = dict(enumerate(names)) if isinstance(names, Sequence) else names
    ids = (
        [each for each in names if each in shown or len(names) <= _MOST_IN_LEGEND]
        if names
        else shown
    )

    for panel, shape, own, title in zip(
        axes, shapes, labels, titles or itertools.repeat(""), strict=False
    ):
        read = io.as_cloud(shape)
        if own is not None and np.shape(own) != read.points.shape[:1]:
            raise UsageError(
                f"need a label for each of {len(read.points)} points, got {np.shape(own)}"
            )
        if own is None and read.faces is not None:
            read = io.Cloud(_on_surface(read.points, read.faces))
        _scatter(panel, read.points, read.colors if own is None else colors_of(own, ids), up_axis)
        panel.set_title(literal(title), fontsize=9)
    if 0 < len(shown) <= _MOST_IN_LEGEND:
        legend(figure, [(names or {}).get(each, each) for each in shown], colors_of(shown, ids))
    return figure


def groups(
    points: ArrayLike,
    centers: ArrayLike,
    neighbors: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    radius: float | None = None,
    count: int = 6,
    up_axis: str = "z",
) -> Any:
    """Draws a cloud with its sampled centers, and the neighborhoods of the first few.

    Args:
        points: One cloud, of shape (points, 3) or (points, 2).
        centers: The coordinates of the centers.
        neighbors: The `(indices, valid)` that `ops.ball_query` returns for them.
        radius: Draws a ball of this radius around each highlighted center.
        count: How many neighborhoods to highlight.
        up_axis: The axis to show pointing up: "x", "y" or "z".

    Returns:
        The Matplotlib figure.

    Raises:
        UsageError: If `points` or `centers` is not a single cloud.
    """
    from matplotlib.patches import Circle

    figure, (panel,) = panels(1, 1, 5.5, 4.7)
    points, centers = _one_cloud(points), projected(_one_cloud(centers), up_axis)
    colors = np.tile(_BACKGROUND_COLOR, (len(points), 1))
    own = colors_of(np.arange(min(count, len(centers))), np.arange(count))
    for number, color in enumerate(own):
        if neighbors is not None:
            colors[np.asarray(neighbors[0])[number][np.asarray(neighbors[1])[number]]] = color
        if radius:
            panel.add_patch(
                Circle(tuple(centers[number, :2]), radius, color=color, alpha=0.2, zorder=3)
            )
    _scatter(panel, points, colors, up_axis)
    panel.scatter(*centers[:, :2].T, s=12, c="black", marker="+", linewidths=0.7, zorder=4)
    panel.autoscale()
    return figure


def kdtree(points: ArrayLike, order: ArrayLike, *, depth: int = 3, up_axis: str = "z") -> Any:
    """Draws the cells of a kd-tree's first levels, one panel for each level.

    Args:
        points: One cloud, of shape (points, 3) or (points, 2).
        order: The order of the leaves, as `ops.build_kdtree` returns it.
        depth: How many levels to draw.
        up_axis: The axis to show pointing up: "x", "y" or "z".

    Returns:
        The Matplotlib figure.

    Raises:
        UsageError: If `points` is not a single cloud.
    """
    points = _one_cloud(points)[np.asarray(order)]
    levels = range(1, min(depth, len(points).bit_length() - 1) + 1)
    figure, axes = panels(len(levels), 4, 3.2, 2.8)
    for level, panel in zip(levels, axes, strict=True):
        ids = np.arange(1 << level)
        _scatter(panel, points, colors_of(ids.repeat(len(points) >> level), ids), up_axis)
        for members, color in zip(np.split(points, len(ids)), colors_of(ids, ids), strict=True):
            for edge in projected(_edges(members), up_axis):
                panel.plot(*edge[:, :2].T, color=color, linewidth=0.6)
        panel.autoscale()
        panel.set_title(f"Level {level}", fontsize=9)
    return figure


def retrieval(query: Any, matches: Sequence[tuple[Any, float]], *, up_axis: str = "z") -> Any:
    """Draws a query shape beside the shapes that were retrieved for it.

    Args:
        query: A path, a `Cloud` or an array.
        matches: The `(file, similarity)` pairs that `Gallery.search` returns.
        up_axis: The axis to show pointing up: "x", "y" or "z".

    Returns:
        The Matplotlib figure.

    Raises:
        UsageError: If a shape cannot be read.
    """
    titles = [f"{Path(file).name}\nsimilarity {similarity:.2f}" for file, similarity in matches]
    shapes = [query, *(file for file, _ in matches)]
    return clouds(shapes, titles=["query", *titles], up_axis=up_axis, columns=3)


def _scatter(panel: Any, points: np.ndarray, colors: np.ndarray | None, up_axis: str) -> None:
    """Draws points from back to front, darker with depth."""
    shown = np.flatnonzero(np.isfinite(points).all(axis=1))
    shown = np.random.default_rng(0).permutation(shown)[:_MOST_POINTS]
    view = projected(points[shown], up_axis)
    order = view[:, 2].argsort()
    light = np.linspace(0.65, 1, len(order))[:, None]
    colors = np.array(_DEFAULT_COLOR) if colors is None else np.nan_to_num(colors[shown][order])
    area = np.prod(panel.get_position().size * panel.figure.get_size_inches()) * 72**2
    size = np.clip(area / max(len(order), 1) / 5, 1.5, 14)
    panel.scatter(*view[order, :2].T, s=size, c=(colors * light).clip(0, 1), linewidths=0)
    if len(view) > 1000:  # A few outliers must not shrink the rest to a dot.
        low, high = np.quantile(view[:, :2], [0.005, 0.995], axis=0)
        margin = 0.15 * (high - low).max() or 1
        panel.set(
            xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin)
        )
    panel.set_aspect("equal")
    panel.set_axis_off()


def legend(figure: Any, names: Sequence[object], colors: np.ndarray) -> None:
    from matplotlib.patches import Patch

    patches = [Patch(color=color) for color in colors]
    labels = [f" {literal(name)}" for name in names]  # Matplotlib hides one that begins with _.
    figure.legend(patches, labels, loc="outside right upper", frameon=False, fontsize=8)


def _one_cloud(points: ArrayLike) -> np.ndarray:
    points = np.asarray(points, float)
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise UsageError(f"expected one cloud of shape (points, 3), got {points.shape}")
    return points


def _on_surface(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    faces = faces[np.isfinite(vertices[faces]).all(axis=(1, 2))]
    areas, rng = surfaces.cumulative_areas(vertices, faces), np.random.default_rng(0)
    return surfaces.sample_surface(vertices, faces, areas, _MESH_POINTS, rng, normals=False)[0]


def _edges(points: np.ndarray) -> np.ndarray:
    """Returns the edges of the points' bounding box."""
    ends = np.array(list(itertools.product((0, 1), repeat=points.shape[1])))
    pairs = [pair for pair in itertools.combinations(ends, 2) if np.sum(pair[0] != pair[1]) == 1]
    return np.where(pairs, points.max(axis=0), points.min(axis=0))
