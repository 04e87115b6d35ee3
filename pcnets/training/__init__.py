"""Training: one loop for every model and task, and the run folder that it can resume from."""

from pcnets.training.run import train
from pcnets.training.signals import Interrupted

__all__ = ["Interrupted", "train"]
