"""Functions that see a gradient, and may replace it, on its way back."""

from collections.abc import Callable

from tinygrad_nn.engine.convert import like
from tinygrad_nn.engine.node import Node
from tinygrad_nn.ops.op import Array, Recorder


class HookHandle:
    """A registered hook. Call `remove()` to take it off again."""

    def __init__(self, node: Node, hook: Callable[[Array], Array]) -> None:
        if not callable(hook):
            raise TypeError(f"a hook is a function of the gradient, not {type(hook).__name__}")
        if not node.requires_grad:
            raise RuntimeError("this tensor requires no gradient, so a hook would never be called")
        # A leaf hands this very list on to the nodes of its later values.
        self._hooks = node.hooks = node.hooks if isinstance(node.hooks, list) else []
        self._hook = hook
        self._hooks.append(hook)

    def remove(self) -> None:
        """Stop calling the hook."""
        if self._hook in self._hooks:
            self._hooks.remove(self._hook)


def run_hooks(node: Node, g: Array) -> Array:
    """Pass a node's gradient through its hooks. Each gets a copy, which it may edit."""
    for hook in list(node.hooks):
        recorded = isinstance(g, Recorder)
        copy = g.copy() if recorded else like(node.value, g, "the gradient")
        result = hook(copy)
        g = copy if result is None else result
        if not (recorded and isinstance(g, Recorder) and g.shape == node.value.shape):
            g = like(node.value, g, "the gradient that a hook returned")
    return g
