"""The in-memory form of a point cloud or mesh."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Float32, Float64, Int, Int64
from numpy.typing import ArrayLike

from pcnets._base import limits
from pcnets._base.errors import UsageError, first_line
from pcnets.io import names, polygons

type Columns = Sequence[str] | None  # Names for the columns of a file that has no header.

NAME_THE_COLUMNS = "Name its columns in order, with data.columns, --columns or columns=."


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Cloud:
    """A point cloud or mesh, in the file's own order, units and axes.

    Attributes:
        points: Two or three coordinates for each point. Rows may hold NaN.
        fields: Every other per-point value, by the file's own names, in native byte order.
        faces: A mesh's triangles, as indices into `points`.
        header: The header of a LAS or PCD file, which `write` uses for the same format.
        omitted: Names for the parts of the file that a cloud cannot hold, such as "materials".
        packed: The point records of a LAS or LAZ file, so that it is decompressed only once.
        up_axis: The axis that points up, if the format specifies one, as GLB does.

    Raises:
        UsageError: If the shapes do not agree, or a face refers to a missing point.
    """

    points: Float64[np.ndarray, "n d"]
    fields: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    faces: Int[np.ndarray, "faces 3"] | None = None
    header: Any = None
    omitted: Sequence[str] = ()
    packed: np.ndarray | None = None
    up_axis: Literal["x", "y", "z"] | None = None

    def __post_init__(self) -> None:
        limits.POINTS.check(np.shape(self.points)[0] if np.ndim(self.points) else 0)
        points, faces = np.asarray(self.points, np.float64), self.faces
        fields = _split_triples({name: _native(values) for name, values in self.fields.items()})
        if points.ndim != 2 or points.shape[1] not in (2, 3):
            raise UsageError(f"points must have shape (points, 3), got {points.shape}")
        if short := [name for name in fields if fields[name].shape[:1] != points.shape[:1]]:
            raise UsageError(f"{short[0]} must have a value for each of the {len(points)} points")
        faces = _native(faces) if faces is not None and np.size(faces) else None
        if faces is not None:
            if faces.shape[1:] != (3,) or faces.dtype.kind not in "iu":
                raise UsageError(f"faces must be integers of shape (faces, 3), got {faces.shape}")
            polygons.check_corners(faces, len(points))
        vars(self).update(points=points, fields=fields, faces=faces)

    def __repr__(self) -> str:
        faces = "" if self.faces is None else f", {len(self.faces):,} faces"
        return f"Cloud({len(self.points):,} points{faces}, fields={list(self.fields)})"

    @classmethod
    def from_fields(
        cls, fields: Mapping[str, np.ndarray], *, allow_2d: bool = False, **rest: Any
    ) -> Cloud:
        """Builds a cloud from named columns, among which it finds the coordinates.

        Args:
            fields: One array for each column.
            allow_2d: Accepts x and y without z.
            **rest: Further attributes of the cloud.

        Returns:
            A cloud whose fields are the other columns.

        Raises:
            UsageError: If the coordinates are missing, or are not numbers.
        """
        coordinates = names.find(fields, names.COORDINATES + [("x", "y")] * allow_2d)
        if coordinates is None:
            found = f"{', '.join(fields):.300}"
            raise UsageError(f"has no x, y and z among {found}. {NAME_THE_COLUMNS}")
        others = {name: values for name, values in fields.items() if name not in coordinates}
        return cls(_numbers(fields, coordinates), others, **rest)

    @classmethod
    def from_columns(cls, table: Sequence[np.ndarray], columns: Columns = None) -> Cloud:
        """Builds a cloud from the columns of a table that has no header.

        Args:
            table: One array for each column.
            columns: Their names. By default x, y and z come first, and the next three columns are
                normals if they have unit length.

        Returns:
            A cloud whose unnamed fields are `column_4`, `column_5` and so on.

        Raises:
            UsageError: If the names do not fit the columns.
        """
        columns = column_names(len(table), columns, has_normals=_are_normals(table[3:6]))
        return cls.from_fields(dict(zip(columns, table, strict=True)))

    @classmethod
    def from_array(cls, array: ArrayLike, columns: Columns = None) -> Cloud:
        """Builds a cloud from an array.

        Args:
            array: A row of numbers for each point, or a structured array.
            columns: Names for the columns, as in `from_columns`.

        Returns:
            The cloud.

        Raises:
            UsageError: If the array has another shape or type.
        """
        array = as_array(array, "the points")
        limits.POINTS.check(len(array) if array.ndim else 0)
        if array.dtype.names:
            rows = array.ravel()
            return cls.from_fields({name: rows[name] for name in array.dtype.names}, allow_2d=True)
        if array.dtype.kind not in "fiu":
            raise UsageError(f"expected an array of real numbers, got {array.dtype}")
        if array.ndim != 2 or not 2 <= array.shape[1] <= max(len(array), 12):
            raise UsageError(
                f"expected shape (points, 3), or with further columns, got {array.shape}"
            )
        return cls(array) if array.shape[1] == 2 else cls.from_columns(list(array.T), columns)

    @property
    def normals(self) -> Float64[np.ndarray, "n 3"] | None:
        """The normals, or None if the cloud has none."""
        return self.columns(names.NORMALS)

    @property
    def colors(self) -> Float32[np.ndarray, "n 3"] | None:
        """Red, green and blue from 0 to 1, or None if the cloud has no colors."""
        found = names.find(self.fields, names.COLORS)
        if found is None:
            packed = [
                self.fields[name] for name in names.find(self.fields, names.PACKED_COLORS) or ()
            ]
            return (
                _unpack_colors(packed[0])
                if packed and packed[0].dtype.kind in "fiu" and packed[0].ndim == 1
                else None
            )
        colors = _numbers(self.fields, found, np.float32)
        highest = np.fmax.reduce(colors, axis=None, initial=0)
        # By range, since many LAS files have 8 bits in their 16.
        is_unit = highest < 1.1 and self.fields[found[0]].dtype.kind == "f"
        return colors / (1 if is_unit else 255 if highest <= 255 else 65535)

    @property
    def labels(self) -> Int64[np.ndarray, " n"] | None:
        """The labels, or None unless exactly one label field has an integer for every point."""
        try:
            ids, known = self.label_ids()
        except UsageError:
            return None
        return ids if known.all() else None

    def label_field(self, field: str | None = None) -> str:
        """Returns the name of the field that `label_ids` reads, or raises as that does."""
        wanted = names.LABELS if field is None else {names.plain(field)}
        found = [name for name in self.fields if names.plain(name) in wanted]
        found = [field] if field is not None and field in self.fields else found
        if len(found) > 1:  # LAS has a classification whether or not anyone filled it in.
            found = [name for name in found if self.fields[name].any()] or found
        if len(found) != 1:
            problem = (
                "several fields that could be labels" if found else f"no {field or 'label'} field"
            )
            hint = f"Choose with data.label_field: {', '.join(found or self.fields)}."
            hint += f" {NAME_THE_COLUMNS}" if self.has_unnamed_fields else ""
            raise UsageError(f"has {problem}. {hint if self.fields else ''}".strip())
        return found[0]

    def label_ids(
        self, field: str | None = None
    ) -> tuple[Int64[np.ndarray, " n"], Bool[np.ndarray, " n"]]:
        """Reads a field as labels.

        Args:
            field: Its name. By default, the one field with a name such as `label` or `class`.

        Returns:
            The label of each point, and a mask of the points that have one.

        Raises:
            UsageError: If no field or several fields match, or a value is not an integer.
        """
        found = [self.label_field(field)]
        values = self.fields[found[0]]
        if values.dtype.kind in "iub":
            return values.astype(np.int64), np.ones(len(values), bool)
        numbers = _numbers(self.fields, found)[:, 0]
        known = np.isfinite(numbers)
        if len(fractions := numbers[known][numbers[known] % 1 != 0]):
            raise UsageError(f"its {found[0]} must be integers, but one is {fractions[0]}")
        return np.where(known, numbers, 0).astype(np.int64), known

    def columns(self, spellings: Sequence[Sequence[str]]) -> Float64[np.ndarray, "n c"] | None:
        """Stacks a group of fields into one array.

        Args:
            spellings: Alternative names for the group, in order of preference.

        Returns:
            The fields of the first spelling that the cloud has in full, or None.

        Raises:
            UsageError: If a field is not numeric, or two fields match one name.
        """
        found = names.find(self.fields, spellings)
        return None if found is None else _numbers(self.fields, found)

    def with_fields(self, new: Mapping[str, np.ndarray]) -> Cloud:
        """Adds fields to a copy of the cloud.

        Args:
            new: The fields to add. An old field of the same name becomes `original_<name>`.

        Returns:
            The copy.
        """
        fields = dict(zip(names.make_room(self.fields, new), self.fields.values(), strict=True))
        return dataclasses.replace(self, fields=fields | dict(new))

    def lacks(self, name: str) -> UsageError:
        """Builds the error for a missing field.

        Args:
            name: What is missing.

        Returns:
            An error to raise, which lists the fields that the cloud has.
        """
        hint = f"Its fields are {', '.join(self.fields)}." if self.fields else "It has no fields."
        hint = NAME_THE_COLUMNS if self.has_unnamed_fields else hint
        return UsageError(f"has no {name}. {hint}")

    @property
    def has_unnamed_fields(self) -> bool:
        """Whether it came from a table with columns that nothing named."""
        return any(field.startswith("column_") for field in self.fields)


def as_array(given: Any, subject: str, dtype: type | None = None) -> np.ndarray:
    """Returns a caller's value as an array, and refuses one that is ragged or of another type."""
    try:
        return np.asarray(given, dtype)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{subject} must be an array: {first_line(error)}") from error


