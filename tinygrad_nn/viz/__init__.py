"""Diagrams on Graphviz, and plots on matplotlib, which loads when the first plot is made."""

from tinygrad_nn.viz.boundary import plot_decision_boundary
from tinygrad_nn.viz.computation import draw
from tinygrad_nn.viz.diagram import Diagram
from tinygrad_nn.viz.flow import plot_gradient_flow
from tinygrad_nn.viz.matrices import draw_matrices
from tinygrad_nn.viz.network import draw_network
from tinygrad_nn.viz.notebook import tensor_html
from tinygrad_nn.viz.plots import plot_loss

__all__ = [
    "Diagram",
    "draw",
    "draw_matrices",
    "draw_network",
    "plot_decision_boundary",
    "plot_gradient_flow",
    "plot_loss",
    "tensor_html",
]
