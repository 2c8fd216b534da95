import math
import operator

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.samples import SAMPLES
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.snapshot import snapshot
from tinygrad_nn.ops.random import generator
from tinygrad_nn.walkthrough.worked import work_through

rng = np.random.default_rng(0)


def test_steps_come_in_the_order_of_the_backward_pass(net):
    steps = [step for step in tn.explain(net.L) if step.name in net.by_hand]
    assert [step.name for step in steps] == ["Y", "H", "V", "Z", "b", "W"]
    for step in steps:
        np.testing.assert_allclose(step.gradient, net.by_hand[step.name])


def test_a_step_shows_each_of_its_parts(net):
    text = str(tn.explain(net.L)[net.V])
    for part in ("Y = H · V", "∂L/∂Y = ⎡", "∂L/∂V = Hᵀ · ∂L/∂Y", "(4×5) · (5×1) → 4×1"):
        assert part in text
    largest = np.abs(net.by_hand["V"]).argmax()
    assert f"∂L/∂V[{largest}, 0] = H[0, {largest}] · ∂L/∂Y[0, 0] + " in text
    assert f"= {net.by_hand['V'][largest, 0]:.4g}".replace("-", "−") in text


def test_broadcasting_is_spelled_out(net):
    text = str(tn.explain(net.L)["b"])
    assert "∂L/∂b = Σ over rows of ∂L/∂Z" in text
    assert "stretched from (4,) to 5×4, so each element was used 5 times" in text


def test_several_uses_are_added_up():
    x = Tensor(3.0, requires_grad=True)
    a = x**2
    f = a * x
    text = str(tn.explain(f)[x])
    assert "x is used 2 times" in text
    assert "∂f/∂x = ∂f/∂a · 2x + a" in text
    assert "3 × 2 × 3 + 9 = 27" in text
    assert "part 2 = a = 9" in text


@pytest.mark.parametrize(
    "loss",
    [
        lambda Z, Y: nn.cross_entropy(Z, Y),
        lambda Z, Y: nn.cross_entropy(Z.softmax(), Y, from_logits=False),
        lambda Z, Y: -(Y * Z.softmax().log()).sum() / 4,
        lambda Z, Y: -(Y * Z.log_softmax()).sum(1).mean(),
        lambda Z, Y: -(Y * (Z.exp() / Z.exp().sum(1, keepdims=True)).named("P").log()).sum() / 4,
    ],
)
def test_cross_entropy_reads_p_minus_y_however_it_is_spelled(loss):
    Z, Y = Tensor(rng.normal(size=(4, 3)), requires_grad=True), Tensor(np.eye(3)[[0, 2, 1, 0]])
    assert "= (P − Y) / 4" in str(tn.explain(loss(Z, Y))[Z])


def test_another_loss_of_a_softmax_does_not():
    Z, Y = Tensor(rng.normal(size=(4, 3)), requires_grad=True), Tensor(np.eye(3)[[0, 2, 1, 0]])
    assert "(P − Y) / 4" not in str(tn.explain(-(Y * Z.softmax().log() ** 2).sum() / 4)[Z])


FUNCTIONS = {"ln": np.log, "σ": tn.sigmoid, "Φ": tn.normal_cdf, "not": operator.not_}
FUNCTIONS |= {"||": abs, "[]": float, "⌊⌋": math.floor, "and": min, "or": max, "=": operator.eq}
FUNCTIONS |= {"<": operator.lt, ">": operator.gt, "≤": operator.le, "≥": operator.ge}
FUNCTIONS |= {"≠": operator.ne, "root": math.sqrt, "negate": operator.neg, "power": pow}
FUNCTIONS |= {"divide": operator.truediv, "add": lambda *xs: sum(xs)}
FUNCTIONS |= {"multiply": lambda *xs: math.prod(xs)}


def evaluate(term):
    if term.head in ("number", "value"):
        return term.value
    if term.head == "word":
        return {"2π": 2 * math.pi, "π": math.pi, "…": math.nan}[term.label]
    name = term.label or term.head
    return (FUNCTIONS.get(name) or getattr(np, name))(*map(evaluate, term.args))


def test_every_op_is_explained_and_its_worked_element_adds_up():
    worked = 0
    for sample in SAMPLES:
        out = sample.function(*sample.tensors())
        loss = (out * rng.normal(size=out.shape)).sum()
        assert "Backward pass" in str(tn.explain(loss))
        formulas = Formulas(snapshot([loss], gradients=True))
        for entry in formulas.snapshot.entries:
            if entry.role == "parameter" and entry.grad is not None:
                sides = work_through(formulas, entry)
                if sides and not math.isnan(found := evaluate(sides[-2])):
                    assert found == pytest.approx(sides[-1].value, abs=1e-12), sample.name
                    worked += 1
    assert worked > 300


def test_nothing_is_changed():
    model = nn.Sequential(nn.Linear(3, 4), nn.Dropout(0.5), nn.Linear(4, 2))
    loss = nn.cross_entropy(model(rng.random((5, 3))), [0, 1, 0, 1, 1])
    state = generator().bit_generator.state
    explanation = tn.explain(loss)
    for use in (str, type(explanation).to_python, type(explanation).to_html):
        use(explanation)
    explanation.why(model[0].weight)
    explanation[0].gradient[...] = 7
    assert explanation[0].gradient.max() < 1
    assert generator().bit_generator.state == state
    assert model.training
    assert all(parameter.grad is None for parameter in model.parameters())


