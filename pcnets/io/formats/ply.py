"""PLY. trimesh refuses binary files of mixed polygons, and rounds map coordinates to float32."""

import dataclasses
import itertools
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError
from pcnets.io import header, names, polygons, records, text
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats.meshes import FaceValues
from pcnets.io.original import Fields, Original

# The 64-bit integers are an extension, which some programs refuse.
_TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "float": "f4", "double": "f8", "int64": "i8", "uint64": "u8",
}  # fmt: skip
_BYTE_ORDERS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}
_CORNERS = "vertex_indices", "vertex_index"

type Values = dict[str, Any]  # For each property, an array or a list with an entry for each row.


class Property(NamedTuple):
    """A column of an element. `length_dtype` is set if it is a list."""

    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None
    line: int  # Its index in the header.


class Element(NamedTuple):
    """A table of the file, such as its vertices or its faces."""

    name: str
    size: int
    properties: list[Property]


class Header(NamedTuple):
    """A parsed header. `byte_order` is None if the body is text."""

    lines: list[str]
    byte_order: Any
    elements: dict[str, Element]


def read_ply(path: Path, _: Columns) -> Cloud:
    """Reads the vertices and faces, and checks every other element."""
    head, found = _read_header(path), {}
    if head.byte_order is None:
        with header.text_body(path, head.lines) as body:
            lines = enumerate(body, len(head.lines) + 1)
            found = {name: _from_text(each, lines) for name, each in head.elements.items()}
            text.check_no_more_lines(lines)
    else:
        content, offset = header.binary_body(path, head.lines), 0
        for name, element in head.elements.items():
            found[name], bounds = _from_bytes(element, content, offset, head.byte_order)
            offset = bounds[-1]
        records.check_no_more_bytes(content[offset:])

    vertices = found["vertex"]
    fields = {name: vertices.pop(name) for name in list(vertices) if _is_array(vertices[name])}
    cloud = Cloud.from_fields(fields, allow_2d=True)
    corners = _pop_corners(head, found, "face")
    faces = [polygons.triangles(cloud.points, corners)]
    faces += map(polygons.strip_triangles, _pop_corners(head, found, "tristrips"))
    omitted = [f"{element} {name}" for element, values in found.items() for name in values]
    omitted += ["polygons"] * polygons.any_beyond_triangles(corners)
    omitted += ["texture file"] * any("texturefile" in line.lower() for line in head.lines)
    return dataclasses.replace(cloud, faces=np.vstack(faces), omitted=omitted)


def write_ply(file: BinaryIO, cloud: Cloud, further: FaceValues | None = None) -> None:
    """Writes a binary file, with any `further` values of its faces."""
    face_fields, comments, _ = further or ({}, [], ())
    elements = {"vertex": _pack(records.flatten(records.header_columns(cloud)), "<")}
    if cloud.faces is not None:
        columns = {}
        for name, values in {_CORNERS[0]: cloud.faces.astype(np.int32), **face_fields}.items():
            if values.ndim == 2:
                columns[f" {name}"] = np.full(len(values), values.shape[1], np.uint8)
            columns[name] = values
        elements["face"] = records.pack(columns)
    lines = ["ply", "format binary_little_endian 1.0", *(f"comment {each}" for each in comments)]
    for name, rows in elements.items():
        lines += [f"element {name} {len(rows)}", *_property_lines(rows.dtype)]
    file.write(text.encode("\n".join([*lines, "end_header\n"])))
    for rows in elements.values():
        records.write(file, rows)


