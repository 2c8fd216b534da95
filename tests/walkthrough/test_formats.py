import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.samples import SAMPLES
from tinygrad_nn import Tensor

NAMES = [
    *("enc:w", "<lambda>", "a&b", '"q"', "{x|y}", "back\\", "权重", "my_w", "θ", "größe", "$x$"),
    *("50%", "a#b", "x^2~", "</script><img src=x>", "\\input{nothing}", "`", "\x1b[2Jx", "[a]"),
]


def explanations_of_names():
    return [tn.explain((Tensor([1.0, 2.0], True, name) ** 2).sum()) for name in NAMES]


def test_each_suffix_gives_its_format(net, tmp_path):
    starts = {
        "html": "<!doctype",
        "md": "## Inputs",
        "tex": "\\documentclass",
        "py": "import numpy",
    }
    for suffix, start in starts.items():
        path = tn.explain(net.L).save(tmp_path / "new" / f"lesson.{suffix}")
        assert path.read_text(encoding="utf-8").startswith(start)
    with pytest.raises(ValueError, match=r"\.html, \.md, \.tex"):
        tn.explain(net.L).save(tmp_path / "lesson.docx")
    assert not (tmp_path / "lesson.docx").exists()


def test_markdown_has_the_formulas_as_maths(net):
    markdown = tn.explain(net.L).to_markdown().replace(" ", "")
    assert (
        "$$\n\\frac{\\partialL}{\\partialV}=H^\\top\\cdot\\frac{\\partialL}{\\partialY}\n$$"
        in markdown
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_names_stay_text():
    for name, explanation in zip(NAMES, explanations_of_names(), strict=True):
        shown = name.replace("\x1b", "")
        assert f"∂L/∂{shown} = " in str(explanation)
        assert "\x1b" not in str(explanation)
        page = Page(explanation[-1]._repr_html_())
        assert shown in "".join(page.texts)
        assert not {"img", "script", "lambda"} & {*page.tags}
        outside_code = re.sub(r"(`+) .*? \1", "", explanation.to_markdown())
        assert not re.search(r"(?<!\\)<[a-z/]", outside_code)
    assert Page(explanations_of_names()[14].to_html()).tags.count("script") == 1


def test_latex_compiles(net, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    explanation, x = tn.explain(net.L), Tensor([0.0, 1e-9, -1.0], requires_grad=True)
    documents = [
        *(explanation, explanation.paths("W"), explanation.check(W=0), explanation.why("W")),
        *(explanation.worksheet(), explanation.worksheet().answer_key),
        *(tn.explain(x.log().sum()), tn.explain(Tensor(np.ones((30, 30)), True).T.sum())),
        *explanations_of_names(),
    ]
    for sample in SAMPLES:
        if "0-d" not in sample.name and "empty" not in sample.name:
            documents += tn.explain(sample.function(*sample.tensors()))[-1:]
    preamble, marker, _ = explanation.to_latex().partition("\\begin{document}")
    bodies = [
        x.to_latex().partition(marker)[2].removesuffix("\\end{document}\n") for x in documents
    ]
    source = preamble + marker + "".join(bodies) + "\\end{document}"
    (tmp_path / "all.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert (tmp_path / "all.pdf").stat().st_size > 100_000
