"""Diagrams on Graphviz, and plots on matplotlib."""

from tinygrad_nn.viz.computation import draw
from tinygrad_nn.viz.diagram import Diagram
from tinygrad_nn.viz.plots import plot_loss

__all__ = ["Diagram", "draw", "plot_loss"]
