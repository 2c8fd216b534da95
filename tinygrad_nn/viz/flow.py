"""`plot_gradient_flow`: the size of the gradient by layer or by time step."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from tinygrad_nn.engine.node import Node, ancestors
from tinygrad_nn.engine.sweep import sweep
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.display import log10_norm
from tinygrad_nn.graph.formulas import display_name
from tinygrad_nn.graph.outline import loop_states
from tinygrad_nn.graph.snapshot import snapshot
from tinygrad_nn.nn.module import Module
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.viz.captions import Captions
from tinygrad_nn.viz.plots import add_legend, axes, line_style, literal, show_any_script
from tinygrad_nn.viz.themes import one_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

By = Literal["layer", "step"]


class _Flow(NamedTuple):
    axis: str
    curves: dict[str, dict[int, float]]  # log₁₀ of the norm, by place along the axis
    ticks: list[str]


def plot_gradient_flow(source: Any, *, by: By | None = None, ax: "Axes | None" = None) -> "Axes":
    """Plot the norm of the gradient on a log scale, to see it vanish or explode.

    Args:
        source: A loss; or, after `backward()`, a model or a list of tensors; or a dict of any
            of these, to compare them. From a loss the gradients are computed afresh with a
            separate exponent, so they do not underflow however small they get.
        by: For a loss: "layer" for the weights, or "step" for the state that a loop carries.
            Left out, it is "step" if a loop reuses its parameters.
        ax: The axes to draw on.

    >>> model = nn.MLP([4] * 10, activation="sigmoid")
    >>> tn.plot_gradient_flow(model(np.ones(4)).sum()).get_yscale()
    'log'
    """
    one_of("by", by, ("layer", "step", None))
    sources = source if isinstance(source, Mapping) else {"": source}
    flows = {name: _flow(each, by) for name, each in sources.items()}
    curves = {
        f"{name} {part if len(flow.curves) > 1 or not name else ''}".strip(): curve
        for name, flow in flows.items()
        for part, curve in flow.curves.items()
    }
    if not curves:
        raise ValueError("there are no gradients to plot. Call backward() first, or pass the loss.")
    ax = axes(ax)
    _plot_exponents(ax, curves)
    first, *others = flows.values()
    ax.set(xlabel=first.axis, ylabel="norm of the gradient")
    if 0 < len(first.ticks) <= 12 and all(flow.ticks == first.ticks for flow in others):
        slant = {"rotation": 30, "ha": "right"} if sum(map(len, first.ticks)) > 40 else {}
        ax.set_xticks(range(1, len(first.ticks) + 1), [*map(literal, first.ticks)], **slant)  # type: ignore[arg-type]
    else:
        ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.25)
    show_any_script(ax)
    return ax


def _plot_exponents(ax: "Axes", curves: dict[str, dict[int, float]]) -> None:
    # Where the numbers themselves are beyond a float, their exponents go on a linear axis.
    every = [power for curve in curves.values() for power in curve.values()]
    in_range = all(abs(power) < 250 for power in every if math.isfinite(power))
    if in_range:
        ax.set_yscale("log")
        if not any(map(math.isfinite, every)):
            ax.set_ylim(1e-3, 1)
    else:
        ax.yaxis.set_major_formatter(lambda power, _: f"$10^{{{power:g}}}$")
    for name, curve in curves.items():
        places, powers = np.array([*curve]), np.array([*curve.values()])
        look = line_style(ax, marked=len(places) <= 40)
        shown = np.where(np.isfinite(powers), powers, np.nan)
        ax.plot(places, 10**shown if in_range else shown, label=literal(name), **look)
        # A log scale has no place for these, so they are marked at its edges.
        edge = {"color": look["color"], "transform": ax.get_xaxis_transform()}
        for label, height, marker, chosen in (
            ("exactly 0", 0.02, "v", places[powers == -np.inf]),
            ("NaN or infinite", 0.98, "x", places[~(powers < np.inf)]),
        ):
            if chosen.size:
                ax.scatter(chosen, [height] * chosen.size, marker=marker, label=label, **edge)
                ax.update_datalim([(place, 1) for place in chosen], updatey=False)
    add_legend(ax)


def _flow(source: Any, by: By | None) -> _Flow:
    if isinstance(source, Tensor):
        return _flow_of_loss(source, by)
    if isinstance(source, Module):
        if by == "step":
            raise ValueError("a model keeps no time steps; pass the loss in place of the model")
        named = source.named_parameters()
        return _by_layer([(n, p.ndim, log10_norm(p.grad)) for n, p in named if p.grad is not None])
    if isinstance(source, list | tuple) and all(isinstance(x, Tensor) for x in source):
        curve = {n: log10_norm(x.grad) for n, x in enumerate(source, 1) if x.grad is not None}
        return _Flow(by or "place in the list", {"": curve} if curve else {}, [])
    raise TypeError(
        "plot_gradient_flow expects a loss, a model, a list of Tensors or a dict of those, "
        f"not {type(source).__name__}"
    )


def _flow_of_loss(loss: Tensor, by: By | None) -> _Flow:
    if loss.size != 1 or not loss.requires_grad:
        raise ValueError(
            "a loss is one number that was computed from tensors with requires_grad=True, but "
            f"this has shape {loss.shape} and requires_grad={loss.requires_grad}"
        )
    graph, sizes = snapshot([loss], gradients=False), quiet().run(_log_sizes, loss._node)
    parameters = [e for e in graph.entries if e.role == "parameter" and e.node in sizes]
    states = [state for state in loop_states(graph) if state[-1].node in sizes]
    if by is None and states:
        passes = len(states[0])
        is_recurrent = len(parameters) < passes or any(len(p.users) >= passes for p in parameters)
        by = "step" if is_recurrent else "layer"
    if by != "step":
        parameters.sort(key=lambda entry: entry.users[:1])
        names = [Captions.path(e) or display_name(e) for e in parameters]
        return _by_layer(
            [(n, len(e.shape), sizes[e.node]) for n, e in zip(names, parameters, strict=True)]
        )
    if not states:
        raise ValueError("this loss has no loop that carries a state; use by='layer'")
    curves = {}
    for n, state in enumerate(states, 1):
        name = state[len(state) // 2].given_name or "state"
        curve = {t: sizes[entry.node] for t, entry in enumerate(state, 1) if entry.node in sizes}
        curves[f"{name} {n}" if name in curves else name] = curve
    return _Flow("time step", curves, [])


def _by_layer(parameters: list[tuple[str, int, float]]) -> _Flow:
    """Take each weight matrix for a layer, given each parameter's name, ndim and size."""
    layers = [each for each in parameters if each[1] >= 2] or parameters
    curve = {n: size for n, (_, _, size) in enumerate(layers, 1)}
    names = [name for name, _, _ in layers]
    return _Flow("layer, from input to output", {"": curve} if curve else {}, names)


def _log_sizes(root: Node) -> dict[Node, float]:
    """Backpropagate with each gradient held as g · 2ᵉ, and give log₁₀ of each norm.

    A rule is linear in the gradient that it is given, so the exponent passes straight through.
    """
    pending: dict[Node, tuple[Array, int]] = {root: (np.ones_like(root.value), 0)}
    sizes = {}
    for node in reversed(ancestors([root])):
        if node not in pending:
            continue
        g, exponent = pending.pop(node)
        sizes[node] = log10_norm(g) + exponent * math.log10(2)
        shift = math.frexp(np.abs(g).max(initial=0))[1]
        parts = sweep([node], {node: np.ldexp(g, -shift)})
        del parts[node]
        for parent, part in parts.items():
            term = (part, exponent + shift)
            pending[parent] = _scaled_sum(pending[parent], term) if parent in pending else term
    return sizes


def _scaled_sum(*terms: tuple[Array, int]) -> tuple[Array, int]:
    top = max((exponent for g, exponent in terms if np.any(g)), default=0)
    return sum(np.ldexp(g, exponent - top) for g, exponent in terms), top
