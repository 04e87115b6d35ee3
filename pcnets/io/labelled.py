"""Writes a user's file again, with a label and a confidence for each point."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float, Int

from pcnets._base.progress import log
from pcnets.io import files, names
from pcnets.io.cloud import Cloud, Columns
from pcnets.io.formats import FORMATS, e57, format_of, ply
from pcnets.io.original import Original


def labelled_name(name: Path, *, as_ply: bool) -> Path:
    """Returns the name of a file's labelled copy.

    Args:
        name: The file's own name.
        as_ply: Asks for a PLY whatever the file's format.

    Returns:
        The same name if its format can hold labels. Otherwise it ends in `.laz` for an E57 file,
        and in `.ply` for any other.
    """
    suffix = name.suffix.lower()
    if suffix == ".ply" or (not as_ply and suffix in FORMATS and FORMATS[suffix].append):
        return name
    return name.with_suffix(".laz" if suffix == ".e57" and not as_ply else ".ply")


def label_fields(
    target: Path, labels: Int[np.ndarray, " n"], confidence: Float[np.ndarray, " n"]
) -> dict[str, np.ndarray]:
    """Returns the fields that a labelled copy gains, by the names that its format has for them."""
    name = "classification" if target.suffix.lower() in (".las", ".laz") else "label"
    return {name: np.asarray(labels, np.int64), "confidence": np.asarray(confidence, np.float32)}


def write_labelled(
    file: BinaryIO,
    source: Path,
    cloud: Cloud,
    labels: Int[np.ndarray, " n"],
    confidence: Float[np.ndarray, " n"],
    *,
    colors: Callable[[], Float[np.ndarray, "n 3"]],
    as_ply: bool,
    columns: Columns,
) -> None:
    """Writes the labelled copy of `source`, in the format of `labelled_name`.

    In the same format, the copy is the original with further fields. In another format, whatever
    has to be left out is logged.

    Args:
        file: Where to write.
        source: The user's file.
        cloud: What `read` returned for it.
        labels: One id for each point.
        confidence: The probability of each label.
        colors: Returns the labels' colors from 0 to 1, for a PLY that is colored by label.
        as_ply: Writes such a PLY whatever the source's format.
        columns: The names that `source` was read with.

    Raises:
        UsageError: If the format cannot hold the labels without changing another value.
    """
    target = labelled_name(source, as_ply=as_ply)
    suffix, chosen = target.suffix.lower(), format_of(target)
    new = label_fields(target, labels, confidence)
    if suffix == ".ply" and (as_ply or target != source):
        new |= dict(zip(names.COLORS[0], np.round(colors() * 255).astype(np.uint8).T, strict=True))
    if target == source and chosen.append:
        chosen.append(file, Original(source, cloud, columns), new)
        return
    read_face_values = format_of(source).face_values
    if read_face_values and cloud.omitted and cloud.faces is not None:
        further = read_face_values(source, cloud)
        chosen = chosen._replace(write=functools.partial(ply.write_ply, further=further))
        omitted = [part for part in cloud.omitted if part not in further.kept]
        cloud = dataclasses.replace(cloud, omitted=omitted)
    cloud = cloud.with_fields(new)
    if lost := files.write_to(file, chosen, e57.for_las(cloud) if suffix == ".laz" else cloud):
        log.warning(
            f"The labelled copy of {source} is {suffix[1:].upper()}, without its {', '.join(lost)}."
        )
