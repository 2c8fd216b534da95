import struct
import subprocess
import sys
import warnings
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.ops.samples import SAMPLES
from tests.viz.svg import SVG, box, cards, groups, numbers, overlap, parsed, size, texts, words
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.graph.snapshot import snapshot
from tinygrad_nn.viz import tensor_html
from tinygrad_nn.viz.drawing import Drawing
from tinygrad_nn.viz.themes import THEMES


def two_layer(backward=True):
    rng = np.random.default_rng(0)
    X, T = Tensor(rng.random((5, 3))), Tensor(rng.random((5, 1)))
    W = Tensor(rng.normal(size=(3, 4)), requires_grad=True)
    V = Tensor(rng.normal(size=(4, 1)), requires_grad=True)
    Z = X @ W
    H = Z.sigmoid()
    Y = H @ V
    L = nn.squared_error(Y, T)
    if backward:
        L.backward()
    return SimpleNamespace(X=X, T=T, W=W, V=V, L=L)


def test_cards_show_the_closed_form_values_and_gradients():
    net = two_layer()
    X, T, W, V = (x.numpy() for x in (net.X, net.T, net.W, net.V))
    H = 1 / (1 + np.exp(-X @ W))
    dW = X.T @ ((H @ V - T) / 5 @ V.T * H * (1 - H))
    found = cards(tn.draw(net.L))
    assert set(found) == set("XWZHVYTL")
    assert numbers(found["H"], "value") == pytest.approx(H.ravel(), abs=0.005)
    assert numbers(found["W"], "gradient") == pytest.approx(dW.ravel(), abs=0.0005)
    assert texts(found["Z"])[:3] == ["Z = X · W", "matmul", "5×4"]
    assert "∂L/∂W = Xᵀ · ∂L/∂Z" in texts(found["W"])
    assert [texts(found[name])[1] for name in "XW"] == ["data", "parameter"]


@pytest.mark.parametrize("as_module", [False, True])
def test_two_layer_network_fits_a_slide(as_module, tmp_path):
    net = two_layer()
    loss = nn.squared_error(nn.TwoLayerNet(3, 4)(net.X), net.T) if as_module else net.L
    loss.backward()
    diagram = tn.draw(loss)
    pixels = struct.unpack(">II", diagram.save(tmp_path / "graph.png").read_bytes()[16:24])
    assert np.all(np.array(size(diagram)) <= pixels)
    assert np.all(np.array(pixels) <= (1920, 1080))
    assert min(float(t.get("font-size")) for t in parsed(diagram).iter(f"{SVG}text")) >= 14
    assert not any(overlap(*pair) for pair in combinations(map(box, cards(diagram).values()), 2))


def test_same_graph_gives_same_dot():
    assert tn.draw(two_layer().L).source == tn.draw(two_layer().L).source


def test_drawing_works_before_backward_and_after_a_step_and_changes_nothing():
    net = two_layer(backward=False)
    assert "∂" not in words(tn.draw(net.L))
    assert "∂L/∂W" in words(tn.draw(net.L, detail="gradients"))
    assert net.W.grad is None
    net.L.backward()
    before = tn.draw(net.L, highlight=net.W).source
    optim.SGD([net.W, net.V], lr=1).step()
    assert tn.draw(net.L, highlight=net.W).source == before


@pytest.mark.parametrize(
    ("detail", "values", "gradients", "has_formulas", "backward_edges"),
    [
        ("shapes", 0, 0, False, 0),
        ("values", 8, 0, False, 0),
        ("gradients", 8, 5, False, 0),
        ("formulas", 8, 5, True, 0),
        ("backward", 8, 5, True, 5),
    ],
)
def test_levels_of_detail(detail, values, gradients, has_formulas, backward_edges):
    diagram = tn.draw(two_layer().L, detail=detail)
    root = parsed(diagram)
    assert (len(groups(root, "value")), len(groups(root, "gradient"))) == (values, gradients)
    assert ("Xᵀ" in words(diagram)) == has_formulas
    assert len(groups(root, "edge")) == 7 + backward_edges


@pytest.mark.parametrize(("direction", "axis", "sign"), [("LR", 0, 1), ("RL", 0, -1), ("TB", 1, 1)])
def test_direction(direction, axis, sign):
    found = cards(tn.draw(two_layer().L, direction=direction))
    places = [sign * box(found[name])[axis] for name in "ZHYL"]
    assert places == sorted(places)


