import re

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor


def test_right_answers_pass_also_when_rounded_by_hand(net):
    explanation = tn.explain(net.L)
    assert explanation.check(**net.by_hand)
    assert explanation.check(**{name: x.round(4).tolist() for name, x in net.by_hand.items()})
    assert explanation.check(W=Tensor(net.by_hand["W"], dtype=np.float32))


@pytest.mark.parametrize(
    ("name", "mistake", "cause"),
    [
        ("W", lambda right: -right["W"], "sign"),
        ("W", lambda right: -right["W"].round(4), "sign"),
        ("W", lambda right: right["W"].T, "transpose"),
        ("Y", lambda right: right["Y"] * 5, "scale"),
        ("b", lambda right: right["Z"], "missing_sum"),
        ("Z", lambda right: right["Z"] / right["H"], "missing_upstream"),
        ("W", lambda right: np.zeros((3, 4)), "zero"),
        ("W", lambda right: right["W"] * 1.001, "scale"),
        ("W", lambda right: right["W"] * np.nan, "non_finite"),
    ],
)
def test_a_mistake_is_named(net, name, mistake, cause):
    grade = tn.explain(net.L).check(**net.by_hand | {name: mistake(net.by_hand)})
    assert not grade
    assert (grade.first_wrong.name, grade.first_wrong.cause) == (name, cause)
    assert [mark.name for mark in grade.marks if not mark.correct] == [name]
    assert f"The first wrong step is {grade.first_wrong.step}, ∂L/∂{name}" in str(grade)


def test_a_mistake_that_is_only_carried_on_is_told_apart(net):
    dZ = net.by_hand["H"] * net.H.numpy()  # (1 − H) is forgotten
    grade = tn.explain(net.L).check(W=net.X.data.T @ dZ, Z=dZ, H=net.by_hand["H"])
    assert grade.first_wrong.name == "Z"
    assert [mark.cause for mark in grade.marks][::2] == [None, "follows"]


def test_rounding_is_no_excuse_where_the_answer_is_exact():
    x = Tensor(50.5, requires_grad=True)
    assert tn.explain(x**2).check(x=101)
    assert not tn.explain(x**2).check(x=100)
    assert not tn.explain(x * 10.2).check(x=10.1)


def test_bad_answers_are_refused(net):
    explanation = tn.explain(net.L)
    with pytest.raises(TypeError, match="by name"):
        explanation.check()
    with pytest.raises(ValueError, match="'dW' is not in this graph"):
        explanation.check(dW=0)
    with pytest.raises(ValueError, match="requires_grad"):
        explanation.check(X=0)
    with pytest.raises(TypeError, match="given for W"):
        explanation.check(W=None)


def test_the_worksheet_gives_nothing_away_and_its_key_does(net, tmp_path):
    sheet = tn.explain(net.L).worksheet()
    number = f"{np.abs(net.by_hand['V']).max():.4f}"
    for write in (str, type(sheet).to_markdown, type(sheet).to_latex, type(sheet).to_html):
        assert number not in write(sheet)
        assert number in write(sheet.answer_key)
    assert "Y = H · V" in str(sheet)
    assert "Hᵀ" not in str(sheet) + sheet.diagram.svg()
    assert "Hᵀ" in sheet.answer_key.diagram.svg()
    assert sheet.save(tmp_path / "sheet.png").read_bytes().startswith(b"\x89PNG")


def test_slides_fill_in_within_one_layout(net, tmp_path):
    slides = [x.read_text(encoding="utf-8") for x in tn.explain(net.L).save_steps(tmp_path, "svg")]
    assert len(slides) == 1 + 5 + 1 + 7
    assert len({re.search('viewBox="[^"]*"', slide)[0] for slide in slides}) == 1
    texts = [slide.count("<text") for slide in slides]
    assert texts == sorted(texts)
    assert ["Xᵀ" in slide for slide in slides[-2:]] == [False, True]


def test_routes_add_up_to_the_gradient():
    x = Tensor(3.0, requires_grad=True)
    a = x**2
    b = a * x
    f = b + a
    paths = tn.explain(f).paths(x)
    found = {"".join(route.names): route.contribution for route in paths}
    assert found == {"fax": 6, "fbx": 9, "fbax": 18}
    assert "∂f/∂b · ∂b/∂a · ∂a/∂x = 1 × 3 × 6 = 18" in str(paths)


def test_routes_of_tensors(net):
    paths = tn.explain(net.L + (net.W**2).sum()).paths("W")
    np.testing.assert_allclose(paths[0].contribution, 2 * net.W.data)
    np.testing.assert_allclose(paths[1].contribution, net.by_hand["W"])


def test_routes_are_bounded():
    h = x = Tensor(1.0, requires_grad=True)
    for _ in range(2000):
        h = h * 0.999 + h * 0.001
    paths = tn.explain(h).paths(x, limit=3)
    assert (len(paths), paths.count) == (3, 2**2000)
    assert paths.rest + sum(route.contribution for route in paths) == pytest.approx(1)
    assert len(str(paths)) < 1000
    with pytest.raises(ValueError, match="limit"):
        tn.explain(h).paths(x, limit=10**9)


@pytest.mark.parametrize("seed", range(10))
def test_zero_is_right_where_terms_cancel_up_to_rounding(seed):
    Z, shift = Tensor(np.random.default_rng(seed).normal(size=(5, 4)), True), Tensor(0.3, True)
    explanation = tn.explain(tn.nn.cross_entropy(Z + shift, [0, 1, 2, 3, 0]))
    assert explanation.check(shift=0)
    assert explanation.check(shift=3e-17)
    assert not explanation.check(shift=1e-9)
    assert tn.explain(1.3 * Z.softmax().sum()).check(Z=np.zeros((5, 4)))


def test_a_tiny_gradient_is_still_graded():
    x = Tensor(1.0, requires_grad=True)
    assert tn.explain(x * 1e-20).check(x=1e-20)
    assert not tn.explain(x * 1e-20).check(x=-1e-20)


def test_an_answer_may_be_rounded_to_significant_figures():
    x = Tensor([1.0, 1.0], requires_grad=True)
    explanation = tn.explain(x @ [123.456, 0.0123456])
    assert explanation.check(x=[123.5, 0.01235])
    assert explanation.check(x=[123, 0.0123])
    assert not explanation.check(x=[123.5, -0.01235])
    assert not explanation.check(x=[124, 0.0123])
