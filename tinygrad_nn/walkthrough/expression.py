"""Turn an expression that was typed on the command line into a graph.

The text is parsed with `ast` and only the forms listed here are carried out. Nothing is evaluated
as Python.
"""

import ast
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn import nn
from tinygrad_nn.engine.node import ancestors
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.display import shape_text
from tinygrad_nn.ops import functions
from tinygrad_nn.ops.op import Array, Op

LONGEST_TEXT = 5_000  # characters, in the expression or in one input
DEEPEST = 100  # levels of nesting
LARGEST_TENSOR = 2_000_000  # elements
MOST_ELEMENTS = 30_000_000  # in all tensors together

_OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.Gt: operator.gt,
    ast.Lt: operator.lt,
    ast.GtE: operator.ge,
    ast.LtE: operator.le,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
}
_WITH_AXIS = "sum mean prod max min var std norm logsumexp softmax log_softmax"
_LOSSES = "absolute_error squared_error mse_loss cross_entropy binary_cross_entropy"
_OF_TENSORS = (
    "abs sqrt square exp log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh "
    "sigmoid relu softplus log_sigmoid silu gelu leaky_relu elu maximum minimum where"
)
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(functions, name) for name in f"{_OF_TENSORS} {_WITH_AXIS}".split()},
    **{name: getattr(nn, name) for name in _LOSSES.split()},
    "ln": functions.log,
    "dot": functions.matmul,
    "detach": Tensor.detach,
}


def build(expression: str, inputs: Sequence[str], seed: int = 0) -> Tensor:
    """Compute an expression, given inputs such as x=2, y=[0,1] or W=3x4 (which is random)."""
    random, builder = np.random.default_rng(seed), _Builder()
    for given in inputs:
        name, value = _read_input(given, random)
        if name in builder.values:
            raise ValueError(f"{name} is given twice")
        builder.values[name] = builder.counted(value)
    result = builder.run(_parse(expression, "exec").body)
    for node in ancestors([result._node], constants=True):
        node.position = None  # it was not made by a line of anybody's code
    return result


def _parse(text: str, mode: str) -> Any:
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"this has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}")
    too_deep = ValueError(f"the expression is nested more than {DEEPEST} levels deep")
    try:
        tree = ast.parse(text.strip(), mode=mode)
    except SyntaxError as error:
        hint = " Write a product with *, as in 2*x." * ("decimal literal" in error.msg)
        raise ValueError(f"cannot read {text[:80]!r}: {error.msg}.{hint}") from None
    except (RecursionError, MemoryError):  # the parser's own limits
        raise too_deep from None
    level: list[ast.AST] = [tree]
    for _ in range(DEEPEST + 3):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    return tree


def _read_input(given: str, random: np.random.Generator) -> tuple[str, Array]:
    name, _, text = (part.strip() for part in given.partition("="))
    name = unicodedata.normalize("NFKC", name)  # as `ast` reads names
    forms = "Write x=2 or x=[1,2,3] for values, and W=3x4 or b=4x for random ones of that shape."
    if not name.isidentifier() or not text:
        raise ValueError(f"cannot read the input {given[:80]!r}. {forms}")
    if re.fullmatch(r"([0-9]{1,20}[x×]){1,8}[0-9]{0,20}", text):
        shape = tuple(map(int, re.findall("[0-9]+", text)))
        if 0 in shape:
            raise ValueError(f"{name}={text} has no elements")
        _check_size(shape, name)
        return name, random.normal(size=shape).round(2)  # short numbers can be checked by hand
    try:
        value = np.array(ast.literal_eval(_parse(text, "eval")))
    except (ValueError, TypeError):
        value = np.array(None)
    if value.dtype.kind not in "if" or not value.size:
        raise ValueError(f"cannot read the input {given[:80]!r}. {forms}")
    return name, value


def _check_size(shape: tuple[int, ...], what: str) -> None:
    if math.prod(shape) > LARGEST_TENSOR:
        raise ValueError(
            f"{what} would be {shape_text(shape)}, and the limit is {LARGEST_TENSOR:,} elements"
        )


def _result_shape(shapes: list[tuple[int, ...]], *, is_product: bool) -> tuple[int, ...]:
    """Foresee how large a result will be. If the shapes do not fit, the op itself says so."""
    if is_product and len(shapes) == 2:
        a, b = shapes
        shapes = [(*a[:-1], 1), (*b[:-2], 1, *b[1:][-1:])] if len(b) > 1 else []
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return ()


