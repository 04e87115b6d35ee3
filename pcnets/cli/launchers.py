"""Shares out a host's GPUs among the tasks that Slurm or Open MPI has started on it.

Left to itself, JAX gives the n-th task the n-th GPU. That leaves GPUs idle if there are fewer
tasks, and names a GPU that a task cannot see if the launcher has bound each to its own.
"""

import re
from collections.abc import Mapping

_VISIBLE = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
_ALL: list[int] = []  # To JAX, an empty list restricts nothing.


def own_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Returns `local_device_ids` for `jax.distributed.initialize`, or None to let JAX choose."""
    place = _place_on_host(environment)
    if place is None or environment.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    number, tasks = place
    allotted = _count(environment.get("SLURM_GPUS_ON_NODE", ""))
    listed = next(filter(None, map(environment.get, _VISIBLE)), "")
    visible = listed.count(",") + 1 if listed else allotted
    per_task = _count(environment.get("SLURM_GPUS_PER_TASK", ""))
    is_bound = 0 < visible < max(allotted, tasks, per_task + 1)
    if tasks == 1 or is_bound:
        return _ALL
    return list(range(number * visible // tasks, (number + 1) * visible // tasks)) or None


def _place_on_host(environment: Mapping[str, str]) -> tuple[int, int] | None:
    """Returns this task's number among those of its host, and how many those are."""
    if tasks := environment.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
        return int(environment["OMPI_COMM_WORLD_LOCAL_RANK"]), int(tasks)
    if layout := environment.get("SLURM_STEP_TASKS_PER_NODE"):  # Such as "4(x2),1".
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)
        by_host = [int(tasks) for tasks, hosts in runs for _ in range(int(hosts or 1))]
        return int(environment["SLURM_LOCALID"]), by_host[int(environment["SLURM_NODEID"])]
    return None


def _count(gpus: str) -> int:
    """Adds up a request such as "2" or "a100:2,v100:1"."""
    return sum(map(int, re.findall(r"(?:^|[:,])(\d+)(?=,|$)", gpus)))
