"""Write both passes as a NumPy module, by tracing the ops and their rules."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.engine.sweep import broadcast_axes
from tinygrad_nn.graph.formulas.terms import PATH, symbol
from tinygrad_nn.graph.formulas.text import TEXT
from tinygrad_nn.graph.formulas.uses import Use
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops import elementwise as ew
from tinygrad_nn.ops.index import ASSIGN, INDEX
from tinygrad_nn.ops.neural import SOFTMAX
from tinygrad_nn.ops.op import Array, Op, plain
from tinygrad_nn.ops.random import RANDOM_OPS
from tinygrad_nn.ops.reduce import MAX, MIN
from tinygrad_nn.tracing.collector import collector_paused
from tinygrad_nn.tracing.program import Program
from tinygrad_nn.tracing.source import Code, standalone
from tinygrad_nn.tracing.spelling import literal
from tinygrad_nn.tracing.tracer import Tracer
from tinygrad_nn.walkthrough.content import users_line
from tinygrad_nn.walkthrough.lesson import Lesson

_LARGEST_WRITTEN = 2000  # elements of data that are written into the module
_MOST_UNNAMED = 6  # more arrays with no name than this are constants, not arguments
_MOST_COMMENTS = 200
_RESERVED = "gradients given leaves RECORDED float bool ValueError TypeError"
_SELECTIONS = {ew.where, ew.gate, ew.maximum, ew.minimum, ew.relu, INDEX, ASSIGN, MAX, MIN}
_TAME = {
    *(ew.add, ew.subtract, ew.negative, ew.multiply, ew.square, ew.absolute, ew.sin, ew.cos),
    *(ew.sigmoid, ew.tanh, ew.softplus, ew.gelu, ew.silu, ew.LEAKY_RELU, *_SELECTIONS),
}
"""Elementwise ops whose value and slope are finite wherever their inputs are."""

_GIVEN = '''\
def given(value, shape, dtype=float):
    """Make an array. Counts such as the batch size are written below, so shapes must hold."""
    array = np.asarray(value, dtype)
    if array.shape != shape:
        raise ValueError(f"this code was written for shape {shape}, but got {array.shape}")
    return array'''


@collector_paused()  # a long loop makes a million small objects
def to_python(lesson: Lesson) -> str:
    """Write the module."""
    passes = _Passes(lesson)
    parameters = [x for x in passes.arguments if x.grad is not None]
    outputs = [passes.gradients[x] for x in parameters] + [
        passes.values[x] for x in passes.selected
    ]
    outputs.append(passes.values[lesson.formulas.output])  # the forward pass runs to its end
    code = standalone(
        passes.program,
        [x.variable if isinstance(x, Tracer) else x for x in outputs],
        reserved=_RESERVED.split(),
        comments=passes.comments,
    )
    lines = _with_shape_checks(code.lines, passes.selected, code.results[len(parameters) : -1])
    items = [
        f"{passes.arguments[x]!r}: {text}"
        for x, text in zip(parameters, code.results, strict=False)
    ]
    signature, arguments, recorded = _arguments(passes.arguments, passes.stale, code)
    body = [
        '"""Run the forward and the backward pass, and give each gradient by name."""',
        *arguments,
        *("\n# Forward" * bool(lines)).split("\n"),
        *(part for line in lines for part in ([""] * line.startswith("# ") + [line])),
        "",
        *_listed("return {", items, "}"),
    ]
    # What np.where discards may be 0 / 0, which is no cause for a warning.
    quietly = ['@np.errstate(all="ignore")'] * any("np.where" in line for line in lines + items)
    function = [
        *quietly,
        *_listed("def gradients(", signature, "):"),
        *(f"    {x}".rstrip() for x in body),
    ]
    data = ["\n".join(_listed("RECORDED = {", recorded, "}"))] if recorded else []
    return "\n\n\n".join([code.preamble, *data, _GIVEN, "\n".join(function)]) + "\n"


def _listed(opening: str, items: Sequence[str], closing: str) -> list[str]:
    line = opening + ", ".join(items) + closing
    return [line] if len(line) <= 92 else [opening, *(f"    {item}," for item in items), closing]


def _stale(entries: Sequence[Entry]) -> set[Entry]:
    """Find the results whose history the graph let go, and which new inputs might change."""
    data = (x.node.number for x in entries if x.role == "data")
    first = min(data, default=0)
    lost = (x for x in entries if x.node.forgotten is not None and x.node.op not in RANDOM_OPS)
    return {x for x in lost if x.node.cut or x.node.number > first}


def _written_out(entry: Entry) -> str | None:
    """Write data as an expression, unless there is too much of it."""
    if _is_small(entry):
        return literal(entry.value).replace("], [", "],\n" + " " * 8 + "[")
    if entry.node.op not in RANDOM_OPS:
        return None
    # The caller has no way to get a dropout mask, and one bit for each element is enough.
    mask = entry.value
    bits = f"np.frombuffer(bytes.fromhex('{np.packbits(mask != 0).tobytes().hex()}'), np.uint8)"
    return f"{float(mask.max())} * np.unpackbits({bits}, count={mask.size}).reshape{mask.shape}"


def _arguments(
    keys: dict[Entry, str], stale: set[Entry], code: Code
) -> tuple[list[str], list[str], list[str]]:
    """Write the signature, the lines that read it, and the data that a caller may leave out."""
    keywords, lines, recorded = [], [], []
    for entry, variable in zip(keys, code.parameters, strict=True):
        key, default = repr(keys[entry]), ""
        if entry in stale:
            line = users_line(entry.node.position)
            place = f" on line {line.number}" if line else ""
            lines.append(f"# Pass in the result{place}: its history was too large to keep.")
        elif entry.role != "parameter" and (text := _written_out(entry)):
            recorded.append(f"{key}: {text}")
            default = f"RECORDED[{key}]"
        if variable == keys[entry]:
            keywords.append(f"{variable}={default}" if default else variable)
            source = variable
        else:  # a name such as 0.weight cannot be a keyword
            source = f"leaves.pop({key}, {default})" if default else f"leaves.pop({key})"
        dtype = "" if entry.value.dtype == float else f", {literal(entry.value.dtype)}"
        lines.append(f"{variable} = given({source}, {entry.shape}{dtype})")
    signature = ["*", *keywords] if keywords else []
    if len(keywords) < len(keys):
        signature.append("**leaves")
        lines += ["if leaves:", '    raise TypeError(f"there is no input called {[*leaves]}")']
    return signature, lines, recorded


def _with_shape_checks(lines: list[str], selected: list[Entry], variables: list[str]) -> list[str]:
    """Check how many elements each mask selects, which new values could change."""
    shapes = {f"{name} = ": x.shape for name, x in zip(variables, selected, strict=True)}
    checked = []
    for line in lines:
        name, equals, _ = line.partition(" = ")
        checked.append(line)
        if name + equals in shapes:
            checked.append(
                f"given({name}, {shapes[name + equals]})  # the mask must select as many"
            )
    return checked


class _Passes:
    """The forward and the backward pass of a lesson, traced into one program."""

    def __init__(self, lesson: Lesson) -> None:
        self.formulas, self.program = lesson.formulas, Program()
        self.values: dict[Entry, Array] = {}
        self.arguments: dict[Entry, str] = {}
        self.selected: list[Entry] = []  # by a mask, so that their shapes depend on values
        self.stale = _stale(lesson.graph.entries)
        self.comments: dict[Any, str] = {}
        self._operands: dict[Entry, list[Array]] = {}
        self._wild: set[Entry] = set()  # whose value or slope can be infinite or NaN
        self._masked: set[Entry] = set()  # some of whose elements may not be selected
        leaf_names = Counter(
            x.given_name for x in lesson.graph.entries if x.op is None or x.op in RANDOM_OPS
        )
        unnamed = sum(x.role == "data" and not x.given_name for x in lesson.graph.entries)
        for entry in lesson.graph.entries:
            is_unnamed_data = entry.role == "data" and not entry.given_name and _is_small(entry)
            is_constant = is_unnamed_data and unnamed > _MOST_UNNAMED and entry not in self.stale
            if entry.role == "number" or is_constant:
                self.values[entry] = entry.value
            elif entry.op is None or entry.op in RANDOM_OPS:
                # After `h = f(h)` the first h is shown as h₀, but a caller knows it as h.
                is_sole = entry.given_name and leaf_names[entry.given_name] == 1
                name = self.arguments[entry] = (is_sole and entry.given_name) or entry.name
                self.values[entry] = Tracer.input(self.program, entry.value, _spelled(name))
            else:
                self.values[entry] = self._forward(entry, entry.op)

        self.gradients = {self.formulas.output: self.formulas.output.grad}
        for entry in lesson.numbers:
            uses = self.formulas.uses(entry)
            if any(
                u.op in _SELECTIONS or (u.op.elementwise and u.user in self._masked) for u in uses
            ):
                self._masked.add(entry)
            first, *others = map(self._part, uses)
            self.gradients[entry] = sum(others, first)
        self._name_and_comment(with_comments=len(lesson.numbers) <= _MOST_COMMENTS)

    def _forward(self, entry: Entry, op: Op) -> Array:
        operands = self._operands[entry] = [self.values[x] for x in entry.inputs]
        value = op(*operands, **entry.node.settings)
        if op is INDEX and any(np.result_type(x.value).kind == "b" for x in entry.inputs[1:]):
            self.selected.append(entry)
        if op.elementwise and (not _is_tame(entry) or not self._wild.isdisjoint(entry.inputs)):
            self._wild.add(entry)
        return value

    def _name_and_comment(self, *, with_comments: bool) -> None:
        """Give a line to what the user named, and to what the backward pass needs again."""
        steps = self.program.instructions
        reads, inline = Counter(x for step in steps for x in step.reads), set()
        for entry, value in self.values.items():
            if isinstance(value, Tracer) and entry not in self.arguments:
                is_needed = reads[value.variable] > 1 or entry in self.selected
                if is_needed or not self.formulas.is_temporary(entry):
                    value.variable.name = entry.name
                else:
                    inline.add(entry)
        for step in steps:
            if step.op is SOFTMAX and step.result.name is None:
                step.result.name = "P"
        unwritten = {TEXT.render(symbol(x)) for x in inline} if with_comments else set()
        for entry, g in self.gradients.items():
            if isinstance(g, Tracer) and not g.variable.name and entry not in inline:
                g.variable.name = f"d{_spelled(entry.name)}"
                if with_comments:
                    self.comments[g.variable] = self._comment(entry, unwritten)

    def _comment(self, entry: Entry, unwritten: set[str]) -> str:
        """Give the formula in a form that mentions only variables of the code."""
        formulas = self.formulas
        for form in (formulas.gradient(entry), formulas.gradient_in_own_names(entry)):
            if unwritten.isdisjoint(TEXT.render(x) for x in form.walk() if x.is_symbol):
                return TEXT.equation([formulas.gradient_symbol(entry), form])
        return formulas.gradient_name(entry)

    def _part(self, use: Use) -> Array:
        """Do what the engine's `fitted` does, but only where it can make a difference."""
        user, x = use.user, use.entry.value
        g = self.gradients[user]
        if use.op.is_users and use.trace is None:
            part = _as_op(use)(g, self.values[user], *self._operands[user], **user.node.settings)
        else:
            part = use.apply(g, self.values[user], self._operands[user])
        if use.op.elementwise and self._may_need_gate(use, part):
            part = ew.gate(part, g != 0)
        part = part if hasattr(part, "shape") else np.asarray(part)
        if part.shape != x.shape:
            part = part.sum(broadcast_axes(x.shape, part.shape)).reshape(x.shape)
        return part if part.dtype == x.dtype else part.astype(x.dtype)

    def _may_need_gate(self, use: Use, part: Array) -> bool:
        """Tell whether an unselected element could meet an infinite slope, and give 0·∞."""
        passes_it_on = use.op in (ew.add, ew.subtract, ew.negative) or use.op in _SELECTIONS
        at_risk = use.user in self._masked and use.user in self._wild
        return not passes_it_on and (at_risk or not np.isfinite(plain(part)).all())


def _as_op(use: Use) -> Op:
    """Make an op of a rule that cannot be traced, so that its source is copied out."""
    rule: Any = use.op.rules[use.position]

    def backward(*arrays: Array, **settings: Any) -> Array:
        return rule(*map(np.copy, arrays), **settings)  # it may write into them

    return Op(f"{use.op.name}_backward", backward, None)


def _spelled(name: str) -> str:
    """Write 0.weight as weight_0, as the formulas do."""
    path = PATH.fullmatch(name)
    return f"{path['stem']}_{path['place']}" if path else name


def _is_tame(entry: Entry) -> bool:
    last = entry.inputs[-1]
    if last.role == "number" and entry.op in (ew.power, ew.divide):
        return bool(last.value != 0 if entry.op is ew.divide else last.value in range(100))
    return entry.op in _TAME or not entry.node.requires_grad


def _is_small(entry: Entry) -> bool:
    return bool(np.size(entry.value) <= _LARGEST_WRITTEN)
