"""PLY. trimesh refuses binary files of mixed polygons, and rounds map coordinates to float32."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError, library_parsing
from pcnets.io import polygons, records, text
from pcnets.io.cloud import Cloud, Columns

_TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "float": "f4", "double": "f8",
}  # fmt: skip
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_LONGEST_HEADER = 1 << 20
_CORNERS = "vertex_indices", "vertex_index"

type Values = dict[str, Any]  # For each property an array, or a list of them.


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None  # If it is a list.


class Element(NamedTuple):
    name: str
    size: int
    properties: list[Property]


def read_ply(path: Path, _: Columns) -> Cloud:
    with path.open("rb") as file:
        content = file.read(_LONGEST_HEADER)
    end = re.search(rb"end_header[ \t]*(\r?\n|\r|$)", content)
    if end is None or not re.match(rb"(\xef\xbb\xbf)?\s*ply", content, re.IGNORECASE):
        raise UsageError("does not begin with a whole PLY header")
    header = re.split(r"\r\n?|\n", content[: end.start()].decode(errors="replace"))
    is_text, elements = _elements(header)
    vertex_count = sum(element.size for element in elements if element.name == "vertex")
    limits.POINTS.check(vertex_count, "by its header, it")
    content = path.read_bytes()
    if is_text:
        body = io.StringIO(content[end.end() :].decode(errors="replace"), newline=None)
        lines = text.uncommented(body, len(header) + 1)
        found = {element.name: _from_text(element, lines) for element in elements}
    else:
        found, offset = {}, end.end()
        for element in elements:
            found[element.name], offset = _from_bytes(element, content, offset)

    vertices = found.get("vertex", {})
    if not vertices:
        raise UsageError("holds no vertices")
    cloud = Cloud.from_fields({n: v for n, v in vertices.items() if isinstance(v, np.ndarray)})
    faces = next((found["face"][name] for name in _CORNERS if name in found.get("face", {})), [])
    return Cloud(cloud.points, cloud.fields, polygons.triangles(cloud.points, faces))


def write_ply(file: BinaryIO, cloud: Cloud) -> None:
    vertices, types = records.of(cloud), {code: name for name, code in _TYPES.items()}
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    header += [
        f"property {types[vertices.dtype[name].str[1:]]} {name}"
        for name in vertices.dtype.names or ()
    ]
    faces = np.empty(0 if cloud.faces is None else len(cloud.faces), "u1, (3,)<i4")
    if len(faces):
        faces["f0"], faces["f1"] = 3, cloud.faces
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    file.write("\n".join([*header, "end_header\n"]).encode())
    file.write(vertices.tobytes())
    file.write(faces.tobytes())


def _elements(header: list[str]) -> tuple[bool, list[Element]]:
    order: Any = "="
    elements = []

    def dtype(name: str) -> np.dtype:
        with library_parsing():
            return np.dtype(_TYPES.get(name, name)).newbyteorder(order)

    for number, line in enumerate(header, 1):
        match line.split():
            case ["format", encoding, *_] if encoding in _BYTE_ORDERS:
                order = _BYTE_ORDERS[encoding]
            case ["element", name, size] if size.isdecimal():
                elements.append(Element(name, int(size), []))
            case ["property", "list", length, kind, name] if elements:
                elements[-1].properties.append(Property(name, dtype(kind), dtype(length)))
            case ["property", kind, name, *rest] if elements:
                elements[-1].properties.append(Property(" ".join([name, *rest]), dtype(kind), None))
            case ["format" | "element" | "property", *_]:
                raise UsageError(f"line {number} is not valid PLY: {line.strip()!r:.100}")
    return order == "=", [element for element in elements if element.properties]


def _from_text(element: Element, lines: Iterator[text.Line]) -> Values:
    own = list(itertools.islice(lines, min(element.size, 1 << 62)))
    text.check_count(len(own), element.size, f"lines of {element.name}")
    if not any(each.length_dtype for each in element.properties):
        # Floats keep all the digits that are written, whatever type the header gives them.
        table = text.numbers(own, [(each.name, np.float64) for each in element.properties])
        return {
            each.name: records.narrowed(table[each.name], each.dtype) for each in element.properties
        }
    rows = []
    for number, line in own:
        words = iter(line.split())
        try:
            rows.append([_take(each, words) for each in element.properties])
        except StopIteration, ValueError:
            raise UsageError(f"line {number} is no whole {element.name}: {line!r:.100}") from None
    return _by_property(element, rows)


def _take(wanted: Property, words: Iterator[str]) -> Any:
    kind = float if wanted.dtype.kind == "f" else int
    if wanted.length_dtype is None:
        return kind(next(words))
    return [kind(next(words)) for _ in range(int(next(words)))]


def _from_bytes(element: Element, content: bytes, offset: int) -> tuple[Values, int]:
    """The values, and where the next element begins."""
    least = sum((each.length_dtype or each.dtype).itemsize for each in element.properties)
    if offset + element.size * least > len(content):
        raise UsageError(
            f"ends before the {element.size:,} of {element.name} that its header states"
        )
    if not element.size:
        return {}, offset
    record = _record_at(element, content, offset)
    if offset + element.size * record.itemsize <= len(content):
        table = np.frombuffer(content, record, element.size, offset)
        lengths = [table[name] for name in record.names or () if name.startswith(" ")]
        if all((each == each[0]).all() for each in lengths):
            return {
                each.name: table[each.name] for each in element.properties
            }, offset + table.nbytes
    rows = []
    for _ in range(element.size):
        record = _record_at(element, content, offset)
        row = np.frombuffer(content, record, 1, offset)[0]
        rows.append([row[each.name] for each in element.properties])
        offset += record.itemsize
    return _by_property(element, rows), offset


def _record_at(element: Element, content: bytes, offset: int) -> np.dtype:
    """The type of one row, whose lists' lengths are named with a leading space."""
    fields: list[Any] = []
    for name, dtype, length_dtype in element.properties:
        length = 1
        if length_dtype and offset + length_dtype.itemsize <= len(content):
            length = int(np.frombuffer(content, length_dtype, 1, offset)[0])
            fields.append((f" {name}", length_dtype))
            offset += length_dtype.itemsize
        offset += length * dtype.itemsize
        if offset > len(content):
            raise UsageError(f"ends within a {element.name}")
        fields.append((name, dtype, (length,) if length_dtype else ()))
    return np.dtype(fields)


def _by_property(element: Element, rows: list[list[Any]]) -> Values:
    return {
        each.name: list(values) if each.length_dtype else np.array(values)
        for each, values in zip(element.properties, zip(*rows, strict=True), strict=False)
    }
