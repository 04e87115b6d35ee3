"""What a network is trained to do: each task's batches, loss, metrics and settings."""

from pcnets.tasks.classification import Classification
from pcnets.tasks.retrieval import Retrieval

__all__ = ["TASKS", "Classification", "Retrieval", "Task"]

Task = Classification | Retrieval

TASKS = {"classification": Classification, "retrieval": Retrieval}
