"""The Point Cloud Library's format.

pypcd4 rounds map coordinates in text, ignores rows beyond the header's count, and scrambles
compressed fields that have several values.
"""

import itertools
import re
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pcnets._base import limits
from pcnets._base.errors import UsageError, library_parsing
from pcnets.io import header, names, records, text
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.original import Fields, Original

_MOST_COLUMNS = 1 << 14
_MOST_COMPRESSION = 100  # LZF cannot shrink data by more than this factor.
_TYPES = {"f4", "f8", *(f"{kind}{size}" for kind in "iu" for size in "1248")}
_PADDING = "_"
_SIZES = struct.Struct("<II")  # Of compressed data, and of what it expands to.


class Field(NamedTuple):
    """One entry of the lines FIELDS, SIZE, TYPE and COUNT."""

    name: str
    dtype: np.dtype
    length: int

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * self.length

    @property
    def column_names(self) -> list[str]:
        return (
            [f"{self.name}__{i:04d}" for i in range(self.length)]
            if self.length > 1
            else [self.name]
        )


class Header(NamedTuple):
    """A parsed header. `entries` has the words that follow each keyword."""

    lines: list[str]
    entries: dict[str, list[str]]
    fields: list[Field]
    points: int
    encoding: str

    def notable_parts(self) -> list[str]:
        """Names the entries that say more than the points do."""
        usual = {"HEIGHT": "1", "VIEWPOINT": "0 0 0 1 0 0 0"}
        stated = {key: re.sub(r"\.0*\b", "", " ".join(self.entries.get(key, ()))) for key in usual}
        return [key for key in usual if stated[key] not in ("", usual[key])]


def read_pcd(path: Path, _: Columns) -> Cloud:
    """Reads a file. A field with several values becomes `name__0000`, `name__0001` and so on."""
    head = _read_header(path)
    read = {"ascii": _from_text, "binary": _from_rows}.get(head.encoding, _from_compressed)
    titles = [
        name for field in head.fields if field.name != _PADDING for name in field.column_names
    ]
    if len(set(titles)) < len(titles):
        raise UsageError(f"repeats a name among its fields: {' '.join(titles):.200}")
    fields = dict(zip(titles, read(path, head), strict=True))
    return Cloud.from_fields(fields, allow_2d=True, header=head)


def write_pcd(file: BinaryIO, cloud: Cloud) -> None:
    """Writes a binary file. A cloud from a PCD file keeps its width, height and viewpoint."""
    table = _pack(_join_columns(records.header_columns(cloud)))
    entries = {"VERSION": ["0.7"], **_field_entries(table.dtype), "WIDTH": [str(len(table))]}
    entries |= {"HEIGHT": ["1"], "VIEWPOINT": list("0001000")}
    if isinstance(cloud.header, Header):
        old = cloud.header.entries
        is_organized = cloud.header.points == len(table) and {"WIDTH", "HEIGHT"} <= old.keys()
        kept = ["VIEWPOINT", "WIDTH", "HEIGHT"] if is_organized else ["VIEWPOINT"]
        entries |= {key: old[key] for key in kept if key in old}
    entries |= {"POINTS": [str(len(table))], "DATA": ["binary"]}
    text.write_lines(file, (f"{key} {' '.join(words)}\n" for key, words in entries.items()))
    records.write(file, table)


