"""The demo, run as a user runs it."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree


def run(*arguments, **options):
    command = [sys.executable, "-m", "tinygrad_nn", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_the_demo_checks_trains_and_draws(tmp_path):
    out = tmp_path / "my 图片"
    done = run("demo", "--out", out, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    accuracies = re.findall(r"held-out accuracy ([\d.]+)%", done.stdout)
    assert len(accuracies) == 2
    assert min(map(float, accuracies)) >= 95
    listed = re.findall(r"^\S+\.(?:svg|html)", done.stdout, re.MULTILINE)
    assert sorted(listed) == sorted(path.name for path in out.iterdir())
    texts = {
        path.name: " ".join(ElementTree.parse(path).getroot().itertext())
        for path in out.glob("*.svg")
    }
    assert {"matmul", "sigmoid", "exp", "sum"} <= set(texts["four-ops-graph.svg"].split())
    assert "∂L/∂W" in texts["two-layer-graph.svg"]


def test_a_mistake_gets_a_message_and_no_traceback(tmp_path):
    (tmp_path / "taken").touch()
    done = run("demo", "--out", tmp_path / "taken")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error: ")
    assert "taken" in done.stderr


def test_formulas_stay_readable_in_a_terminal_without_their_symbols():
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = run("explain", "sum(sigmoid(X @ W)**2)", "X=2x3", "W=3x2", env=ascii_only)
    assert "dL/dW = X^T . dL/dt1" in done.stdout
    assert "\\u" not in done.stdout
