"""Compile a program to Numba kernels, and write the Python function that calls them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.compiler.code import Namespace, block, listed
from tinygrad_nn.compiler.native import cache, memory
from tinygrad_nn.compiler.native.loops import Kernel
from tinygrad_nn.compiler.native.memory import View
from tinygrad_nn.compiler.native.plan import Plan, Store
from tinygrad_nn.compiler.native.stages import InNumPy, Product
from tinygrad_nn.compiler.numpy_backend import LinkedWriter, Step
from tinygrad_nn.tracing.program import CHECKS, Instruction, Program, Variable
from tinygrad_nn.tracing.source import tidy
from tinygrad_nn.tracing.spelling import OPERATORS

_MOST_STAGES = 40  # in one kernel, since compile time grows faster than a function's length
_TYPES = "float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
_FUNCTIONS = (
    "exp expm1 larger log log1p matmul plus select smaller tanh "
    "claim not_unrolled pointer unaliased"
)
_IMPORTS = f"""\
import math
from math import inf, nan

from numba import {", ".join(_TYPES.split())}

{listed("from tinygrad_nn.compiler.native.intrinsics import (", _FUNCTIONS.split(), ")")}
"""


def build(program: Program, outputs: Sequence[Any], stores: Sequence[Store], name: str) -> Step:
    """Make a function of the inputs, and of one array for each store that replaces no input."""
    counters = [f"i{axis}" for axis in range(64)]
    space = Namespace(
        *_FUNCTIONS.split(), *_TYPES.split(), *counters, "math", "inf", "nan", "range"
    )
    name = space.names.new(name)
    plan = Plan(program, outputs, stores, space)
    driver = _Driver(plan)
    for step in plan.prologue:
        driver.run_in_numpy(step)
    for in_python, group in itertools.groupby(plan.stages, _runs_in_python):
        stages: list[Any] = list(group)
        for start in () if in_python else range(0, len(stages), _MOST_STAGES):
            driver.call_kernel(Kernel(plan, stages[start : start + _MOST_STAGES]))
        for stage in stages if in_python else ():
            driver.run_blas(stage) if isinstance(stage, Product) else driver.run_in_numpy(
                stage.step
            )
    driver.lines += [f"{target}[...] = {driver.text(x)}" for target, x in plan.late_stores]
    results = [driver.copy_of(x) for x in plan.outputs]

    parameters = [plan.held[x] for x in program.inputs] + plan.destinations
    updated = {old for _, old in stores}
    arrays = [plan.held[x] for x in program.inputs if not x.is_number and x not in updated]
    body = [f"{x} = np.asarray({x}, order='C')" for x in arrays] + driver.lines
    header = listed(f"def {name}(", parameters, "):")
    caller = block(header, [*body, listed("return [", results, "]")]) + "\n"
    kernels = "\n\n\n".join([_IMPORTS.rstrip(), *driver.kernels]) + "\n"
    space.values.update(cache.compiled(kernels, driver.signatures))
    return Step(space.define(name, caller), f"{kernels}\n\n{caller}", driver.uses_numpy)


def _runs_in_python(stage: Any) -> bool:
    # NumPy's own BLAS does large products. Numba would call SciPy's, whose threads fight NumPy's.
    return isinstance(stage, InNumPy) or (isinstance(stage, Product) and stage.by_blas)


class _Driver(LinkedWriter):
    """Writes the Python side: calls of kernels, of BLAS, and of ops that were not lowered."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(Program(), (), plan.space)
        self.plan, self.uses_numpy = plan, False
        self.kernels: list[str] = []
        self.signatures: dict[str, list[tuple[np.dtype[Any], int | None]]] = {}
        scratch = {buffer: life for buffer, life in plan.lives.items() if buffer.ndim is None}
        self.offsets, self.workspaces = memory.allocate(scratch)

    def array(self, view: View) -> str:
        """Write a view as an ndarray."""
        buffer, size = view.buffer, view.buffer.dtype.itemsize
        strides = tuple(stride * size for stride in view.strides)
        if buffer in self.offsets:
            offset = (self.offsets[buffer] + view.offset) * size
            made = np.ndarray(
                view.shape, buffer.dtype, self.workspaces[buffer.dtype], offset, strides
            )
            return self.space.name_of(made, f"{buffer.name}_array")
        dtype = self.constant(buffer.dtype)
        return f"np.ndarray({view.shape}, {dtype}, {buffer.name}, {view.offset * size}, {strides})"

    def text(self, operand: Any) -> str:
        """Write an operand as the kind of object that it was when traced."""
        if not isinstance(operand, Variable):
            return self.constant(operand)
        view, name = self.plan.views.get(operand), self.plan.held.get(operand)
        if view is None:
            return str(name)
        is_whole = view.buffer.name == name and operand not in self.plan.permuted
        array = name if name and is_whole else self.array(view)
        if operand.is_number:
            return f"{array}.item()"
        return array if isinstance(operand.example, np.ndarray) else f"{array}[()]"

    def copy_of(self, operand: Any) -> str:
        """Write an output, which must not share memory with anything."""
        is_array = isinstance(getattr(operand, "example", operand), np.ndarray)
        return self.text(operand) + ".copy()" * is_array

    def run_in_numpy(self, step: Instruction) -> None:
        """Run an instruction as it is, and lay its result out as the kernels expect."""
        result, name = step.result, self.plan.held[step.result]
        on_numbers = all(x.is_number for x in (result, *step.reads))
        self.uses_numpy |= not (on_numbers and step.op in {*OPERATORS, *CHECKS})
        if step.op in CHECKS:
            self.write(step)
            return
        operands = [self.text(x) for x in step.operands]
        text = tidy(self.expression(step, [f"({x})" for x in operands]))
        if not result.is_number:
            order = tuple(memory.order_of(getattr(result.example, "strides", ())))
            pairs = zip(operands, step.operands, strict=True)
            arrays = [x for x, operand in pairs if isinstance(operand, Variable) and operand.shape]
            expected = [repr(result.shape), self.constant(result.dtype), repr(order), *arrays]
            text = f"{self.space.name_of(laid_out, 'laid_out')}({text}, {', '.join(expected)})"
        self.lines.append(f"{name} = {text}")
        self.lines += [] if result.is_number else [f"if {name} is None: return None"]

    def run_blas(self, stage: Product) -> None:
        """Multiply two matrices into the workspace."""
        self.uses_numpy = True
        target, left, right = map(self.array, stage[:3])
        self.lines.append(f"np.matmul({left}, {right}, out={target})")

    def call_kernel(self, kernel: Kernel) -> None:
        """Define a kernel, and call it."""
        name, names = self.names.new("kernel"), self.names
        arguments: dict[str, tuple[str, np.dtype[Any], int | None]] = {}
        pointers = ["unaliased()"]
        for buffer in kernel.buffers:
            if buffer in self.offsets:
                given = parameter = self.space.name_of(
                    self.workspaces[buffer.dtype], f"{buffer.dtype}s"
                )
                arguments[given] = parameter, buffer.dtype, 1
            else:
                parameter = names.new(f"{buffer.name}_array")
                arguments[buffer.name] = parameter, buffer.dtype, buffer.ndim
            pointers.append(f"{buffer.name} = pointer({parameter}, {self.offsets.get(buffer, 0)})")
        for x in kernel.numbers:
            arguments[self.plan.held[x]] = self.plan.held[x], x.dtype, None
        header = listed(f"def {name}(", [parameter for parameter, *_ in arguments.values()], "):")
        self.kernels.append(block(header, pointers + kernel.lines))
        self.signatures[name] = [(dtype, ndim) for _, dtype, ndim in arguments.values()]
        self.lines.append(listed(f"if not {name}(", arguments, "): return None"))


def laid_out(x: Any, shape: memory.Shape, dtype: Any, order: memory.Shape, *operands: Any) -> Any:
    """Give an op's result memory of its own, which runs through its axes in `order`."""
    x = np.asarray(x)
    if x.shape != shape or x.dtype != dtype:
        return None  # the shape depends on values, which is like a branch
    is_shared = x.ndim == 0 or any(np.may_share_memory(x, operand) for operand in operands)
    return np.array(x.transpose(order), order="C", copy=is_shared or None)
