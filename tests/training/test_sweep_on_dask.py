"""The sweep example gives joblib's losses on a local Dask cluster too."""

import subprocess
import sys
from pathlib import Path

import pytest


def test_the_sweep_on_a_cluster(tmp_path):
    pytest.importorskip("distributed", reason="dask[distributed] is not installed")
    example = Path(__file__).parents[2] / "examples" / "11_sweep.py"
    command = [sys.executable, example, "--quick", "--dask"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "The Dask cluster gave the same losses." in done.stdout
