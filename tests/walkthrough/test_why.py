import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn

rng = np.random.default_rng(0)


def without_recording(x):
    with tn.no_grad():
        return x * 2


def many_sigmoids(x):
    for _ in range(30):
        x = x.sigmoid()
    return x


def far_behind(x):
    for _ in range(400):
        x = x + 1
    return x.detach()


# Each takes Z = X · W, which is between 0 and 3. The line at fault is the one that has the text.
CASES = [
    ("detached", ".detach()", lambda Z: Z.detach()),
    ("detached", ".detach()", lambda Z: Z.detach() * (Z > 1)),
    ("detached", ".detach()", lambda Z: Z.repeat(20_000, 0).detach()),
    ("detached", "return x.detach()", far_behind),
    ("no_grad", "return x * 2", without_recording),
    ("no_derivative", "np.floor", lambda Z: np.floor(Z)),
    ("no_derivative", "astype(int)", lambda Z: Z.astype(int)),
    ("not_connected", "W = Tensor", lambda Z: Tensor(Z.numpy())),
    ("dead_relu", ".relu()", lambda Z: (Z - 5).relu()),
    ("dead_relu", "np.maximum", lambda Z: np.maximum(0, Z - 5)),
    ("dead_relu", ".relu()", lambda Z: (Z - [0, 5, 0, 0]).relu()),
    ("dead_relu", ".relu()", lambda Z: (Z - 5).relu().tanh()),
    ("saturated", ".sigmoid()", lambda Z: (Z + 10).sigmoid()),
    ("saturated", ".sigmoid()", lambda Z: (Z + 1000).sigmoid()),
    ("saturated", ".tanh()", lambda Z: (Z + 9 * np.eye(4)[2]).tanh()),
    ("saturated", ".softmax()", lambda Z: (Z + 50 * np.eye(4)[2]).softmax()),
    ("zero_factor", "np.zeros", lambda Z: Z @ np.zeros((4, 4))),
    ("not_selected", "clip", lambda Z: Z.clip(5, 6)),
    ("cancelled", "Z.mean", lambda Z: Z - Z.mean(0)),
    ("flat", "** 2", lambda Z: (Z - Z.detach()) ** 2),
    ("vanishing", "x.sigmoid()", many_sigmoids),
    ("non_finite", ".sqrt()", lambda Z: (Z - 5).sqrt()),
    ("non_finite", ".sqrt()", lambda Z: (Z * 0).sqrt()),
    ("non_finite", ".log()", lambda Z: (Z - 5).log()),
    ("none", None, lambda Z: Z.tanh()),
    ("none", None, lambda Z: Z.relu()),
]


@pytest.mark.parametrize("loss_has_gradient", [True, False])
@pytest.mark.parametrize(("cause", "text", "layer"), CASES)
def test_the_cause_and_its_line(cause, text, layer, loss_has_gradient):
    W = Tensor(rng.random((3, 4)), requires_grad=True)
    V = Tensor(rng.normal(size=4), requires_grad=loss_has_gradient)
    Z = rng.random((5, 3)) @ W
    loss = (layer(Z) @ V).mean()
    for wanted in (W, "W"):
        reason = tn.explain(loss).why(wanted)
        assert reason.cause == cause, reason
        assert text in reason.line.text if text else reason.line is None
        assert text is None or str(reason.line) in str(reason)


def test_a_tensor_that_never_asked_for_a_gradient(net):
    reason = tn.explain(net.L).why(net.X)
    assert reason.cause == "not_required"
    assert reason.line.text.startswith("X, T = ")


def test_a_copy_is_pointed_out():
    W = Tensor([1.0, 2.0], requires_grad=True)
    copy = Tensor(W.data, requires_grad=True)
    reason = tn.explain(copy.sum()).why(W)
    assert reason.cause == "not_connected"
    assert "copy has the same values" in reason.message


def test_a_dead_layer_starves_the_weights_on_both_sides():
    model = nn.MLP([3, 4, 2])
    model[0].bias.data[:] = -100
    explanation = tn.explain(nn.cross_entropy(model(rng.random((5, 3))), [0, 1, 0, 1, 1]))
    causes = [explanation.why(parameter).cause for parameter in model.parameters()]
    assert causes == ["dead_relu", "dead_relu", "dead_relu", "none"]


def test_a_mean_of_many_elements_is_not_a_fault():
    x = Tensor(rng.random(100_000), requires_grad=True)
    assert tn.explain(x.mean()).why(x).cause == "none"


def test_an_unknown_name_is_refused(net):
    with pytest.raises(ValueError, match="'nothing' is not in this graph"):
        tn.explain(net.L).why("nothing")


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (lambda x: (1 / (1 + (-(x + 50)).exp())).sum(), "saturated"),
        (lambda x: (1 / (1 + (-(x - 50)).exp())).sum(), "saturated"),
        (lambda x: (np.array([[1.0, 2.0], [-1.0, -2.0]]) @ x).sum(), "cancelled"),
        (lambda x: (0 / x).sum(), "zero_factor"),
        (lambda x: x.std(), "flat"),
    ],
)
def test_causes_in_code_written_by_hand(loss, cause):
    x = Tensor([2.0, 2.0], requires_grad=True)
    assert tn.explain(loss(x)).why(x).cause == cause
