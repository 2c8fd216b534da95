"""An op is a forward function and one derivative rule for each input.

A rule is ordinary NumPy, so the same line of code serves three purposes:

    on arrays   it computes the gradient;
    on Tensors  it records that computation, which gives higher derivatives;
    on tracers  it writes itself down, which gives formulas and generated code.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, TypeAlias

import numpy as np

from tinygrad_nn.ops.probing import acts_elementwise, quiet
from tinygrad_nn.ops.shield import frozen, shielded
from tinygrad_nn.origin.position import called_by_user

Array: TypeAlias = Any
"""Whatever behaves like a NumPy array: an ndarray, a number, a Tensor or a tracer."""

Rule: TypeAlias = Callable[..., Array]
Settings: TypeAlias = Mapping[str, Any]
NO_SETTINGS: Settings = {}


class Recorder:
    """An array that takes note of the ops applied to it: a Tensor or a tracer."""

    _level: ClassVar[int]
    """Where several kinds of recorder meet in one op, the highest level records it."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        raise NotImplementedError

    def _record(self, op: "Op", operands: Sequence[Array], settings: Settings) -> Any:
        raise NotImplementedError

    def _plain(self) -> Array:
        """Get the NumPy value beneath, off the record."""
        raise NotImplementedError


def plain(x: Array) -> Array:
    """Get the NumPy value beneath any Tensor or tracer, to look at but not to compute with."""
    return x._plain() if isinstance(x, Recorder) else x


class Op:
    """A differentiable function: `Op(name, forward, *rules)`.

    `forward(*inputs)` computes the output from arrays. Each input has a rule
    `rule(g, out, *inputs)` that turns `g`, the gradient of the loss with respect to the
    output, into the gradient with respect to that input. `None` marks an input that has no
    derivative, such as a label. Keyword settings are passed to all of these functions.

    A rule may branch on shapes but not on values. It need not undo broadcasting: the engine
    does that.

    >>> cube = tn.Op("cube", lambda x: x**3, lambda g, y, x: g * 3 * x**2)
    >>> x = tn.Tensor(2.0, requires_grad=True)
    >>> cube(x).backward()
    >>> x.grad
    array(12.)
    """

    def __init__(self, name: str, forward: Callable[..., Array], *rules: Rule | None) -> None:
        functions = [forward, *(rule for rule in rules if rule is not None)]
        if not (isinstance(name, str) and rules and all(map(callable, functions))):
            raise TypeError(
                "Op takes a name, a forward function and one rule(g, out, *inputs) for each "
                "input, as in Op('square', lambda x: x * x, lambda g, y, x: g * 2 * x)"
            )
        self.name = name
        self.forward = forward
        self.rules = rules
        self.is_users = called_by_user()
        self.compute = partial(shielded, name, forward) if self.is_users else forward
        self.smooth_inputs = 0 if None in rules else len(rules)
        """With exactly this many inputs, each has a rule, and the engine need not ask."""

    def __call__(self, *operands: Array, **settings: Any) -> Array:
        """Apply the op: Tensors give a Tensor in the graph, and plain arrays an array."""
        recorder = None
        for x in operands:
            if isinstance(x, Recorder):
                if recorder is None or x._level > recorder._level:
                    recorder = x
            elif type(x) is list:
                return self(*(np.array(x) if type(x) is list else x for x in operands), **settings)
        if recorder is None:
            return quiet().run(self.compute, *operands, **settings)
        return recorder._record(self, operands, frozen(settings) if self.is_users else settings)

    def has_rule(self, position: int) -> bool:
        """Tell whether a gradient flows to the input at `position`."""
        if position >= len(self.rules):
            raise TypeError(
                f"the op {self.name!r} has no rule for input {position + 1}. Give Op one rule "
                "for each input (None if it has no derivative), and pass settings by keyword."
            )
        return self.rules[position] is not None

    def pull(
        self, position: int, g: Array, out: Array, inputs: Sequence[Array], settings: Settings
    ) -> Array:
        """Pull the gradient `g` back through the op to the input at `position`."""
        rule = self.rules[position]
        assert rule is not None
        if self.is_users:
            return shielded(self.name, rule, g, out, *inputs, **settings)
        return rule(g, out, *inputs, **settings) if settings else rule(g, out, *inputs)

    @cached_property
    def elementwise(self) -> bool:
        """Whether each element of the output depends only on the same element of the inputs."""
        return acts_elementwise(self.forward, len(self.rules))

    def __deepcopy__(self, memo: object) -> "Op":
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Rules are often lambdas, so a built-in op is pickled by its name.
        from pkgutil import resolve_name

        module = f"{__package__}.functions"
        if getattr(resolve_name(module), self.name, None) is self:
            return resolve_name, (f"{module}:{self.name}",)
        return super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


class VariadicOp(Op):
    """An op with any number of inputs and one `rule(position, g, out, inputs)` for them all.

    If `differentiable` is given, the inputs after that many are indices and have no rule.
    """

    def __init__(
        self, name: str, forward: Callable[..., Array], rule: Rule, differentiable: float = np.inf
    ) -> None:
        super().__init__(name, forward, rule)
        self.rule = rule
        self.differentiable = differentiable
        self.elementwise = False

    def has_rule(self, position: int) -> bool:
        """Tell whether a gradient flows to the input at `position`."""
        return position < self.differentiable

    def pull(
        self, position: int, g: Array, out: Array, inputs: Sequence[Array], settings: Settings
    ) -> Array:
        """Pull the gradient `g` back through the op to the input at `position`."""
        return self.rule(position, g, out, inputs, **settings)
