"""Settings for the whole process, which is ours on the command line as it is not in the library."""

import logging
import os
import sys

import pcnets
from pcnets._base import storage
from pcnets._base.errors import UsageError
from pcnets.cli import launchers

_HOST_VARIABLES = "JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID"


def set_up(*, distributed: bool = False) -> None:
    pcnets.keep_freed_memory()
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs a trace of what it raises.
    import jax

    if programs := storage.lasting_cache_dir("xla"):
        jax.config.update("jax_compilation_cache_dir", str(programs))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    if distributed:
        _join_hosts()


def place_among_hosts() -> tuple[int, int]:
    """Returns this host's number and how many there are, and leaves it with its own devices."""
    import jax
    from jax._src.distributed import global_state

    _join_hosts()
    # `jax.process_index` would start the devices as one group, whose hosts must keep in step.
    place = global_state.process_id, global_state.num_processes
    jax.distributed.shutdown()
    global_state.process_id, global_state.num_processes = 0, 1
    if jax.process_count() > 1:
        raise UsageError("these hosts' devices only work together, so they cannot share out files")
    return place


def _join_hosts() -> None:
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # The training loop owns SIGTERM.
    # Gloo writes its own messages to standard output, which is for results.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    address, count, number = map(os.environ.get, _HOST_VARIABLES)
    try:
        if not (address or count or number):
            jax.distributed.initialize(local_device_ids=launchers.own_gpus(os.environ))
            return
        jax.distributed.initialize(
            address,
            int(count or ""),
            int(number or ""),
            cluster_detection_method="deactivate",
            # By default it would listen on every interface.
            coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", address),
        )
    except ValueError as error:
        raise UsageError(f"--distributed needs {', '.join(_HOST_VARIABLES)} ({error})") from None