def test_it_is_the_same_before_backward_after_it_and_after_training_goes_on(net):
    explanation = tn.explain(net.L)
    before = str(tn.explain(net.L))
    net.L.backward()
    optim.SGD([net.W, net.b, net.V], lr=1).step()
    assert str(tn.explain(net.L)) == before
    (net.W.sum() + net.V.sum()).backward()  # releases the old graph
    assert str(explanation) == before


def test_an_output_that_is_not_a_scalar():
    x = Tensor([1.0, 2.0], requires_grad=True)
    y = x**2
    assert "y is not a scalar, so take L = Σ y" in str(tn.explain(y))
    y.backward([1.0, 10.0])
    assert tn.explain(y)[x].gradient.tolist() == [2, 40]


def test_a_lone_tensor_and_a_loss_with_no_gradient():
    assert len(tn.explain(Tensor(1.0, requires_grad=True))) == 0
    for loss in (Tensor(1.0), Tensor([1, 2]).sum(), Tensor([1.0]) > 0):
        explanation = tn.explain(loss)
        assert "no input has requires_grad=True" in str(explanation)
        assert "nothing to go back through" in explanation.to_html()


def test_what_is_not_a_tensor_is_refused():
    with pytest.raises(TypeError, match="not float"):
        tn.explain(1.5)


def test_a_long_loop_stays_short():
    w, h = Tensor(0.9, requires_grad=True), Tensor(0.5)
    for _ in range(3333):
        h = tn.tanh(w * h + 0.1)
    explanation = tn.explain(h)
    text = str(explanation)
    assert len(text.splitlines()) < 100
    assert "w is used 3,333 times" in text
    assert "steps left out" in text
    assert len(explanation) == 3 * 3333  # each op but the last, and w
    assert "tanh" in str(explanation["h_1700"]) + str(explanation[5000]) + str(explanation[5001])
    assert len(explanation.to_html()) < 200_000


def test_large_tensors_are_summed_up():
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
    text = str(tn.explain(nn.cross_entropy(model(rng.normal(size=(8, 1, 28, 28))), np.arange(8))))
    assert len(text.splitlines()) < 150
    assert max(map(len, text.splitlines())) <= 110
    assert "8×4×26×26" in text


def test_attention():
    Q, K, V = (Tensor(rng.normal(size=(2, 4, 3)), True, name) for name in "QKV")
    S = Q @ K.mT / np.sqrt(3)
    A = S.softmax()
    out = A @ V
    text = str(tn.explain(out.sum()))
    assert "Q · Kᵀ / √3" in text
    assert "∂L/∂V = Aᵀ · ∂L/∂out" in text
    assert "∂L/∂S = A ⊙ (∂L/∂A − Σ over axis 2 of (∂L/∂A ⊙ A))" in text


def test_a_sum_over_copies_is_not_written_as_the_sum_of_one():
    x, s, r = Tensor([1.0, 2.0, 3.0]), Tensor(2.0, True), Tensor(5.0)
    L = ((x + s) * r).sum()
    assert "Σ r" not in str(tn.explain(L))  # it is 3r
    L = (x * s).sum()
    assert tn.explain(L)[s].formula == "∂L/∂s = Σ x"


def test_what_is_spread_along_rows_is_written_as_a_column():
    A = Tensor(rng.normal(size=(3, 3)), requires_grad=True)
    m = A.max(axis=1)
    assert tn.explain(m @ m)[A].formula == "∂L/∂A = (∂L/∂m)[:, None] ⊙ [A = m[:, None]]"
    assert " / " not in str(tn.explain(m @ m)[A])  # no tie to share, in the worked element either
    m = A.max(axis=0)
    assert tn.explain(m @ m)[A].formula == "∂L/∂A = ∂L/∂m ⊙ [A = m]"


def test_one_matrix_for_a_batch_sums_over_the_batch():
    X, W = Tensor(rng.normal(size=(2, 5, 3))), Tensor(rng.normal(size=(3, 4)), True)
    Y = X @ W
    step = tn.explain((Y**2).sum())[W]
    assert step.formula == "∂L/∂W = Σ over axis 0 of (Xᵀ · ∂L/∂Y)"
    assert "(2×3×5) · (2×5×4)" in str(step)
    np.testing.assert_allclose(step.gradient, (X.data.mT @ (2 * Y.data)).sum(0))


def test_a_layers_place_is_a_subscript():
    model = nn.Sequential(nn.Linear(3, 4), nn.Sequential(nn.Linear(4, 2)))
    explanation = tn.explain(model(rng.random((5, 3))).sum())
    assert explanation["0.weight"].formula.startswith("∂L/∂weight₀ = ")
    assert explanation["1.0.bias"].formula.startswith("∂L/∂bias₁,₀ = ")
    assert r"\mathit{bias}_{1,0}" in explanation.to_latex()
    assert "'0.weight': dweight_0" in explanation.to_python()
