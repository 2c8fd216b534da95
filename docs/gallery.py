"""Redraw the gallery, by running the code on its page: `python docs/gallery.py`."""

import contextlib
import os
import re
from pathlib import Path

import matplotlib

DOCS = Path(__file__).parent

# With these, a picture that has not changed gives the same file.
matplotlib.rcParams.update({"svg.hashsalt": "gallery", "svg.fonttype": "none"})
os.environ["SOURCE_DATE_EPOCH"] = "0"

page = (DOCS / "gallery.md").read_text(encoding="utf-8")
namespace: dict[str, object] = {}
with contextlib.chdir(DOCS / "images"):
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, namespace)
