"""The bytes of a LAS file around its points: the header and the variable length records."""

import dataclasses
import io
import struct
from typing import BinaryIO, NamedTuple

from pcnets._base import limits
from pcnets._base.errors import UsageError

# The offset and type of each header field that describes the file's layout, and the minor version
# of LAS that introduced it.
_FIELDS = {
    "minor_version": (25, "<B", 0),
    "header_size": (94, "<H", 0),
    "points_start": (96, "<I", 0),
    "vlr_count": (100, "<I", 0),
    "point_format": (104, "<B", 0),
    "point_size": (105, "<H", 0),
    "legacy_point_count": (107, "<I", 0),
    "waveform_start": (227, "<Q", 3),
    "evlr_start": (235, "<Q", 4),
    "evlr_count": (243, "<I", 4),
    "point_count": (247, "<Q", 4),
}
_HEADER_SIZES = 227, 227, 227, 235, 375, 393  # By minor version.
_VLR, _EVLR = struct.Struct("<H16sHH32s"), struct.Struct("<H16sHQ32s")

type Key = tuple[bytes, int]  # A record's user id and record id.

EXTRA_BYTES: Key = b"LASF_Spec", 4
WAVEFORMS: Key = b"LASF_Spec", 65535


class Record(NamedTuple):
    """A variable length record (VLR), or an extended one (EVLR) that follows the points."""

    reserved: int
    user_id: bytes
    record_id: int
    description: bytes
    data: bytes

    @property
    def key(self) -> Key:
        return self.user_id.partition(b"\0")[0], self.record_id

    def to_bytes(self, *, extended: bool = False) -> bytes:
        if not extended and len(self.data) >= 2**16:
            raise UsageError("would have more fields than a LAS header can describe")
        form = _EVLR if extended else _VLR
        return form.pack(*self[:3], len(self.data), self.description) + self.data


