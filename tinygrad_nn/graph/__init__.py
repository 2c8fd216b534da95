"""A recorded graph as people read it: with names, gradients and formulas."""
