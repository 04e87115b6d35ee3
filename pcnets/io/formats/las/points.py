"""Reads and writes the point records of a LAS file, compressed or not."""

import contextlib
import io
import itertools
import multiprocessing
import os
import shutil
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from jaxtyping import UInt8

from pcnets._base.errors import UsageError, first_line, library_parsing
from pcnets.io import records, text
from pcnets.io.formats.las.container import Container, Key

LASZIP: Key = b"laszip encoded", 22204
_COPC_INFO: Key = b"copc", 1
_COPC_HIERARCHY: Key = b"copc", 1000
_COPC_ENTRY = np.dtype([("key", "V16"), ("offset", "<u8"), ("size", "<i4"), ("points", "<i4")])

_POINTS_AT_ONCE = 1 << 20
_UNCHUNKED, _LAYERED = 1, 3  # LASzip's compressors. 2 is pointwise, in chunks.
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # By point format. Each extra byte has one more.
_PID_AT_IMPORT = os.getpid()

type Rows = UInt8[np.ndarray, "n size"]


class Chunk(NamedTuple):
    """A run of points that is compressed on its own."""

    offset: int
    size: int
    points: int


def read_points(file: BinaryIO, container: Container) -> Rows:
    """Returns each point's record as a row of bytes."""
    if not container.is_compressed:
        return next(_read(file, container, [container.point_count]))
    # In parts, so that memory follows the points that there are, and not those claimed.
    parts = list(read_parts(file, container, []))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def read_parts(file: BinaryIO, container: Container, octree: list[Chunk]) -> Iterator[Rows]:
    """Yields the records about a million at a time, in whole chunks of any `octree`."""
    count, sizes = container.point_count, [0]
    if not octree:
        sizes = [min(_POINTS_AT_ONCE, count - start) for start in range(0, count, _POINTS_AT_ONCE)]
    for chunk in octree:
        if sizes[-1] >= _POINTS_AT_ONCE:
            sizes.append(0)
        sizes[-1] += chunk.points
    return _read(file, container, sizes)


def _read(file: BinaryIO, container: Container, counts: list[int]) -> Iterator[Rows]:
    size = container["point_size"]
    if not container.is_compressed:
        file.seek(container["points_start"])
        for count in counts:
            rows = np.empty((count, size), np.uint8)
            if file.readinto(rows) != rows.nbytes:  # pyright: ignore[reportAttributeAccessIssue]
                raise UsageError("was cut short while it was read")
            yield rows
        return
    lazrs, laszip, chunks = _lazrs(), _laszip_record(container), _chunks(file, container)
    if chunks and laszip[0] != _LAYERED and chunks[-1].points <= _POINTS_AT_ONCE:
        _check_all_is_counted(file, laszip, chunks[-1], size)
    is_parallel = len(chunks) > 1 and _may_use_threads()
    file.seek(container["points_start"])
    with _decoding():
        kind = lazrs.ParLasZipDecompressor if is_parallel else lazrs.LasZipDecompressor
        decompressor = kind(file, laszip)
    for count in counts:
        rows = np.empty((count, size), np.uint8)
        with _decoding():
            decompressor.decompress_many(rows.ravel())
        yield rows


def copc_chunks(file: BinaryIO, container: Container) -> list[Chunk]:
    """Returns the chunks that a COPC file's octree refers to, or none for any other file."""
    is_copc = container.find(_COPC_INFO) and container.evlr_offset(_COPC_HIERARCHY)
    return _chunks(file, container) if is_copc and container.is_compressed else []


