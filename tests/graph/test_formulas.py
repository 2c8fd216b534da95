import math
import random
import re

import numpy as np
import pytest
from scipy import special

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn
from tinygrad_nn.graph.formulas import Formulas, display_name
from tinygrad_nn.graph.formulas.latex import LATEX
from tinygrad_nn.graph.formulas.text import TEXT
from tinygrad_nn.graph.snapshot import snapshot

rng = np.random.default_rng(0)


def parameter(name, *shape):
    return Tensor(rng.uniform(0.2, 0.9, shape), requires_grad=True, name=name)


def lines(loss):
    graph = snapshot([loss], gradients=True)
    formulas = Formulas(graph)
    writers = formulas.forward_text, formulas.gradient_text
    return {write(entry) for entry in graph.entries for write in writers}


def test_the_two_layer_network_reads_as_in_a_textbook():
    X, T = Tensor(rng.random((5, 3))), Tensor(rng.random((5, 1)))
    W, V = parameter("W", 3, 4), parameter("V", 4, 1)
    Z = X @ W
    H = Z.sigmoid()
    Y = H @ V
    L = nn.squared_error(Y, T)
    assert lines(L) >= {
        *("Z = X · W", "H = σ(Z)", "Y = H · V", "L = ½ mean (Y − T)²"),
        *("∂L/∂Y = (Y − T) / 5", "∂L/∂V = Hᵀ · ∂L/∂Y", "∂L/∂H = ∂L/∂Y · Vᵀ"),
        *("∂L/∂Z = ∂L/∂H ⊙ H ⊙ (1 − H)", "∂L/∂W = Xᵀ · ∂L/∂Z"),
    }


def test_cross_entropy_reads_p_minus_y():
    L = nn.cross_entropy(parameter("Z", 4, 3), [0, 1, 2, 0])
    assert "∂L/∂Z = (P − Y) / 4, P = softmax(Z)" in lines(L)


def test_lining_up_a_target_leaves_no_trace():
    L = nn.squared_error(parameter("Y", 3, 1), Tensor([0, 1, 1], name="t"))
    assert "∂L/∂Y = (Y − t) / 3" in lines(L)


def test_a_letter_that_the_user_has_taken_is_not_reused():
    L = nn.cross_entropy(parameter("P", 4, 3), [0, 1, 2, 0])
    assert "∂L/∂P = (Q − Y) / 4, Q = softmax(P)" in lines(L)


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (lambda x: x**2, [(3,)], "∂L/∂x = ∂L/∂y ⊙ 2x"),
        (lambda x: x**3, [(3,)], "∂L/∂x = ∂L/∂y ⊙ 3x²"),
        (lambda x: x * 1, [(3,)], "∂L/∂x = ∂L/∂y"),
        (tn.tanh, [(3,)], "∂L/∂x = ∂L/∂y ⊙ (1 − y²)"),
        (tn.relu, [(3,)], "∂L/∂x = ∂L/∂y ⊙ [x > 0]"),
        (lambda x: x / np.sqrt(3), [(3,)], "∂L/∂x = ∂L/∂y / √3"),
        (lambda x: x.mean(1), [(2, 3)], "∂L/∂x = (∂L/∂y / 3)[:, None]"),
        (lambda x: x.max(1), [(2, 3)], "∂L/∂x = (∂L/∂y)[:, None] ⊙ [x = y[:, None]]"),
        (tn.maximum, [(3,), (3,)], "∂L/∂x = ∂L/∂y ⊙ [x > w]"),
        (tn.power, [(3,), (3,)], "∂L/∂w = ∂L/∂y ⊙ y ⊙ ln(x)"),
        (tn.add, [(2, 3), (3,)], "∂L/∂w = Σ over rows of ∂L/∂y"),
        (tn.matmul, [(3,), (3, 2)], "∂L/∂w = x ⊗ ∂L/∂y"),
        (tn.matmul, [(2, 4, 3), (3, 2)], "∂L/∂w = Σ over axis 0 of (xᵀ · ∂L/∂y)"),
        (lambda x, w: x @ w + 1, [(4, 3), (3, 2)], "∂L/∂w = xᵀ · ∂L/∂y"),
        (lambda x, w: (x @ w).sum() ** 2, [(2, 2), (2, 2)], "∂y/∂w = xᵀ · ∂y/∂t₁"),
        (tn.inv, [(2, 2)], "∂L/∂x = −yᵀ · ∂L/∂y · yᵀ"),
        (tn.Op("add", lambda x: x**3, lambda g, y, x: 3 * x**2 * g), [(3,)], "y = add(x)"),
        (tn.Op("f", np.exp, lambda g, y, x: 1 * g * y / 1), [(3,)], "∂L/∂x = ∂L/∂y ⊙ y"),
        (
            tn.Op("gammaln", special.gammaln, lambda g, y, x: g * special.digamma(x)),
            [(3,)],
            "∂L/∂x = ∂L/∂y ⊙ gammaln′(x)",
        ),
    ],
)
def test_rules_are_tidied(function, shapes, expected):
    y = function(*(parameter(name, *shape) for name, shape in zip("xw", shapes, strict=False)))
    assert expected in lines(y.named("y"))