@dataclasses.dataclass
class Container:
    """Everything in a LAS file but its points. Index it by name for a field of the header.

    Attributes:
        header: The public header block.
        vlrs: The records before the points.
        padding: The bytes between those and the points.
        points_end: Where the points, and any chunk table, end.
        gap: The bytes from there to the first EVLR, or to the end. LAS 1.3 has its waveforms here.
        evlrs: The records after the points.
        trailer: The bytes after those.
    """

    header: bytearray
    vlrs: list[Record] = dataclasses.field(default_factory=list)
    padding: bytes = b""
    points_end: int = 0
    gap: bytes = b""
    evlrs: list[Record] = dataclasses.field(default_factory=list)
    trailer: bytes = b""

    def __getitem__(self, name: str) -> int:
        offset, form, since = _FIELDS[name]
        return struct.unpack_from(form, self.header, offset)[0] if self.header[25] >= since else 0

    def __setitem__(self, name: str, value: int) -> None:
        offset, form, since = _FIELDS[name]
        if self.header[25] >= since:
            struct.pack_into(form, self.header, offset, value)

    @property
    def point_count(self) -> int:
        return self["point_count" if self["minor_version"] >= 4 else "legacy_point_count"]

    @property
    def point_format(self) -> int:
        return self["point_format"] & 0x3F

    @property
    def is_compressed(self) -> bool:
        return self["point_format"] >> 6 == 2

    @classmethod
    def read(cls, file: BinaryIO) -> Container:
        """Reads a file's container, and checks that its parts fit together."""
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self = cls(bytearray(file.read(_HEADER_SIZES[0])))
        if not self.header.startswith(b"LASF") or size < _HEADER_SIZES[0]:
            raise UsageError("does not begin with a whole LAS header")
        least, start = _HEADER_SIZES[min(self["minor_version"], 5)], self["points_start"]
        if not least <= self["header_size"] <= start <= size:
            raise UsageError("is shorter than its header says, or its header is damaged")
        self.header += file.read(self["header_size"] - len(self.header))
        limits.POINTS.check(self.point_count)
        self.vlrs = _read_records(file, self["vlr_count"], _VLR, start)
        self.padding = file.read(start - file.tell())

        evlr_start = self["evlr_start"] if self["evlr_count"] else size
        if not start <= evlr_start <= size:
            raise UsageError("is shorter than its header says, or its header is damaged")
        self.points_end = evlr_start
        if start < self["waveform_start"] < evlr_start:  # It may be left over from another file.
            file.seek(self["waveform_start"])
            if _EVLR.unpack(file.read(_EVLR.size).ljust(_EVLR.size))[2] == WAVEFORMS[1]:
                self.points_end = self["waveform_start"]
        if not self.is_compressed:
            self.points_end = self._end_of_plain_points(file, evlr_start)
        file.seek(self.points_end)
        self.gap = file.read(evlr_start - self.points_end)
        self.evlrs = _read_records(file, self["evlr_count"], _EVLR, size)
        self.trailer = file.read()
        return self

    def find(self, key: Key) -> Record | None:
        """Returns the first record with this key, before or after the points."""
        return next((each for each in (*self.vlrs, *self.evlrs) if each.key == key), None)

    def put(self, key: Key, description: bytes, data: bytes) -> None:
        """Replaces the data of the VLR with this key, or adds such a VLR."""
        for index, record in enumerate(self.vlrs):
            if record.key == key:
                self.vlrs[index] = record._replace(data=data)
                return
        signature = 0xAABB if self["minor_version"] == 0 else 0
        self.vlrs.append(Record(signature, *key, description, data))

    def evlr_offset(self, key: Key) -> int | None:
        """Returns where the EVLR with this key begins, if there is one."""
        offset = self.points_end + len(self.gap)
        for record in self.evlrs:
            if record.key == key:
                return offset
            offset += _EVLR.size + len(record.data)
        return None

    def move_end_of_points(self, end: int) -> None:
        """Updates the header's offsets to everything that follows the points."""
        shift, old_end, self.points_end = end - self.points_end, self.points_end, end
        if self.evlrs:
            self["evlr_start"] = end + len(self.gap)
        if offset := self.evlr_offset(WAVEFORMS):
            self["waveform_start"] = offset
        elif self.gap and old_end <= self["waveform_start"] < old_end + len(self.gap):
            self["waveform_start"] += shift

    def before_points(self) -> bytes:
        """Returns the bytes that precede the points, after updating the header to match."""
        rest = b"".join(record.to_bytes() for record in self.vlrs) + self.padding
        self["vlr_count"], self["points_start"] = len(self.vlrs), len(self.header) + len(rest)
        return bytes(self.header) + rest

    def after_points(self) -> bytes:
        """Returns the bytes that follow the points."""
        evlrs = (record.to_bytes(extended=True) for record in self.evlrs)
        return b"".join([self.gap, *evlrs, self.trailer])

    def _end_of_plain_points(self, file: BinaryIO, limit: int) -> int:
        """Refuses a file with fewer points than its header counts, or with more."""
        start, size = self["points_start"], max(self["point_size"], 1)
        end = start + self.point_count * size
        limit = self.points_end if end <= self.points_end else limit
        file.seek(min(end, limit))
        # Padding is zeros or a few bytes. A point's last fields may be zeros too.
        if end > limit or len(file.read(limit - end).rstrip(b"\0")) > size // 2:
            raise UsageError(
                f"has room for {(limit - start) // size:,} points, but its header says "
                f"{self.point_count:,}"
            )
        return end


def _read_records(file: BinaryIO, count: int, form: struct.Struct, end: int) -> list[Record]:
    found = []
    for _ in range(count):
        *ids, length, description = form.unpack(file.read(form.size).ljust(form.size, b"\xff"))
        if file.tell() + length > end:
            raise UsageError(f"holds only {len(found):,} of the {count:,} records of its header")
        found.append(Record(ids[0], ids[1], ids[2], description, file.read(length)))
    return found
