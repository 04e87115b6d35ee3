"""What the data decides about a network."""

from typing import NamedTuple


class Sizes(NamedTuple):
    """The numbers of outputs, of object categories that have parts, and of points in a cloud."""

    classes: int
    categories: int
    points: int
