"""Read a model as layers of neurons, by running it and following the graph that it records."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from tinygrad_nn.engine.mode import recording
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.snapshot import Entry, snapshot
from tinygrad_nn.nn.module import Module
from tinygrad_nn.nn.networks import LogisticRegression
from tinygrad_nn.ops.elementwise import add
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.products import AFFINE, matmul


@dataclass
class Layer:
    """Neurons, with a column of `values` for each and a row for each sample."""

    values: Array
    weights: Array = None  # of the edges that lead in, with a row for each neuron before
    bias: Array = None
    activation: str = ""


@contextmanager
def evaluating(model: object) -> Iterator[None]:
    """Switch off dropout and the like, so that running a model changes nothing."""
    modules = [module for _, module in model.named_modules()] if isinstance(model, Module) else []
    before = [module.training for module in modules]
    try:
        for module in modules:
            module.training = False
        yield
    finally:
        for module, training in zip(modules, before, strict=True):
            module.training = training


def input_width(model: Module) -> int:
    """Count the features that a model takes."""
    matrices = [parameter for parameter in model.parameters() if parameter.ndim >= 2]
    if not matrices or any(matrix.ndim > 2 for matrix in matrices):
        raise _not_fully_connected(model)
    return matrices[0].shape[isinstance(model, LogisticRegression)]


def layers_of(model: Module, X: Array) -> list[Layer]:
    """List the inputs and then each fully connected layer, with its values for the rows of X."""
    x = Tensor(X, requires_grad=True)  # so that the whole graph is kept, even of a frozen model
    try:
        with evaluating(model), recording(True):
            y = model(x)
    except (TypeError, ValueError, IndexError) as error:
        why = f"does not run on samples of shape {X.shape} ({error}). Pass one as sample="
        raise _not_fully_connected(model, why) from error
    if not isinstance(y, Tensor):
        raise _not_fully_connected(model)
    graph = snapshot([y], gradients=False)
    on_the_way: set[Entry] = set()
    since_weights: set[Entry] = set()
    layers, own = [Layer(X)], {parameter._node for parameter in model.parameters()}
    for entry in graph.entries:
        fed = [operand for operand in entry.inputs if operand in on_the_way]
        if not fed and entry.node is not x._node:
            continue
        if not since_weights.issuperset(fed):
            raise _not_fully_connected(model, "has a connection that skips or shares a layer")
        if entry.op in (matmul, AFFINE) and fed == entry.inputs[:1] and len(fed[0].shape) == 2:
            layers[-1].values = fed[0].value
            weights, *bias = (operand.value for operand in entry.inputs[1:])
            layers.append(Layer(None, weights.reshape(len(weights), -1), *bias))
            since_weights.clear()
        elif entry.op and len(layers) > 1:
            _extend(layers[-1], entry, [x for x in entry.inputs if x not in on_the_way])
        on_the_way.add(entry)
        since_weights.add(entry)
    layers[-1].values = y.numpy().reshape(len(X), -1)

    matrices = sum(e.node in own and len(e.shape) == 2 and e.shape[0] > 1 for e in graph.entries)
    if len(layers) <= max(matrices, 1):
        raise _not_fully_connected(model)
    for layer in layers[1:]:
        if layer.values.shape[1] != layer.weights.shape[1] + isinstance(model, LogisticRegression):
            raise _not_fully_connected(model)
    return layers


def _extend(layer: Layer, entry: Entry, constants: list[Entry]) -> None:
    """Take note of an op that follows a layer's weighted sum."""
    assert entry.op is not None
    width = layer.weights.shape[1]
    is_first = layer.bias is None and not layer.activation
    if is_first and entry.op is add and constants and np.size(constants[0].value) in (1, width):
        layer.bias = np.broadcast_to(np.ravel(constants[0].value), width)
    elif entry.op.name not in ("reshape", "copy", "astype"):
        layer.activation = "f" if layer.activation or len(entry.inputs) > 1 else entry.op.name


def _not_fully_connected(model: Module, why: str = "is not one") -> ValueError:
    return ValueError(
        f"draw_network draws a chain of fully connected layers, and this {type(model).__name__} "
        f"{why}. Use tn.draw(model(X)), which draws any model."
    )