def test_plain_style_has_a_node_for_each_op():
    found = cards(tn.draw(two_layer().L, style="plain"))
    assert set(found) == {*"XWVT", "matmul", "sigmoid", "squared_error"}


def test_probabilities_show_matmul_exp_and_sum():
    P = nn.LogisticRegression(3, 3).probabilities(np.ones((150, 3)))
    assert {"matmul", "exp", "sum"} <= set(texts(parsed(tn.draw(P))))


def test_highlight_lights_the_paths_from_one_leaf():
    diagram = tn.draw(two_layer().L, highlight="V")
    assert {n for n, card in cards(diagram).items() if "lit" in card.get("class")} == set("VYL")
    assert len(groups(parsed(diagram), "lit")) == 3 + 2


def test_several_outputs_and_the_graph_of_a_gradient():
    x = Tensor(0.5, requires_grad=True)
    y = x**3
    slope = tn.gradients(y, [x], create_graph=True)[0]
    found = cards(tn.draw(slope, y, detail="gradients"))
    assert (numbers(found["y"], "value"), numbers(found["slope"], "value")) == ([0.125], [0.75])
    assert numbers(found["x"], "gradient") == [3]


def test_large_tensors_are_summarised():
    big = Tensor(np.arange(1e6).reshape(100, 100, 100) / 1e4 - 10, requires_grad=True)
    assert texts(cards(tn.draw(big))["big"])[3:] == ["min", "mean", "max", "−10", "40", "90"]


def test_an_edited_leaf_shows_its_present_value():
    w = Tensor([1.0, 2.0], requires_grad=True)
    w.data[0] = 5
    assert numbers(cards(tn.draw(w))["w"], "value") == [5, 2]


def test_a_dropped_history_is_mentioned():
    with tn.no_grad():
        out = Tensor(np.ones((500, 500))).exp()
    assert "history was not kept" in words(tn.draw(out))


def alerted(loss):
    with warnings.catch_warnings(action="ignore"):
        loss.backward()
    found = cards(tn.draw(loss))
    return {name: "".join(texts(a)) for name, card in found.items() for a in groups(card, "alert")}


def test_only_the_origin_of_a_nan_stands_out():
    x = Tensor([1.0, -2.0], requires_grad=True)
    logs = x.log()
    assert alerted((logs * 2).sum()).keys() == {"logs"}
    root = (x - 1).abs().sqrt()  # finite, but its slope at 0 is not
    assert "derivative of sqrt" in alerted(root.sum())["root"]
    assert alerted(np.where(x > 0, logs, 0).sum()) == {}
    scaled = x * float("nan")
    assert alerted(scaled.sum()).keys() == {"scaled"}


def test_a_suspicious_broadcast_stands_out():
    y, t = Tensor(np.ones((3, 1)), requires_grad=True), np.ones(3)
    with warnings.catch_warnings(action="ignore"):
        error = y - t
    assert "y 3×1 and t (3,)" in alerted(error.sum())["error"]


def test_blanking_and_lighting_move_nothing():
    graph = snapshot([two_layer().L], gradients=True)
    drawing, every = Drawing(graph), range(len(graph.entries))
    full = drawing.diagram()
    blank = drawing.diagram("dark", blank_values=every, blank_gradients=every, lit=every)
    for a, b in zip(cards(full).values(), cards(blank).values(), strict=True):
        assert box(a) == box(b)
    assert "Xᵀ" not in blank.svg()
    assert not any(texts(part) for part in groups(parsed(blank), "gradient"))
    assert " id=" not in full.svg()


VISIBLE = st.characters(
    exclude_categories=["Cc", "Cs", "Cn", "Co", "Zl", "Zp"], exclude_characters="\xa0"
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text(VISIBLE | st.sampled_from("\\<>&\"'{}|[]:;#N "), min_size=1, max_size=30))
@example("enc:w")
@example("<lambda>")
@example("a&b &amp; &#65;")
@example('"q"')
@example("{x|y}")
@example("end\\")
@example("\\N\\G\\n\\l")
@example("权重")
@example("]]><!-- a -->")
@example('id="a_b" &#45;')
@example("a long name, " * 12)
def test_names_appear_as_typed(name):
    x = Tensor([[1.0]], requires_grad=True, name=name)
    loss = x.sum()
    loss.backward()
    model = nn.Neuron(1)
    for diagram in (
        tn.draw(loss),
        tn.draw(loss, style="plain"),
        tn.draw_network(model, features=[name]),
        tn.draw_matrices(x, x),
    ):
        assert name in words(diagram)


