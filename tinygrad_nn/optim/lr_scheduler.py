"""Schedules change an optimiser's learning rate. Call `step()` after each epoch."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tinygrad_nn.ops.op import Array
from tinygrad_nn.optim.optimizer import Optimizer, at_least_zero


class LRScheduler:
    """The base of schedules. A subclass writes `rate`.

    >>> class Warmup(optim.LRScheduler):
    ...     def rate(self):
    ...         return self.base_lr * min(1, (self.last_epoch + 1) / 4)
    >>> Warmup(optim.SGD([nn.Parameter(0.0)], lr=1.0)).optimizer.lr
    0.25
    """

    options: ClassVar[tuple[str, ...]] = ()
    """The attributes of a subclass that belong in the state dict."""

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule takes an optimiser, not {type(optimizer).__name__}")
        self.optimizer, self.base_lr, self.last_epoch = optimizer, optimizer.lr, 0
        optimizer.lr = self.rate()

    def rate(self) -> float:
        """Give the learning rate after `last_epoch` steps of the schedule."""
        raise NotImplementedError

    def step(self) -> None:
        """Move on by one epoch."""
        self.last_epoch += 1
        self.optimizer.lr = self.rate()

    def get_last_lr(self) -> list[float]:
        """Give the present learning rate, in a list as PyTorch does."""
        return [self.optimizer.lr]

    def state_dict(self) -> dict[str, Array]:
        """Copy the settings and the position. The present rate is in the optimiser's state."""
        return {n: np.array(getattr(self, n)) for n in ("base_lr", "last_epoch", *self.options)}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Resume from `state_dict()`. If anything does not fit, nothing is changed."""
        if misfits := sorted(self.state_dict().keys() ^ state.keys()):
            kind = type(self).__name__
            raise ValueError(f"the state does not fit {kind}: it differs in {', '.join(misfits)}")
        vars(self).update({name: np.asarray(value).tolist() for name, value in state.items()})


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` every `step_size` epochs.

    >>> schedule = optim.StepLR(optim.SGD([nn.Parameter(0.0)], lr=1.0), step_size=2, gamma=0.5)
    >>> schedule.step(); schedule.step()
    >>> schedule.optimizer.lr
    0.5
    """

    options = ("step_size", "gamma")

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        if step_size < 1:
            raise ValueError(f"step_size must be at least 1, not {step_size}")
        self.step_size, self.gamma = step_size, at_least_zero(gamma=gamma)
        super().__init__(optimizer)

    def rate(self) -> float:
        """Keep the present rate, except at the end of a stage."""
        is_due = self.last_epoch and not self.last_epoch % self.step_size
        return self.optimizer.lr * self.gamma if is_due else self.optimizer.lr


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` over `T_max` epochs, along half a cosine wave.

    >>> schedule = optim.CosineAnnealingLR(optim.SGD([nn.Parameter(0.0)], lr=1.0), T_max=2)
    >>> schedule.step()
    >>> schedule.optimizer.lr
    0.5
    """

    options = ("T_max", "eta_min")

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        if T_max < 1:
            raise ValueError(f"T_max must be at least 1, not {T_max}")
        self.T_max, self.eta_min = T_max, at_least_zero(eta_min=eta_min)
        super().__init__(optimizer)

    def rate(self) -> float:
        """Go from the first rate to the lowest."""
        share: float = (1 + np.cos(np.pi * self.last_epoch / self.T_max).item()) / 2
        return self.eta_min + (self.base_lr - self.eta_min) * share
