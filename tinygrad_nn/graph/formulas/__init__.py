"""Formulas in the user's own names, from tracing the very rules that compute the gradients."""

from tinygrad_nn.graph.formulas.derivation import Formulas, display_name

__all__ = ["Formulas", "display_name"]
