import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn
from tinygrad_nn.graph.snapshot import snapshot


def names(*outputs):
    graph = snapshot(outputs, gradients=False)
    return [entry.name for entry in graph.entries if entry.role != "number"]


def test_a_function_that_has_returned():
    def forward(X, T):
        W, b = Tensor(np.ones((2, 2)), True), Tensor(np.ones(2), True)
        Z = X @ W + b
        error = Z.tanh() - T
        return (error**2).sum()

    found = names(forward(np.ones((3, 2)), np.ones((3, 2))))
    assert found == ["W", "b", "X", "t_1", "Z", "t_2", "T", "error", "t_3", "L"]


def test_tuple_assignment_of_many():
    def forward():
        a, b, c, d = Tensor(1.0), Tensor(2.0), Tensor(3.0), Tensor(4.0)
        e, f = a * b, c * d
        e, f = f, e
        return e + f

    assert names(forward()) == [*"abcdef", "L"]


def test_a_loop_numbers_its_passes_from_the_initial_state():
    h = Tensor(np.zeros(2))
    for x in np.ones((2, 2)):
        h = x + h
    assert names(h) == ["h_0", "x_1", "h_1", "x_2", "h_2"]


def test_a_conditional_operand_is_not_guessed():
    def forward(first, second, pick):
        return (first if pick else second) * Tensor(1.0, True)

    assert "second" not in names(forward(np.ones(2), np.ones(2), True))


def test_an_array_is_one_entry_until_it_changes():
    w, data = Tensor(1.0, True), np.ones(2)
    twice = w * data + data
    assert names(twice) == ["w", "data", "t_1", "twice"]
    data += 1
    assert [name for name in names(twice * data) if "data" in name] == ["data_1", "data_2"]


def test_tensors_from_one_helper_take_the_callers_names():
    def parameter():
        made = Tensor(1.0, True)
        return made  # noqa: RET504

    first, second = parameter(), parameter()
    held = {"gain": parameter()}
    listed = [Tensor(1.0, True), Tensor(2.0, True)]
    total = np.stack([first, second, held["gain"], *listed])
    assert names(total) == ["first", "second", "gain", "listed[0]", "listed[1]", "total"]


def test_modules_give_paths_and_the_result_takes_the_variable():
    model, X = nn.MLP([2, 2, 2]), np.ones(2)
    logits = model(X)
    expected = ["0.weight", "0.bias", "2.weight", "2.bias", "X", "t_1", "t_2", "logits"]
    assert names(logits) == expected


def test_a_module_in_a_loop_names_each_result():
    def run(layer):
        h = Tensor(np.ones(2))
        for _ in range(3):
            h = layer(h)
        return h

    found = names(run(nn.MLP([2, 2, 2])))
    assert [name for name in found if name[0] == "h"] == ["h_0", "h_1", "h_2", "h_3"]


def test_two_models_are_told_apart():
    encoder, decoder = nn.Linear(2, 1), nn.Linear(1, 2)
    found = names(decoder(encoder(np.ones(2))))
    assert found[:4] == ["encoder.weight", "encoder.bias", "decoder.weight", "decoder.bias"]


def test_cells_of_a_notebook_have_no_source():
    namespace = {"tn": tn, "names": names}
    for cell in ("w = tn.Tensor(2.0, True)", "y = w * w; _ = y", "found = names(y.exp())"):
        exec(cell, namespace)
    assert namespace["found"] == ["w", "y", "L"]


def test_made_up_names_never_take_the_users():
    t, t_1, L = Tensor([1.0], True), Tensor([2.0]), Tensor([3.0])
    found = names(((t + t_1) * L + np.ones(1)).sum())
    assert found[:3] == ["t", "t_1", "L"]
    assert len(set(found)) == len(found)


def test_an_explicit_name_comes_first():
    variable = Tensor(1.0, True, name="θ")
    assert names((variable * 2).named("double")) == ["θ", "double"]
