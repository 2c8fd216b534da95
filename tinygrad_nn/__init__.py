"""An autograd engine on NumPy, for learning backpropagation, checking gradients and drawing graphs.

The examples in this package's docstrings assume these imports:

>>> import numpy as np
>>> import tinygrad_nn as tn
>>> from tinygrad_nn import Tensor, nn, optim
>>> W = Tensor([[1.0], [2.0]], requires_grad=True)
>>> (np.array([[3.0, 4.0]]) @ W).sum().backward()
>>> W.grad
array([[3.],
       [4.]])
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tinygrad_nn.engine.mistakes import BroadcastWarning
from tinygrad_nn.engine.mode import no_grad
from tinygrad_nn.engine.nonfinite import NonFiniteWarning
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops import functions as _functions
from tinygrad_nn.ops.functions import *  # noqa: F403
from tinygrad_nn.ops.op import Op
from tinygrad_nn.ops.random import seed

__version__ = "0.1.0"

# These load on first use, so that importing the package loads nothing but NumPy.
_LAZY = {
    "check": ("GradientError", "check_backward", "gradcheck"),
    "compiler": ("EagerWarning", "jit"),
    "engine.partials": ("gradients",),
    "engine.transforms": (
        "grad",
        "hessian",
        "jacobian",
        "jvp",
        "value_and_grad",
        "vjp",
    ),
    "tracing.tracer": ("TraceError",),
    "training.checkpoints": ("load", "save"),
    "training.history": ("DivergenceError",),
    "training.loop": ("fit",),
    "viz": (
        "draw",
        "draw_matrices",
        "draw_network",
        "plot_decision_boundary",
        "plot_gradient_flow",
        "plot_loss",
    ),
    "walkthrough": ("explain",),
}

if TYPE_CHECKING:
    from tinygrad_nn import nn, optim
    from tinygrad_nn.check import GradientError, check_backward, gradcheck
    from tinygrad_nn.compiler import EagerWarning, jit
    from tinygrad_nn.engine.partials import gradients
    from tinygrad_nn.engine.transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp
    from tinygrad_nn.tracing.tracer import TraceError
    from tinygrad_nn.training.checkpoints import load, save
    from tinygrad_nn.training.history import DivergenceError
    from tinygrad_nn.training.loop import fit
    from tinygrad_nn.viz import (
        draw,
        draw_matrices,
        draw_network,
        plot_decision_boundary,
        plot_gradient_flow,
        plot_loss,
    )
    from tinygrad_nn.walkthrough import explain

# fmt: off
__all__ = [
    "BroadcastWarning", "DivergenceError", "EagerWarning", "GradientError", "NonFiniteWarning",
    "Op", "Tensor", "TraceError",
    "check_backward", "draw", "draw_matrices", "draw_network", "explain", "fit",
    "grad", "gradcheck", "gradients", "hessian", "jacobian", "jit", "jvp", "load", "nn", "no_grad",
    "optim", "plot_decision_boundary", "plot_gradient_flow", "plot_loss", "save", "seed",
    "value_and_grad", "vjp",
]
# fmt: on
__all__ += _functions.__all__


def _tensor_html(tensor: Tensor) -> str:
    return str(import_module(f"{__name__}.viz").tensor_html(tensor))


# The engine knows nothing of pictures, so the two are joined here.
Tensor._repr_html_ = _tensor_html  # type: ignore[attr-defined]


def __getattr__(name: str) -> Any:
    if name in ("nn", "optim"):
        return import_module(f"{__name__}.{name}")
    for module, names in _LAZY.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
