"""Every example runs, in its quick mode, and passes its own assertions."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
SOMETHING_IS_MISSING = 77


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example(example, tmp_path):
    command = [sys.executable, "-X", "utf8", example, "--quick"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    if done.returncode == SOMETHING_IS_MISSING:
        pytest.skip((done.stdout + done.stderr).strip())
    assert done.returncode == 0, done.stderr
    assert done.stdout
