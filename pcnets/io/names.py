"""The names that files give to the same columns."""

import re
from collections.abc import Iterable, Sequence

from pcnets._base.errors import UsageError

_DEGREES = ("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat")

# Each is a list of spellings, in order of preference, of the columns that belong together.
COORDINATES = [
    ("x", "y", "z"),
    *((f"{word}x", f"{word}y", f"{word}z") for word in ("pos", "position", "point", "coord")),
    *((f"x{word}", f"y{word}", f"z{word}") for word in ("pos", "coord", "coordinate")),
    ("points0", "points1", "points2"),
    *(("easting", "northing", up) for up in ("elevation", "height", "altitude", "z")),
    *((*pair, up) for pair in _DEGREES for up in ("elevation", "height", "altitude", "alt", "z")),
    *(("x", "y", up) for up in ("elevation", "height", "altitude")),
]
NORMALS = [
    ("nx", "ny", "nz"),
    ("normalx", "normaly", "normalz"),
    ("normals0", "normals1", "normals2"),
]
WITH_NORMALS = *COORDINATES[0], *NORMALS[0]
COLORS = [
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("rf", "gf", "bf"),
    ("diffusered", "diffusegreen", "diffuseblue"),
]
PACKED_COLORS = [("rgb",), ("rgba",)]
TRIPLES = {
    **dict.fromkeys(("normal", "normals"), NORMALS[0]),
    **dict.fromkeys(("color", "colors", "colour", "colours", "rgb"), COLORS[0]),
}
INTENSITY = [("intensity",), ("reflectance",), ("reflectivity",), ("remission",)]
LABELS = {"label", "labels", "class", "classification", "semantic", "segment", "seg"}

UNIT = re.compile(r"\s*(\([^)]*\)|\[[^]]*\])")


def plain(name: str) -> str:
    """Returns a name without its case, unit, punctuation and CloudCompare's `scalar_` prefix."""
    return re.sub(r"[\W_]", "", UNIT.sub("", name).lower().removeprefix("scalar_"))


def find(names: Iterable[str], spellings: Sequence[Sequence[str]]) -> list[str] | None:
    """Returns the names that match the first complete spelling of a group of columns, or None."""
    by_plain_name: dict[str, list[str]] = {}
    for name in names:
        by_plain_name.setdefault(plain(name), []).append(name)
    for spelling in spellings:
        found = [by_plain_name.get(plain(wanted), []) for wanted in spelling]
        found = [
            [name for name in each if name == wanted] or each
            for each, wanted in zip(found, spelling, strict=True)
        ]
        if all(found):
            if twins := next((each for each in found if len(each) > 1), None):
                raise UsageError(f"has columns that mean the same: {' and '.join(twins)}")
            return [each[0] for each in found]
    return None


def is_known(name: str) -> bool:
    """Returns whether a column is a coordinate, a normal, a color, an intensity or a label."""
    groups = COORDINATES, NORMALS, COLORS, INTENSITY, [LABELS]
    return any(plain(name) in spelling for group in groups for spelling in group)


def unused(name: str, taken: Iterable[str]) -> str:
    """Returns `name`, with a number after it if it is already taken."""
    taken, numbered, number = set(map(str.lower, taken)), name, 1
    while numbered.lower() in taken:
        number += 1
        numbered = f"{name}_{number}"
    return numbered


def make_room(old: Iterable[str], new: Iterable[str]) -> list[str]:
    """Returns the old names, with `original_` before each that means the same as a new one."""
    renamed, needed = list(old), set(map(plain, new))
    for index, name in enumerate(renamed):
        if plain(name) in needed:
            renamed[index] = unused(f"original_{name}", renamed)
    return renamed