def column_names(width: int, columns: Columns, *, has_normals: bool = False) -> list[str]:
    """Returns the names of a headerless table's columns: those given, or else the defaults."""
    if columns is None:
        columns = names.WITH_NORMALS if has_normals else names.COORDINATES[0]
        return [*columns, *(f"column_{index + 1}" for index in range(len(columns), width))][:width]
    if len(columns) == width + 1:  # A file to label lacks the column that training had.
        columns = [name for name in columns if names.plain(name) not in names.LABELS]
    if len(columns) != width or len(set(columns)) < width:
        raise UsageError(f"has {width} columns, but they are named {', '.join(columns)}")
    return list(columns)


def _native(values: ArrayLike) -> np.ndarray:
    values = np.asarray(values)
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def _split_triples(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Splits an array of colors or normals into three fields, as most formats store them."""
    columns = {}
    for name, values in fields.items():
        triple = names.TRIPLES.get(name.lower())
        if triple and values.shape[1:] == (3,) and not names.find(fields, [triple]):
            columns.update(zip(triple, values.T, strict=True))
        else:
            columns[name] = values.ravel() if values.shape[1:] == (1,) else values
    return columns


def _unpack_colors(values: np.ndarray) -> Float32[np.ndarray, "n 3"]:
    """Unpacks the three bytes that PCL stores in the bits of one number."""
    is_whole = values.dtype != np.float32 and ((values % 1 == 0) & (abs(values) < 2**32)).all()
    bits = values.astype(np.int64) if is_whole else values.astype(np.float32).view(np.uint32)
    return (bits[:, None] >> np.array([16, 8, 0]) & 255).astype(np.float32) / 255


def _numbers(
    fields: Mapping[str, np.ndarray], chosen: Sequence[str], dtype: type = np.float64
) -> np.ndarray:
    for name in chosen:
        if fields[name].dtype.kind not in "fiub":
            raise UsageError(f"its {name} must be numbers, got {fields[name][:1].tolist()!s:.100}")
    return np.column_stack([fields[name] for name in chosen]).astype(dtype, copy=False)


def _are_normals(columns: Sequence[np.ndarray]) -> bool:
    if len(columns) < 3 or any(column.dtype.kind not in "fi" for column in columns):
        return False
    lengths = np.linalg.norm(columns, axis=0)
    known = lengths[lengths > 0]  # Tools write zeros or NaN where they found no normal.
    return len(known) > 0 and np.allclose(known, 1, atol=0.02)