def write_file(
    file: BinaryIO,
    container: Container,
    parts: Iterable[Rows],
    *,
    compress: bool,
    octree: list[Chunk],
    scratch: BinaryIO | None = None,
) -> None:
    """Writes a container around its points, and updates it to match.

    Args:
        file: Where to write.
        container: The header and records. They may change until the first part has been taken.
        parts: The points, whose records may be longer than they were.
        compress: Writes LAZ.
        octree: The result of `copc_chunks`. The points stay in these chunks, and no part may end
            within one.
        scratch: An empty file for the compressed points, which otherwise wait in memory.
    """
    parts = iter(parts)
    first = next(parts)
    size, parts = first.shape[1], itertools.chain([first], parts)
    if size >= 2**16:
        raise UsageError("would have more bytes for each point than LAS can hold")
    container["point_size"] = size
    container["point_format"] = container.point_format | compress << 7
    if compress:
        container.put(LASZIP, b"http://laszip.org", _new_laszip_record(container, bool(octree)))
        start, hierarchy = len(container.before_points()), container.evlr_offset(_COPC_HIERARCHY)
        compressed = scratch or io.BytesIO()
        _compress(compressed, container, parts, octree)
        container.move_end_of_points(compressed.seek(0, io.SEEK_END))
        if octree and hierarchy:
            moved = dict(zip(octree, _chunks(compressed, container), strict=True))
            _update_octree(container, moved, hierarchy)
        file.write(container.before_points())
        compressed.seek(start)
        shutil.copyfileobj(compressed, file)
    else:
        container.move_end_of_points(len(container.before_points()) + container.point_count * size)
        file.write(container.before_points())
        for rows in parts:
            records.write(file, rows)
    file.write(container.after_points())


def base_size(container: Container) -> int:
    """Returns the size of a point record without its extra bytes."""
    import laspy

    return laspy.PointFormat(container.point_format).size


def _lazrs() -> Any:
    import lazrs

    return lazrs


def _may_use_threads() -> bool:
    """A forked process inherits the thread pool of lazrs without its threads, and would hang."""
    return os.getpid() == _PID_AT_IMPORT and multiprocessing.parent_process() is None


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    """Like `library_parsing`, for lazrs: a panic in Rust is not an `Exception`."""
    with library_parsing():
        try:
            yield
        except BaseException as error:
            if type(error).__name__ == "PanicException":
                raise ValueError(error) from error
            raise


def _laszip_record(container: Container) -> bytes:
    if (record := container.find(LASZIP)) is None:
        raise UsageError("is compressed, but its header lacks the LASzip record")
    with _decoding():
        size = _lazrs().LazVlr(record.data).item_size()
    text.check_count(size, container["point_size"], "bytes for each compressed point")
    return record.data


def _new_laszip_record(container: Container, has_variable_chunks: bool) -> bytes:
    extra = container["point_size"] - base_size(container)
    vlr = _lazrs().LazVlr.new_for_compression(container.point_format, extra, has_variable_chunks)
    start, items = vlr.record_data()[:34], vlr.record_data()[34:]
    # lazrs gives the wave packets of formats 4 and 5 a version 2, which LASzip refuses to read.
    return start + items.replace(struct.pack("<3H", 9, 29, 2), struct.pack("<3H", 9, 29, 1))


def _chunks(file: BinaryIO, container: Container) -> list[Chunk]:
    """Reads the chunk table, and checks that the chunks hold the points that the header counts."""
    lazrs, laszip, start = _lazrs(), _laszip_record(container), container["points_start"]
    if laszip[0] == _UNCHUNKED:
        return []

    def integer_at(offset: int, size: int) -> int:
        file.seek(offset)
        return int.from_bytes(file.read(size), "little")

    table_start, size = integer_at(start, 8), container["point_size"]
    if table_start == 2**64 - 1:  # A writer that cannot seek puts it at the end.
        table_start = integer_at(file.seek(0, io.SEEK_END) - 8, 8)
    # lazrs would end the process if it could not allocate a table of the stated length.
    if (
        not start + 8 <= table_start <= container.points_end - 8
        or integer_at(table_start + 4, 4) > table_start - start
    ):
        raise UsageError("is cut short, or its table of compressed chunks is damaged")
    file.seek(start)
    with _decoding():
        vlr = lazrs.LazVlr(laszip)
        table = lazrs.read_chunk_table(file, vlr)
    offsets = list(itertools.accumulate((length for _, length in table), initial=start + 8))
    if offsets[-1] > table_start:
        raise UsageError("is cut short, or its table of compressed chunks is damaged")
    chunks = [
        Chunk(offset, length, points)
        for offset, (points, length) in zip(offsets, table, strict=False)
        if points and length > size
    ]
    if laszip[0] == _LAYERED:
        _check_layers(file, container, chunks)
    if chunks and not vlr.uses_variable_size_chunks():
        # The last chunk is not full, and only a layered one states its count.
        rest = container.point_count - sum(chunk.points for chunk in chunks[:-1])
        stated = integer_at(chunks[-1].offset + size, 4) if laszip[0] == _LAYERED else rest
        chunks[-1] = chunks[-1]._replace(points=min(max(stated, 1), chunks[-1].points))
    text.check_count(sum(chunk.points for chunk in chunks), container.point_count, "points")
    return chunks


