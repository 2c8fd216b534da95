"""The reports that the manual quotes are the ones that its examples print."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "gradient-checks.md"


def test_quoted_output(capsys):
    pattern = r"```python\n((?:(?!```).)*)```\n\n```text\n(.*?)```"
    examples, namespace = re.findall(pattern, PAGE.read_text(encoding="utf-8"), re.DOTALL), {}
    assert examples
    for code, quoted in examples:
        exec(code, namespace)
        assert capsys.readouterr().out == quoted
