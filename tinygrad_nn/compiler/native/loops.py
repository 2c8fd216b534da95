"""Write the stages of a plan as the source of a Numba kernel."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.compiler.code import block
from tinygrad_nn.compiler.native.memory import LINE, Buffer, View
from tinygrad_nn.compiler.native.plan import Plan
from tinygrad_nn.compiler.native.scalars import constant, converted
from tinygrad_nn.compiler.native.stages import Check, Loop, Product, Statement
from tinygrad_nn.tracing.program import Variable
from tinygrad_nn.tracing.source import tidy

_LONGEST_FOLDED = 50
_LONG_SUM = 4096  # float32 sums of more terms than this are taken in float64


class Kernel:
    """The body of one kernel, and what it must be given."""

    def __init__(self, plan: Plan, stages: Sequence[Any]) -> None:
        self.plan = plan
        self.buffers: dict[Buffer, None] = {}
        self.numbers: dict[Variable, None] = {}
        self._conversions: dict[str, str] = {}
        body: list[str] = []
        for stage in stages:
            if isinstance(stage, Loop):
                targets = {s.target.buffer: None for s in stage.statements}
                body += self._claims([x for x in targets if x.ndim is not None]) + self._loop(stage)
            elif isinstance(stage, Product):
                body.append(self._product(stage))
            elif isinstance(stage, Check):
                element = self._element(stage.view._replace(strides=()))
                body.append(f"if {'not ' * stage.truth}{element}: return False")
        numbers = [f"{name} = {text}" for text, name in self._conversions.items()]
        scratch = self._claims([x for x in self.buffers if x.ndim is None])  # reused at any point
        self.lines = [*numbers, *scratch, *body, "not_unrolled()", "return True"]

    def _claims(self, buffers: list[Buffer]) -> list[str]:
        """Take back from BLAS's threads those buffers that they use, before writing over them.

        A tight loop asks for many cache lines at once. A long one would wait for each in turn.
        """
        header = "for i0 in range(0, {}, {}):"
        return [
            block(header.format(x.size, LINE // x.dtype.itemsize), [f"claim({x.name}, i0)"])
            for x in buffers
            if x in self.plan.used_by_blas
        ]

    def _element(self, view: View) -> str:
        self.buffers[view.buffer] = None
        terms = [f"i{axis}" + f" * {s}" * (s != 1) for axis, s in enumerate(view.strides) if s]
        return (
            f"{view.buffer.name}[{' + '.join(terms + [str(view.offset)] * bool(view.offset)) or 0}]"
        )

    def _load(self, view: View) -> str:
        return f"({self._element(view)} != 0)" if view.buffer.dtype == bool else self._element(view)

    def _product(self, stage: Product) -> str:
        views = stage[:3]
        self.buffers.update(dict.fromkeys(view.buffer for view in views))
        sizes = (*stage.left.shape, stage.right.shape[1])
        layout = (sizes, *((view.offset, *view.strides) for view in views))
        return f'matmul({", ".join(view.buffer.name for view in views)}, "{layout}")'

    def _number(self, x: Any, dtype: np.dtype[Any]) -> str:
        if not isinstance(x, Variable):
            return constant(x, dtype)
        self.numbers[x] = None
        text = converted(self.plan.held[x], x.dtype, dtype)
        if x.dtype != dtype and text not in self._conversions:
            self._conversions[text] = self.plan.space.names.new(f"{self.plan.held[x]}_{dtype}")
        return self._conversions.get(text, text)

    def _loop(self, loop: Loop) -> list[str]:
        """Write a loop nest. A value that nothing outside it reads never reaches memory."""
        shape, statements = _merged(loop, self.plan)
        depth, names = len(shape), self.plan.space.names
        before: list[list[str]] = [[] for _ in range(depth + 1)]  # what precedes each level's loop
        after: list[list[str]] = [[] for _ in range(depth + 1)]
        registers: dict[View, str] = {}
        body, first = [], []
        uses = Counter(x for s in statements for x in s.operands if isinstance(x, View))
        # An expression is folded into its only use, unless that is a store: a store may
        # overwrite what another expression has yet to read.
        stored = {
            x
            for s in statements
            if s.formula.template == "{0}"
            for x in s.operands
            if isinstance(x, View)
        }

        def named(view: View, text: str, *, always: bool = False) -> str:
            is_short = uses[view] == 1 and view not in stored and len(text) < _LONGEST_FOLDED
            if text.isidentifier() or (is_short and not always):
                return text
            is_pointer = view.buffer in self.plan.lives
            name = names.new(f"{view.buffer.name}_i") if is_pointer else view.buffer.name
            body.append(f"{name} = {tidy(text)}")
            return name

        for target, (template, dtypes), operands, start in statements:
            texts = []
            for position, (x, dtype) in enumerate(zip(operands, dtypes, strict=True)):
                if not isinstance(x, View):
                    texts.append(self._number(x, dtype))
                    continue
                registers[x] = registers.get(x) or named(x, self._load(x))
                if template.count(f"{{{position}}}") > 1:
                    registers[x] = named(x, registers[x], always=True)
                texts.append(converted(f"({registers[x]})", x.buffer.dtype, dtype))
            dtype, is_kept = target.buffer.dtype, target.buffer in self.plan.lives
            if start is None:
                text = tidy(template.format(*texts))
                registers[target] = named(target, text, always=is_kept) if uses[target] else text
                body += [f"{self._element(target)} = {registers[target]}"] if is_kept else []
                continue

            # A reduction runs in a register through the inner loops that leave its target put.
            element, strides = self._element(target), target.strides
            level = max((axis + 1 for axis, stride in enumerate(strides) if stride), default=0)
            if revisits := not all(strides[:level]):
                filling = f"{target.buffer.name}[i0] = {constant(start, dtype)}"
                first.append(block(f"for i0 in range({target.buffer.size}):", [filling]))
            if level == depth:
                value = template.format(self._load(target), texts[0]) if revisits else texts[0]
                body.append(f"{element} = {tidy(value)}")
                continue
            name = names.new(f"{target.buffer.name}_so_far")
            is_long = dtype == np.float32 and start == 0 and np.prod(shape[level:]) > _LONG_SUM
            wide = np.dtype(float) if is_long else dtype
            before[level].append(f"{name} = {constant(start, wide)}")
            body.append(f"{name} = {tidy(template.format(name, converted(texts[0], dtype, wide)))}")
            total = converted(name, wide, dtype)
            after[level].append(
                f"{element} = {template.format(self._load(target), total) if revisits else total}"
            )

        lines = body
        for axis in reversed(range(depth)):
            nest = block(f"for i{axis} in range({shape[axis]}):", lines)
            lines = [*before[axis], nest, *after[axis]]
        return first + lines


def _merged(loop: Loop, plan: Plan) -> tuple[list[int], list[Statement]]:
    """Make one loop of two neighbours wherever memory runs straight through both."""
    views = [x for s in loop.statements for x in (s.target, *s.operands) if isinstance(x, View)]
    views = [view for view in views if view.buffer in plan.lives]
    shape: list[int] = []
    axes: list[int] = []
    for axis, length in enumerate(loop.shape):
        if axis and all(view.strides[axis - 1] == view.strides[axis] * length for view in views):
            shape[-1], axes[-1] = shape[-1] * length, axis
        else:
            shape.append(length)
            axes.append(axis)
    return shape, [
        s._replace(
            target=s.target.along(axes),
            operands=[x.along(axes) if isinstance(x, View) else x for x in s.operands],
        )
        for s in loop.statements
    ]