def append_to_pcd(file: BinaryIO, original: Original, new: Fields) -> None:
    """Copies a file in its own encoding, with further fields after its own."""
    import lzf

    head = _read_header(original.path)
    original.check_unchanged(head.points)
    # PCL's labels are unsigned, and the largest one stands for no label.
    new = {**new, "label": np.where(new["label"] < 0, new["label"] + np.int64(2**32), new["label"])}
    added = _pack(new)
    entries = _field_entries(added.dtype)
    for line in head.lines:
        key, *words = _words(line) or [""]
        if key in entries:
            words = names.make_room(words, new) if key == "FIELDS" else words
            rest = line[len(line.partition("#")[0].rstrip()) :]
            line = " ".join([line.split()[0], *words, *entries[key]]) + rest
        file.write(text.encode(line))

    if head.encoding == "ascii":
        with header.text_body(original.path, head.lines) as body:
            text.write_extended(file, body, text.suffixes(new, " "))
        return
    content = header.binary_body(original.path, head.lines)
    if head.encoding == "binary":
        rows = _rows(content, head)
        records.write(file, records.join(rows, added))
        file.write(content[rows.nbytes :])
        return
    # The fields are stored one after another, and LZF streams can simply be joined.
    compressed, size = _compressed_stream(content)
    columns = b"".join(added[name].tobytes() for name in new)
    more = lzf.compress(columns, 2 * len(columns) + 16)
    if max(len(compressed) + len(more), size + len(columns)) >= 2**32:
        raise UsageError("would exceed the 4 GiB that a compressed PCD can hold; add --ply")
    file.write(_SIZES.pack(len(compressed) + len(more), size + len(columns)))
    file.writelines([compressed, more, content[_SIZES.size + len(compressed) :]])


def _pack(columns: Fields) -> np.ndarray:
    """Packs columns. PCL loads a label only from uint32, which NumPy's default integer becomes."""
    if "label" in columns and columns["label"].dtype == np.int64:
        columns = {**columns, "label": records.narrowed(columns["label"], np.uint32, np.int32)}
    return records.pack(columns)


def _join_columns(columns: Fields) -> Fields:
    """Joins `name__0000`, `name__0001` and so on into the one field that they were read from."""
    joined = {}
    for name, run in itertools.groupby(columns, lambda name: re.sub(r"__\d{4,}$", "", name)):
        parts = {each: columns[each] for each in run}
        field = Field(name, next(iter(parts.values())).dtype, len(parts))
        is_whole = list(parts) == field.column_names and name not in columns
        if is_whole and all((each.dtype, each.ndim) == (field.dtype, 1) for each in parts.values()):
            parts = {name: np.column_stack(list(parts.values()))}
        joined |= parts
    return joined


