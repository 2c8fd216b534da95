"""Name common mistakes in the user's own terms: their variables, shapes and lines."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tinygrad_nn.engine.mode import mode
from tinygrad_nn.engine.node import Node, passes_gradient
from tinygrad_nn.ops.index import ASSIGN
from tinygrad_nn.ops.op import Array, Op, Recorder
from tinygrad_nn.ops.products import AFFINE, matmul
from tinygrad_nn.origin import Position, assigned_name, line_of, user_position, warn_user
from tinygrad_nn.origin.variables import live_variables

_warned_lines: set[tuple[object, str, int]] = set()


class BroadcastWarning(UserWarning):
    """A column of shape (n, 1) met a vector of shape (n,), and gave an n×n result.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=tn.BroadcastWarning):
    ...     (tn.Tensor(np.ones((3, 1))) - np.ones(3)).shape
    (3, 3)
    """


def name_of(node: Node) -> str | None:
    """Find what the user calls a node, if anything."""
    if node.name is not None:
        return node.name
    owner = node.owner and node.owner()
    for name, value in live_variables():
        if (owner is not None and value is owner) or (
            isinstance(value, Recorder) and vars(value).get("_node") is node
        ):
            return node.hint if node.hint and node.requires_grad and not node.op else name
    if node.requires_grad and not (node.op or node.owner):
        return node.hint  # an argument of `grad`, whose line assigns the gradient and not this
    return node.hint or (node.position and assigned_name(node.position))


def _operand_names(parents: Sequence[Node]) -> list[str]:
    unnamed = ["left", "right"] if len(parents) == 2 else [f"input{i}" for i in range(len(parents))]
    return [name_of(p) or fallback for p, fallback in zip(parents, unnamed, strict=True)]


def explain_failure(error: Exception, op: Op, parents: Sequence[Node]) -> None:
    """Rewrite the message of an error in a forward function, to name the operands and a fix."""
    parents = parents[:6]
    names, shapes = _operand_names(parents), [np.shape(parent.value) for parent in parents]
    listed = " and ".join(f"{n} of shape {s}" for n, s in zip(names, shapes, strict=True))
    reason = str(error).strip()
    if isinstance(error, ValueError) and op in (matmul, AFFINE):
        reason = _matmul_fix(names[:2], *shapes[:2]) or reason
    elif isinstance(error, ValueError) and len(parents) == 2 and op.elementwise:
        reason = _broadcast_fix(names, *shapes) or reason
    error.args = (f"{op.name} failed on {listed}: {reason}\n  at {line_of(user_position())}",)


def _matmul_fix(names: list[str], a: tuple[int, ...], b: tuple[int, ...]) -> str | None:
    left, right = names
    if not a or not b:
        return "a scalar has no rows or columns. Use * to scale."
    rows = b[-2] if len(b) > 1 else b[0]
    if a[-1] == rows:
        return None
    attempts = {
        f"{left} @ {right}.{'T' if len(b) == 2 else 'mT'}": len(b) > 1 and a[-1] == b[-1],
        f"{left}.{'T' if len(a) == 2 else 'mT'} @ {right}": len(a) > 1 and a[-2] == rows,
        f"{right} @ {left}": b[-1] == a[-2 if len(a) > 1 else 0],
    }
    fits = " or ".join(attempt for attempt, fit in attempts.items() if fit)
    return f"the columns of {left} ({a[-1]}) must match the rows of {right} ({rows}). " + (
        f"Did you mean {fits}?" if fits else f"Give {right} {a[-1]} rows."
    )


def _broadcasts(*shapes: tuple[int, ...]) -> bool:
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        return False
    return True


def _broadcast_fix(names: list[str], a: tuple[int, ...], b: tuple[int, ...]) -> str | None:
    if _broadcasts(a, b):
        return None
    left, right = names
    attempts = {
        f"{right}[:, None]": len(b) == 1 < len(a) and _broadcasts(a, (*b, 1)),
        f"{left}[:, None]": len(a) == 1 < len(b) and _broadcasts((*a, 1), b),
        f"{right}.T": len(b) == 2 and _broadcasts(a, b[::-1]),
        f"the matrix product {left} @ {right}": len(a) == len(b) == 2 and a[1] == b[0],
    }
    fits = " or ".join(attempt for attempt, fit in attempts.items() if fit)
    return "the shapes do not broadcast. Counted from the right, lengths must be equal or 1." + (
        f" Did you mean {fits}?" if fits else ""
    )


def check_result(value: Array, op: Op, parents: Sequence[Node]) -> Array:
    """Make sure that a forward function gave an array, and look out for a likely slip."""
    try:
        is_float, shape = value.dtype.kind == "f", value.shape
    except AttributeError:
        if not isinstance(value, float | int):
            raise TypeError(
                f"the op {op.name!r} must return one array, not {type(value).__name__}"
            ) from None
        return check_result(np.asarray(value)[()], op, parents)
    if not is_float:
        _check_other_dtype(value.dtype, op, parents)
    if len(shape) == 2 and shape[0] == shape[1] and is_suspicious_broadcast(op, parents):
        _warn_of_broadcast(op, parents, user_position())
    return value


def _check_other_dtype(dtype: np.dtype[np.generic], op: Op, parents: Sequence[Node]) -> None:
    if dtype.kind not in "iub":
        raise TypeError(f"the op {op.name!r} gave {dtype}, but a Tensor holds real numbers")
    if mode.recording and passes_gradient(op, parents):
        fix = "Make the target float, as in np.zeros_like(x, float)." if op is ASSIGN else ""
        raise TypeError(f"{op.name} would round to {dtype} and drop the gradient. {fix}".strip())


def is_suspicious_broadcast(op: Op, parents: Sequence[Node]) -> bool:
    """Tell whether an elementwise op spread a column (n, 1) against a vector (n,)."""
    shapes: set[tuple[int, ...]] = {getattr(parent.value, "shape", ()) for parent in parents}
    lengths = [shape[0] for shape in shapes if len(shape) == 1 and shape[0] > 1]
    return any((n, 1) in shapes and (n, n) not in shapes for n in lengths) and op.elementwise


def _warn_of_broadcast(op: Op, parents: Sequence[Node], position: Position) -> None:
    line = (position[0], *line_of(position)[:2])
    if line in _warned_lines:
        return
    _warned_lines.add(line)
    names = {np.shape(p.value): n for p, n in zip(parents, _operand_names(parents), strict=True)}
    (n,) = next(shape for shape in names if len(shape) == 1 and (*shape, 1) in names)
    column, vector = names[n, 1], names[(n,)]
    warn_user(
        f"{op.name} of {column} with shape ({n}, 1) and {vector} with shape ({n},) broadcasts to "
        f"({n}, {n}). To pair the elements, write {vector}[:, None]. If you do want every "
        f"combination, write {vector}[None, :].",
        BroadcastWarning,
    )


def check_rule_result(part: Array, node: Node, position: int) -> Array:
    """Accept a rule's result only if it has the input's shape, or one it was broadcast to."""
    assert node.op is not None
    shape = node.parents[position].value.shape
    if type(part) in (float, int):
        part = np.asarray(part)
    found = getattr(part, "shape", None)
    if found is not None:
        if _was_stretched(shape, found, node.value.shape):
            return part
        if any(_was_stretched(shape, found, np.shape(p.value)) for p in node.parents):
            return part
    returned = type(part).__name__ if found is None else f"shape {found}"
    where = f"\n  at {line_of(node.position)}" if node.position else ""
    raise ValueError(
        f"the rule of op {node.op.name!r} for input {position + 1} returned {returned}, but that "
        f"input has shape {shape} and the output has shape {node.value.shape}{where}"
    )


@lru_cache(maxsize=1024)
def _was_stretched(shape: tuple[int, ...], found: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Tell whether broadcasting against `other` can have stretched `shape` into `found`."""
    padded = (None,) * (len(found) - len(shape)) + shape
    others = ((None,) * len(found) + other)[len(other) :]
    return len(found) >= len(shape) and all(
        n == own or (own in (None, 1) and n in (1, theirs))
        for n, own, theirs in zip(found, padded, others, strict=True)
    )
