"""The manual's code runs, its links lead somewhere, and its generated parts are current."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from docs import make_reference, make_tutorial

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOK = ROOT / "examples" / "tutorial.ipynb"


def text_of(path):
    return path.read_text(encoding="utf-8")


def blocks_of(page):
    return re.findall(r"^```python\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES)], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    code = "\n".join(blocks_of(page))
    for optional in re.findall(r"^import (torch|numba)\b", code, re.MULTILINE):
        pytest.importorskip(optional)
    script = tmp_path / "page.py"  # a real file, so that messages can quote its lines
    script.write_text(code, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    exec(compile(code, str(script), "exec"), namespace)
    assert "tn" in namespace or "nn" in namespace


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in text_of(PAGES[0])] == []


def test_the_reference_is_current():
    assert text_of(ROOT / "docs" / "reference.md") == make_reference.page()


def test_the_notebook_follows_the_tutorial():
    assert json.loads(text_of(NOTEBOOK)) == make_tutorial.notebook()


def test_the_notebook_runs_and_displays(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    shown = "".join(str(output.get("data", "")) for output in outputs)
    for part in ("<svg", "<progress", "<button", "image/png"):
        assert part in shown