def append_to_ply(file: BinaryIO, original: Original, new: Fields) -> None:
    """Copies a file in its own encoding, with further properties at the end of each vertex."""
    head = _read_header(original.path)
    vertex, added = head.elements["vertex"], _pack(new, head.byte_order or "=")
    before = list(itertools.takewhile(lambda each: each is not vertex, head.elements.values()))
    original.check_unchanged(vertex.size)

    lines, old_names = list(head.lines), [each.name for each in vertex.properties]
    for each, name in zip(vertex.properties, names.make_room(old_names, new), strict=True):
        if name != each.name:
            declaration = lines[each.line].split()[: 4 if each.length_dtype else 2]
            lines[each.line] = " ".join([*declaration, name]) + text.ending(lines[each.line])
    last = vertex.properties[-1].line
    lines[last] += "".join(each + text.ending(lines[last]) for each in _property_lines(added.dtype))
    text.write_lines(file, lines)

    if head.byte_order is None:
        unchanged = [""] * sum(element.size for element in before)
        with header.text_body(original.path, head.lines) as body:
            text.write_extended(file, body, unchanged + text.suffixes(new, " "))
        return
    content, bounds = header.binary_body(original.path, head.lines), [0]
    for element in (*before, vertex):
        bounds = _from_bytes(element, content, bounds[-1], head.byte_order)[1]
    file.write(content[: bounds[0]])
    if isinstance(bounds, range):
        rows = np.frombuffer(content, f"V{bounds.step}", vertex.size, bounds.start)
        records.write(file, records.join(rows, added))
    else:
        for (start, end), values in zip(itertools.pairwise(bounds), added, strict=True):
            file.write(content[start:end] + values.tobytes())
    file.write(content[bounds[-1] :])


def _pack(columns: Fields, byte_order: str) -> np.ndarray:
    """Packs columns, with 64-bit integers in a standard type wherever one holds them exactly."""
    standard = {
        name: records.narrowed(values, np.int32, np.uint32, np.float64)
        for name, values in columns.items()
        if values.dtype.kind in "iu" and values.itemsize == 8
    }
    return records.pack({**columns, **standard}, byte_order)


def _property_lines(record: np.dtype) -> list[str]:
    """Declares a record's fields. A name with a space before it is the length of a list."""
    types = {code: name for name, code in _TYPES.items()}
    return [
        f"property {'list uchar ' * record[name].ndim}{types[record[name].base.str[1:]]} {name}"
        for name in record.names or ()
        if not name.startswith(" ")
    ]


def _read_header(path: Path) -> Header:
    lines = header.read_lines(path, "end_header", "PLY")
    if not "".join(lines).lstrip().lower().startswith("ply"):
        raise UsageError("does not begin with a whole PLY header")
    byte_order, elements, properties, taken = None, {}, [], set()
    for index, line in enumerate(lines):
        match line.split():
            case ["format", encoding, *_] if encoding in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[encoding]
            case ["element", name, size] if text.is_count(size) and name not in elements:
                properties, taken = [], set()
                elements[name] = Element(name, int(size), properties)
            case ["property", *words] if (
                elements and (each := _property(words, index)) and each.name not in taken
            ):
                properties.append(each)
                taken.add(each.name)
            case ["format" | "element" | "property", *_]:
                raise UsageError(
                    f"line {index + 1} of its header is not valid PLY, or repeats a name: "
                    f"{line.strip()!r:.100}"
                )
    elements = {name: each for name, each in elements.items() if each.properties and each.size}
    if "vertex" not in elements:
        raise UsageError("holds no vertices")
    limits.POINTS.check(elements["vertex"].size, "by its header, it")
    for element in elements.values():
        if element.size * len(element.properties) > path.stat().st_size:
            raise _cut_short(element)
    return Header(lines, byte_order, elements)


def _property(words: list[str], line: int) -> Property | None:
    """Parses the words after `property`, or returns None if they are not valid."""
    match words:
        case ["list", length, kind, name] if _is_type(kind, "fiub") and _is_type(length, "iu"):
            return Property(name, _dtype(kind), _dtype(length), line)
        case [kind, *name] if name and _is_type(kind, "fiub"):
            return Property(" ".join(name), _dtype(kind), None, line)
    return None


def _is_type(name: str, kinds: str) -> bool:
    """NumPy's names count too, since they include PLY's `float32`, `uint8` and so on."""
    is_known = name in _TYPES or name in np.sctypeDict
    return is_known and _dtype(name).kind in kinds and _dtype(name).itemsize <= 8


def _dtype(name: str) -> np.dtype:
    return np.dtype(_TYPES.get(name, name))


def _is_array(values: Any) -> bool:
    return isinstance(values, np.ndarray)


def _pop_corners(head: Header, found: dict[str, Values], element: str) -> Any:
    """Takes an element's lists of vertex indices out of `found`."""
    for each in head.elements[element].properties if element in found else ():
        if each.name in _CORNERS and each.length_dtype:
            return found[element].pop(each.name)
    return []


