"""Verdicts on hand-written backward passes, and what a report says about them."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.zoo import relu, sigmoid, softmax

rng = np.random.default_rng(0)
x, bias = rng.normal(size=6), rng.normal(size=4)
A, B = rng.normal(size=(2, 4, 4))
wide = rng.normal(size=(5, 4))
rows = np.array([0, 2, 2, 1])


def check(*arguments):
    return tn.check_backward(*arguments, raise_on_failure=False)


def said(report):
    return " ".join(str(report).split())


def overwrite(g, a):
    gradient = np.zeros_like(a)
    gradient[rows] = g
    return gradient


def matmul(a, b):
    return a @ b


def add(a, b):
    return a + b


def normalised(z):
    return (z - z.mean(0)) / z.std(0)


MISTAKES = {
    "sign": (np.cos, lambda g, z: g * np.sin(z), x),
    "sign, tiny": (lambda z: 1e-8 * np.sin(z), lambda g, z: -1e-8 * g * np.cos(z), x),
    "sign, one branch": (np.abs, lambda g, z: g, x),
    "sign, one number": (np.cos, lambda g, z: g * np.sin(z), 0.7),
    "scale, no 1/n": (lambda z: np.mean(z**2), lambda g, z: g * 2 * z, x),
    "scale, 0.05%": (np.exp, lambda g, z: 1.0005 * g * np.exp(z), x),
    "scale, one number": (np.square, lambda g, z: g * z, 0.7),
    "scale, mean for sum": (add, lambda g, a, b: (g, g.mean(0)), wide, bias),
    "scale, large": (lambda z: np.mean(z**2), lambda g, z: g * 2 * z, rng.normal(size=5000)),
    "transpose, of the result": (matmul, lambda g, a, b: (g @ b.T, g.T @ a), A, B),
    "transpose, of an operand": (matmul, lambda g, a, b: (g @ b, a.T @ g), A, B),
    "transpose, of the shape": (matmul, lambda g, a, b: (b @ g.T, a.T @ g), wide, B),
    "transpose, large": (np.transpose, lambda g, a: g, rng.normal(size=(40, 40))),
    "missing_sum, shape": (add, lambda g, a, b: (g, g), A, bias),
    "missing_sum, one row": (add, lambda g, a, b: (g, g[0]), wide, bias),
    "missing_upstream": (sigmoid, lambda g, z: sigmoid(z) * (1 - sigmoid(z)), x),
    "missing_upstream, loss": (lambda z: np.sum(z**2), lambda g, z: 2 * z, x),
    "missing_upstream, large": (np.sin, lambda g, z: np.cos(z), rng.normal(size=5000)),
    "missing_upstream, one term": (lambda z: z + np.sin(z), lambda g, z: g + np.cos(z), x),
    "nonlinear": (relu, lambda g, z: relu(g) * (z > 0), x),
    "overwrite": (lambda a: a[rows], overwrite, A),
    "overwrite, large": (lambda a: a[rows], overwrite, rng.normal(size=(50, 40))),
    "zero": (lambda z: 1e-6 * z**2, lambda g, z: np.zeros_like(z), x),
    "zero, behind an offset": (lambda z: np.sin(z) + 1e12, lambda g, z: 0 * z, x),
    "mask": (relu, lambda g, z: g, x),
    "order": (lambda a: a.T, lambda g, a: g.reshape(a.shape), wide),
    "swapped": (lambda a, b: a * b, lambda g, a, b: (g * a, g * b), A, B),
    "input_for_output": (sigmoid, lambda g, z: g * z * (1 - z), x),
    "kink": (np.abs, lambda g, z: g * np.where(z == 0, 3, np.sign(z)), np.array([0.0, 1.0])),
    "non_finite": (np.sin, lambda g, z: g * np.nan, x),
    "shape": (np.sum, lambda g, z: g, x),
    "unknown": (np.tanh, lambda g, z: g * (1 - np.tanh(z)), x),
    "diagonal": (softmax, lambda g, z: g * softmax(z) * (1 - softmax(z)), A),
    "diagonal, batch norm": (normalised, lambda g, z: g / z.std(0), wide),
    "diagonal, large": (normalised, lambda g, z: g / z.std(0), np.tile(wide, (9, 9))),
    "overwrite, by its own use": (lambda z: z[[1, 1]], lambda g, z: g * [0, 1], x[:2]),
    "unknown, one number": (np.sin, lambda g, z: g * (np.cos(z) + 0.1), 0.7),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_the_cause_is_named(name):
    report = check(*MISTAKES[name])
    assert report.verdict == "wrong"
    assert report.findings[0].cause == name.partition(",")[0]
    assert len(str(report).splitlines()) <= 15


def test_a_finding_has_the_worst_element_with_both_values():
    report = check(lambda a, b: a + np.mean(b**2), lambda g, a, b: (g, g * 2 * b), 1.0, x)
    (finding,), worst = report.findings, abs(x).argmax()
    assert (finding.input, finding.name, finding.index, finding.op) == (1, "b", (worst,), None)
    assert (finding.analytic, finding.numeric) == pytest.approx((2 * x[worst], x[worst] / 3))
    assert "6× too large, and b has 6 elements: a missing 1/n?" in said(report)
    assert "Right: a." in said(report)


def test_a_slope_within_its_error_is_written_as_zero():
    text = said(check(*MISTAKES["diagonal, batch norm"]))
    assert "the slope is 0 ± " in text
    assert "for an incoming gradient of ones" in text


def test_every_bad_argument_is_named():
    report = check(lambda p, q, r, s, t: p * q * r * s * t, lambda g, *xs: (g,) * 5, *wide)
    assert [finding.name for finding in report.findings] == list("pqrst")
    assert "Also wrong: s (unknown), t (unknown)" in said(report)


@pytest.mark.parametrize("reduce", [lambda y: y, np.sum])
@pytest.mark.parametrize("seed", range(2))
def test_one_bad_element_among_100_000(reduce, seed):
    rng = np.random.default_rng(seed)
    z, bad = rng.uniform(-1, 1, (250, 400)), tuple(rng.integers(250, size=2))

    def backward(g, z):
        gradient = g * np.cos(z)
        gradient[bad] *= 1.001
        return gradient

    (finding,) = check(lambda z: reduce(np.sin(z)), backward, z).findings
    assert finding.index == bad
    assert finding.numeric == pytest.approx(np.cos(z[bad]))


@pytest.mark.parametrize("size", [4, 4000])
@pytest.mark.parametrize("error", [0.0, -1.0, 1.01])
def test_a_tiny_wrong_element_beside_large_right_ones(size, error):
    k, spoil = np.full(size, 1e10), np.ones(size)
    k[2], spoil[2] = 1e-10, error
    z = np.linspace(-1, 1, size)
    report = check(lambda z: k * np.sin(z), lambda g, z: g * k * spoil * np.cos(z), z)
    assert [finding.index for finding in report.findings] == [(2,)]


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize(
    "misuse", [abs, relu, lambda g: np.clip(g, -1, 1), lambda g: g * rng.random(3)]
)
def test_backward_must_be_linear_in_the_incoming_gradient(misuse, place):
    z = 2 * np.eye(3)[place] - 1
    assert check(relu, lambda g, z: misuse(g) * (z > 0), z).verdict == "wrong"


def test_a_gradient_that_fades_away_passes_with_a_note():
    k = 0.1 ** np.arange(30)
    report = check(lambda z: np.sin(z) @ k, lambda g, z: g * k * np.cos(z), np.linspace(-1, 1, 30))
    assert report.verdict == "correct"
    assert "only that the gradient is tiny" in said(report)


def test_a_tiny_wrong_output_beside_a_large_right_one():
    def backward(sign):
        return lambda g, z: 1e5 * g[0] * np.cos(z) + sign * 1e-5 * g[1] * np.exp(z)

    def forward(z):
        return 1e5 * np.sin(z), 1e-5 * np.exp(z)

    assert [check(forward, backward(sign), x).verdict for sign in (1, -1)] == ["correct", "wrong"]


@pytest.mark.parametrize(
    ("slope", "verdict"),
    [(0, "correct"), (0.5, "correct"), (1, "correct"), (1.01, "wrong"), (-0.01, "wrong")],
)
@pytest.mark.parametrize("copies", [1, 500])
def test_at_a_kink_a_gradient_lies_between_the_sides(slope, verdict, copies):
    z = np.tile([-1.0, 0.0, 2.0], copies)
    report = check(relu, lambda g, z: g * np.where(z == 0, slope, z > 0), z)
    assert report.verdict == verdict
    if copies == 1 or slope != 0.5:  # halfway, a random direction passes as it is
        assert "0 on the left and 1 on the right" in said(report)


@pytest.mark.parametrize("z", [1e-7, -1e-7, 1e-13])
@pytest.mark.parametrize("rule", [lambda z: z < 0, lambda z: 0.5])
def test_beside_a_kink_only_its_own_side_will_do(z, rule):
    assert check(relu, lambda g, z: g * rule(z), np.array([z])).verdict == "wrong"


UNDECIDED = {
    "random": (lambda z: z * (rng.random(z.shape) > 0.5), lambda g, z: g / 2, rng.normal(size=64)),
    "random, rarely": (lambda z: z * (rng.random() > 0.2), lambda g, z: 0.8 * g, x),
    "not finite": (np.log, lambda g, z: g / z, x),
    "lost in rounding": (lambda z: np.sin(z) + 1e18, lambda g, z: g * np.cos(z), x),
    "lost in rounding, zero": (lambda z: np.sin(z) + 1e18, lambda g, z: 0 * z, x),
    "lost in rounding, fast": (
        lambda z: np.sin(1e5 * z) + 1e18,
        lambda g, z: g * 1e5 * np.cos(1e5 * z),
        x,
    ),
    "lost in rounding, large": (
        lambda z: np.sin(z) + 1e18,
        lambda g, z: g * np.cos(z),
        rng.normal(size=500),
    ),
    "lost in rounding, one input": (
        lambda a, b: 1e18 * a + np.sin(b),
        lambda g, a, b: (1e18 * g, -g * np.cos(b)),
        x,
        x,
    ),
    "lost in rounding, a ripple": (
        lambda z: z + 1e-7 * np.sin(1e7 * z) + 1e10,
        lambda g, z: g * (1 + np.cos(1e7 * z)),
        x[:4],
    ),
    "no measurable slope": (np.sqrt, lambda g, z: g / 2 / np.sqrt(z), np.array([0.0, 1.0])),
    "lost in rounding, one term": (
        lambda z: np.sin(z) @ [1e12, 1e-8],
        lambda g, z: g * np.cos(z) * [1e12, -1e-8],
        x[:2],
    ),
    "no measurable slope, at a jump": (np.sign, lambda g, z: 0 * g, np.array([0.0, 1.0])),
    "staircase": (np.round, lambda g, z: g, 3 * x),
    "nothing to check": (np.square, lambda g, z: 2 * g * z, np.arange(3)),
    "no gradient to check": (np.square, lambda g, z: (None,), x),
}


@pytest.mark.parametrize("name", UNDECIDED)
def test_inconclusive_with_the_reason(name):
    report = check(*UNDECIDED[name])
    assert (report.verdict, report.findings) == ("inconclusive", [])
    assert name.partition(",")[0] in report.reason


def test_light_dropout_is_seen_to_be_random():
    for draws in map(np.random.default_rng, range(30)):
        report = check(lambda z, r=draws: z * (r.random(2) > 0.1), lambda g, z: g, x[:2])
        assert "random" in report.reason


def add_and_take_away(z, k):
    y = np.sin(z)
    y += k
    return y - k


FLATTENED = {
    "whole": (lambda z, k: (np.sin(z) + k) - k, np.cos),
    "in place": (add_and_take_away, np.cos),
    "one term": (lambda z, k: (np.sin(z) + k) - k + z, lambda z: np.cos(z) + 1),
    "a loss": (lambda z, k: k - (k - np.sin(z).sum()), np.cos),
    "two sums": (lambda z, k: (np.exp(z / 9) + k) - (z + k), lambda z: np.exp(z / 9) / 9 - 1),
}


@pytest.mark.parametrize("k", [1e14, 1e16, -1e30])
@pytest.mark.parametrize("name", FLATTENED)
def test_a_signal_that_a_sum_swallows_is_not_called_wrong(name, k):
    f, slope = FLATTENED[name]
    by_hand = check(lambda z: f(z, k), lambda g, z: g * slope(z), x[:2])
    recorded = tn.gradcheck(lambda z: f(z, k), x[:2], raise_on_failure=False)
    assert (by_hand.verdict, recorded.verdict) == ("inconclusive", "inconclusive")
    assert "lost in rounding" in by_hand.reason


@pytest.mark.parametrize(
    "f", [np.zeros_like, lambda z: 0 * z, lambda z: relu(-9 - z * z), lambda z: relu(z - 9 + 1e-15)]
)
def test_a_function_that_is_really_flat_has_no_such_excuse(f):
    assert check(f, lambda g, z: g, x).verdict == "wrong"


def test_an_array_that_the_function_keeps_adds_up_as_usual():
    kept = []
    check(lambda z: kept.append(z) or (z + 1e20) - 1e20, lambda g, z: g, x)
    assert not any(((z + 1e20) - 1e20).any() for z in kept)


@pytest.mark.parametrize(
    ("words", "case"),
    [
        ("Only one side", (relu, lambda g, z: g, abs(x))),
        ("b is symmetric", (matmul, lambda g, a, b: (g @ b, a.T @ g), A, B + B.T)),
        ("every gradient is zero", (np.square, lambda g, z: g * z, np.zeros(3))),
        ("every element of z is 1", (lambda z: z**3, lambda g, z: 3 * g * z, np.ones(3))),
        ("b equals a", (lambda a, b: a * b, lambda g, a, b: (g * a, g * b), A, A)),
    ],
)
def test_a_bug_that_the_inputs_hide_is_a_blind_spot(words, case):
    assert words in " ".join(check(*case).blind_spots)


def test_good_inputs_have_no_blind_spot():
    assert check(relu, lambda g, z: g * (z > 0), x).blind_spots == []
    assert check(np.exp, lambda g, z: g * np.exp(z), abs(x)).blind_spots == []


def test_a_blunt_check_says_so():
    report = check(lambda z: np.sin(z) + 1e10, lambda g, z: g * np.cos(z), x)
    assert report.verdict == "correct"
    assert "rounding limits this check" in said(report)


def test_lists_dicts_integers_and_several_outputs():
    def forward(layer, ids, parts):
        return {"y": layer["W"][ids] + layer["b"], "z": (parts[0] * parts[1], ids)}

    def backward(g, layer, ids, parts):
        assert ids.dtype.kind == "i"
        w = np.eye(4)[ids].T @ g["y"]
        return {"W": w, "b": g["y"].sum(0)}, None, [g["z"][0] * parts[1], g["z"][0]]

    report = check(forward, backward, {"W": A, "b": bias}, rows, [2.0, 3.0])
    assert [(finding.input, finding.name) for finding in report.findings] == [(2, "parts[1]")]
    assert "Right: layer['W'], layer['b'] and parts[0]." in said(report)


@pytest.mark.parametrize("pack", [lambda a, b: [a, b], lambda a, b: (a, b), lambda a, b: ([a, b],)])
def test_the_gradient_of_a_lone_list_needs_no_tuple(pack):
    assert check(lambda xs: xs[0] * xs[1], lambda g, xs: pack(g * xs[1], g * xs[0]), [A, B])


@pytest.mark.parametrize(
    "pack", [lambda g: g, lambda g: (g,), lambda g: (None, g), lambda g: [None, g]]
)
def test_integer_inputs_need_no_gradient(pack):
    assert check(lambda n, z: z**n, lambda g, n, z: pack(g * n * z ** (n - 1)), 3, x)


def test_layouts_and_dtypes_of_inputs():
    for z in (wide.T, wide[::2], wide.astype(np.float32), wide.astype(np.float16), np.float32(0.3)):
        assert check(np.exp, lambda g, z: g * np.exp(z), z)


def test_an_infinite_input_that_is_masked_out():
    z = np.array([0.3, -np.inf, 1.2])
    assert check(lambda z: np.log(np.exp(z).sum()), lambda g, z: g * softmax(z), z)


@pytest.mark.parametrize(
    ("error", "words", "case"),
    [
        (TypeError, "two functions", (np.sin, x)),
        (TypeError, "`return` missing", (lambda z: None, np.cos, x)),
        (TypeError, "`return` missing", (np.sin, lambda g, z: None, x)),
        (TypeError, "complex", (np.sin, lambda g, z: g, x + 1j)),
        (ValueError, "1 gradient for 2 inputs", (matmul, lambda g, a, b: g @ b.T, A, B)),
        (ValueError, "keys", (lambda d: d["a"], lambda g, d: {"b": g}, {"a": x})),
    ],
)
def test_misuse_is_named(error, words, case):
    with pytest.raises(error, match=words):
        check(*case)


def test_a_torch_function():
    torch = pytest.importorskip("torch")

    def verdict(power):
        class Cube(torch.autograd.Function):
            @staticmethod
            def forward(ctx, z):
                ctx.save_for_backward(z)
                return z**3

            @staticmethod
            def backward(ctx, g):
                return g * 3 * ctx.saved_tensors[0] ** power

        def backward(g, z):
            z = torch.tensor(z, requires_grad=True)
            return torch.autograd.grad(Cube.apply(z), z, torch.tensor(g))

        return check(lambda z: Cube.apply(torch.tensor(z)), backward, x).verdict

    assert (verdict(2), verdict(3)) == ("correct", "wrong")
