"""One training step, compiled where that pays."""

import warnings
from collections.abc import Callable

from tinygrad_nn import nn, optim
from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.ops.op import Array
from tinygrad_nn.tracing.tracer import TraceError

Loss = Callable[[Tensor, Tensor], Tensor]
Step = Callable[[Array, Array], Tensor]

_WORTH_TRACING = 300  # tiny steps, which save about as much time as tracing takes
_FEWEST_STEPS = 100


def training_step(
    model: nn.Module, loss: Loss, optimizer: optim.Optimizer, max_grad_norm: float | None
) -> Step:
    """Make the function that learns from one batch, and gives its loss."""

    def step(X: Array, y: Array) -> Tensor:
        optimizer.zero_grad()
        value = loss(model(as_tensor(X)), as_tensor(y))
        value.backward()
        if max_grad_norm is not None:
            nn.utils.clip_grad_norm_(optimizer.params, max_grad_norm)
        optimizer.step()
        return value

    return step


def quickest(step: Step, backend: str, calls: int, size: int, may_stop_early: bool) -> Step:
    """Compile a step that will be called this often. What cannot be traced runs as it is.

    `size` is the rows in a batch times the weights. Each two million count as one more tiny step.
    """
    is_short = calls < _FEWEST_STEPS or calls * (1 + size / 2e6) < _WORTH_TRACING
    if backend == "eager" or (backend == "auto" and is_short):
        return step
    if backend not in ("auto", "numpy", "numba"):
        raise ValueError(f"backend must be 'auto', 'eager', 'numpy' or 'numba', not {backend!r}")
    from tinygrad_nn.compiler import Compiled, EagerWarning

    if backend == "auto":  # `fit` puts the filters back
        warnings.simplefilter("ignore", EagerWarning)
    chosen: Step = Compiled(step, backend, expected_calls=0 if may_stop_early else calls)

    def attempt(X: Array, y: Array) -> Tensor:
        nonlocal chosen
        try:
            return chosen(X, y)
        except TraceError:  # it has changed nothing
            if backend != "auto" or chosen is step:
                raise
            chosen = step
        return step(X, y)

    return attempt
