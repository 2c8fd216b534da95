"""Copy out the source of a forward function that cannot be traced, with all that it uses."""

import ast
import inspect
import linecache
import sys
import textwrap
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from tinygrad_nn.ops.op import Op
from tinygrad_nn.tracing.names import Names, codes_in
from tinygrad_nn.tracing.spelling import literal
from tinygrad_nn.tracing.tracer import TraceError


class Definitions:
    """The statements above a generated function, each after those that it needs."""

    def __init__(self, names: Names) -> None:
        self.statements: dict[str, str] = {}
        self._names = names
        self._known: dict[int, tuple[str, Any]] = {id(np): ("np", np)}

    def name_of(self, value: Any, wanted: str) -> str:
        """Define a value unless that has been done, and give its identifier."""
        value = value.forward if isinstance(value, Op) else value
        if id(value) not in self._known:
            name = self._names.new(wanted)
            self._known[id(value)] = name, value
            self.statements[name] = self._statement(name, inspect.unwrap(value))
        return self._known[id(value)][0]

    def _statement(self, name: str, value: Any) -> str:
        own = getattr(value, "__name__", "")
        if isinstance(value, ModuleType):
            return f"import {own}" + f" as {name}" * (name != own)
        if getattr(np, own, self) is value:
            return f"{name} = np.{own}"
        if isinstance(ufunc := getattr(value, "__self__", None), np.ufunc):
            return f"{name} = np.{ufunc.__name__}.{own}"
        home = getattr(value, "__module__", None) or "scipy.special"  # whose ufuncs name none
        if callable(value) and _is_installed(home) and getattr(sys.modules[home], own, 0) is value:
            return f"from {home} import {own}" + f" as {name}" * (name != own)
        if isinstance(value, FunctionType | type):
            return self._copy(name, value)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return f"{name} = {self.name_of(type(value), type(value).__name__)}{literal(value)}"
        try:
            return f"{name} = {literal(value)}"
        except TypeError as error:
            raise TraceError(f"an op uses {name}, and {error}") from None

    def _copy(self, name: str, value: Any) -> str:
        tree: Any
        if isinstance(value, type):
            tree = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
            outer = dict(vars(sys.modules[value.__module__]))
        else:
            tree, code = _syntax_of(value), value.__code__
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            local = {n for each in codes_in(code) for n in each.co_varnames + each.co_cellvars}
            outer = {key: x for key, x in value.__globals__.items() if key not in local}
            outer |= dict(zip(code.co_freevars, cells, strict=True))
        tree = _Relink(self, outer).visit(tree)
        if isinstance(tree, ast.Lambda):
            return f"{name} = {ast.unparse(tree)}"
        tree.name = name
        return ast.unparse(tree)


class _Relink(ast.NodeTransformer):
    """Drop annotations, and point each outer name at our copy of what it named."""

    def __init__(self, definitions: Definitions, outer: dict[str, Any]) -> None:
        self.definitions, self.outer = definitions, outer

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.outer and isinstance(node.ctx, ast.Load):
            return ast.Name(self.definitions.name_of(self.outer[node.id], node.id))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self.outer.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if isinstance(owner, ModuleType) and not _is_installed(owner.__name__):
            return ast.Name(self.definitions.name_of(getattr(owner, node.attr), node.attr))
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = ast.Name("object")  # a NamedTuple's fields need one
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)


def _is_installed(module: str) -> bool:
    """Tell whether copied code may import a module, which it may not if that is ours."""
    package = module.partition(".")[0]
    known = package in sys.stdlib_module_names or package in ("numpy", "scipy")
    return known and module in sys.modules


def _syntax_of(function: FunctionType) -> ast.FunctionDef | ast.Lambda:
    code = function.__code__
    spans = list(code.co_positions())
    module = ast.parse("".join(linecache.getlines(code.co_filename)))
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if (
                min([node.lineno, *(each.lineno for each in node.decorator_list)])
                == code.co_firstlineno
            ):
                node.decorator_list = []  # `function` is what they wrapped
                return node
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            body = node.body  # of several lambdas on a line, ours has an instruction for this
            if (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in spans:
                return node
    raise TraceError(f"the source of {function.__qualname__} is not available")
