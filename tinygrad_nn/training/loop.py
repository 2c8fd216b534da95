"""`fit`: the usual training loop, with the care that a long run needs."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn import nn, optim
from tinygrad_nn.engine.mode import no_grad
from tinygrad_nn.engine.nonfinite import NonFiniteWarning
from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.nn.arguments import whole
from tinygrad_nn.ops.logic import all_finite
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.random import generator
from tinygrad_nn.training.history import DivergenceError, History
from tinygrad_nn.training.progress import Show, progress_bar
from tinygrad_nn.training.samples import Samples
from tinygrad_nn.training.stepping import Loss, Step, quickest, training_step

_ONE_BATCH, _BATCH_SIZE = 2048, 256  # by default, more rows than the first are cut into the second
_BLOW_UP = 1e8  # a loss this many times the first one has diverged, even if it is finite
_TICK = 0.2  # seconds between updates of the progress bar
_TICK_COST = 100  # a tick saves the state, so the next waits this many times as long as it took
_JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # draws: what `PCG64.jumped` skips, to a new stream
_REGRESSION_LOSSES = (nn.absolute_error, nn.squared_error, nn.mse_loss)


def fit(
    model: nn.Module,
    X: Any,
    y: Any,
    loss: Loss = nn.cross_entropy,
    optimizer: optim.Optimizer | None = None,
    epochs: int = 100,
    batch_size: int | None = None,
    validation: float | tuple[Any, Any] | None = None,
    progress: bool = True,
    *,
    patience: int | None = None,
    scheduler: optim.LRScheduler | None = None,
    max_grad_norm: float | None = None,
    backend: str = "auto",
) -> History:
    """Train `model` on arrays or DataFrames, in shuffled minibatches.

    Args:
        model: It is trained in training mode, and gets its own mode back afterwards.
        X: The inputs, a row for each sample. A memory-mapped array is read batch by batch.
        y: The targets. Text labels become class ids, in the order of `history.classes`.
        loss: A function of `(prediction, target)`.
        optimizer: By default, Adam with a rate of 0.01.
        epochs: How often to go through the rows.
        batch_size: By default all rows, or 256 if there are more than 2,048.
        validation: A pair `(X, y)`, or the fraction of the rows to set aside.
        progress: Whether to show a progress bar.
        patience: Stop after this many epochs with no better validation loss, and keep the best.
        scheduler: A schedule to step after each epoch.
        max_grad_norm: Clip the gradients to this norm.
        backend: "auto" compiles the step if the run is long and the step can be traced.
            "eager" never does, and "numpy" and "numba" insist on that back end of `tn.jit`.

    If the loss blows up, `DivergenceError` says why. After it, and after Ctrl-C, the model and
    the optimiser are in their last good state.

    >>> tn.seed(0)
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> model = nn.MLP([2, 16, 2], "tanh")
    >>> history = tn.fit(model, X, y, progress=False)
    >>> model(X).argmax(axis=1).numpy(), len(history.loss)
    (array([0, 1, 1, 0]), 100)
    """
    optimizer = _checked(model, optimizer, scheduler)
    training = Samples.of(X, y, optimizer.params[0].dtype)
    if len(labels := training.classes or []) > 2 and loss in _REGRESSION_LOSSES:
        raise TypeError(
            f"{loss.__name__} needs numbers, but y holds text, such as {labels[-1]!r}. "
            "Convert it, as pandas.to_numeric does, or use cross_entropy for classes."
        )
    if batch_size is None:
        batch_size = _ONE_BATCH if len(training.rows) <= _ONE_BATCH else _BATCH_SIZE
    if patience is not None and validation is None:
        raise ValueError("patience watches the validation loss; add validation=0.1, or (X, y)")
    epochs, batch_size = whole(0, epochs=epochs), whole(batch_size=batch_size)
    patience = None if patience is None else whole(patience=patience)

    optimizer.seed = optimizer.seed or int(generator().integers(1, 2**53))
    held_out = None
    if isinstance(validation, tuple | list) and len(validation) == 2:
        held_out = Samples.of(validation[0], validation[1], training.dtype, like=training)
    elif validation is not None:
        training, held_out = training.split(validation, np.random.default_rng(optimizer.seed))

    steps = epochs * math.ceil(len(training.rows) / batch_size)
    size = min(batch_size, len(training.rows)) * sum(p.size for p in optimizer.params)
    with _borrowed(model), progress_bar(progress) as show:
        step = training_step(model, loss, optimizer, max_grad_norm)
        step = quickest(step, backend, steps, size, may_stop_early=patience is not None)
        run = _Run(model, loss, optimizer, scheduler, step, batch_size, epochs, show)
        run.history.classes = training.classes
        run.train(training, held_out, patience)
    return run.history


def _checked(
    model: nn.Module, optimizer: optim.Optimizer | None, scheduler: optim.LRScheduler | None
) -> optim.Optimizer:
    if not isinstance(model, nn.Module):
        raise TypeError(f"fit trains an nn.Module, not {type(model).__name__}")
    if optimizer is None:
        optimizer = scheduler.optimizer if scheduler else optim.Adam(model.parameters(), lr=0.01)
    if not isinstance(optimizer, optim.Optimizer):
        raise TypeError(f"pass an optimiser like optim.Adam(model.parameters()), not {optimizer!r}")
    if set(optimizer.params).isdisjoint(model.parameters()):
        raise ValueError("the optimiser holds none of this model's parameters; make it anew")
    if scheduler and scheduler.optimizer is not optimizer:
        raise ValueError("the schedule belongs to another optimiser")
    return optimizer


@contextmanager
def _borrowed(model: nn.Module) -> Iterator[None]:
    """Put back the model's modes and the random state, and make a NaN an error meanwhile."""
    modes = [(module, module.training) for _, module in model.named_modules()]
    random_state = generator().bit_generator.state
    try:
        with warnings.catch_warnings(action="error", category=NonFiniteWarning):
            model.train()
            yield
    finally:
        generator().bit_generator.state = random_state
        for module, mode in modes:
            module.training = mode


