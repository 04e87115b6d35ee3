"""The native side of the bridge: reads XLA's call frame and spreads a batch over XLA's threads.

The layouts are those of jaxlib's `include/xla/ffi/api/c_api.h`, counted in 8-byte words.
"""

from typing import Any

import numba
import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from pcnets.ops.cpu.runtime.compiler import compiled
from pcnets.ops.cpu.runtime.native import call, fetch_add, pointer, symbol, words

_with_item: Any = tuple_setitem  # Its signature in Python is not the one that kernels call.

_FRAME_EXTENSION, _FRAME_API, _FRAME_CONTEXT = 1, 2, 3
_FRAME_INPUT_COUNT, _FRAME_INPUTS, _FRAME_OUTPUTS = 7, 9, 14
_BUFFER_DATA, _BUFFER_RANK, _BUFFER_SHAPE = 3, 4, 5
_EXTENSION_TYPE, _EXTENSION_METADATA, _METADATA_QUERY = 1, 3, 1
_METADATA_VERSION, _METADATA_TRAITS = 3, 4
_API_SCHEDULE, _API_THREAD_COUNT = 17, 18
_VERSION = 6 << 32  # Major 0 and minor 6, as two int32.

# A job opens with the arguments of the two API calls, and goes on with what its threads share.
_SIZE, _CONTEXT, _THIRD_ARGUMENT, _FOURTH_ARGUMENT = 0, 2, 3, 4
_THREADS, _FRAME, _BATCH_RANK, _ITEMS, _NEXT, _UNFINISHED, _USERS, _DONE, _JOB_WORDS = range(5, 14)


@compiled
def handle(frame_address: int, worker: int, output_rank: int) -> int:
    """Answers one call from XLA by running `worker` on this thread and on idle ones.

    This thread never waits for a helper to start, only for items that helpers have claimed,
    so a busy pool slows the call but cannot block it.
    """
    frame = words(frame_address)
    if _answered_metadata_query(frame):
        return 0
    first_output = words(words(frame[_FRAME_OUTPUTS])[0])
    batch_rank, items = first_output[_BUFFER_RANK] - output_rank, 1
    for axis in range(batch_rank):
        items *= words(first_output[_BUFFER_SHAPE])[axis]
    if items == 0:
        return 0

    # On the heap, because a helper may start after this call has returned. CPython's allocator
    # and locks are portable, and need no GIL.
    address = call(symbol("PyMem_RawCalloc"), _JOB_WORDS, 8)
    job, api = words(address), words(frame[_FRAME_API])
    job[_FRAME], job[_BATCH_RANK], job[_ITEMS] = frame_address, batch_rank, items
    job[_UNFINISHED], job[_USERS] = items, 2  # This thread, as a worker and as the waiter.
    job[_DONE] = call(symbol("PyThread_allocate_lock"), 0, 0)
    call(symbol("PyThread_acquire_lock"), job[_DONE], 1)

    job[_SIZE], job[_CONTEXT] = 4 * 8, frame[_FRAME_CONTEXT]
    job[_THIRD_ARGUMENT] = address + _THREADS * 8
    call(api[_API_THREAD_COUNT], address, 0)  # Leaves zero if there is no pool.
    job[_SIZE], job[_THIRD_ARGUMENT], job[_FOURTH_ARGUMENT] = 5 * 8, worker, address
    for _ in range(min(job[_THREADS], items) - 1):
        fetch_add(job, _USERS, 1)
        call(api[_API_SCHEDULE], address, 0)

    call(worker, address, 0)
    call(symbol("PyThread_acquire_lock"), job[_DONE], 1)
    _leave(address)
    return 0


@compiled
def next_item(job_address: int, finished_one: bool) -> int:
    """Claims the next item of the batch, or returns -1, after which the job may be freed."""
    job = words(job_address)
    if finished_one and fetch_add(job, _UNFINISHED, -1) == 1:
        call(symbol("PyThread_release_lock"), job[_DONE], 0)
    item = fetch_add(job, _NEXT, 1)
    if item < job[_ITEMS]:
        return item
    _leave(job_address)
    return -1


@compiled
def operand(job_address: int, item: int, position: int, like: np.ndarray, size: int) -> np.ndarray:
    """Returns one item's slice of an input or output, with the type and rank of `like`."""
    job = words(job_address)
    frame = words(job[_FRAME])
    outputs, output = words(frame[_FRAME_OUTPUTS]), position - frame[_FRAME_INPUT_COUNT]
    buffer = words(outputs[output] if output >= 0 else words(frame[_FRAME_INPUTS])[position])
    sizes, batch_sizes = words(buffer[_BUFFER_SHAPE]), words(words(outputs[0])[_BUFFER_SHAPE])

    shape, stride = like.shape, size
    for axis in range(like.ndim):
        shape = _with_item(shape, axis, sizes[job[_BATCH_RANK] + axis])
        stride *= shape[axis]
    address = buffer[_BUFFER_DATA]
    for axis in range(job[_BATCH_RANK] - 1, -1, -1):
        address += item % batch_sizes[axis] % sizes[axis] * stride  # A size of 1 broadcasts.
        item //= batch_sizes[axis]
        stride *= sizes[axis]
    return numba.carray(pointer(address), shape, like.dtype)


@compiled
def _answered_metadata_query(frame: np.ndarray) -> bool:
    """Reports the API version if that is what XLA asks for, and returns whether it was."""
    if frame[_FRAME_EXTENSION] == 0:
        return False
    extension = words(frame[_FRAME_EXTENSION])
    if extension[_EXTENSION_TYPE] & 0xFFFFFFFF != _METADATA_QUERY:
        return False
    metadata = words(extension[_EXTENSION_METADATA])
    metadata[_METADATA_VERSION], metadata[_METADATA_TRAITS] = _VERSION, 0
    return True


@compiled
def _leave(job_address: int) -> None:
    """Drops one reference to a job, and frees it with the last."""
    job = words(job_address)
    if fetch_add(job, _USERS, -1) == 1:
        call(symbol("PyThread_free_lock"), job[_DONE], 0)
        call(symbol("PyMem_RawFree"), job_address, 0)
