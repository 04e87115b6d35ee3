"""What a network is trained to do: each task's loss and metrics, and its `[task]` section."""

from pcnets.tasks.classification import Classification

__all__ = ["Classification"]
