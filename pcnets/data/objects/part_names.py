"""The names of ShapeNet's 50 parts, which its files give only as numbers."""

import itertools

_PARTS = {
    "Airplane": "body wing tail engine",
    "Bag": "handle body",
    "Cap": "crown brim",
    "Car": "roof hood wheel body",
    "Chair": "back seat leg arm",
    "Earphone": "cup headband frame",
    "Guitar": "head neck body",
    "Knife": "blade handle",
    "Lamp": "base shade canopy stem",
    "Laptop": "keyboard screen",
    "Motorbike": "tank seat wheel handlebar light frame",
    "Mug": "handle body",
    "Pistol": "barrel grip trigger",
    "Rocket": "body fin nose",
    "Skateboard": "wheel deck truck",
    "Table": "top leg frame",
}
_IDS = dict(
    zip(
        (f"{category}/{part}" for category, parts in _PARTS.items() for part in parts.split()),
        itertools.count(),
    )
)
_NAMES = {f"{name.partition('/')[0]}/{number}": name for name, number in _IDS.items()}


def named(part: str) -> str:
    """Converts `Chair/12` to `Chair/back`, and leaves any part that is not ShapeNet's as it is."""
    return _NAMES.get(part, part)


def category_and_id(part: str) -> tuple[str, int]:
    """Returns the category of a part, and its label in the files."""
    category, _, number = part.rpartition("/")
    return category, _IDS[part] if part in _IDS else int(number)