def _cut_short(element: Element) -> UsageError:
    return UsageError(
        f"ends before the {element.size:,} rows of {element.name:.40} that its header states"
    )


def _from_text(element: Element, lines: Iterator[text.Line]) -> Values:
    things = f"lines of {element.name:.40}"
    if not any(each.length_dtype for each in element.properties):
        types = [each.dtype for each in element.properties]
        columns = text.typed_columns(lines, element.size, types, things)
        return {each.name: column for each, column in zip(element.properties, columns, strict=True)}
    rows, undeclared = [], {}
    for number, line in itertools.islice(text.uncommented(lines), element.size):
        words = iter(line.split())
        try:
            rows.append([_take(each, words) for each in element.properties])
        except StopIteration, ValueError:
            raise UsageError(f"line {number} is no whole row: {line!r:.100}") from None
        if any(words):
            if element.name == "vertex":
                raise UsageError(f"line {number} has more values than its header declares")
            undeclared = {"values without a property": []}
    text.check_count(len(rows), element.size, things)
    return _by_property(element, rows) | undeclared


def _take(wanted: Property, words: Iterator[str]) -> Any:
    parse = float if wanted.dtype.kind == "f" else int
    if wanted.length_dtype is None:
        return parse(next(words))
    return [parse(next(words)) for _ in range(int(next(words)))]


def _from_bytes(
    element: Element, content: bytes, offset: int, byte_order: Any
) -> tuple[Values, range | list[int]]:
    """Returns the values, and the offset of each row and of the element's end."""
    first, end = _row_at(element, content, offset, byte_order)
    bounds = range(offset, offset + (end - offset) * element.size + 1, end - offset)
    if bounds[-1] <= len(content):  # Usually every row has lists of the first one's lengths.
        fields: list[Any] = []
        for each, value in zip(element.properties, first, strict=True):
            fields += [(f" {each.name}", each.length_dtype)] if each.length_dtype else []
            fields.append((each.name, each.dtype, np.shape(value)))
        record = np.dtype(fields).newbyteorder(byte_order)
        table = np.frombuffer(content, record, element.size, offset)
        lengths = [table[f" {each.name}"] for each in element.properties if each.length_dtype]
        if all((each == each[0]).all() for each in lengths):
            return {each.name: table[each.name] for each in element.properties}, bounds
    rows, offsets = [], [offset]
    for _ in range(element.size):
        row, end = _row_at(element, content, offsets[-1], byte_order)
        rows.append(row)
        offsets.append(end)
    values = _by_property(element, rows)
    scalars = [each for each in element.properties if not each.length_dtype]
    return values | {each.name: values[each.name].astype(each.dtype) for each in scalars}, offsets


def _row_at(
    element: Element, content: bytes, offset: int, byte_order: str
) -> tuple[list[Any], int]:
    """Returns one row's values, and the offset of its end."""

    def unpack(dtype: np.dtype, count: int) -> tuple[Any, ...]:
        nonlocal offset
        start, offset = offset, offset + count * dtype.itemsize
        if not start <= offset <= len(content):
            raise _cut_short(element)
        code = {"i8": "q", "u8": "Q"}.get(dtype.str[1:], dtype.char)
        return struct.unpack_from(f"{byte_order}{count}{code}", content, start)

    row = [
        unpack(dtype, *unpack(length_dtype, 1)) if length_dtype else unpack(dtype, 1)[0]
        for _, dtype, length_dtype, _ in element.properties
    ]
    return row, offset


def _by_property(element: Element, rows: list[list[Any]]) -> Values:
    """Returns an array for each scalar property, and a list for each list property."""
    return {
        each.name: list(values) if each.length_dtype else _exact_array(values, each.dtype)
        for each, values in zip(element.properties, zip(*rows, strict=True), strict=True)
    }


def _exact_array(values: tuple[Any, ...], stated: np.dtype) -> np.ndarray:
    """NumPy would choose float64 for a mix of small integers and those beyond int64."""
    is_uint64 = stated == np.uint64 and 0 <= min(values) <= max(values) < 2**64
    return np.array(values, stated if is_uint64 else None)