class _Snapshot(NamedTuple):
    epochs: int  # how many were complete
    states: list[dict[str, Array]]


@dataclass
class _Run:
    """One call of `fit`."""

    model: nn.Module
    loss: Loss
    optimizer: optim.Optimizer
    scheduler: optim.LRScheduler | None
    step: Step
    batch_size: int
    epochs: int
    show: Show
    history: History = field(default_factory=History)
    first: Samples | None = None  # the first batch
    ceiling: float = math.inf
    next_tick: float = 0.0

    def train(self, training: Samples, held_out: Samples | None, patience: int | None) -> None:
        history = self.history
        self.latest = good = best = start = self.snapshot()
        lowest = math.inf
        try:
            for epoch in range(self.epochs):
                history.loss.append(self.epoch(training))
                # A falling loss vouches for the state that the epoch began with.
                if history.loss[-1] <= lowest:
                    lowest, good = history.loss[-1], start
                if held_out:
                    history.val_loss.append(self.validate(held_out))
                if self.scheduler:
                    self.scheduler.step()
                self.latest = start = self.snapshot()
                if patience is None:
                    continue
                if history.best_epoch is None or (
                    history.val_loss[-1] < history.val_loss[history.best_epoch]
                ):
                    history.best_epoch, best = epoch, start
                elif epoch - history.best_epoch >= patience:
                    break
        except DivergenceError as error:
            kept = f"from the end of epoch {good.epochs}" if good.epochs else "that it began with"
            error.args = (
                f"training stopped in epoch {self.latest.epochs + 1}: {error}\n"
                f"The model has the parameters {kept}.",
            )
            error.history = history
            self.restore(good)
            raise
        except KeyboardInterrupt as interrupt:  # it may have come in the middle of an update
            self.restore(self.latest)
            interrupt.add_note(f"The model keeps what it had learned: {history}")
            raise
        if patience is not None:
            self.restore(best)
        self.show(1, self.caption(len(history.loss)))

    def epoch(self, samples: Samples) -> float:
        """Take a step for each batch, and give the mean loss."""
        # Shuffling and dropout depend on the optimiser's state alone, so a run resumes exactly.
        steps = max(slots["step"] for slots in self.optimizer.slots)
        bits: Any = generator().bit_generator
        bits.state = self.seeded
        bits.advance(steps * _JUMP % 2**128)  # quicker than seeding anew
        batches, total = samples.batches(self.batch_size, generator()), 0.0
        for done, rows in enumerate(batches):
            if time.monotonic() > self.next_tick:
                self.tick(done / len(batches))
            try:
                value = self.step(*samples.read(rows)).item()
            except NonFiniteWarning as warning:
                raise self.diverged(str(warning), samples.gap(rows)) from None
            except ValueError as error:
                if samples.X.ndim == 1:  # a layer takes that for one sample
                    error.add_note("If each number in X is a sample, pass X.reshape(-1, 1).")
                raise
            if self.first is None:
                self.first = replace(samples, rows=rows)
                self.ceiling = _BLOW_UP * max(abs(value), 1)
            # This batch may just hold an outlier, so see whether the first one's loss grew too.
            if value > self.ceiling and not self.evaluate(self.first) < self.ceiling:
                raise self.diverged(f"the loss has grown to {value:.3g}")
            total += value * len(rows)
        if not all(all_finite(parameter._value) for parameter in self.optimizer.params):
            raise self.diverged("the last step left a parameter that is not finite")
        return total / len(samples.rows)

    @no_grad()
    def evaluate(self, samples: Samples) -> float:
        """Give the mean loss of the model as it would predict."""
        self.model.eval()
        total = 0.0
        for rows in samples.batches(max(self.batch_size, _BATCH_SIZE)):
            X, y = map(as_tensor, samples.read(rows))
            total += self.loss(self.model(X), y).item() * len(rows)
        self.model.train()
        return total / len(samples.rows)

    def validate(self, samples: Samples) -> float:
        if not math.isfinite(value := self.evaluate(samples)):
            gaps = (f"validation {g}" for g in map(samples.gap, samples.batches(_BATCH_SIZE)) if g)
            raise self.diverged(f"the validation loss is {value}", next(gaps, None))
        return value

    def diverged(self, symptom: str, gap: str | None = None) -> DivergenceError:
        if gap:
            return DivergenceError(f"{gap}. Fill in or drop such values.")
        advice = (
            f"Try a learning rate below {self.optimizer.lr:g}, scaled inputs, or max_grad_norm."
        )
        return DivergenceError(f"{symptom}\n{advice}")

    def tick(self, share_of_epoch: float) -> None:
        """Move the bar, and see to it that Ctrl-C loses only moments of a long epoch."""
        started, epoch = time.monotonic(), len(self.history.loss)
        self.show((epoch + share_of_epoch) / self.epochs, self.caption(epoch + 1))
        if share_of_epoch:
            self.latest = self.snapshot()
        self.next_tick = started + max(_TICK, _TICK_COST * (time.monotonic() - started))

    def caption(self, epoch: int) -> str:
        return f"epoch {epoch}/{self.epochs}  {self.history.latest()}"

    @property
    def parts(self) -> list[Any]:
        return [self.model, self.optimizer, *([self.scheduler] if self.scheduler else [])]

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return self.model._state()  # finding them takes longer than a small model's epoch

    @cached_property
    def seeded(self) -> Any:
        return np.random.PCG64([self.optimizer.seed, 1]).state  # not the validation split's

    def snapshot(self) -> _Snapshot:
        weights = {path: tensor.numpy() for path, tensor in self.tensors.items()}
        states = [weights, *(part.state_dict() for part in self.parts[1:])]
        return _Snapshot(len(self.history.loss), states)

    def restore(self, snapshot: _Snapshot) -> None:
        self.optimizer.zero_grad()
        for part, state in zip(self.parts, snapshot.states, strict=True):
            part.load_state_dict(state)
