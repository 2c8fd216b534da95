"""Put the guards, the compiled program and its effects together as one generated function."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.compiler import numpy_backend
from tinygrad_nn.compiler.capture import Capture
from tinygrad_nn.compiler.code import Namespace, block
from tinygrad_nn.compiler.effects import ALONE, Effects, Output, held_inputs
from tinygrad_nn.compiler.guards import Guards
from tinygrad_nn.compiler.native.memory import aligned, aligned_copy
from tinygrad_nn.compiler.rewrites import LARGE, for_numpy
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.ops.random import RANDOM_OPS, generator
from tinygrad_nn.tracing.program import Program, Variable
from tinygrad_nn.tracing.simplify import simplify


class Declined(NamedTuple):
    """What an entry returns when it has changed nothing, and the call must go elsewhere."""

    ran: bool = False  # its guards passed, but not a check on the way
    error: Exception | None = None


MISS, FAILED = Declined(), Declined(ran=True)
DUE = Declined()  # its guards passed, but it has been used enough to be worth compiling
_RESERVED = "args kwargs call calls limit node results run error fresh state count MISS FAILED DUE"
_BUILTINS = "Declined Exception type len id next getattr"


class Entry:
    """A traced call, ready to be repeated by `call(args, kwargs)`."""

    def __init__(self, capture: Capture, name: str, native: bool) -> None:
        space = Namespace(*_RESERVED.split(), *_BUILTINS.split())
        held = held_inputs(capture) if native else None
        guards = Guards(capture, space, held or set())
        effects = Effects(capture, guards, held)
        capture.program.finished = True
        outputs = effects.outputs
        traced = capture.program if native else for_numpy(capture.program)
        program, operands = simplify(traced, [output.operand for output in outputs])
        needed = {x for step in program.instructions for x in step.reads}
        needed |= {x for x in operands if isinstance(x, Variable)} | (held or set())
        program.inputs = [x for x in program.inputs if x in needed]
        state = [output for output in outputs if output.is_state]

        if native:
            from tinygrad_nn.compiler.native.backend import build

            pairs = list(zip(outputs, operands, strict=True))
            stores = [(x, output.replaces) for output, x in pairs if output.is_state]
            step = build(program, [x for output, x in pairs if not output.is_state], stores, name)
        else:
            step = numpy_backend.build(program, operands, name)
        self.source, self.native = step.source, native
        self.has_guesses = bool(capture.program.guesses)
        self.break_even = math.inf if native else _break_even(program)

        sources = guards.inputs | {o.replaces: o.name for o in state if o.replaces}
        spares = {o: space.names.new(f"spare_{o.name}") for o in state if not o.replaces}
        arguments = [*(sources[x] for x in program.inputs), *spares.values()]
        runner = f"{space.name_of(quiet, 'quiet')}().run(run, " if step.uses_numpy else "run("
        check = guards.lines + ["if calls >= limit: return DUE"] * (not native)
        undo = []
        keep, install = _residence(state, spares, guards)
        if any(each.op in RANDOM_OPS for each in program.instructions):
            bits = space.name_of(generator().bit_generator, "bits")
            keep.append(f"state = {bits}.state")
            undo = [f"{bits}.state = state"]
        body = [
            "global calls",
            *keep[:1],
            block("try:", [*check, *keep[1:]]),
            block("except Exception:", ["return MISS"]),
            block("try:", [f"results = {runner}{', '.join(arguments)})"]),
            block("except Exception as error:", [*undo, "return Declined(True, error)"]),
            block("if results is None:", [*undo, "return FAILED"]),
            f"[{', '.join(o.name for o in outputs if not o.is_state)}] = results",
            *install,
            *effects.lines,
            "calls += 1",
            f"return {effects.result}",
        ]
        self.variables = space.values
        self.variables.update(run=step.run, MISS=MISS, FAILED=FAILED, DUE=DUE, Declined=Declined)
        self.variables.update(calls=0, limit=math.inf, count=sys.getrefcount)
        self.call: Callable[[Any, Any], Any] = space.define(
            "call", block("def call(args, kwargs):", body)
        )


def _residence(
    state: list[Output], spares: dict[Output, str], guards: Guards
) -> tuple[list[str], list[str]]:
    """Write the lines that let the program update its state in place.

    A node's value must never be seen to change. So the arrays from the last call are reused
    only if their reference counts show that no graph, loan or user has got hold of them. A
    gradient is written before all checks have passed, so it takes turns with a spare array.
    """
    if not state:
        return [""], []
    space = guards.space
    kept, alone, renew, install, swaps = [], [], [], [], []
    for output in state:
        array = output.name
        kept.append(array)
        is_large = math.prod(output.operand.shape) >= LARGE  # enough to repay being aligned
        if output.replaces is None:
            holders = "".join(f" + ({holder} is {array})" for holder in output.holders)
            alone.append(f"count({array}) == {ALONE}{holders}")
            shape, dtype = output.operand.shape, space.name_of(output.operand.dtype)
            kept.append(spare := spares[output])
            empty = space.name_of(aligned, "aligned") if is_large else "np.empty"
            renew += [f"{name} = {empty}({shape}, {dtype})" for name in (array, spare)]
            swaps.append(f"{array}, {spare} = {spare}, {array}")
            continue
        copy = space.name_of(aligned_copy if is_large else np.ndarray.copy, "copy")
        renew.append(f"{array} = {copy}({guards.inputs[output.replaces]})")
        if tensor := output.tensor:
            kept.append(node := space.names.new(f"{array}_node"))
            alone.append(f"{tensor}._node is {node} and not {tensor}._shared")
            alone.append(f"count({node}) == count({array}) == {ALONE + 1}")
            renew.append(f"{node} = None")
            install += [f"{tensor}._overwrite({array})", f"{node} = {tensor}._node"]
        else:
            alone.append(f"{output.holders[0]} is {array} and count({array}) == {ALONE + 1}")
            install.append(f"{output.holders[0]} = {array}")
    space.values.update(dict.fromkeys(kept, np))  # any object that is none of these
    keep = [
        f"global {', '.join(kept)}",
        block(f"if fresh := not ({' and '.join(alone)}):", [*guards.held_lines, *renew]),
    ]
    return keep, [block("if fresh:", install), *swaps]


def _break_even(program: Program) -> float:
    """Estimate after how many calls Numba would have saved the time that it takes to compile."""
    steps = program.instructions
    elements = sum(math.prod(step.result.shape) for step in steps)
    saved = 0.4e-6 * len(steps) + 0.1e-9 * elements
    return (0.4 + 0.01 * len(steps)) / saved if saved else math.inf
