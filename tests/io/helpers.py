"""Files for the tests of readers and writers, and their labelled copies."""

import numpy as np

from pcnets import io

NUMBERS = "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"


def saved(folder, content, name="points.CSV"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def predictions(count):
    """Labels that every format holds, and confidences that text holds exactly."""
    return np.arange(count) % 7 + 1, (np.arange(count) % 16 / 16).astype(np.float32)


def labelled(path, *, as_ply=False, labels=None, columns=None):
    """Writes a file's labelled copy as `predict` does, and returns its path."""
    cloud = io.read(path, columns=columns)
    usual, confidence = predictions(len(cloud.points))
    target = io.labelled_name(path.with_name(f"labelled_{path.name}"), as_ply=as_ply)
    with target.open("wb") as file:
        io.write_labelled(
            file,
            path,
            cloud,
            usual if labels is None else np.array(labels),
            confidence,
            colors=lambda: np.tile([1, 0, 0.2], (len(usual), 1)),
            as_ply=as_ply,
            columns=columns,
        )
    return target


def random_bits(rng, dtype, *shape):
    """Any values of a type, with NaNs of any payload and integers that float64 would round."""
    dtype = np.dtype(dtype)
    return np.frombuffer(rng.bytes(dtype.itemsize * int(np.prod(shape))), dtype).reshape(shape)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()
