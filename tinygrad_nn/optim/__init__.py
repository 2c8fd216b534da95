"""Optimisers: rules that turn gradients into changes of the parameters."""

from tinygrad_nn.optim import lr_scheduler
from tinygrad_nn.optim.lr_scheduler import CosineAnnealingLR, LRScheduler, StepLR
from tinygrad_nn.optim.optimizer import Optimizer
from tinygrad_nn.optim.rules import SGD, Adam, AdamW, RMSprop

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "CosineAnnealingLR",
    "LRScheduler",
    "Optimizer",
    "RMSprop",
    "StepLR",
    "lr_scheduler",
]
