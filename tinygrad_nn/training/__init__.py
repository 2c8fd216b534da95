"""The training loop, checkpoints, and learning from a table."""

from tinygrad_nn.training.checkpoints import load, save
from tinygrad_nn.training.history import DivergenceError, History
from tinygrad_nn.training.loop import fit

__all__ = ["DivergenceError", "History", "fit", "load", "save"]
