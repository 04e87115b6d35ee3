"""Binary glTF, through trimesh."""

import json
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcnets._base.errors import UsageError, library_parsing
from pcnets.io import names
from pcnets.io.cloud import Cloud, Columns

_HEADER = struct.Struct("<4sIII4s")  # The file's own, and that of its JSON chunk.
_LINE_MODES, _FAN_MODE = (1, 2, 3), 6
_COMPRESSIONS = {"draco": "Draco", "meshopt": "meshopt"}
_OTHER_PARTS = "materials", "textures", "animations", "skins"
_ATTRIBUTES = {"NORMAL": "normals", "TEXCOORD": "texture coordinates", "COLOR": "colors"}


def read_glb(path: Path, _: Columns) -> Cloud:
    """Reads all the meshes and points of the scene, each in its place."""
    import trimesh.resolvers

    with path.open("rb") as file:
        omitted = _check_document(_read_document(file, path.stat().st_size))
        file.seek(0)
        no_other_files: Any = trimesh.resolvers.ZipResolver({})
        options: Any = {"process": False, "skip_materials": True}
        with library_parsing():
            placed = trimesh.load_scene(file, "glb", no_other_files, **options).dump()
    parts: list[Any] = [part for part in placed if len(getattr(part, "vertices", []))]
    if not parts:
        raise UsageError("holds no vertices")
    firsts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = [
        np.reshape(getattr(part, "faces", []), (-1, 3)).astype(np.int64) + first
        for part, first in zip(parts, firsts, strict=False)
    ]
    fields, colors = {}, list(map(_vertex_colors, parts))
    if all(each is not None for each in colors):
        fields = dict(zip(names.COLORS[0], np.vstack(colors).T, strict=False))
        omitted = [part for part in omitted if part != "colors"]
    points = np.vstack([part.vertices for part in parts])
    return Cloud(points, fields, np.vstack(faces), omitted=omitted, up_axis="y")


def _vertex_colors(part: Any) -> Any:
    """Returns the colors or None. For points without any, trimesh gives an empty array."""
    visual: Any = getattr(part, "visual", None)
    is_colored = getattr(visual, "kind", None) == "vertex"
    return (
        visual.vertex_colors
        if is_colored and len(visual.vertex_colors) == len(part.vertices)
        else None
    )


def _read_document(file: BinaryIO, size: int) -> Any:
    magic, _, length, json_length, _ = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
    if magic != b"glTF" or not json_length < length <= size:
        raise UsageError("does not begin with a GLB header, or is shorter than that says")
    with library_parsing():
        return json.loads(file.read(json_length))


def _check_document(document: Any) -> list[str]:
    """Refuses geometry that trimesh would misread, and names what a cloud will leave out."""
    for word, name in _COMPRESSIONS.items():
        if word in str(_get(document, "extensionsRequired", list)):
            raise UsageError(f"uses {name} compression; export it again without")
    omitted = [part for part in _OTHER_PARTS if _get(document, part, list)]
    accessors = dict(enumerate(_get(document, "accessors", list)))
    for mesh in _get(document, "meshes", list):
        for primitive in _get(mesh, "primitives", list):
            attributes, mode = _get(primitive, "attributes", dict), _get(primitive, "mode", int)
            positions = _get(accessors, _get(attributes, "POSITION", int), dict)
            is_draco = "KHR_draco_mesh_compression" in _get(primitive, "extensions", dict)
            for is_used, feature in (
                (is_draco and "bufferView" not in positions, "Draco compression"),
                ("sparse" in positions, "sparse positions"),
                (positions.get("normalized"), "quantized positions"),
                (mode == _FAN_MODE, "triangle fans"),
            ):
                if is_used:
                    raise UsageError(f"uses {feature}; export it again without")
            others = (name for name in attributes if name != "POSITION")
            omitted += [_ATTRIBUTES.get(name.partition("_")[0]) or name for name in others]
            omitted += ["lines"] * (mode in _LINE_MODES)
    return list(dict.fromkeys(omitted))


def _get[Value](parent: Any, key: str | int, kind: type[Value]) -> Value:
    """Returns a member of a JSON object, or an empty value if it is missing or of another type."""
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, kind) else kind()