def _check_all_is_counted(file: BinaryIO, laszip: bytes, last: Chunk, size: int) -> None:
    """A pointwise chunk states no count. If its points decode without its end, there are more."""
    file.seek(last.offset)
    start = file.read(last.size - 4)
    try:
        with _decoding():
            _lazrs().decompress_points_with_chunk_table(
                start, laszip, bytearray(last.points * size), [(last.points, len(start))]
            )
    except UsageError:
        return
    raise UsageError("has more compressed points than its header says")


def _check_layers(file: BinaryIO, container: Container, chunks: list[Chunk]) -> None:
    """Refuses layers larger than their chunk, for which lazrs would allocate gigabytes."""
    size = container["point_size"]
    length = 4 * (_LAYERS.get(container.point_format, 0) + size - base_size(container))
    for chunk in chunks:
        file.seek(chunk.offset + size + 4)  # The sizes follow the first point and the count.
        if np.frombuffer(file.read(length).ljust(length), "<u4").sum() > chunk.size:
            raise UsageError(f"has damaged compressed points at byte {chunk.offset:,}")


def _compress(
    compressed: BinaryIO, container: Container, parts: Iterable[Rows], octree: list[Chunk]
) -> None:
    """Writes the compressed points at their offset in the file, which LAZ refers to."""
    lazrs, chunks, checksum = _lazrs(), iter(octree), 0
    compressed.seek(container["points_start"])
    kind = lazrs.ParLasZipCompressor if _may_use_threads() else lazrs.LasZipCompressor
    compressor = kind(compressed, lazrs.LazVlr(_laszip_record(container)))
    try:
        for rows in parts:
            checksum = zlib.crc32(rows.ravel().data, checksum)
            if octree:
                compressor.compress_chunks(list(_in_chunks(rows, chunks)))
            else:
                compressor.compress_many(rows.ravel())
        compressor.done()
    except lazrs.LazrsError as error:  # It hides the system's own error.
        raise UsageError(
            f"cannot be compressed; is the disk full? ({first_line(error)})"
        ) from error
    if container.point_format in (9, 10):
        # lazrs 0.8 corrupts the wave packets of points from several scanner channels.
        end, found = compressed.seek(0, io.SEEK_END), 0
        written = Container(container.header, container.vlrs, points_end=end)
        for rows in read_parts(compressed, written, []):
            found = zlib.crc32(rows.ravel().data, found)
        if found != checksum:
            raise UsageError(
                "cannot be LAZ, since the compressor would corrupt the waveform fields of point "
                f"format {container.point_format}. Use an uncompressed .las file."
            )


def _in_chunks(rows: Rows, chunks: Iterator[Chunk]) -> Iterator[np.ndarray]:
    while len(rows):
        count = next(chunks).points
        yield rows[:count].ravel()
        rows = rows[count:]


def _update_octree(container: Container, moved: dict[Chunk, Chunk], old_hierarchy: int) -> None:
    """Points COPC's index at the new places of its chunks and of its own pages."""
    shift = (container.evlr_offset(_COPC_HIERARCHY) or 0) - old_hierarchy
    for group in (container.vlrs, container.evlrs):
        for index, record in enumerate(group):
            data = bytearray(record.data if record.key in (_COPC_INFO, _COPC_HIERARCHY) else b"")
            if record.key == _COPC_INFO and len(data) >= 48:
                np.frombuffer(data, "<i8", 1, 40)[:] += shift  # The root page's offset.
            elif record.key == _COPC_HIERARCHY:
                entries = np.frombuffer(data, _COPC_ENTRY, len(data) // _COPC_ENTRY.itemsize)
                for entry in entries:
                    old = Chunk(*entry.item()[1:])
                    is_page = old.points == -1
                    new = (
                        old._replace(offset=old.offset + shift) if is_page else moved.get(old, old)
                    )
                    entry["offset"], entry["size"] = new.offset % 2**64, new.size
            group[index] = record._replace(data=bytes(data) or record.data)
