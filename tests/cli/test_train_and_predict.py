"""From a table to a model, a report and predictions, through the command line."""

import csv
import io
import re
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import tinygrad_nn as tn
from tinygrad_nn.cli.app import main
from tinygrad_nn.training.tables.columns import Reader
from tinygrad_nn.training.tables.files import read_table
from tinygrad_nn.training.tables.learning import learn
from tinygrad_nn.training.tables.problem import pose

# Made up.
FRUIT = """colour,size,shape,fruit
red,7.5,round,apple
yellow,18,long,banana
green,7,round,apple
yellow,20.5,long,banana
orange,8,round,orange
"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds fruit.csv. Give its output, or raise its message."""
    monkeypatch.chdir(tmp_path)
    Path("fruit.csv").write_text(FRUIT)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tinygrad-nn", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        if stop.value.code:
            raise stop.value
        return capsys.readouterr()

    return run


def rows_of(output):
    return list(csv.reader(io.StringIO(output.out)))


def write(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return Path(path)


def test_five_fruits(cli):
    said = cli("train", "fruit.csv", "--target", "Fruit").out
    assert "classification into 3 classes" in said
    assert re.search(r"accuracy +\d+\.0% +40\.0%", said)
    page = Path("fruit-model/report.html").read_text("utf-8")
    assert all(part in page for part in ["Confusion matrix", "Loss curve", "colour = red", "∂"])

    header, *rows = rows_of(cli("predict", "fruit-model/model.safetensors", "fruit.csv"))
    assert header == ["fruit", "P(apple)", "P(banana)", "P(orange)"]
    assert [row[0] for row in rows] == ["apple", "banana", "apple", "banana", "orange"]
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float).sum(1), 1, atol=1e-5)

    Path("new.csv").write_text("id;SHAPE ;Size;colour\na;Long;20,5;yellow\nb;round;;blue\n")
    output = cli("predict", "fruit-model", "new.csv", "--keep", "id")
    assert rows_of(output)[1] == ["a", *rows[3]]
    assert "row 3, column 'colour': training never saw 'blue'" in output.err
    assert "row 3, column 'size': no number" in output.err

    Path("new.csv").write_text("shape,colour\nlong,yellow\n")
    with pytest.raises(SystemExit, match="there is no column 'size'"):
        cli("predict", "fruit-model", "new.csv")


def test_an_earlier_model_is_kept_and_a_seed_repeats(cli):
    command = "train", "fruit.csv", "--target", "fruit", "--out", "a/b"
    cli(*command)
    first = Path("a/b/model.safetensors").read_bytes()
    with pytest.raises(SystemExit, match="Add --overwrite"):
        cli(*command, "--seed", "1")
    assert Path("a/b/model.safetensors").read_bytes() == first
    Path("a/b/model.safetensors").write_bytes(b"older")
    cli(*command, "--overwrite")
    assert Path("a/b/model.safetensors").read_bytes() == first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent.csv --target fruit", "No such file"),
        ("train fruit.csv --target fruit --hidden 8,0", "--hidden takes 0, or"),
        ("train fruit.csv --target fruit --hidden 99999999", "limit of 10,000,000 weights"),
        ("train fruit.csv --target fruit --task regression", "row 2, column 'fruit'"),
        ("train fruit.csv --target fruit --out fruit.csv", "needs a folder"),
        ("predict fruit.csv fruit.csv", "not a safetensors file"),
        ("predict other.safetensors fruit.csv", "not written by `tinygrad-nn train`"),
    ],
)
def test_mistakes(arguments, message, cli):
    tn.save({"w": 1.0}, "other.safetensors")
    with pytest.raises(SystemExit, match=message):
        cli(*arguments.split())
    assert not Path("fruit-model").exists()


def test_users_text_stays_text(cli):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "a;=b", "<script>x</script>", "$style\x1b[2J"]
    write("odd.csv", [["<img src=x>", "=t"], *([labels[i % 6]] * 2 for i in range(24))])
    assert "\x1b" not in cli("train", "odd.csv", "--target", "=t").out
    output = cli("predict", "odd-model", "odd.csv", "--keep", "<img src=x>")
    assert [row[1] for row in rows_of(output)[:5]] == [
        "'=t",
        "'=1+1",
        "'@SUM(A1)",
        "'-2+3",
        "a;'=b",
    ]
    assert not re.search(r'(^|[,;])"?[-=+@]', output.out, re.MULTILINE)

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(Path("odd-model/report.html").read_text("utf-8"))
    assert "img" not in tags
    assert "<script>x</script>" in texts
    assert "x" not in texts


def learned(path, hidden):
    tn.seed(0)
    problem = pose(Reader(read_table(path, ["y"])), "y")
    return problem, learn(problem, hidden, progress=False)


@pytest.mark.parametrize(("count", "correlation"), [(12, 0), (100, 0.999), (1000, 0.9)])
def test_no_hidden_layer_is_least_squares(count, correlation, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count) * [1, 1e4]
    y = 1e6 + X @ [30, -2e-3] + rng.normal(size=count)
    path = write(tmp_path / "t.csv", [["a", "b", "y"], *np.column_stack([X, y]).tolist()])
    problem, outcome = learned(path, [])
    rows, design = outcome.training_rows, np.column_stack([X, np.ones(count)])
    expected = design @ np.linalg.lstsq(design[rows], y[rows])[0]
    found = outcome.model.predict(problem.values, problem.rows)
    np.testing.assert_allclose(found, expected, atol=1e-6 * y.std(), rtol=0)
    # The scale comes from the training rows alone.
    assert outcome.model.features[1].mean == pytest.approx(X[rows, 1].mean())
    assert outcome.model.features[1].spread == pytest.approx(X[rows, 1].std())


def test_no_hidden_layer_is_logistic_regression(tmp_path):
    X, y = load_iris(return_X_y=True)
    path = write(tmp_path / "t.csv", [[*"abcdy"], *np.column_stack([X, y]).tolist()])
    problem, outcome = learned(path, [])
    rows = outcome.training_rows
    assert np.bincount(y[rows]).tolist() == [40, 40, 40]
    # Weight decay reaches the bias too, so give scikit-learn the bias as one more weight.
    scaled = np.column_stack([(X - X[rows].mean(0)) / X[rows].std(0), np.ones(150)])
    peer = LogisticRegression(tol=1e-8, fit_intercept=False).fit(scaled[rows], y[rows])
    expected = peer.predict_proba(scaled)
    found = outcome.model.predict(problem.values, problem.rows)
    np.testing.assert_allclose(found, expected, atol=0.001)
    held_out = np.setdiff1d(problem.rows, rows)
    assert outcome.scores() == [("accuracy", (found.argmax(1) == y)[held_out].mean(), 1 / 3)]


def test_a_hidden_layer_learns_what_a_line_cannot(tmp_path):
    X = np.random.default_rng(0).normal(size=(700, 2))
    rows = [[a, b, "in" if a * b > 0 else "out"] for a, b in X.tolist()]
    path = write(tmp_path / "t.csv", [["a", "b", "y"], *rows])
    line, network = (learned(path, hidden)[1].scores()[0].network for hidden in ([], [16]))
    assert line < 0.7 < 0.95 < network
