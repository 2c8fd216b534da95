"""How a report is raised, printed, displayed and plotted, and the diagnosis by itself."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.check.diagnosis import diagnose

x = np.array([0.5, -1.0, 2.0])


def check(factor):
    return tn.check_backward(np.sin, lambda g, z: factor * g * np.cos(z), x, raise_on_failure=False)


@pytest.mark.parametrize(("forward", "verdict"), [(np.cos, "wrong"), (np.log, "inconclusive")])
def test_any_other_verdict_raises(forward, verdict):
    with pytest.raises(AssertionError) as caught:
        tn.check_backward(forward, lambda g, z: g, x)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, tn.GradientError)
    assert (error.report.verdict, bool(error.report)) == (verdict, False)
    assert str(error) == str(error.report)


def test_pytest_shows_the_report_and_none_of_our_frames(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import tinygrad_nn as tn\n"
        "def test_wrong(): tn.gradcheck(tn.Op('e', tn.exp, lambda g, y, x: -g * y), 1.0)\n"
        "def test_crash(): tn.check_backward(abs, lambda g, x: 1 / 0, 1.0)\n"
    )
    command = [sys.executable, "-m", "pytest", "-q"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    output = done.stdout
    assert "2 failed" in output
    assert "the sign is flipped" in output
    assert "tinygrad_nn/check" not in output.replace("\\", "/")


def test_names_stay_text():
    name = "<b>$a_$\x1b[2J"
    report = tn.gradcheck(tn.exp, tn.Tensor(x, name=name))
    assert "&lt;b&gt;$a_$" in report._repr_html_()
    assert "\x1b" not in str(report)
    report.plot().figure.canvas.draw()


def test_the_plot_shows_a_v_if_right_and_a_floor_if_wrong():
    right, wrong = (check(k).plot().lines[0].get_ydata() for k in (1, 1.01))
    assert min(right) < 1e-9 < 1e-5 < min(right[0], right[-1])
    assert np.median(wrong) == pytest.approx(0.01 / 1.01, rel=1e-3)


def test_diagnosis_of_plain_arrays():
    right = np.array([[0.31, -1.27], [2.04, 0.55]])
    assert diagnose(right.T, right).cause == "transpose"
    assert diagnose(np.round(-right, 1), right, tolerance=0.06).cause == "sign"
    assert diagnose(right / [2, 3], right, upstream=np.array([2, 3])).cause == "missing_upstream"
    assert "5 rows: a missing 1/n" in diagnose(5 * right, right, sizes={"it has 5 rows": 5}).text
    assert "n − 1" in diagnose(right * 4 / 3, right).text
    assert diagnose(right + 1, right).cause == "unknown"
