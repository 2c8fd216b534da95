"""Make a program shorter without changing what it computes."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tinygrad_nn.ops import elementwise, logic, losses, products, reduce, shape
from tinygrad_nn.ops.index import ASSIGN, INDEX, SCATTER_ADD
from tinygrad_nn.ops.random import RANDOM_OPS
from tinygrad_nn.tracing.program import (
    CHECKS,
    EXPECT,
    ITEM,
    JOIN,
    Instruction,
    Program,
    Variable,
    example_of,
)
from tinygrad_nn.tracing.recording import Recording
from tinygrad_nn.tracing.spelling import OPERATORS, is_uniform
from tinygrad_nn.tracing.stand_in import StandIn

_CHANGE_NOTHING_BUT_TYPE = (shape.RESHAPE, shape.BROADCAST_TO, shape.ASTYPE, shape.copy, ITEM)
_KEEP_NAN = {
    *(elementwise.add, elementwise.subtract, elementwise.multiply, elementwise.negative),
    *(products.matmul, reduce.SUM, shape.RESHAPE, shape.TRANSPOSE, shape.BROADCAST_TO),
    *(SCATTER_ADD, shape.CONCATENATE, shape.STACK, JOIN),
}


def to_primitives(program: Program, outputs: Sequence[Any]) -> tuple[Program, list[Any]]:
    """Trace a program again, with each composite op replaced by what its forward function does."""
    flat = Recording()
    now: dict[Variable, Any] = {x: StandIn.input(flat, x.example, x.name) for x in program.inputs}
    for result, op, operands, settings in program.instructions:
        values = [now[x] if isinstance(x, Variable) else x for x in operands]
        traced = now[result] = op(*values, **settings)
        if type(traced) is StandIn:
            traced.variable.name = traced.variable.name or result.name
    found = [now[x] if isinstance(x, Variable) else x for x in outputs]
    flat.instructions = [step for step in flat.instructions if step.op not in CHECKS]
    return flat, [x.variable if type(x) is StandIn else x for x in found]


def simplify(program: Program, outputs: Sequence[Any]) -> tuple[Program, list[Any]]:
    """Remove work that changes nothing, is repeated, or is never used."""
    same: dict[Variable, Any] = {}
    made: dict[Variable, Instruction] = {}
    seen: dict[Hashable, Variable] = {}
    for step in program.instructions:
        operands = tuple(same.get(x, x) if isinstance(x, Variable) else x for x in step.operands)
        step = _with_plain_constants(step._replace(operands=operands))
        if _expects_a_tautology(step, made):
            continue
        if step.op is elementwise.exp:
            step = _with_plain_minus(step, made)
        earlier = _unchanged_operand(step, made)
        if earlier is None and step.op not in RANDOM_OPS:
            earlier = seen.setdefault(_key((step.op, step.operands, step.settings)), step.result)
        if earlier is None or earlier is step.result:
            made[step.result] = step
        else:
            same[step.result] = earlier
            earlier.name = earlier.name or step.result.name
    results = [same.get(x, x) if isinstance(x, Variable) else x for x in outputs]
    steps = _needed(_without_implied_checks(made), results)
    return Program(program.inputs, steps), results


def must_run(step: Instruction) -> bool:
    """Tell whether an instruction matters even if unused: it checks, or draws random numbers."""
    checks_range = step.op is losses.ONE_HOT or (
        step.op in (INDEX, ASSIGN) and len(step.operands) > step.op.differentiable
    )
    return checks_range or step.op in CHECKS or step.op in RANDOM_OPS


def _needed(steps: list[Instruction], outputs: Sequence[Any]) -> list[Instruction]:
    live, kept = {x for x in outputs if isinstance(x, Variable)}, []
    for step in reversed(steps):
        if step.result in live or must_run(step):
            live.update(step.reads)
            kept.append(step)
    return kept[::-1]


def _key(x: Any) -> Hashable:
    """Identify a value. Equality will not do, as it takes 1 for 1.0 and 0.0 for -0.0."""
    if type(x) is Variable:
        return x
    if isinstance(x, tuple | list):
        return tuple(map(_key, x))
    if isinstance(x, dict):
        return _key(list(x.items()))
    if isinstance(x, np.ndarray | np.generic):
        return x.dtype, x.shape, x.tobytes()
    return repr(x) if isinstance(x, int | float | str | slice | np.dtype) else id(x)


def _with_plain_constants(step: Instruction) -> Instruction:
    """Write an operand that is one number throughout as that number, where the result allows."""
    if step.op is logic.FULL_LIKE:
        return step._replace(
            operands=(np.broadcast_to(step.result.dtype.type(0), step.result.shape),)
        )
    if step.op not in OPERATORS or len(step.reads) != 1 or len(step.operands) != 2:
        return step
    (x,), position = step.reads, int(isinstance(step.operands[0], Variable))
    constant = step.operands[position]
    if x.is_number or x.shape != step.result.shape or getattr(constant, "dtype", 0) is not x.dtype:
        return step
    if not is_uniform(np.asarray(constant)):
        return step
    number = constant.flat[0].item()
    return step._replace(operands=(x, number) if position else (number, x))


def _expects_a_tautology(step: Instruction, made: dict[Variable, Instruction]) -> bool:
    """Tell whether this checks that an integer equals itself."""
    test = made.get(step.operands[0]) if step.op is EXPECT else None
    if test is None or test.op is not logic.STEP_UFUNCS[np.equal]:
        return False
    return test.operands[0] is test.operands[1] and test.operands[0].dtype.kind == "i"


def _with_plain_minus(step: Instruction, made: dict[Variable, Instruction]) -> Instruction:
    """Write exp(0 − x) as exp(−x). The two arguments differ only in the sign of zero."""
    inner = made.get(step.operands[0])
    if inner is None or inner.op is not elementwise.subtract or _key(inner.operands[0]) != "0.0":
        return step
    if inner.result.name or inner.operands[1].dtype != inner.result.dtype:
        return step
    minus = Instruction(replace(inner.result), elementwise.negative, inner.operands[1:], {})
    made[minus.result] = minus
    return step._replace(operands=(minus.result,))


def _unchanged_operand(step: Instruction, made: dict[Variable, Instruction]) -> Variable | None:
    """Find the variable that an instruction merely hands on, as `x * 1` does."""
    result, op, operands, settings = step
    first = made.get(operands[0]) if isinstance(operands[0], Variable) else None
    ones = [type(x) in (int, float) and x == 1 for x in operands]
    if op is elementwise.multiply and any(ones):
        x = operands[ones[0]]
    elif op is ITEM and first and first.op is shape.copy:
        x = first.operands[0]
    elif op in _CHANGE_NOTHING_BUT_TYPE or (
        op in (elementwise.divide, elementwise.power) and ones[1]
    ):
        x = operands[0]
    elif op is elementwise.negative and first and first.op is op:
        x = first.operands[0]
    elif op is shape.TRANSPOSE and first and first.op is op:
        order = [first.settings["axes"][axis] for axis in settings["axes"]]
        x = first.operands[0] if order == sorted(order) else None
    else:
        return None
    if not isinstance(x, Variable) or type(x.example) is not type(result.example):
        return None
    return x if (x.shape, x.dtype) == (result.shape, result.dtype) else None


def _without_implied_checks(made: dict[Variable, Instruction]) -> list[Instruction]:
    """Do not check that a value is finite if a NaN in it would fail a later check anyway."""
    watched: set[Variable] = set()
    kept = []
    for step in reversed(made.values()):
        if step.op is EXPECT and step.settings["truth"]:
            test = made.get(step.operands[0])
            if test and test.op is logic.ALL_FINITE:
                if test.operands[0] in watched:
                    continue
                watched.add(test.operands[0])
        elif step.result in watched and np.size(example_of(step.result)):
            if step.op in _KEEP_NAN:
                watched.update(step.reads)
            elif step.op is elementwise.divide and isinstance(step.operands[0], Variable):
                watched.add(step.operands[0])
        kept.append(step)
    return kept[::-1]
