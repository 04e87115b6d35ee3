"""What a network is trained to do: each task's loss, metrics and result."""

from pcnets.tasks.assessment import Assessment, format_metric
from pcnets.tasks.base import Loss, Task
from pcnets.tasks.classification import Classification
from pcnets.tasks.pose import Pose
from pcnets.tasks.regression import Regression
from pcnets.tasks.results import Estimate, Prediction, Segmentation
from pcnets.tasks.retrieval import Retrieval
from pcnets.tasks.segmentation import PartSegmentation, ScanSegmentation

__all__ = [
    "TASKS",
    "Assessment",
    "Classification",
    "Estimate",
    "Loss",
    "PartSegmentation",
    "Pose",
    "Prediction",
    "Regression",
    "Retrieval",
    "ScanSegmentation",
    "Segmentation",
    "Task",
    "format_metric",
]

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (Classification, Retrieval, Regression, PartSegmentation, ScanSegmentation, Pose)
}
