"""The classic picture of a gradient check: error against step size."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from tinygrad_nn.check.report import Curve


def plot_curves(curves: Sequence[Curve], ax: Any) -> Figure:
    """Draw each curve on logarithmic axes."""
    if not curves:
        raise ValueError("there is nothing to plot: this check measured no element")
    ax = ax or Figure(figsize=(6.4, 4), layout="constrained").subplots()
    lines = [ax.loglog(c.steps, c.errors, marker="o", markersize=3)[0] for c in curves]
    for text in ax.legend(lines, [c.label for c in curves], frameon=False).get_texts():
        text.set_parse_math(False)
    ax.set(
        xlabel="step size h", ylabel="relative error", title="Backward against central differences"
    )
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    figure: Figure = ax.figure
    return figure