@pytest.mark.parametrize("name", ["", " ", "a\0\x1b\ud800b", "x" * 50_000], ids=range(4))
def test_unshowable_names_do_not_break_the_picture(name):
    loss = Tensor(2.0, requires_grad=True, name=name) * 3
    loss.backward()
    diagram = tn.draw(loss)
    assert len(groups(parsed(diagram), "value")) == 2
    assert size(diagram)[0] < 1920


def test_formats_by_suffix_with_nothing_on_stderr(tmp_path):
    script = (
        "import sys, tinygrad_nn as tn\n"
        "d = tn.draw(tn.Tensor([1.0], True, name='权重').exp())\n"
        "for suffix in 'svg', 'PNG', 'pdf', 'dot': d.save('new/graph.' + suffix)\n"
        "assert 'matplotlib' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    starts = {"svg": b"<svg", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}
    for suffix, start in starts.items():
        assert (tmp_path / f"new/graph.{suffix}").read_bytes().startswith(start)


def test_a_missing_renderer_says_what_to_do_and_spares_the_file(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    (path := tmp_path / "graph.svg").write_text("earlier")
    diagram = tn.draw(two_layer().L)
    with pytest.raises(RuntimeError, match="pip install pygraphviz"):
        diagram.save(path)
    assert path.read_text() == "earlier"
    assert diagram.save(tmp_path / "graph.dot").read_text("utf-8") == diagram.source


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda L: tn.draw(np.ones(3)), TypeError, "expects a Tensor.*ndarray"),
        (lambda L: tn.draw(nn.Neuron(2)), TypeError, "draw_network"),
        (lambda L: tn.draw(L, "graph.svg"), TypeError, "save"),
        (lambda L: tn.draw([]), ValueError, "at least one"),
        (lambda L: tn.draw(L).save("graph.jpg"), ValueError, r"\.svg, \.png"),
        (lambda L: tn.draw(L, theme="blue"), ValueError, "'light', 'dark'"),
        (lambda L: tn.draw(L, detail="all"), ValueError, "'shapes'"),
        (lambda L: tn.draw(L, depth=-1), ValueError, "depth"),
        (lambda L: tn.draw(L, highlight="U"), ValueError, "'U' is not in this graph.*W, V"),
    ],
)
def test_wrong_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(two_layer().L)


def contrast(*colours):
    """The ratio that WCAG 2 defines. It asks for 4.5 for text."""
    channels = np.array([list(bytes.fromhex(colour[1:])) for colour in colours]) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    dark, light = sorted(linear @ [0.2126, 0.7152, 0.0722])
    return (light + 0.05) / (dark + 0.05)


@pytest.mark.parametrize("theme", THEMES.values(), ids=THEMES)
def test_text_has_contrast(theme):
    pairs = [(theme.ink, shade) for shade in (theme.card, theme.value, theme.gradient)]
    pairs += [(theme.header_ink, role) for role in (theme.data, theme.parameter, theme.result)]
    pairs += [(theme.gradient_ink, theme.gradient_band), (theme.muted, theme.card)]
    pairs += [(theme.positive, theme.page), (theme.negative, theme.page), ("#ffffff", theme.alarm)]
    assert min(contrast(*pair) for pair in pairs) >= 4.5


def test_notebook_display():
    net = two_layer()
    assert tn.draw(net.L)._repr_svg_().startswith("<svg")
    html = tensor_html(net.W.named("<b>&"))
    assert "&lt;b&gt;&amp;" in html
    assert html.count("<td") == 2 * 12
    assert f"{abs(net.W.grad[0, 0]):.4f}" in html
    assert "of all 1,000,000 elements" in tensor_html(Tensor(np.ones((100, 100, 100))))
    assert "empty" in tensor_html(Tensor(np.ones((0, 3))))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_every_op_can_be_drawn(sample):
    out = sample.function(*sample.tensors())
    graph = snapshot([out], gradients=False)
    found = groups(parsed(tn.draw(out, detail="backward", fold=False)), "node")
    assert len(found) == sum(entry.role != "number" for entry in graph.entries)
    assert all(groups(card, "value") for card in found)