class _Builder:
    """Carries out the allowed forms. It recurses only as deep as `_parse` lets them nest."""

    def __init__(self) -> None:
        self.values: dict[str, Array] = {}
        self.elements = 0

    def counted(self, value: Array) -> Array:
        self.elements += np.size(value)
        if self.elements > MOST_ELEMENTS:
            raise ValueError(f"the tensors have more than {MOST_ELEMENTS:,} elements in all")
        return value

    def run(self, statements: list[ast.stmt]) -> Tensor:
        result = None
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    result = self.values[name] = self.value(value)
                    if isinstance(result, Tensor) and not result.name:
                        result.named(name)
                case ast.Expr(value) if statement is statements[-1]:
                    result = self.value(value)
                case _:
                    raise _refusal(statement)
        if not isinstance(result, Tensor):
            raise ValueError('the expression needs an input, as in: explain "x**2" x=3')
        return result

    def value(self, node: ast.expr, *, is_target: bool = False) -> Array:
        match node:
            case ast.Constant(int(number) | float(number)):
                return float(number) if abs(number) < 1e308 else math.inf
            case ast.Name(name):
                return self._named(name, is_target)
            case ast.BinOp(op=ast.BitXor()):
                raise ValueError("write a power with **, as in x**2")
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
                return self._apply(node, _OPERATORS[type(op)], [self.value(a), self.value(b)])
            case ast.UnaryOp(op, x) if type(op) in _OPERATORS:
                return self._apply(node, _OPERATORS[type(op)], [self.value(x)])
            case ast.Attribute(x, "T"):
                return self._apply(node, functions.transpose, [self.value(x)])
            case ast.Subscript(x, index):
                items = index.elts if isinstance(index, ast.Tuple) else [index]
                key = tuple(map(_index_item, items))
                return self._apply(node, lambda x: x[key], [self.value(x)])
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np" | "tn" | "nn"), name)):
                return self._call(node, name, node.args)
            case ast.Call(ast.Attribute(x, name)):
                return self._call(node, name, [x, *node.args])
        raise _refusal(node)

    def _named(self, name: str, is_target: bool) -> Array:
        if name not in self.values:
            if name in ("pi", "e"):
                return getattr(math, name)
            raise ValueError(f"{name} has no value. Give it one, as in {name}=2 or {name}=3x4.")
        if isinstance(self.values[name], np.ndarray):  # a loss's target is data
            self.values[name] = Tensor(self.values[name], not is_target, name)
        return self.values[name]

    def _call(self, node: ast.Call, name: str, args: list[ast.expr]) -> Array:
        if name not in _FUNCTIONS:
            raise ValueError(f"{name} is not one of the functions: {', '.join(sorted(_FUNCTIONS))}")
        function, is_loss = _FUNCTIONS[name], name in _LOSSES.split()
        options = {}
        for keyword in node.keywords:
            if keyword.arg not in ("axis", "keepdims", "from_logits"):
                raise _refusal(keyword)
            options[keyword.arg] = _setting(keyword.value)
        if name in _WITH_AXIS.split() and len(args) > 1:
            raise ValueError(
                f"{name} takes one tensor, and axis= by keyword. To compare two, use maximum(a, b)."
            )
        if isinstance(function, Op) and (options or len(args) != len(function.rules)):
            raise ValueError(f"{name} takes {len(function.rules)} input(s), and no keywords")
        operands = [self.value(x, is_target=is_loss and i == 1) for i, x in enumerate(args)]
        return self._apply(node, function, operands, **options)

    def _apply(
        self, node: ast.expr, function: Callable[..., Array], xs: list[Array], **options: Any
    ) -> Array:
        text = ast.unparse(node)[:80]
        is_product = function in (operator.matmul, functions.matmul)
        _check_size(_result_shape([*map(np.shape, xs)], is_product=is_product), text)
        try:
            result = function(*xs, **options)
            return self.counted(result) if isinstance(result, Tensor) else float(result)
        except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
            reason = str(error).partition("\n  at ")[0]  # no line of anybody's code is at fault
            if isinstance(node, ast.BinOp) and all(type(x) is float for x in xs):
                reason = "it is not a finite real number"
            raise ValueError(f"cannot compute {text}: {reason}") from None


def _setting(node: ast.expr | None) -> Any:
    """Read a whole number, True, False, None or a tuple of them."""
    match node:
        case None:
            return None
        case ast.Constant(None | int()):
            return node.value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
        case ast.Tuple(items):
            return tuple(map(_setting, items))
    raise _refusal(node)


def _index_item(node: ast.expr) -> Any:
    if isinstance(node, ast.Slice):
        return slice(*map(_setting, (node.lower, node.upper, node.step)))
    if isinstance(node, ast.Tuple):
        raise _refusal(node)
    return _setting(node)


def _refusal(node: ast.AST) -> ValueError:
    return ValueError(
        f"{ast.unparse(node)[:80]!r} is not allowed. Use names, numbers, + - * / ** @, "
        "comparisons, .T, indexing by numbers, functions such as sum(x, axis=0), and named steps "
        'such as "Z = X @ W; sum(Z)".'
    )
