"""exp, log and their kin as short polynomials, accurate to a few units in the last place.

A call of the C library stops a loop from being vectorised. These have no calls and no branches.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir

_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469058277e-4  # the first has few bits


class Real:
    """A float32 or float64 in LLVM's code. Arithmetic on it writes the instructions."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.info: Any = np.finfo(np.float32 if value.type == ir.FloatType() else np.float64)
        self.integer = ir.IntType(self.info.bits)

    def _raw(self, x: Any) -> Any:
        return x.value if isinstance(x, Real) else ir.Constant(self.value.type, float(x))

    def apply(self, instruction: str, *others: Any) -> "Real":
        """Write one of LLVM's instructions."""
        write = getattr(self.builder, instruction)
        return Real(self.builder, write(self.value, *map(self._raw, others)))

    def call(self, function: str, *others: Any) -> "Real":
        """Call one of LLVM's built-in functions."""
        kind, operands = self.value.type, [self.value, *map(self._raw, others)]
        signature = ir.FunctionType(kind, [kind] * len(operands))
        declared = self.builder.module.declare_intrinsic(f"llvm.{function}", [kind], signature)
        return Real(self.builder, self.builder.call(declared, operands))

    def __add__(self, other: Any) -> "Real":
        return self.apply("fadd", other)

    def __sub__(self, other: Any) -> "Real":
        return self.apply("fsub", other)

    def __mul__(self, other: Any) -> "Real":
        return self.apply("fmul", other)

    def __truediv__(self, other: Any) -> "Real":
        return self.apply("fdiv", other)

    def choose(self, comparison: str, other: Any, yes: Any, no: Any) -> "Real":
        """Give `yes` if the comparison holds, which it never does for a NaN."""
        holds = self.builder.fcmp_ordered(comparison, self.value, self._raw(other))
        return Real(self.builder, self.builder.select(holds, self._raw(yes), self._raw(no)))

    def on_bits(self, *steps: tuple[str, int]) -> "Real":
        """Apply integer instructions to the number's bits."""
        bits = self.builder.bitcast(self.value, self.integer)
        for instruction, operand in steps:
            bits = getattr(self.builder, instruction)(bits, self.integer(int(operand)))
        return Real(self.builder, self.builder.bitcast(bits, self.value.type))

    def polynomial(self, coefficients: list[float]) -> "Real":
        """Evaluate by Horner's rule. The constant term comes first."""
        total = self.call("fmuladd", coefficients[-1], coefficients[-2])
        for coefficient in reversed(coefficients[:-2]):
            total = total.call("fmuladd", self, coefficient)
        return total


def _rounded(x: Real) -> Real:
    shift: float = 1.5 * 2.0**x.info.nmant  # adding it pushes the fraction out
    return x + shift - shift


def _two_to_the(k: Real) -> Real:
    biased: Real = k + (2.0**k.info.nmant + k.info.maxexp - 1)  # now the low bits are the exponent
    return biased.on_bits(("shl", k.info.nmant))


def _reduced(x: Real, lowest: float) -> tuple[Real, Real]:
    """Split eˣ into 2ᵏ·(1 + p), with k whole and p small."""
    highest = x.info.maxexp * math.log(2) + 1
    x = x.choose("<", lowest, lowest, x.choose(">", highest, highest, x))
    k = _rounded(x * (1 / math.log(2)))
    r = k.call("fmuladd", -_LN2_LOW, k.call("fmuladd", -_LN2_HIGH, x))
    terms = 7 if x.info.bits == 32 else 13
    tail = r.polynomial([1 / math.factorial(n) for n in range(2, terms + 1)])
    return k, (r * r).call("fmuladd", tail, r)


def exp(x: Real) -> Real:
    """Compute eˣ. Scaling in two steps lets it overflow and underflow as it should."""
    k, p = _reduced(x, math.log(x.info.smallest_subnormal) - 2)
    half = _rounded(k * 0.5)
    return (p + 1) * _two_to_the(half) * _two_to_the(k - half)


def expm1(x: Real) -> Real:
    """Compute eˣ − 1, also where that is tiny."""
    k, p = _reduced(x, -50)
    fewer = k.choose(">", 100, 2, 0)  # 2ᵏ alone may overflow where the result does not
    scale = _two_to_the(k - fewer)
    return (scale.call("fmuladd", p, scale - 1) * _two_to_the(fewer)).call("copysign", x)


def tanh(x: Real) -> Real:
    """Compute tanh x = (e²ˣ − 1) / (e²ˣ + 1)."""
    size = x.call("fabs")
    k, p = _reduced(size.choose(">", 20, 20, size) * 2, 0)
    scale = _two_to_the(k)
    grown = scale.call("fmuladd", p, scale - 1)
    return (grown / (grown + 2)).call("copysign", x)


def log(x: Real) -> Real:
    """Compute ln x = k·ln 2 + 2·artanh((m − 1) / (m + 1)), where x = 2ᵏ·m and m is near 1."""
    digits, bias = x.info.nmant, x.info.maxexp - 1
    boost = x.choose("<", x.info.smallest_normal, digits, 0)
    normal = x * _two_to_the(boost)
    m = normal.on_bits(("and_", (1 << digits) - 1), ("or_", bias << digits))
    k = normal.on_bits(("lshr", digits), ("or_", (bias + digits) << digits)) - 2.0**digits
    k = k - bias - boost + m.choose(">", math.sqrt(2), 1, 0)
    f = m.choose(">", math.sqrt(2), m * 0.5, m) - 1
    s = f / (f + 2)
    tail = (s * s).polynomial([2 / (2 * n + 3) for n in range(4 if x.info.bits == 32 else 10)])
    small = f - s * (f - s * s * tail)  # f − s·f is 2s, and f is exact
    value = k.call("fmuladd", _LN2_HIGH, k.call("fmuladd", _LN2_LOW, small))
    outside = x.choose("==", 0, -math.inf, math.nan)
    return x.choose(">", 0, x.choose("<", math.inf, value, x), outside)


def log1p(x: Real) -> Real:
    """Compute ln(1 + x), with a correction for the rounding of 1 + x."""
    u = x + 1
    correction = (x - (u - 1)) / u
    return log(u) + correction.call("fabs").choose("<", 1, correction, 0)
