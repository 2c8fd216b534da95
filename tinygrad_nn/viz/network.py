"""`draw_network`: the textbook picture of neurons and weighted edges."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tinygrad_nn.engine.convert import to_array
from tinygrad_nn.engine.mode import no_grad
from tinygrad_nn.graph.display import cells, counted, number_text, shown_indices, subscript
from tinygrad_nn.nn.module import Module
from tinygrad_nn.nn.networks import LogisticRegression
from tinygrad_nn.ops.op import Array, plain
from tinygrad_nn.viz.diagram import Diagram
from tinygrad_nn.viz.network_layout import Column, Connection, Neuron, network_diagram
from tinygrad_nn.viz.neurons import Layer, input_width, layers_of
from tinygrad_nn.viz.themes import ThemeName, one_of, theme_named

Labels = Literal["symbols", "values", "none"]

_MOST_NEURONS = 10  # that are shown of a layer
_MOST_LAYERS = 7
_MOST_SAMPLES = 5
_MOST_LABELS = 20  # between two layers, unless labels are asked for
_SUPERSCRIPTS = str.maketrans("0123456789()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾")


def draw_network(
    model: Module,
    sample: Array = None,
    *,
    features: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    labels: Labels | None = None,
    theme: ThemeName = "light",
) -> Diagram:
    """Draw a fully connected model as neurons, with edges that show each weight's sign and size.

    Args:
        model: A `Neuron`, `TwoLayerNet`, `LogisticRegression`, `MLP`, or any module that is a
            chain of fully connected layers. Wide layers and deep stacks get an ellipsis.
        sample: One sample or a batch. Each neuron then shows its activations.
        features: A name for each input.
        classes: A name for each output.
        labels: On the edges: "symbols" such as w₁₂, "values" or "none". Left out, edges that
            have room show symbols, or values if there is a sample.
        theme: "light", "dark" or "print".

    >>> diagram = tn.draw_network(nn.TwoLayerNet(3, 4), features=["colour", "size", "shape"])
    >>> "w₃₄" in diagram.svg()
    True
    """
    if not isinstance(model, Module):
        raise TypeError(
            f"draw_network expects a model (an nn.Module, such as nn.MLP([3, 4, 1])), not "
            f"{type(model).__name__}. To draw the graph behind a Tensor, use tn.draw(tensor)."
        )
    one_of("labels", labels, ("symbols", "values", "none", None))
    X, has_values = _samples(model, sample), sample is not None
    layers = layers_of(model, X)
    writer = _Writer(len(layers) - 1, len(X), has_values, labels)
    if isinstance(model, LogisticRegression):
        with no_grad():
            columns = writer.logistic(layers, model.probabilities(X).numpy())
    else:
        columns = writer.chain(layers)
    _name_neurons(columns[0], features, "features", layers[0].values.shape[1])
    _name_neurons(columns[-1], classes, "classes", layers[-1].values.shape[1])
    return network_diagram(columns, theme_named(theme))


def _samples(model: Module, sample: Array) -> Array:
    width = input_width(model)
    if sample is None:
        return np.zeros((1, width))
    X = np.atleast_2d(to_array(plain(sample), float))
    if width > 1 and X.shape == (width, 1):  # a column, as in y = Wᵀx
        X = X.T
    # A module of the user's own may keep its matrix as out×in, or flatten its input.
    sizes = {n for parameter in model.parameters() if parameter.ndim == 2 for n in parameter.shape}
    is_ours = type(model).__module__.startswith("tinygrad_nn")
    if not len(X) or X[0].size not in ({width} if is_ours else sizes):
        raise ValueError(
            f"the model takes {counted(width, 'feature')}, so sample must have shape ({width},) "
            f"or (n, {width}), not {np.shape(sample)}"
        )
    return X


def _name_neurons(column: Column, names: Any, what: str, count: int) -> None:
    if names is None:
        return
    names = [names] if isinstance(names, str) else list(names)
    if what == "classes" and count == 1 and len(names) == 2:  # one output scores the second class
        names = [f"{names[1]} (or {names[0]})"]
    if len(names) != count:
        raise ValueError(f"{what} needs {counted(count, 'name')} for this model, not {len(names)}")
    for neuron in column.neurons:
        if neuron.index is not None:
            neuron.name = str(names[neuron.index])


class _Writer:
    """Puts layers into a textbook's letters: x, h and y for neurons, w and v for weights."""

    def __init__(self, depth: int, samples: int, has_values: bool, labels: Labels | None) -> None:
        self.depth, self.samples = depth, samples
        self.has_values, self.labels = has_values, labels

    def chain(self, layers: list[Layer]) -> list[Column]:
        columns = []
        for k in shown_indices(len(layers), _MOST_LAYERS):
            if k is None:
                hidden = counted(len(layers) - _MOST_LAYERS + 1, "more layer")
                columns.append(Column(hidden, [], [Neuron("gap", "⋯")]))
                continue
            title = "input" if k == 0 else "output" if k == self.depth else "hidden"
            caption = self._caption(layers, k)
            columns.append(self._column(title, caption, self._letter(k), layers[k].values))
            if k and columns[-2].neurons[0].kind != "gap":
                self._connect(columns[-2], columns[-1], layers[k], *self._weight_letters(k))
        return columns

    def logistic(self, layers: list[Layer], probabilities: Array) -> list[Column]:
        """W has a row for each class but the last, whose score is fixed at 0."""
        inputs, layer = layers
        is_batch, plus = self.samples > 1, " + b" * (layer.bias is not None)
        line = f"Z = X · Wᵀ{plus}" if is_batch else f"z = W · x{plus}"
        share = "P = softmax([−Z, 0])" if is_batch else "p = softmax([−z, 0])"
        columns = [
            self._column("input", self._caption(layers, 0), "x", inputs.values),
            self._column("hidden", [line, _size("W", layer.weights.T)], "z", -layer.values),
            self._column("output", [share], "p", probabilities),
        ]
        columns[1].title, columns[2].title = "weighted sums", "probabilities"
        columns[1].neurons[-1] = Neuron("constant", "0", ["ref."])
        self._connect(columns[0], columns[1], layer, "w", "b", transposed=True)
        sums, shares = ([n for n in column.neurons if n.kind != "gap"] for column in columns[1:])
        columns[2].connections = [Connection(a, b) for a in sums for b in shares]
        return columns

    def _numbered(self, letter: str, k: int) -> str:
        return letter + f"({k})".translate(_SUPERSCRIPTS) if self.depth > 2 else letter

    def _letter(self, k: int) -> str:
        return "x" if k == 0 else "y" if k == self.depth else self._numbered("h", k)

    def _weight_letters(self, k: int) -> tuple[str, str]:
        return (
            ("v", "c") if k == self.depth == 2 else (self._numbered("w", k), self._numbered("b", k))
        )

    def _caption(self, layers: list[Layer], k: int) -> list[str]:
        """Write the layer's equation, for one sample or for a batch, and its sizes."""
        layer, is_batch = layers[k], self.samples > 1
        if k == 0:
            return [_size("X", layer.values) if is_batch else f"x: {layer.values.shape[1]}×1"]
        before, after = self._letter(k - 1), self._letter(k)
        weights, bias = self._weight_letters(k)
        weights = weights.upper()
        total = f"{before.upper()} · {weights}" if is_batch else f"{weights}ᵀ{before}"
        total += f" + {bias}" * (layer.bias is not None)
        function = {"sigmoid": "σ", "relu": "ReLU"}.get(layer.activation, layer.activation)
        right = f"{function}({total})" if function else total
        return [f"{after.upper() if is_batch else after} = {right}", _size(weights, layer.weights)]

    def _column(self, kind: str, caption: list[str], letter: str, values: Array) -> Column:
        width = values.shape[1]
        # A batch makes each neuron tall, so fewer fit.
        most = _MOST_NEURONS if self.samples == 1 else 6
        places = shown_indices(width, most if width <= most else most * 3 // 4 + 1)
        shown = [place for place in places if place is not None]
        grid = cells(values[:, shown], _MOST_SAMPLES, len(shown))
        numbers = dict(zip(shown, zip(*grid, strict=True), strict=True))
        neurons = [
            Neuron("gap", "⋮")
            if j is None
            else Neuron(
                kind,
                letter + subscript(j + 1) * (width > 1),
                [each.text for each in numbers[j]] if self.has_values else [],
                index=j,
            )
            for j in places
        ]
        return Column(kind if len(shown) == width else f"{kind} ({width:,})", caption, neurons)

    def _connect(
        self,
        before: Column,
        after: Column,
        layer: Layer,
        letter: str,
        bias_letter: str,
        *,
        transposed: bool = False,
    ) -> None:
        sources = [(n, n.index) for n in before.neurons if n.index is not None]
        targets = [(n, n.index) for n in after.neurons if n.index is not None]
        is_vector = layer.weights.shape[1] == 1
        edges = []
        for target, j in targets:
            for source, i in sources:
                indices = (
                    (i + 1,) if is_vector else (j + 1, i + 1) if transposed else (i + 1, j + 1)
                )
                edges.append((source, target, layer.weights[i, j], letter + subscript(*indices)))
        if layer.bias is not None:
            before.neurons.append(one := Neuron("bias", "+1"))
            for target, j in targets:
                symbol = bias_letter + subscript(j + 1) * (not is_vector)
                edges.append((one, target, layer.bias[j], symbol))

        is_whole = layer.weights.shape == (len(sources), len(targets))
        has_room = is_whole and len(edges) <= _MOST_LABELS and self.depth <= 3
        labels = self.labels or (
            "none" if not has_room else "values" if self.has_values else "symbols"
        )
        for source, target, weight, symbol in edges:
            label = {"symbols": symbol, "values": _weight_text(weight), "none": ""}[labels]
            after.connections.append(Connection(source, target, float(weight), label))


def _weight_text(weight: float) -> str:
    return number_text(weight, ".2f" if 0.01 <= abs(weight) < 100 else ".2g")


def _size(name: str, matrix: Array) -> str:
    return f"{name}: {matrix.shape[0]}×{matrix.shape[1]}"
