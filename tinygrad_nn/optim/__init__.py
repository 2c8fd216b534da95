"""Optimisers: rules that turn gradients into changes of the parameters."""

from tinygrad_nn.optim.optimizer import Optimizer
from tinygrad_nn.optim.rules import SGD, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop"]