def _field_entries(record: np.dtype) -> dict[str, list[str]]:
    types = [record[name] for name in record.names or ()]
    return {
        "FIELDS": list(record.names or ()),
        "SIZE": [str(dtype.base.itemsize) for dtype in types],
        "TYPE": [dtype.base.kind.upper() for dtype in types],
        "COUNT": [str(dtype.itemsize // dtype.base.itemsize) for dtype in types],
    }


def _words(line: str) -> list[str]:
    """Splits a header's line, and gives the keyword its current spelling."""
    words = line.partition("#")[0].split()
    return [word.upper().replace("COLUMNS", "FIELDS") for word in words[:1]] + words[1:]


def _read_header(path: Path) -> Header:
    lines = header.read_lines(path, r"DATA[ \t][^\r\n]*", "PCD")
    entries = {words[0]: words[1:] for words in map(_words, lines) if words}

    def counts(key: str, size: int, default: list[str] | None = None) -> list[int]:
        words = entries.get(key, default or [])
        if len(words) != size or not all(map(text.is_count, words)):
            raise UsageError(f"its header needs a line {key} with {size} whole numbers")
        return list(map(int, words))

    titles, kinds = entries.get("FIELDS", []), entries.get("TYPE", [])
    if not titles or len(kinds) != len(titles):
        raise UsageError("its header needs a line FIELDS, and a TYPE for each field")
    sizes, lengths = counts("SIZE", len(titles)), counts("COUNT", len(titles), ["1"] * len(titles))
    types = [f"{kind.lower()}{size}" for kind, size in zip(kinds, sizes, strict=True)]
    if unknown := set(types) - _TYPES:
        raise UsageError(f"its header has a TYPE and SIZE that PCD lacks: {min(unknown):.20}")
    if not min(lengths) or sum(lengths) > _MOST_COLUMNS:
        raise UsageError(f"claims from {min(lengths):,} to {max(lengths):,} values for a field")
    if "POINTS" in entries:
        (points,) = counts("POINTS", 1)
    else:
        points = counts("WIDTH", 1)[0] * counts("HEIGHT", 1, ["1"])[0]
    limits.POINTS.check(points, "by its header, it")
    if not points:
        raise UsageError("holds no points, by its header")
    encoding = "".join(entries["DATA"][:1])
    if encoding not in ("ascii", "binary", "binary_compressed", "binaryscompressed"):
        raise UsageError(f"its DATA is {encoding!r:.40}, not ascii, binary or binary_compressed")
    fields = list(
        map(Field, titles, (np.dtype(f"<{each}") for each in types), lengths, strict=True)
    )
    return Header(lines, entries, fields, points, encoding)


def _from_text(path: Path, head: Header) -> list[np.ndarray]:
    columns = [field for field in head.fields for _ in range(field.length)]
    if head.points * len(columns) > path.stat().st_size:
        raise UsageError(f"is too short for the {head.points:,} points that its header states")
    packed = names.find((field.name for field in head.fields), names.PACKED_COLORS) or ()
    types = [np.dtype("f8") if field.name in packed else field.dtype for field in columns]
    with header.text_body(path, head.lines) as body:
        lines = enumerate(body, len(head.lines) + 1)
        table = text.typed_columns(lines, head.points, types, "points")
        text.check_no_more_lines(lines)
    return [
        _packed_colors(values, field.dtype) if field.name in packed else values
        for field, values in zip(columns, table, strict=True)
        if field.name != _PADDING
    ]


def _packed_colors(values: np.ndarray, stated: np.dtype) -> np.ndarray:
    """PCL writes a packed color as an integer, even where the header says float."""
    is_opaque_integer = ((values >= 0xFF000000) & (values < 2**32)).all()
    return values.astype(np.uint32 if is_opaque_integer else stated)


def _rows(content: bytes, head: Header) -> np.ndarray:
    """Returns the records of an uncompressed binary body."""
    record = np.dtype([("", field.dtype, (field.length,)) for field in head.fields])
    text.check_count(min(len(content) // record.itemsize, head.points), head.points, "points")
    records.check_no_more_bytes(content[head.points * record.itemsize :])
    return np.frombuffer(content, record, head.points)


def _from_rows(path: Path, head: Header) -> list[np.ndarray]:
    rows = _rows(header.binary_body(path, head.lines), head)
    wanted = [index for index, field in enumerate(head.fields) if field.name != _PADDING]
    return [column for index in wanted for column in rows[f"f{index}"].T]


def _compressed_stream(content: bytes) -> tuple[bytes, int]:
    """Returns the LZF stream of a compressed body, and the size that it expands to."""
    length, size = _SIZES.unpack(content[: _SIZES.size].ljust(_SIZES.size, b"\xff"))
    end = _SIZES.size + length
    if end > len(content) or size > _MOST_COMPRESSION * length:
        raise UsageError("ends within its compressed data")
    records.check_no_more_bytes(content[end:])
    return content[_SIZES.size : end], size


def _from_compressed(path: Path, head: Header) -> list[np.ndarray]:
    import lzf

    compressed, size = _compressed_stream(header.binary_body(path, head.lines))
    fields = head.fields
    if size != head.points * sum(field.nbytes for field in fields):
        fields = [field for field in fields if field.name != _PADDING]  # PCL compresses no padding.
    found, remainder = divmod(size, sum(field.nbytes for field in fields) or 1)
    text.check_count(found, head.points, "points")
    with library_parsing():
        content = lzf.decompress(compressed, size)
    if remainder or content is None or len(content) != size:
        raise UsageError("has compressed data of another size than its header states")
    columns, offset = [], 0
    for field in fields:
        values = np.frombuffer(content, field.dtype, head.points * field.length, offset)
        columns += list(values.reshape(head.points, -1).T) if field.name != _PADDING else []
        offset += values.nbytes
    return columns
