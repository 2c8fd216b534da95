"""Say what mistake would turn the right gradient into the wrong one.

Each suspect below predicts the wrong gradient from the right one. A cause is named only if its
prediction fits every element that we know.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import permutations
from typing import NamedTuple

import numpy as np

from tinygrad_nn.engine.sweep import broadcast_axes
from tinygrad_nn.ops.op import Array

Terms = Callable[[tuple[int, ...]], Array]


class Diagnosis(NamedTuple):
    """A likely cause: one word for programs, and a sentence for people."""

    cause: str
    text: str


UNKNOWN = Diagnosis("unknown", "unknown. The error fits none of the usual patterns.")
_NO_UPSTREAM = Diagnosis(
    "missing_upstream",
    "the incoming gradient is not used. By the chain rule, multiply the local derivative by it.",
)


def diagnose(
    found: Array,
    right: Array,
    *,
    name: str = "x",
    tolerance: Array = None,
    sizes: Mapping[str, int] | None = None,
    upstream: Array = None,
    local: Array = None,
    terms: Terms | None = None,
) -> Diagnosis:
    """Name the likely reason why the gradient `found` differs from `right`.

    `right` may hold NaN where it is not known, and `tolerance` is its absolute error. The rest
    is context: counts that a stray factor may be, as in `{"the batch has 5 rows": 5}`; the
    incoming gradient; the result for an incoming gradient of ones; and a function that lists
    the contributions that add up to one element.

    >>> from tinygrad_nn.check.diagnosis import diagnose
    >>> diagnose([3.0, 6.0, 12.0], [1.0, 2.0, 4.0]).text
    '3× too large, and x has 3 elements: a missing 1/n?'
    """
    found, right = np.asarray(found, float), np.asarray(right, float)
    with np.errstate(all="ignore"):
        tolerance = 1e-6 * abs(right) + (0.0 if tolerance is None else tolerance)
        if found.shape != right.shape:
            return _wrong_shape(found, right.shape, name)
        case = _Case(found, right, tolerance, name)
        return next(case.suspects(sizes or {}, upstream, local, terms), UNKNOWN)


def _wrong_shape(found: Array, shape: tuple[int, ...], name: str) -> Diagnosis:
    facts = f"the gradient has shape {found.shape}, but {name} has shape {shape}"
    if sorted(found.shape) == sorted(shape):
        return Diagnosis("transpose", f"{facts}: a transpose is missing, or one too many.")
    if found.size == math.prod(shape):
        return Diagnosis("shape", f"{facts}: reshape it, or mind keepdims.")
    if _broadcasts(shape, found.shape):
        axes = broadcast_axes(shape, found.shape)
        where = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
        return Diagnosis("missing_sum", f"{facts}. If {name} was broadcast, sum over {where}.")
    if _broadcasts(found.shape, shape):
        return Diagnosis("shape", f"{facts}: each element needs a gradient of its own.")
    return Diagnosis("shape", f"{facts}.")


def _broadcasts(shape: tuple[int, ...], into: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], into[::-1], strict=False)
    return len(shape) <= len(into) and all(n in (1, m) for n, m in pairs)


class _Case:
    def __init__(self, found: Array, right: Array, tolerance: Array, name: str) -> None:
        self.found, self.right, self.tolerance, self.name = found, right, tolerance, name
        self.known = np.isfinite(right) & np.isfinite(tolerance)
        self.bad = self.known & ~(abs(found - right) <= tolerance)
        self.telling = self.known & (abs(right) > 10 * tolerance)

    def fits(self, repaired: Array) -> bool:
        """Tell whether a repaired gradient is right."""
        return bool((abs(repaired - self.right) <= self.tolerance)[self.known].all())

    def suspects(
        self, sizes: Mapping[str, int], upstream: Array, local: Array, terms: Terms | None
    ) -> Iterator[Diagnosis]:
        """Go through the causes that fit, the most specific first."""
        found, right, bad, name = self.found, self.right, self.bad, self.name
        if not bad.any():
            return
        if not np.isfinite(found[bad]).any():
            yield Diagnosis(
                "non_finite",
                "backward gives NaN or infinity where the slope is finite: "
                "a 0/0, 0·∞ or overflow in its formula?",
            )
        if not found.any():
            yield Diagnosis("zero", f"the gradient is all zeros, yet the result depends on {name}.")
        if np.shape(local) == found.shape and local is not None and _equal(found, local):
            yield _NO_UPSTREAM
        if self.fits(-found):
            yield Diagnosis("sign", "the sign is flipped. The size is right.")
        if upstream is not None and _broadcasts(np.shape(upstream), found.shape):
            yield from [_NO_UPSTREAM] * self.fits(found * upstream)
        yield from self._rearranged()
        yield from self._scaled(sizes)
        if terms is not None:
            yield from self._one_term(terms)
        if (abs(right) <= self.tolerance)[bad].all() and (self.telling & ~bad).any():
            yield Diagnosis(
                "mask", "it should be 0 at the wrong elements: a missing mask, such as (x > 0)?"
            )
        if self.fits(np.where(bad, -found, found)):
            yield Diagnosis("sign", "the sign is flipped at the wrong elements: in one branch?")
        if not found[bad].any():
            yield Diagnosis(
                "zero", "it is 0 at the wrong elements: a mask or an index that leaves them out?"
            )

    def _rearranged(self) -> Iterator[Diagnosis]:
        found = self.found
        for axes in permutations(range(found.ndim)) if found.ndim <= 5 else ():
            if (moved := found.transpose(axes)).shape == found.shape and self.fits(moved):
                how = "" if found.ndim == 2 else f" with axes {axes}"
                yield Diagnosis("transpose", f"it is the transpose{how} of the right gradient.")
        if self.known.all():
            by_size = np.empty(found.size)
            by_size[np.argsort(self.right, axis=None)] = np.sort(found, axis=None)
            if self.fits(by_size.reshape(found.shape)):
                yield Diagnosis(
                    "order",
                    "the right numbers are in the wrong places: a reshape where a transpose is "
                    "needed, or a permutation that was not inverted?",
                )

    def _scaled(self, sizes: Mapping[str, int]) -> Iterator[Diagnosis]:
        if not self.telling.any():
            return
        best = np.argmax(np.where(self.telling, abs(self.right) / self.tolerance, 0))
        factor = float(self.found.flat[best] / self.right.flat[best])
        doubt = float(self.tolerance.flat[best] / abs(self.right.flat[best]))
        gaps = abs(self.found / factor - self.right) - self.tolerance - doubt * abs(self.right)
        if not (gaps <= 0)[self.known].all():
            return
        larger = abs(factor) > 1
        times = abs(factor) if larger else 1 / abs(factor)
        shape, name = self.right.shape, self.name
        counts = {f"{name} has {self.right.size} elements": self.right.size}
        counts |= {f"axis {i} of {name} has length {n}": n for i, n in enumerate(shape)}
        hint = _hint(times, 2 * doubt, larger, {**counts, **sizes})
        # Any one number is a multiple of any other, so that alone is no evidence.
        if hint or len(np.unique(self.found[self.telling])) > 1 or self.telling.sum() > 2:
            amount = f"{times:.4g}×" if times >= 1.1 else f"{abs(abs(factor) - 1) * 100:.2g}%"
            sign = " with the sign flipped" if factor < 0 else ""
            hint = hint or ", by the same factor everywhere: a wrong constant?"
            yield Diagnosis("scale", f"{amount} too {'large' if larger else 'small'}{sign}{hint}")

    def _one_term(self, terms: Terms) -> Iterator[Diagnosis]:
        """See whether each wrong element got just one of the contributions that it should add."""
        uses, is_last = set(), True
        for index in map(tuple, np.argwhere(self.bad)[:8].tolist()):
            parts = np.asarray(terms(index))
            used = np.flatnonzero(abs(parts) > self.tolerance[index])
            hits = abs(parts - self.found[index]) <= self.tolerance[index] + 1e-6 * abs(parts)
            if len(used) < 2 or not hits[used].any():
                return
            uses.add(len(used))
            is_last &= bool(hits[used[-1]])
        if len(uses) == 1 and self.bad[self.known].all() and not is_last:
            yield Diagnosis(
                "missing_sum",
                f"each element of {self.name} is used {uses.pop()} times, but gets the gradient "
                "of one use. Sum over them all.",
            )
        yield Diagnosis(
            "overwrite",
            "an element that is used several times gets the gradient of only one use: = where "
            "+= is needed? With repeated indices, use np.add.at.",
        )


def _equal(a: Array, b: Array) -> bool:
    return bool(np.allclose(a, b, rtol=1e-9, atol=0.0))


def _hint(times: float, doubt: float, larger: bool, counts: Mapping[str, int]) -> str:
    """Recognise a stray factor."""

    def is_about(number: float) -> bool:
        return number > 1 and abs(times - number) <= doubt * number

    two = "a missing ½, or a 2 too many?" if larger else "a missing 2, as from a square?"
    for fact, n in counts.items():
        if is_about(n):
            question = "a missing 1/n?" if larger else "a mean where a sum is needed?"
            return f", and {fact}: {question}" + (f" Or {two}" if n == 2 else "")
    for fact, n in counts.items():
        if n > 2 and is_about(n / (n - 1)):
            return f", which is n/(n − 1), and {fact}: the wrong one of n and n − 1?"
    known = {
        2.0: two,
        1 / math.log(2): "a factor of ln 2, from mixing up bases?",
        math.log(10): "a factor of ln 10, from mixing up bases?",
        180 / math.pi: "degrees in place of radians, or the reverse?",
    }
    return next((f": {question}" for number, question in known.items() if is_about(number)), "")
