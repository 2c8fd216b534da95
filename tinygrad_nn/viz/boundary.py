"""`plot_decision_boundary`: which class a model gives to each point of the plane."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tinygrad_nn.engine.convert import to_array
from tinygrad_nn.engine.mode import no_grad
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.op import Array, plain
from tinygrad_nn.viz.neurons import evaluating
from tinygrad_nn.viz.plots import COLOURS, axes, legend, literal, show_any_script

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID = 200  # points along each axis
_MARKERS = "os^DvPX"


def plot_decision_boundary(
    model: Callable[[Tensor], Array],
    X: Array,
    y: Array,
    *,
    features: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    threshold: float | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Shade the plane by the predicted class, and scatter the samples by their true one.

    Args:
        model: A module or a function of a Tensor, giving a score for each class, or one score
            for the second of two classes.
        X: The samples, with two features each.
        y: Their class ids, their one-hot rows, or labels whose sorted order gives the ids.
        features: The names of the two axes.
        classes: A name for each class.
        threshold: Where a single score turns to the second class. Left out, it is 0.5 for
            a probability, which stays between 0 and 1 even far from the data, and else 0.
        ax: The axes to draw on.

    >>> X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]
    >>> ax = tn.plot_decision_boundary(nn.MLP([2, 8, 2]), X, y, classes=["same", "different"])
    """
    if not callable(model):
        raise TypeError(f"expected a model or a function first, not {type(model).__name__}")
    points = to_array(plain(X), float)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise ValueError(
            f"a decision boundary lies in a plane, so X needs shape (n, 2), not {points.shape}. "
            "Train a model on two of the features, as in X[:, :2]."
        )
    if not np.isfinite(points).all():
        raise ValueError("X holds NaN or infinity; drop or fill those samples first")
    if features is not None and len(features) != 2:
        raise ValueError(f"features needs 2 names, not {len(features)}")

    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.1 * (high - low), 1)
    across, up = np.linspace(low - margin, high + margin, _GRID).T
    scores = _scores(model, np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2), threshold)
    ids, names = _class_ids(y, len(points), scores.shape[-1])
    if classes is not None and len(classes) != len(names):
        raise ValueError(f"classes needs {len(names)} names, not {len(classes)}")

    ax, dots = axes(ax), []
    for k in range(len(names)):
        # The lead over the best rival passes smoothly through 0, so the border has no steps.
        lead = scores[..., k] - np.delete(scores, k, axis=-1).max(axis=-1)
        colour = COLOURS[k % len(COLOURS)]
        if lead.max() > 0:
            ax.contourf(across, up, lead, [0, lead.max()], colors=[colour], alpha=0.18)
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, [0], colors="#333333", linewidths=1)
        look = {"edgecolors": "white", "linewidths": 0.5, "marker": _MARKERS[k % len(_MARKERS)]}
        dots.append(ax.scatter(*points[ids == k].T, color=colour, zorder=3, **look))  # type: ignore[arg-type]
    labels = [*map(literal, names if classes is None else classes)]
    legend(ax, dots, labels, loc="upper left", bbox_to_anchor=(1, 1))
    xlabel, ylabel = map(
        literal, getattr(X, "columns", ["x₁", "x₂"]) if features is None else features
    )
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=across[[0, -1]], ylim=up[[0, -1]])
    show_any_script(ax)
    return ax


def _scores(model: Callable[[Tensor], Array], grid: Array, threshold: float | None) -> Array:
    """Score each class at each point."""

    def run(points: Array) -> Array:
        with evaluating(model), no_grad():
            scores = np.asarray(plain(model(Tensor(points))), float)
        if scores.shape[:1] != (len(points),) or scores.ndim > 2:
            raise ValueError(
                f"the model must give a row of scores for each sample, not {scores.shape}"
            )
        return scores

    scores = run(grid).reshape(_GRID, _GRID, -1)
    if not np.isfinite(scores).all():
        raise ValueError("the model gives NaN or infinity, so it has no decision boundary")
    if scores.shape[-1] > 1:
        return scores
    if threshold is None:
        far = run(100 * (grid - grid.mean(axis=0))[::37])
        threshold = 0 if any((s < 0).any() or (s > 1).any() for s in (scores, far)) else 0.5
    return np.concatenate([np.full_like(scores, threshold), scores], axis=-1)


def _class_ids(y: Array, samples: int, classes: int) -> tuple[Array, list[str]]:
    labels = np.asarray(plain(y))
    if labels.shape == (samples, classes):
        labels = labels.argmax(axis=1)
    if labels.shape not in ((samples,), (samples, 1)):
        raise ValueError(f"y needs a class for each of {samples} samples, not shape {labels.shape}")
    labels = labels.ravel()
    if labels.dtype.kind in "biuf" and np.isin(labels, range(classes)).all():
        return labels.astype(int), [f"class {k}" for k in range(classes)]
    names, ids = np.unique(labels, return_inverse=True)
    if len(names) != classes:
        raise ValueError(f"the model scores {classes} classes, but y has {len(names)} labels")
    return ids, [*map(str, names)]
