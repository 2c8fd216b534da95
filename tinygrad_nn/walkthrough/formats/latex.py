"""For a handout. The document needs only the packages of a basic TeX installation."""

from collections.abc import Sequence

from tinygrad_nn.graph.formulas.latex import LATEX, escape
from tinygrad_nn.origin import Line
from tinygrad_nn.walkthrough.content import Content, Equation, Numbers, Section, Sentence

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath}
% \glyph{code}{character}: pdflatex prints the code, and xelatex or lualatex the character.
\ifdefined\Umathchar
  \usepackage{fontspec}
  \IfFontExistsTF{Noto Sans CJK SC}{\newfontfamily\widefont{Noto Sans CJK SC}}{\let\widefont\relax}
  \newcommand\glyph[2]{\text{\ifnum"#1>"2E7F \widefont\fi #2}}
\else
  \newcommand\glyph[2]{\text{[U+#1]}}
\fi
\newenvironment{rows}{\begin{list}{}{\leftmargin=6em \labelwidth=5.5em \itemsep=2pt
  \raggedright \lineskiplimit=4pt \lineskip=4pt}}{\end{list}}
\begin{document}
"""
_CELLS = {"⋮": r"\vdots", "⋯": r"\cdots", "⋱": r"\ddots", "?": r"\underline{\phantom{0.000}}"}


def write(sections: Sequence[Section]) -> str:
    """Write sections as a whole LaTeX document."""
    return _PREAMBLE + "\n".join(map(_section, sections)) + "\\end{document}\n"


def _section(section: Section) -> str:
    command = "subsection" if section.is_step else "section"
    lines = [f"\\{command}*{{{_sentence(section.title)}}}"] if section.title else []
    if section.rows:
        rows = [f"\\item[\\textsf{{{escape(label)}}}] {_row(x)}" for label, x in section.rows]
        lines += [r"\begin{rows}", *rows, r"\end{rows}"]
    return "\n".join(lines) + "\n"


def _sentence(parts: Sentence) -> str:
    return "".join(escape(x) if isinstance(x, str) else f"${LATEX.render(x)}$" for x in parts)


def _row(content: Content) -> str:
    if isinstance(content, Line):
        return f"\\texttt{{\\small {escape(str(content))}}}"
    if isinstance(content, Numbers):
        maths, remark = matrix(content), content.caption()
    elif isinstance(content, Equation):
        first, *others = map(LATEX.render, content.sides)
        maths = ("$\\\\ $\\displaystyle {} = " if content.stacked else " = ").join(others)
        maths, remark = f"{first} = {maths}" if others else first, content.remark
    else:
        return _sentence(content)
    return f"$\\displaystyle {maths}$" + (f" \\quad {{\\small {escape(remark)}}}" if remark else "")


def matrix(numbers: Numbers) -> str:
    """Write a name and its numbers, for use in maths mode."""
    name = LATEX.render(numbers.name)
    grid = [[_CELLS.get(x) or LATEX.word(x) for x in row] for row in numbers.grid()]
    if not grid:
        return name
    if not getattr(numbers.array, "ndim", 0):
        return f"{name} = {grid[0][0]}"
    body = r" \\ ".join(" & ".join(row) for row in grid)
    return f"{name} = \\left[\\begin{{array}}{{{'r' * len(grid[0])}}} {body} \\end{{array}}\\right]"
