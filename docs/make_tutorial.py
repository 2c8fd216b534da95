"""Make the pictures and the notebook from tutorial.md: `python docs/make_tutorial.py`."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

DOCS = Path(__file__).resolve().parent
NOTEBOOK = DOCS.parent / "examples" / "tutorial.ipynb"


def parts() -> list[str]:
    """Cut the tutorial into prose and code, by turns."""
    text = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    return re.split(r"^```python\n(.*?)^```\n", text, flags=re.MULTILINE | re.DOTALL)


def notebook() -> dict[str, Any]:
    """Turn the tutorial into a notebook, which shows what the page saves or quotes."""
    cells: list[dict[str, Any]] = []
    for number, part in enumerate(parts()):
        if number % 2:
            source = re.sub(r"\.figure\.savefig\(.*\)\n\Z", ";", part)
            source = re.sub(r"\.save\(.*\)\n\Z", "", source)
            cell = {"cell_type": "code", "execution_count": None, "outputs": []}
        else:
            source = re.sub(r"!\[[^\n]*\n|```text.*?```\n", "", part, flags=re.DOTALL)
            source = re.sub(r"\]\((?=[\w-]+\.md)", "](../docs/", source)
            cell = {"cell_type": "markdown"}
        if lines := source.strip().splitlines(keepends=True):
            cells.append(cell | {"id": f"part-{number}", "metadata": {}, "source": lines})
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    return {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}


if __name__ == "__main__":
    NOTEBOOK.write_text(json.dumps(notebook(), indent=1, ensure_ascii=False) + "\n", "utf-8")
    pictures = DOCS / "images" / "tutorial"
    pictures.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(pictures):
        exec("\n".join(parts()[1::2]), {})
    (pictures / "steps.html").unlink()
