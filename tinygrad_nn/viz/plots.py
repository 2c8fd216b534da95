"""Plots on matplotlib. Each takes `ax=` and returns the axes that it drew on."""

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tinygrad_nn.graph.display import printable
from tinygrad_nn.ops.op import Array, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#f0e442")
DASHES = ("-", "--", "-.", ":")
_CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "Droid Sans Fallback",
)


def axes(ax: "Axes | None") -> "Axes":
    """Get the given axes, or those of a new figure. With no display, pyplot works headless."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    return ax


def literal(words: object) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return printable(words).replace("$", r"\$")


def line_style(ax: "Axes", *, marked: bool) -> dict[str, Any]:
    """Style the next line, so that it differs from those before it by more than colour."""
    n = len(ax.lines)
    look = {"color": COLOURS[n % len(COLOURS)], "linestyle": DASHES[n % len(DASHES)]}
    return {**look, "marker": "o" if marked else "", "markersize": 4}


def legend(ax: "Axes", artists: Collection[Any], names: Collection[str], **place: Any) -> None:
    """Make a legend. The names go in afterwards, as matplotlib skips one that starts with _."""
    box = ax.legend(artists, ["?"] * len(names), frameon=False, **place)
    for label, name in zip(box.get_texts(), names, strict=True):
        label.set_text(name)


def add_legend(ax: "Axes") -> None:
    """List what has a label."""
    named = {str(artist.get_label()): artist for artist in [*ax.lines, *ax.collections]}
    named = {name: each for name, each in named.items() if not re.fullmatch(r"|_child\d+", name)}
    if named:
        legend(ax, named.values(), named.keys())


def show_any_script(ax: "Axes") -> None:
    """Give the labels a font to fall back on, since matplotlib's own has no Chinese."""
    from matplotlib.font_manager import fontManager

    box = ax.get_legend()
    labels = [ax.xaxis.label, ax.yaxis.label, *(box.get_texts() if box else [])]
    labels += ax.get_xticklabels()
    installed = {font.name for font in fontManager.ttflist}
    fallbacks = [name for name in _CJK_FONTS if name in installed]
    for label in labels:
        if not label.get_text().isascii():
            label.set_fontfamily([*label.get_fontfamily(), *fallbacks[:1]])


def plot_loss(losses: Any, *, ax: "Axes | None" = None, log: bool | None = None) -> "Axes":
    """Plot a loss curve: a list of losses, the history from `fit`, or a dict of either.

    The scale is logarithmic if the losses span more than a factor of 100, or as `log` says.

    >>> ax = tn.plot_loss({"fast": [1.0, 0.4, 0.1], "slow": [1.0, 0.8, 0.7]})
    >>> ax.figure.savefig("loss.svg")
    """
    has_names = isinstance(losses, Mapping) or hasattr(losses, "columns")  # as a DataFrame does
    runs = dict(losses) if has_names else {"": losses}
    curves = {
        f"{name} {part}".strip(): _curve(values)
        for name, run in runs.items()
        for part, values in _parts(run).items()
    }
    everything = np.concatenate([[], *curves.values()])
    if not everything.size:
        raise ValueError("plot_loss got no losses to plot")
    finite = everything[np.isfinite(everything)]
    if log is None:
        log = bool(finite.size and 0 < 100 * finite.min() < finite.max())

    ax = axes(ax)
    for name, curve in curves.items():
        steps, look = np.arange(1, len(curve) + 1), line_style(ax, marked=len(curve) < 12)
        ax.plot(steps, curve, label=literal(name), **look)
        if (broken := steps[~np.isfinite(curve)]).size:  # or the line would just stop
            ax.axvline(broken[0], color=look["color"], linewidth=1, linestyle=":")
            ax.text(
                broken[0],
                1,
                "not finite ",
                transform=ax.get_xaxis_transform(),
                color=look["color"],
                rotation=90,
                ha="right",
                va="top",
            )
    by_epoch = any(hasattr(run, "loss") for run in runs.values())
    ax.set(xlabel="epoch" if by_epoch else "step", ylabel="loss", yscale="log" if log else "linear")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.25)
    add_legend(ax)
    show_any_script(ax)
    return ax


def _parts(run: Any) -> dict[str, Any]:
    validation = getattr(run, "val_loss", None)
    if validation is not None and len(validation):
        return {"training": run.loss, "validation": validation}
    return {"": getattr(run, "loss", run)}


def _curve(values: Any) -> Array:
    try:
        return np.array([np.asarray(plain(x), float).item() for x in plain(values)])
    except (TypeError, ValueError):
        raise TypeError(
            "plot_loss expects one number for each step: a list of losses, the history from fit, "
            f"or a dict of those by name. It got a {type(values).__name__} that is none of these."
        ) from None
