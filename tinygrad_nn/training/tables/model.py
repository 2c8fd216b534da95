"""A network together with the way that a table's columns are encoded for it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from tinygrad_nn import nn
from tinygrad_nn.engine.mode import no_grad
from tinygrad_nn.ops.neural import softmax
from tinygrad_nn.ops.op import Array
from tinygrad_nn.training import checkpoints
from tinygrad_nn.training.tables.cells import quoted
from tinygrad_nn.training.tables.columns import Categorical, Column, Numeric, Reader
from tinygrad_nn.training.tables.files import some

MAX_WEIGHTS = 10_000_000
_FAR = 20  # standard deviations

Values = Mapping[str, Array]
"""Columns by name: floats with NaN for missing numbers, or labels."""


@dataclass
class TableModel:
    """Predicts the column `target` from the columns `features`."""

    features: list[Column]
    target: Column
    hidden: list[int]

    def __post_init__(self) -> None:
        sizes = self.sizes = [len(self.inputs()), *self.hidden, len(self.classes) or 1]
        if sum(m * p for m, p in pairwise(sizes)) > MAX_WEIGHTS:
            raise ValueError(f"layers of sizes {sizes} pass the limit of {MAX_WEIGHTS:,} weights")
        self.network = nn.MLP(sizes)

    @property
    def classes(self) -> list[str]:
        """The labels that can be predicted. There are none in regression."""
        return [*self.target.spellings.values()] if isinstance(self.target, Categorical) else []

    def inputs(self) -> list[str]:
        """Name the network's inputs."""
        return [name for feature in self.features for name in feature.inputs()]

    def encode(self, values: Values, rows: Array) -> Array:
        """Make the network's input for some rows."""
        edges = np.cumsum([0, *(len(feature.inputs()) for feature in self.features)])
        X = np.zeros((len(rows), edges[-1]))
        for feature, (start, stop) in zip(self.features, pairwise(edges), strict=True):
            feature.encode(values[feature.name][rows], X[:, start:stop])
        return X

    def encode_target(self, values: Values, rows: Array) -> Array:
        """Make class ids, or a column of scaled numbers."""
        target, column = self.target, values[self.target.name][rows]
        if isinstance(target, Categorical):
            return target.ids(column)
        return (column[:, None] - target.mean) / target.spread

    @no_grad()
    def predict(self, values: Values, rows: Array) -> Array:
        """Give each class's probability, or a number in the target's own units."""
        batches = np.array_split(rows, len(rows) // 10_000 + 1)
        Y = np.concatenate([self.network(self.encode(values, each)).numpy() for each in batches])
        if isinstance(self.target, Categorical):
            return softmax(Y)
        return Y[:, 0] * self.target.spread + self.target.mean

    def read(self, reader: Reader) -> Values:
        """Read the features from a new table, and note what training has not prepared for."""
        values, table = {}, reader.table

        def note(name: str, odd: Array, what: str) -> None:
            if odd.any():
                more = f" and {odd.sum() - 1:,} more" if odd.sum() > 1 else ""
                table.notes.append(f"In {table.place(odd.argmax(), name)}{more}: {what}.")

        for feature in self.features:
            name = feature.name
            if isinstance(feature, Categorical):
                values[name], spellings = reader.labels(name)
                odd = feature.ids(values[name]) < 0
                new = [quoted(spellings[label]) for label in dict.fromkeys(values[name][odd])]
                note(name, odd, f"training never saw {some(new)}, so no category is set")
            else:
                numbers = values[name] = reader.numbers(name, feature.unit)
                note(name, np.isnan(numbers), "no number, so the training mean stands in")
                far = np.abs(numbers - feature.mean) > _FAR * feature.spread
                note(name, far, f"far from the training mean of {feature.mean:.4g}; check its unit")
        return values

    def save(self, path: Path) -> None:
        """Write a checkpoint whose arrays are the network's state dict."""
        checkpoints.write(self.network.state_dict(), path, {"table": asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "TableModel":
        """Read what `save` wrote."""
        state, details = checkpoints.read(path)
        try:
            saved = details["table"]
            target, *features = (
                Categorical(**column) if "spellings" in column else Numeric(**column)
                for column in (saved["target"], *saved["features"])
            )
            model = cls(features, target, saved["hidden"])
        except (TypeError, KeyError, AttributeError):
            raise ValueError(f"{path} was not written by `tinygrad-nn train`") from None
        model.network.load_state_dict(state)
        return model
