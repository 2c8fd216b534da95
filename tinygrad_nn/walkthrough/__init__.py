"""A backward pass as a lecturer would go through it."""

from tinygrad_nn.walkthrough.explanation import Explanation, explain

__all__ = ["Explanation", "explain"]
