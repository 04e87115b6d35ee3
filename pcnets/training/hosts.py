"""How the processes of one run agree. With a single process, none of this costs anything."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from pcnets._base.errors import UsageError


def is_writer() -> bool:
    return jax.process_index() == 0


def highest(numbers: Sequence[int]) -> list[int]:
    """Returns each number's maximum over the hosts."""
    if jax.process_count() == 1:
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(axis=0).tolist()


def on_writer(action: Callable[[], Any]) -> Any:
    """Acts on the first host alone. All wait for it, and get its result as JSON, or its error."""
    if jax.process_count() == 1:
        return action()
    outcome = None, None
    if is_writer():
        try:
            outcome = action(), None
        except (UsageError, OSError) as error:
            outcome = None, str(error)
    message = np.frombuffer(json.dumps(outcome).encode(), np.uint8)
    message = np.resize(message, highest([len(message) * is_writer()]))
    result, problem = json.loads(multihost_utils.process_allgather(message)[0].tobytes())
    if problem is not None:
        raise UsageError(problem)
    return result


def check_same(key: str, what: str) -> None:
    """Raises on every host unless all were given the same key."""
    if highest([on_writer(lambda: key) != key])[0]:
        raise UsageError(f"the hosts were not all given the same {what}")
