"""The sizes of a network that depend on its data."""

from typing import NamedTuple


class Sizes(NamedTuple):
    """The sizes that a data set passes to the function that builds a model.

    Attributes:
        classes: The number of outputs.
        categories: The number of object categories, in part segmentation.
        points: The number of points in a cloud.
    """

    classes: int
    categories: int
    points: int
