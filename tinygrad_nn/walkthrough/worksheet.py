"""An exercise: the forward pass is given, and the gradients are left to the reader."""

import os
from functools import cached_property
from pathlib import Path

from tinygrad_nn.graph.formulas.derivation import definitions
from tinygrad_nn.graph.formulas.terms import symbol
from tinygrad_nn.viz.diagram import Diagram
from tinygrad_nn.walkthrough import page
from tinygrad_nn.walkthrough.content import Content, Equation, Numbers, Section
from tinygrad_nn.walkthrough.document import Document
from tinygrad_nn.walkthrough.formats import html
from tinygrad_nn.walkthrough.lesson import Lesson


class Worksheet(Document):
    """The graph with its gradients blanked. `answer_key` is the same sheet, filled in.

    It saves as html, md, tex or txt, and its diagram alone as svg, png or pdf.
    """

    def __init__(self, lesson: Lesson, *, answers: bool = False) -> None:
        self._lesson, self._answers = lesson, answers

    @property
    def answer_key(self) -> "Worksheet":
        """The sheet with each formula and its numbers."""
        return Worksheet(self._lesson, answers=True)

    @cached_property
    def diagram(self) -> Diagram:
        """The graph, in the same layout on the sheet and on its key."""
        blank = () if self._answers else {entry.index for entry in self._lesson.numbers}
        return self._lesson.drawing.diagram(blank_gradients=blank)

    def _sections(self) -> list[Section]:
        lesson, formulas = self._lesson, self._lesson.formulas
        forward: list[tuple[str, Content]] = []
        for entry in lesson.shown:
            if entry.inputs:
                forward.append(("", Equation([symbol(entry), formulas.forward(entry)])))
                forward.append(("", Numbers(symbol(entry), entry.value)))
        questions = lesson.start().rows
        for step in lesson.shown_steps:
            name, label = formulas.gradient_symbol(step.entry), f"step {step.number:,}"
            if self._answers:
                rule = formulas.gradient(step.entry)
                questions.append((label, Equation([name, rule])))
                questions += [("where", Equation(sides)) for sides in definitions(rule)]
            numbers = Numbers(name, step.entry.grad, blank=not self._answers)
            questions.append(("" if self._answers else label, numbers))
        title = "Answer key" if self._answers else "Find each gradient's formula, then its numbers"
        return [lesson.inputs(), Section(["Forward pass"], forward), Section([title], questions)]

    def _repr_html_(self) -> str:
        picture = f'<div class="tn-picture">{self.diagram.svg()}</div>'
        return page.styled(picture + html.write(self._sections()))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the sheet, or its diagram, in the format that the suffix names."""
        is_picture = Path(path).suffix.lower() in (".svg", ".png", ".pdf")
        return self.diagram.save(path) if is_picture else super().save(path)
