"""What every check comes down to: arrays, a forward function, and the gradients it claims."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinygrad_nn.ops.op import Array

__tracebackhide__ = True

EPSILON = float(np.finfo(float).eps)

OTHER_WEIGHT = -1.7  # of the other sign and size than 1
_ELSEWHERE = ((0.3, 0), (0.01, 0), (1, 30), (1, -30))  # factors and shifts for the inputs

Forward = Callable[[Sequence[Array]], list[Array]]
"""From the variables' values to the outputs. It must not write into the values."""

Backward = Callable[[Sequence[Array], Sequence[Array]], list[Array]]
"""From the values, and an incoming gradient for each output, to a gradient for each variable."""


def norm(values: Array) -> float:
    """The Euclidean length, without overflow or underflow in the squares."""
    largest = float(abs(values).max(initial=0.0))
    return largest * float(np.linalg.norm(values / largest)) if 0 < largest < np.inf else largest


def flatten(arrays: Sequence[Array]) -> Array:
    """Copy arrays into one vector of float64."""
    return np.concatenate([np.zeros(0), *arrays], axis=None, dtype=float)


@dataclass(eq=False)
class Variable:
    """An array to differentiate by, in float64, and the argument that it came from."""

    name: str
    position: int
    value: Array

    @cached_property
    def scales(self) -> Array:
        """The natural length of a step, for each element: its size, or a typical one if more."""
        sizes = np.nan_to_num(abs(self.value.ravel()), posinf=0.0)
        return np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1.0)

    def index(self, element: int) -> tuple[int, ...]:
        """Turn a place in the flattened array into an index."""
        return tuple(map(int, np.unravel_index(element, self.value.shape)))

    def label(self, element: int) -> str:
        """Write an element as the user would, such as `W[2, 0]`."""
        return self.name + (str(list(self.index(element))) if self.value.ndim else "")


class Problem:
    """A function and its backward pass, at one point and for one incoming gradient.

    The outputs are weighted at random and added up. The gradient of that sum is what backward
    gives when it receives the weights, and any error in the Jacobian shows in it.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        forward: Forward,
        backward: Backward,
        weights: Array = None,
    ) -> None:
        self.variables, self.forward, self.backward = list(variables), forward, backward
        self.values = [variable.value for variable in variables]
        self.rng = np.random.default_rng(20240229)  # our own, so that verdicts repeat
        outputs = forward(self.values)
        self.shapes = [y.shape for y in outputs]
        self.output = flatten(outputs)
        self.precision = flatten([np.full(y.size, _precision(y.dtype)) for y in outputs])
        # For a loss the weight is 1, so that the report shows familiar numbers.
        drawn = np.ones(1) if self.output.size == 1 else 2 * self.random(self.output.size)
        self.weights: Array = drawn if weights is None else weights

    def random(self, size: int) -> Array:
        """Draw numbers of either sign. None is near 0, where it would hide what it multiplies."""
        draws = self.rng.uniform(-0.5, 0.5, size)
        return draws + np.copysign(0.5, draws)

    @cached_property
    def claims(self) -> dict[Variable, Array]:
        """The gradients to be checked. None stands for one that backward does not give."""
        return dict(zip(self.variables, self.pull(self.weights), strict=True))

    @cached_property
    def nonlinear(self) -> set[Variable]:
        """The variables whose claim does not scale with the incoming gradient, as it must."""
        scaled = self.claims_at(self.values, OTHER_WEIGHT * self.weights)
        claims = self.claims_at(self.values)
        return {x for x, g in claims.items() if norm(scaled[x] - OTHER_WEIGHT * g) > 1e-5 * norm(g)}

    def weighted(self, weights: Array) -> "Problem":
        """Pose the same problem for another incoming gradient."""
        return Problem(self.variables, self.forward, self.backward, weights)

    def shaped(self, vector: Array) -> list[Array]:
        """Cut a copy of a vector into the shapes of the outputs."""
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes])
        parts = zip(np.split(vector.copy(), ends), self.shapes, strict=False)
        return [part.reshape(shape) for part, shape in parts]

    def pull(self, weights: Array, values: Sequence[Array] | None = None) -> list[Array]:
        """Run backward, by default at the point being checked."""
        gradients = self.backward(self.values if values is None else values, self.shaped(weights))
        return [None if g is None else np.array(g, float) for g in gradients]

    def output_at(self, values: Sequence[Array], *, near: bool = False) -> Array:
        """Run forward somewhere else, for a flat output that is NaN outside the domain.

        So `near` to the user's own point, only an error about values can be a matter of domains.
        """
        outside = (ValueError, ArithmeticError, AssertionError) if near else (Exception,)
        try:
            output = flatten(self.forward(values))
        except outside:
            return self.output * np.nan
        return output if output.shape == self.output.shape else self.output * np.nan

    def claims_at(self, values: Sequence[Array], weights: Array = None) -> dict[Variable, Array]:
        """Run backward somewhere else, for flat gradients that are NaN where it fails."""
        try:
            found = self.pull(self.weights if weights is None else weights, values)
        except Exception:  # we chose that point, and it may be outside the function's domain
            found = [None] * len(values)
        return {
            x: g.ravel() if np.shape(g) == x.value.shape and g is not None else x.scales * np.nan
            for x, g in zip(self.variables, found, strict=True)
        }

    def with_value(self, variable: Variable, value: Array) -> list[Array]:
        """Get the variables' values, with one of them replaced."""
        return [np.asarray(value) if x is variable else x.value for x in self.variables]

    def random_way(self) -> list[Array]:
        """Draw a direction that moves each element in proportion to its size."""
        sizes = [
            np.where(x.value, x.value, x.scales.reshape(x.value.shape)) for x in self.variables
        ]
        return [
            np.where(np.isfinite(s), s, 0) * self.random(s.size).reshape(s.shape) for s in sizes
        ]

    def nudged(self, distance: float, way: Sequence[Array]) -> list[Array]:
        """Get the values at some distance along a direction."""
        return [np.asarray(x + distance * dx) for x, dx in zip(self.values, way, strict=True)]

    @cached_property
    def claims_elsewhere(self) -> dict[Variable, Array]:
        """The size that each claim reaches at a few distant points, where saturation may end."""
        points = [[np.asarray(k * x + shift) for x in self.values] for k, shift in _ELSEWHERE]
        found = [self.claims_at(point) for point in points]
        return {x: np.fmax.reduce([abs(each[x]) for each in found]) for x in self.variables}

    def repeats(self, times: int) -> bool:
        """Tell whether forward gives the same result again, up to the order of a sum."""
        allowed = 16 * self.precision * abs(self.output)
        results = (flatten(self.forward(self.values)) for _ in range(times))
        return all(
            y.shape == allowed.shape and (abs(y - self.output) <= allowed).all() for y in results
        )


def _precision(dtype: np.dtype[np.generic]) -> float:
    return max(EPSILON, float(np.finfo(dtype.name).eps)) if dtype.kind == "f" else 0.0
