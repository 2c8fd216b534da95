"""The networks of a first course, in the letters that it uses.

Rows are samples: X is n×m for n samples of m features. One sample may be a plain vector.
"""

import numpy as np

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.nn.activations import Activation, activation_function
from tinygrad_nn.nn.init import xavier_uniform
from tinygrad_nn.nn.layers import weighted_sum
from tinygrad_nn.nn.losses import mark_as_probabilities
from tinygrad_nn.nn.module import Module, Parameter
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.shape import concatenate


def called(name: str, tensor: Tensor) -> Tensor:
    """Suggest a name for diagrams. The user's own name for the tensor comes first."""
    tensor._node.hint = name
    return tensor


class Neuron(Module):
    """One neuron: Y = f(X·W), with W of shape m×1.

    >>> neuron = nn.Neuron(2)
    >>> neuron.W.data = [[1.0], [-1.0]]
    >>> neuron([3.0, 3.0]).numpy()
    array([0.5])
    """

    def __init__(self, m: int, activation: Activation = "sigmoid", bias: bool = False) -> None:
        activation_function(activation)
        self.activation = activation
        self.W = Parameter(xavier_uniform((m, 1)))
        self.b = Parameter(np.zeros(1)) if bias else None

    def forward(self, X: Array) -> Tensor:
        """Sum the weighted features, then apply the activation."""
        Z = called("Z", weighted_sum(X, self.W, self.b))
        return called("Y", activation_function(self.activation)(Z))


class TwoLayerNet(Module):
    """Y = f(X·W)·V, with p hidden neurons. W is m×p and V is p×outputs. It returns logits.

    With `bias=True` it is Y = f(X·W + b)·V + c.

    >>> nn.TwoLayerNet(3, 4)(np.ones((5, 3))).shape
    (5, 1)
    """

    def __init__(
        self,
        m: int,
        p: int,
        outputs: int = 1,
        activation: Activation = "sigmoid",
        bias: bool = False,
    ) -> None:
        activation_function(activation)
        self.activation = activation
        self._is_ours = type(self) is TwoLayerNet and isinstance(activation, str)
        self.W = Parameter(xavier_uniform((m, p)))
        self.V = Parameter(xavier_uniform((p, outputs)))
        self.b = Parameter(np.zeros(p)) if bias else None
        self.c = Parameter(np.zeros(outputs)) if bias else None

    def forward(self, X: Array) -> Tensor:
        """Compute the hidden layer, then the outputs."""
        Z = called("Z", weighted_sum(X, self.W, self.b))
        H = called("H", activation_function(self.activation)(Z))
        return called("Y", weighted_sum(H, self.V, self.c))


class LogisticRegression(Module):
    """Logistic regression for K classes: P = softmax([−W·x, 0]).

    W has K − 1 rows, one for each class but the last, which is the reference and scores 0.
    With two classes, the last has probability σ(w·x). The model returns the scores (logits).

    >>> model = nn.LogisticRegression(3, classes=3)
    >>> model.W.data = [[0.4, 0.6, 0.5], [0.3, 0.2, 0.1]]
    >>> model.probabilities([3, 1, 2]).numpy().round(4)
    array([0.0456, 0.2044, 0.75  ])
    """

    def __init__(self, m: int, classes: int, bias: bool = False) -> None:
        if m < 1 or classes < 2:
            raise ValueError(f"need at least 1 feature and 2 classes, not {m} and {classes}")
        # The loss is convex, so there is no symmetry for random weights to break.
        self.W = Parameter(np.zeros((classes - 1, m)))
        self.b = Parameter(np.zeros(classes - 1)) if bias else None

    def forward(self, X: Array) -> Tensor:
        """Score each class."""
        Z = as_tensor(X, self.W.dtype) @ self.W.T
        Z = called("Z", Z if self.b is None else Z + self.b)
        reference = called("reference", as_tensor(np.zeros((*Z.shape[:-1], 1), Z.dtype)))
        return called("scores", concatenate([-Z, reference], axis=-1))

    def probabilities(self, X: Array) -> Tensor:
        """Give each class its share of the exponentiated scores."""
        scores = self(X)
        # A common shift cancels in the ratio, and this one keeps exp from overflowing.
        shift = called("shift", scores.max(axis=-1, keepdims=True))
        E = called("E", (scores - shift).exp())
        S = called("S", E.sum(axis=-1, keepdims=True))
        return mark_as_probabilities(called("P", E / S))