def test_brackets_keep_the_two_products_apart():
    x, w = parameter("x", 2, 2), parameter("w", 2, 2)
    graph = snapshot([(-(x * w) @ w).named("y")], gradients=False)
    assert TEXT.render(Formulas(graph).forward_in_own_names(graph.outputs[0])) == "(−x ⊙ w) · w"


def test_a_tie_keeps_its_term():
    y = tn.maximum(Tensor([1.0, 2.0], requires_grad=True, name="x"), 1).named("y")
    assert "∂L/∂x = ∂L/∂y ⊙ [x > 1] + ∂L/∂y ⊙ [x = 1] / 2" in lines(y)


def test_so_does_a_tie_in_every_element():
    y = tn.maximum(Tensor([1.0, 1.0], requires_grad=True, name="x"), 1).named("y")
    assert "∂L/∂x = ∂L/∂y ⊙ [x > 1] + ∂L/∂y ⊙ [x = 1] / 2" in lines(y)


def test_only_the_numbers_that_we_add_are_subscripts():
    h = parameter("w_1")
    for _ in range(2):
        h = h.tanh()
    names = [*map(display_name, snapshot([h.sum()], gradients=False).entries)]
    assert names == ["w_1", "h₁", "h₂", "L"]


def test_latex_of_a_rule():
    W = parameter("W", 3, 2)
    Z = parameter("θ", 4, 3) @ W
    graph = snapshot([Z], gradients=True)
    written = LATEX.render(Formulas(graph).gradient(graph.find(W)[0]))
    assert written.replace(" ", "") == r"\theta^\top\cdot\frac{\partialL}{\partialZ}"


def as_python(text):
    """Read a scalar formula by the ordinary rules of precedence."""
    text = re.sub(r"∂\w/∂(\w+)", r"d\1", text)
    superscripts = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda m: f"**{m[0].translate(superscripts)}", text)
    text = re.sub(r"(?<=\d) ?(?=[a-zL(])", "*", text)
    return text.replace("−", "-").replace("·", "*").replace("^", "**")


FORMS = [
    *("({} + {})", "({} - {})", "({} * {})", "({} / {})", "(-{})", "({} ** 2)", "({} ** -1)"),
    *("({} ** 3)", "(2 * {})", "({} / 2)", "({} * -0.5)", "(1 - {})", "sin({})", "tanh({})"),
]


def random_expression(chance, depth):
    if not depth:
        return chance.choice("ab")
    form = chance.choice(FORMS)
    return form.format(*(random_expression(chance, chance.randrange(depth)) for _ in range(2)))


def test_printed_formulas_mean_what_was_computed():
    chance, checked = random.Random(0), 0
    for _ in range(300):
        source = chance.choice(FORMS).format(*(random_expression(chance, 3) for _ in range(2)))
        point = {"a": chance.uniform(0.5, 1), "b": chance.uniform(1.5, 2)}
        leaves = {name: Tensor(x, requires_grad=True, name=name) for name, x in point.items()}
        graph = snapshot([eval(source, vars(tn) | leaves).named("L")], gradients=True)
        if not all(abs(entry.value) < 1e4 and entry.value != 0 for entry in graph.entries):
            continue
        formulas, known = Formulas(graph), dict(vars(math))
        for entry in graph.entries:
            known |= {entry.name.replace("_", ""): entry.value}
            known |= {f"d{entry.name}".replace("_", ""): entry.grad}

        def value(term, known=known):
            text = TEXT.render(term).translate(str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789"))
            return eval(as_python(text), known)

        exact = eval(source, vars(math) | point)
        assert value(formulas.forward_in_own_names(graph.outputs[0])) == pytest.approx(exact)
        for entry in graph.entries:
            if entry.role == "parameter" and len(formulas.uses(entry)) <= 4:
                moved = point | {entry.name: point[entry.name] + 1e-30j}  # a complex step
                slope = eval(source, vars(np) | moved).imag / 1e-30
                for term in (formulas.gradient(entry), formulas.gradient_in_own_names(entry)):
                    assert value(term) == pytest.approx(slope, abs=1e-9), source
                    checked += 1
    assert checked > 500
