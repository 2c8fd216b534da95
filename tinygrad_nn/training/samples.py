"""The rows that `fit` learns from, and their minibatches."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.op import Array


@dataclass
class Samples:
    """Some rows of X and y. Only a batch is ever copied, so X may be larger than memory."""

    X: Array
    y: Array
    rows: Array
    dtype: np.dtype[Any]  # the model's, to which a batch of floats is converted
    columns: list[Any] | None  # of a DataFrame
    classes: list[Any] | None  # the label of each class id, if y was text

    @classmethod
    def of(cls, X: Any, y: Any, dtype: np.dtype[Any], like: "Samples | None" = None) -> Self:
        """Check the user's data. Validation data is read `like` the training data."""
        columns = list(X.columns) if hasattr(X, "columns") else None
        if like and like.columns and columns and columns != like.columns:
            if absent := [name for name in like.columns if name not in columns]:
                raise ValueError(f"the validation data lacks the columns {absent}")
            X, columns = X[like.columns], like.columns
        X, (y, classes) = _numbers(X, "X"), _targets(y, like.classes if like else None)
        if not (X.ndim and y.ndim and len(X) == len(y) > 0):
            raise ValueError(
                f"X and y need a row for each sample, and at least one, but have shapes {X.shape} "
                f"and {y.shape}"
            )
        return cls(X, y, np.arange(len(X)), dtype, columns, classes)

    def split(self, fraction: float, rng: "np.random.Generator") -> tuple[Self, Self]:
        """Set a random fraction of the rows aside, and give the rest and those."""
        if not 0 < fraction < 1 or len(self.rows) < 2:
            raise ValueError(
                f"validation must be a pair (X, y) or a fraction between 0 and 1 of two or more "
                f"rows, not {fraction!r} of {len(self.rows)}"
            )
        count = min(max(round(fraction * len(self.rows)), 1), len(self.rows) - 1)
        aside, rest = map(np.sort, np.split(rng.permutation(self.rows), [count]))
        return replace(self, rows=rest), replace(self, rows=aside)

    def batches(self, size: int, rng: "np.random.Generator | None" = None) -> list[Array]:
        """List the row numbers of each batch, shuffled if `rng` is given."""
        # A single last row joins the batch before it, because batch norm needs two.
        edges = [0, *range(size, len(self.rows) - (size > 1), size), len(self.rows)]
        rows = rng.permutation(self.rows) if rng and len(edges) > 2 else self.rows
        return [rows[start:stop] for start, stop in pairwise(edges)]

    def read(self, rows: Array) -> tuple[Array, Array]:
        """Get a batch. One that has all the rows has them in order."""
        X, flags = self.X, self.X.flags
        if not (flags.c_contiguous and flags.aligned):
            X = X[rows]  # take is quicker, but would copy the whole of this layout first
        elif len(rows) < len(X):
            X = X.take(rows, 0)
        return X.astype(self.dtype, copy=False) if X.dtype.kind == "f" else X, self.y[rows]

    def gap(self, rows: Array) -> str | None:
        """Say where a batch holds a NaN or an infinity, if it does."""
        for name, values in zip("Xy", self.read(rows), strict=True):
            if len(places := np.argwhere(~np.isfinite(values))):
                row, *rest = places[0].tolist()
                labels = [self.columns[rest[0]]] if self.columns and name == "X" else rest
                column = f", column {', '.join(map(repr, labels))}" if labels else ""
                return f"{name} holds {values[row, *rest]} in row {rows[row]}{column}"
        return None


def _as_array(data: Any) -> Array:
    if hasattr(data, "mask") and isinstance(data, np.ma.MaskedArray):  # np.ma is slow to load
        return np.where(np.ma.getmaskarray(data), np.nan, data.data)
    return data.numpy() if isinstance(data, Tensor) else np.asarray(data)


def _numbers(data: Any, name: str) -> Array:
    array = _as_array(data)
    if array.dtype.kind in "fiub":
        return array
    if not hasattr(data, "columns"):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if others := [column for column in data.columns if data[column].dtype.kind not in "fiub"]:
        raise TypeError(
            f"{name} must hold numbers, but the columns {others} do not. Encode categories first, "
            "as pandas.get_dummies does, or use `tinygrad-nn train`."
        )
    return data.to_numpy(float, na_value=np.nan)  # a mix of booleans and numbers


def _targets(y: Any, classes: list[Any] | None) -> tuple[Array, list[Any] | None]:
    """Turn text labels into class ids, in alphabetical order."""
    array = _as_array(y)
    is_column = array.ndim == 1 or array.shape[1:] == (1,)
    labels = array.ravel().tolist() if is_column and array.dtype.kind in "OUT" else []
    if not any(isinstance(label, str) for label in labels):
        return _numbers(labels or y, "y"), None
    classes = classes or sorted({label for label in labels if isinstance(label, str)})
    ids = {label: i for i, label in enumerate(classes)}
    for row, label in enumerate(labels):
        if label not in ids:
            raise ValueError(f"y holds {label!r} in row {row}, which is not a training label")
    return np.array([ids[label] for label in labels]), classes
