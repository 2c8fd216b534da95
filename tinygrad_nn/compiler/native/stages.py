"""The stages of a plan, and the fusing of statements into as few loops as may be."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tinygrad_nn.compiler.native.memory import Buffer, Shape, View
from tinygrad_nn.compiler.native.scalars import Formula
from tinygrad_nn.tracing.program import Instruction

_MOST_STATEMENTS = 48  # in one loop: more would not fit in the processor's registers


class Statement(NamedTuple):
    """`target = formula(*operands)` for each element. An operand is a View or a number."""

    target: View
    formula: Formula
    operands: list[Any]
    start: Any = None  # for a reduction, whose formula takes the target too: its first value


@dataclass(eq=False)
class Loop:
    """Statements that share a loop nest. Their views have its axes, outermost first."""

    shape: Shape
    statements: list[Statement] = field(default_factory=list)


class Product(NamedTuple):
    """`target = left @ right`, by our own kernel or by BLAS."""

    target: View
    left: View
    right: View
    by_blas: bool


class Check(NamedTuple):
    """Give up unless the element has this truth value."""

    view: View
    truth: bool


class InNumPy(NamedTuple):
    """An instruction that runs as it is, between two kernels."""

    step: Instruction


Stage = Loop | Product | Check | InNumPy


class Schedule:
    """Stages in order, with what each buffer's readers and writers have to wait for."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self.lives: dict[Buffer, tuple[int, int]] = {}  # of those that need memory
        self.closed = 0  # stages before this one take no more statements
        self._written: dict[Buffer, tuple[int, View | None]] = {}  # the view, if in a register
        self._born: dict[Buffer, int] = {}
        self._read: dict[Buffer, list[tuple[int, View]]] = {}

    def keep(self, buffer: Buffer, until: int) -> None:
        """Note that a buffer must be in memory at some stage."""
        _, end = self.lives.get(buffer, (0, 0))
        self.lives[buffer] = self._born.get(buffer, 0), max(end, until)

    def append(self, stage: Stage, reads: list[View], target: View | None = None) -> None:
        """Add a stage that fuses with nothing."""
        at = len(self.stages)
        self.stages.append(stage)
        for view in reads:
            self._note_read(view._replace(shape=(-1,)), at)
        if target is not None:
            self._note_write(target, at, in_register=False)

    def fuse(self, statement: Statement, earliest: int = 0) -> None:
        """Add a statement to the loop that made its operands, or to the last one, or a new one."""
        target = statement.target
        reads = [x for x in statement.operands if isinstance(x, View)]
        earliest = max(earliest, self.closed)
        for view in reads:
            at, in_register = self._written.get(view.buffer, (-1, None))
            earliest = max(earliest, at + (view != in_register))
        # Old elements may be overwritten in the loop that reads them only one for one.
        for at, view in self._read.get(target.buffer, ()):
            earliest = max(earliest, at + (view != target))
        if target.buffer in self._written:
            earliest = max(earliest, self._written[target.buffer][0] + 1)

        makers = {self._written.get(view.buffer, (-1,))[0] for view in reads}
        readers = [at for x in reads for at, view in self._read.get(x.buffer, ())[-1:] if view == x]
        for at in (earliest if earliest in makers else -1, len(self.stages) - 1, *readers):
            loop = self.stages[at] if at >= earliest else None
            is_open = isinstance(loop, Loop) and len(loop.statements) < _MOST_STATEMENTS
            if is_open and isinstance(loop, Loop) and loop.shape == target.shape:
                break
        else:
            at, loop = len(self.stages), Loop(target.shape)
            self.stages.append(loop)
        assert isinstance(loop, Loop)
        loop.statements.append(statement)
        for view in reads:
            self._note_read(view, at)
        self._note_write(target, at, in_register=statement.start is None)

    def _note_read(self, view: View, at: int) -> None:
        self._read.setdefault(view.buffer, []).append((at, view))
        if self._written.get(view.buffer) != (at, view):
            self.keep(view.buffer, at)

    def _note_write(self, view: View, at: int, *, in_register: bool) -> None:
        self._born.setdefault(view.buffer, at)
        self._written[view.buffer] = at, view if in_register else None
        if not in_register or view.buffer.ndim is not None or self._born[view.buffer] != at:
            self.keep(view.buffer, at)
