"""Train a network on a table, and score it on rows that it has not seen."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinygrad_nn import nn, optim
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.random import generator
from tinygrad_nn.training.history import History
from tinygrad_nn.training.loop import fit
from tinygrad_nn.training.stepping import Loss
from tinygrad_nn.training.tables.columns import Categorical, Numeric
from tinygrad_nn.training.tables.model import TableModel
from tinygrad_nn.training.tables.problem import Problem

MAX_INPUT_VALUES = 100_000_000

_HELD_OUT = 0.2
_TOO_FEW_TO_SPLIT = 20  # with fewer rows, each is held out in turn
_ENOUGH_TO_VALIDATE = 500  # with this many training rows, a tenth of them decides when to stop
_BATCH, _STEPS = 256, 4000
_MOST_TO_WHITEN = 3000  # inputs; it takes time in their cube


class Score(NamedTuple):
    """A measure of the network, and of always giving the same answer."""

    name: str
    network: float
    baseline: float


@dataclass
class Outcome:
    """A trained model, and how it did on held-out rows."""

    model: TableModel
    history: History
    training_rows: Array
    method: str  # how rows were held out, in words
    truth: Array
    predicted: Array
    guessed: Array  # by the baseline

    @property
    def baseline(self) -> str:
        """Say what the baseline does."""
        return f"always the {'most common class' if self.model.classes else 'mean'}"

    def scores(self) -> list[Score]:
        """Measure the network beside the baseline."""
        answers = self.predicted, self.guessed
        if self.model.classes:
            return [Score("accuracy", *((each == self.truth).mean() for each in answers))]
        errors = [each - self.truth for each in answers]
        roots = [math.hypot(*error) / math.sqrt(len(error)) for error in errors]
        scores = [
            Score("root mean squared error", *roots),
            Score("mean absolute error", *(np.abs(error).mean() for error in errors)),
        ]
        spread = Numeric.fitted("", self.truth).spread
        return [*scores, Score("R²", *(1 - (r / spread) ** 2 for r in roots))] if spread else scores


def loss_of(model: TableModel) -> Loss:
    """Choose the loss that suits the target."""
    return nn.cross_entropy if model.classes else nn.squared_error


def learn(problem: Problem, hidden: list[int], progress: bool) -> Outcome:
    """Train and score. Scales and categories come from the training rows alone."""
    rows = problem.rows
    if len(rows) >= _TOO_FEW_TO_SPLIT:
        training, held_out = _split(problem)
        model, history = _train(problem, training, hidden, progress)
        method = f"Trained on {len(training):,} rows, and scored on the other {len(held_out):,}."
        predicted = _answers(model, problem, held_out)
    else:
        training = held_out = rows
        model, history = _train(problem, rows, hidden, progress)
        method = (
            f"Trained on all {len(rows)} rows. For the score, each row was predicted by a network "
            "trained on the others; with so few rows it is rough."
        )
        folds = [(np.delete(rows, i), rows[i : i + 1]) for i in range(len(rows))]
        predicted = np.array([_left_out(problem, *fold, hidden) for fold in folds])
    guessed = np.full(len(held_out), _usual(problem, training))
    truth = problem.values[problem.target][held_out]
    return Outcome(model, history, training, method, truth, predicted, guessed)


def _split(problem: Problem) -> tuple[Array, Array]:
    """Hold out a fifth of the rows, evenly from each class, but never a class's only row."""
    rows = generator().permutation(problem.rows)
    candidates = rows
    if problem.classifies:
        ids = _classes(problem, rows).ids(problem.values[problem.target][rows])
        order = np.argsort(ids, kind="stable")
        candidates = rows[order][np.bincount(ids)[ids[order]] > 1]
        if not len(candidates):
            raise ValueError(
                f"every row has a different {problem.target!r}, so none can be learned"
            )
    held_out = np.sort(candidates[:: round(1 / _HELD_OUT)])
    return np.setdiff1d(rows, held_out), held_out


def _classes(problem: Problem, rows: Array) -> Categorical:
    target = problem.fitted(problem.target, rows)
    assert isinstance(target, Categorical)
    return target


def _usual(problem: Problem, rows: Array) -> str | float:
    """Give the baseline's answer: the most common class, or the mean."""
    target = problem.fitted(problem.target, rows)
    if isinstance(target, Numeric):
        return target.mean
    return [*target.spellings][np.bincount(target.ids(problem.values[target.name][rows])).argmax()]


def _answers(model: TableModel, problem: Problem, rows: Array) -> Array:
    outputs = model.predict(problem.values, rows)
    if isinstance(model.target, Categorical):
        return np.array([*model.target.spellings], object)[outputs.argmax(axis=1)]
    return outputs


def _left_out(problem: Problem, others: Array, row: Array, hidden: list[int]) -> Array:
    try:
        return _answers(_train(problem, others, hidden, False)[0], problem, row)[0]
    except _NothingVaries:
        return _usual(problem, others)


class _NothingVaries(ValueError):
    pass


def _train(
    problem: Problem, rows: Array, hidden: list[int], progress: bool
) -> tuple[TableModel, History]:
    target, *columns = (problem.fitted(name, rows) for name in problem.values)
    features = [column for column in columns if column.inputs()]
    if not features or not target.inputs():
        raise _NothingVaries("there is nothing to learn: the training rows are all alike")
    model = TableModel(features, target, hidden)
    if len(rows) * len(model.inputs()) > MAX_INPUT_VALUES:
        raise ValueError(
            f"{len(rows):,} rows of {len(model.inputs()):,} inputs pass the limit of "
            f"{MAX_INPUT_VALUES:,} values. Use fewer rows, or --ignore some columns."
        )
    X, y = model.encode(problem.values, rows), model.encode_target(problem.values, rows)

    if not hidden and not model.classes and X.shape[1] <= _MOST_TO_WHITEN:
        return model, _least_squares(model, X, y)

    stops_early = bool(hidden) and len(rows) >= _ENOUGH_TO_VALIDATE
    batch_size = len(rows) if len(rows) < _ENOUGH_TO_VALIDATE else _BATCH
    epochs = min(max(_STEPS * batch_size // len(rows), 20), 400)
    # The fewer the rows, the more the weights are held back.
    rate, decay = 0.02 if hidden else 0.1, 1 / max(len(rows), 100)
    optimizer = optim.Adam(model.network.parameters(), rate, (0.9, 0.99), weight_decay=decay)
    history = fit(
        model.network,
        X,
        y,
        loss_of(model),
        optimizer,
        epochs,
        batch_size,
        validation=0.1 if stops_early else None,
        progress=progress,
        patience=max(epochs // 4, 10) if stops_early else None,
        scheduler=optim.CosineAnnealingLR(optimizer, epochs),
    )
    return model, history


def _least_squares(model: TableModel, X: Array, y: Array) -> History:
    """Fit a line by gradient descent on decorrelated inputs.

    Inputs that are nearly alike make the loss a narrow valley. Decorrelated, it is a round bowl,
    and each step at rate ½ halves the distance to the bottom.
    """
    center, layer = X.mean(axis=0), model.network[0]
    X -= center
    variances, directions = np.linalg.eigh(X.T @ X / len(X))
    varies = variances > 1e-10 * variances.max()
    whitening = directions * varies / np.sqrt(np.where(varies, variances, 1))
    descent = optim.SGD(layer.parameters(), lr=0.5)
    history = fit(layer, X @ whitening, y, loss_of(model), descent, 40, len(X), progress=False)
    layer.weight.data = whitening @ layer.weight.data  # so that it takes the inputs as they were
    layer.bias.data -= center @ layer.weight.data
    return history
