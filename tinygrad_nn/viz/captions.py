"""The words on a diagram's cards and frames."""

from functools import cached_property

from tinygrad_nn.graph.display import counted
from tinygrad_nn.graph.formulas import Formulas, display_name
from tinygrad_nn.graph.formulas.terms import PATH
from tinygrad_nn.graph.naming import called_modules
from tinygrad_nn.graph.outline import Block, Frame
from tinygrad_nn.graph.snapshot import Entry, Snapshot


class Captions:
    """Writes about one graph, in the user's names."""

    def __init__(self, graph: Snapshot) -> None:
        self._graph = graph
        self._formulas = Formulas(graph)

    def title(self, block: Block) -> str:
        """Write a leaf's name, or how a result was computed, as in Z = X · W."""
        face = block.face
        if block.kind == "summary":
            return f"⋯ {counted(len(block.entries), 'more op' if face.inputs else 'more input')} ⋯"
        if block.scope:
            return f"{display_name(face)} = {block.scope.kind.__name__}({self._arguments(block)})"
        return self._formulas.forward_text(face)

    @staticmethod
    def kind(block: Block) -> str:
        """Say what a block is: an op, a module, a parameter or data."""
        if block.scope:
            return f"module of {counted(len(block.copies[-1]), 'op')}"
        face = block.face
        return face.op.name if face.op else Captions.path(face) or face.role

    @staticmethod
    def path(entry: Entry) -> str | None:
        """Get a path such as 0.weight, which finds the parameter that formulas call weight₀."""
        return entry.name if PATH.fullmatch(entry.name) else None

    def has_gradient(self, entry: Entry) -> bool:
        """Tell whether there is a gradient worth showing, which ∂L/∂L = 1 is not."""
        is_loss = entry is self._graph.outputs[0] and entry.value.size == 1
        return entry.grad is not None and not is_loss

    def gradient(self, entry: Entry, *, with_formula: bool) -> str:
        """Write ∂L/∂W, or with its formula, ∂L/∂W = Xᵀ · ∂L/∂Z."""
        return (self._formulas.gradient_text if with_formula else self._formulas.gradient_name)(
            entry
        )

    @staticmethod
    def _arguments(block: Block) -> str:
        inside = {*block.copies[-1], *block.inner_leaves}
        operands = (x for entry in block.copies[-1] for x in entry.inputs if x.role != "number")
        names = list(dict.fromkeys(display_name(x) for x in operands if x not in inside))
        return ", ".join(names if len(names) <= 3 else [*names[:2], "…"])

    def frame(self, frame: Frame) -> str:
        """Name a module, or say how often a loop ran."""
        if frame.scope is None:
            fewest, most = min(frame.counts), max(frame.counts)
            return f"×{most:,}" if fewest == most else f"×{fewest:,} to ×{most:,}"
        path = self._paths.get(id(frame.scope.module()))
        return f"{path}: {frame.scope.kind.__name__}" if path else frame.scope.kind.__name__

    @cached_property
    def _paths(self) -> dict[int, str]:
        models = called_modules([entry.node for entry in self._graph.entries])
        return {id(module): path for model in models for path, module in model.named_modules()}
