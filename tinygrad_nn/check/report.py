"""The outcome of a check, for programs to inspect and for people to read."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from tinygrad_nn.graph.display import printable
from tinygrad_nn.graph.terminal import for_stdout

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Verdict = Literal["correct", "wrong", "inconclusive"]

_WIDTH = 96
_IN_FULL = 3  # findings. The others get a line between them.
_COLOURS = {"correct": "#009e73", "wrong": "#d55e00", "inconclusive": "#e69f00"}


@dataclass(frozen=True, eq=False)
class Finding:
    """One argument whose gradient is wrong, shown at its worst element.

    `input` is the argument's position, where `params` come after the inputs. `op` names the op
    at fault, if one was found. If the gradient has the wrong shape, `index` is None.
    """

    input: int
    name: str
    index: tuple[int, ...] | None
    analytic: float
    numeric: float
    cause: str
    explanation: str
    evidence: Sequence[str] = ()
    op: str | None = None
    source: Sequence[str] = ()

    def __str__(self) -> str:
        first, *rest = self.evidence
        rest += [f"Likely cause: {self.explanation}", *self.source]
        return "\n  ".join(map(printable, [f"{self.name}: {first}", *rest]))


class Curve(NamedTuple):
    """How far a central difference is from the claimed gradient, for each step size."""

    label: str
    steps: list[float]
    errors: list[float]


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of a gradient check. It is true if the verdict is `"correct"`.

    `findings` has one entry for each wrong argument, and `reason` says why a check was
    inconclusive. `coverage` says what was checked, `notes` what was met on the way, and
    `blind_spots` how the inputs could hide a bug.

    >>> report = tn.gradcheck(tn.tanh, np.array([0.5, -1.0]))
    >>> report.verdict, report.findings
    ('correct', [])
    """

    verdict: Verdict
    subject: str
    findings: list[Finding] = field(default_factory=list)
    reason: str = ""
    coverage: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    blind_spots: list[str] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.verdict == "correct"

    def __str__(self) -> str:
        lines = [self.reason] if self.reason else []
        # Arguments that suffer from one faulty op need it shown only once.
        firsts = {
            tuple(x.source) if x.op else i: x for i, x in reversed([*enumerate(self.findings)])
        }
        shown = [x for x in self.findings if x in firsts.values()][:_IN_FULL]
        for finding in shown:
            lines += str(finding).split("\n")
        if others := [x for x in self.findings if x not in shown]:
            causes = (f"{x.name} ({'through ' + x.op if x.op else x.cause})" for x in others)
            lines.append(f"Also wrong: {', '.join(causes)}.")
        lines += self.coverage
        lines += [f"Note: {note}" for note in self.notes]
        lines += [f"Blind spot: {spot}" for spot in self.blind_spots]
        title = f"Gradient check of {self.subject}" if self.subject else "Gradient check"
        lines = [f"{title}: {self.verdict}", *(f"  {line}" for line in lines)]
        return for_stdout("\n".join(map(_tidy, lines)))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        title, _, body = html.escape(str(self)).partition("\n")
        return (
            f'<div style="border-left: 4px solid {_COLOURS[self.verdict]}; padding: 2px 10px">'
            f'<b>{title}</b><pre style="margin: 4px 0; white-space: pre-wrap">{body}</pre></div>'
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the gap between backward and a central difference against the step size.

        A right gradient gives a V: rounding on the left, curvature on the right. A wrong one
        gives a flat floor. This draws on `ax`, or on new Matplotlib axes, and returns them.

        >>> tn.gradcheck(tn.tanh, np.array([0.5, -1.0])).plot().figure.savefig("steps.png")
        """
        from tinygrad_nn.viz import plots

        if not self.curves:
            raise ValueError("there is nothing to plot: this check measured no element")
        ax = plots.axes(ax)
        for label, steps, errors in self.curves:
            look = plots.line_style(ax, marked=True)
            ax.loglog(steps, errors, label=plots.literal(label), **look)
        ax.set(xlabel="step size h", ylabel="relative gap from a central difference")
        ax.grid(alpha=0.25)
        plots.add_legend(ax)
        plots.show_any_script(ax)
        return ax


class GradientError(AssertionError):
    """A gradient check did not find the gradient correct. `report` has the details.

    >>> try:
    ...     tn.check_backward(np.cos, lambda g, x: g * np.sin(x), np.array([0.5, 1.0]))
    ... except tn.GradientError as error:
    ...     error.report.findings[0].cause
    'sign'
    """

    __module__ = "tinygrad_nn"

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def _tidy(line: str) -> str:
    indent = " " * (len(line) - len(line.lstrip()) + 2)
    return textwrap.fill(printable(line), _WIDTH, subsequent_indent=indent, break_long_words=False)
