"""What a network is trained to do: each task's batches, loss, metrics and settings."""

from pcnets.tasks.assessment import Assessment
from pcnets.tasks.classification import Classification
from pcnets.tasks.retrieval import Retrieval
from pcnets.tasks.segmentation import PartSegmentation, ScanSegmentation

__all__ = [
    "TASKS",
    "Assessment",
    "Classification",
    "PartSegmentation",
    "Retrieval",
    "ScanSegmentation",
    "Task",
]

type Task = Classification | Retrieval | PartSegmentation | ScanSegmentation

TASKS = {
    task.name: task for task in (Classification, Retrieval, PartSegmentation, ScanSegmentation)
}
