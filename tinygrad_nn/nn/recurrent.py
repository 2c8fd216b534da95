"""One time step of a recurrent network. Call a cell in a loop, and backward unrolls it.

The weights have PyTorch's layout: a row for each unit of each gate.
"""

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.nn.activations import activation_function
from tinygrad_nn.nn.arguments import misfit, whole
from tinygrad_nn.nn.layers import weighted_sum
from tinygrad_nn.nn.module import Module, Parameter
from tinygrad_nn.nn.networks import called
from tinygrad_nn.ops.logic import zeros_like
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.random import generator


class _Cell(Module):
    _gates: int

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        self.input_size = whole(input_size=input_size)
        self.hidden_size = whole(hidden_size=hidden_size)
        rows, limit = self._gates * hidden_size, hidden_size**-0.5

        def drawn(*shape: int) -> Parameter:
            return Parameter(generator().uniform(-limit, limit, shape))

        self.weight_ih = drawn(rows, input_size)
        self.weight_hh = drawn(rows, hidden_size)
        self.bias_ih = drawn(rows) if bias else None
        self.bias_hh = drawn(rows) if bias else None

    def _input(self, x: Array) -> Tensor:
        tensor = as_tensor(x, self.weight_ih.dtype)
        if tensor.ndim not in (1, 2) or tensor.shape[-1] != self.input_size:
            raise misfit(self, tensor, f"one time step, of shape (batch, {self.input_size})")
        return tensor

    def _carried(self, state: Array, x: Tensor) -> Tensor:
        """Get a state that fits the batch. The first step starts from zeros."""
        shape = (*x.shape[:-1], self.hidden_size)
        given = zeros_like(x._value, shape=shape) if state is None else state
        tensor = as_tensor(given, self.weight_hh.dtype)
        if tensor.shape != shape:
            raise misfit(self, tensor, f"a state of shape {shape}")
        return tensor

    def _sums(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        """Weigh the input and the state, for all gates at once."""
        return (
            weighted_sum(x, self.weight_ih.T, self.bias_ih),
            weighted_sum(h, self.weight_hh.T, self.bias_hh),
        )

    def _by_gate(self, sums: Tensor) -> list[Tensor]:
        size = self.hidden_size
        return [sums[..., k * size : (k + 1) * size] for k in range(self._gates)]


class RNNCell(_Cell):
    """The step h′ = tanh(x·Wᵢₕᵀ + bᵢₕ + h·Wₕₕᵀ + bₕₕ).

    >>> cell, h = nn.RNNCell(3, 8), None
    >>> for x in np.ones((4, 5, 3)):  # 4 time steps of 5 samples
    ...     h = cell(x, h)
    >>> h.shape
    (5, 8)
    """

    _gates = 1

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh"
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        activation_function(nonlinearity)
        self.nonlinearity = nonlinearity

    def forward(self, x: Array, hx: Array = None) -> Tensor:
        """Give the next state."""
        x = self._input(x)
        from_x, from_h = self._sums(x, self._carried(hx, x))
        return called("h", activation_function(self.nonlinearity)(from_x + from_h))


class GRUCell(_Cell):
    """A gated recurrent unit: h′ = (1 − update)·candidate + update·h.

    >>> nn.GRUCell(3, 8)(np.ones((5, 3))).shape
    (5, 8)
    """

    _gates = 3

    def forward(self, x: Array, hx: Array = None) -> Tensor:
        """Give the next state."""
        x = self._input(x)
        h = self._carried(hx, x)
        (x_r, x_u, x_c), (h_r, h_u, h_c) = map(self._by_gate, self._sums(x, h))
        reset = called("reset", (x_r + h_r).sigmoid())
        update = called("update", (x_u + h_u).sigmoid())
        candidate = called("candidate", (x_c + reset * h_c).tanh())
        return called("h", candidate + update * (h - candidate))


class LSTMCell(_Cell):
    """A long short-term memory: c′ = f·c + i·g and h′ = o·tanh(c′), with gates i, f and o.

    >>> cell, state = nn.LSTMCell(3, 8), None
    >>> for x in np.ones((4, 5, 3)):
    ...     h, c = state = cell(x, state)
    >>> h.shape
    (5, 8)
    """

    _gates = 4

    def forward(self, x: Array, hx: tuple[Array, Array] | None = None) -> tuple[Tensor, Tensor]:
        """Give the next state, (h, c)."""
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError("the state of an LSTMCell is a pair: cell(x, (h, c))")
        x = self._input(x)
        h, c = (self._carried(state, x) for state in hx or (None, None))
        from_x, from_h = self._sums(x, h)
        i, f, g, o = self._by_gate(from_x + from_h)
        c = called("f", f.sigmoid()) * c + called("i", i.sigmoid()) * called("g", g.tanh())
        return called("h", called("o", o.sigmoid()) * c.tanh()), called("c", c)
