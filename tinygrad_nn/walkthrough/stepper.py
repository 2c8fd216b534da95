"""The graph in a fixed layout, gone through forward and then backward."""

import json
from html import escape
from pathlib import Path
from typing import NamedTuple

from tinygrad_nn.graph.formulas.terms import symbol
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.walkthrough import page
from tinygrad_nn.walkthrough.content import Content, Numbers, Section, users_line
from tinygrad_nn.walkthrough.formats import html
from tinygrad_nn.walkthrough.lesson import Lesson
from tinygrad_nn.walkthrough.steps import forward_line


class Frame(NamedTuple):
    """One moment: what is said, what is lit, and how far each pass has come."""

    section: Section
    active: Entry | None
    edges: list[tuple[int, int]]  # (operand, result), by index
    computed: int  # the index of the last entry whose value is known
    steps_done: int  # −1 until the backward pass starts


class Stepper:
    """The frames of a lesson, as a web page or as pictures."""

    def __init__(self, lesson: Lesson) -> None:
        self.lesson, self.drawing = lesson, lesson.drawing
        formulas, end = lesson.formulas, lesson.formulas.output.index
        self.frames = [Frame(lesson.inputs(), None, [], -1, -1)]
        for entry in lesson.shown:
            if entry.inputs:
                edges = [(x.index, entry.index) for x in entry.inputs]
                self.frames.append(Frame(self._forward(entry), entry, edges, entry.index, -1))
        self.frames.append(Frame(lesson.start(), formulas.output, [], end, 0))
        for step in lesson.shown_steps:
            edges = [(step.entry.index, use.user.index) for use in formulas.uses(step.entry)]
            self.frames.append(Frame(step.section(), step.entry, edges, end, step.number))

    def _forward(self, entry: Entry) -> Section:
        rows: list[tuple[str, Content]] = [("rule", forward_line(self.lesson.formulas, entry))]
        if line := users_line(entry.node.position):
            rows.append(("code", line))
        rows.append(("result", Numbers(symbol(entry), entry.value)))
        return Section(["Forward: ", symbol(entry)], rows, is_step=True)

    def _blank(self, frame: Frame) -> tuple[set[int], set[int]]:
        """Find the cards' entries whose value, and whose gradient, is still to come."""
        faces = [block.face for block in self.drawing.outline.blocks]
        values = {x.index for x in faces if x.inputs and x.index > frame.computed}
        numbers = self.lesson.numbers
        return values, {x.index for x in faces if numbers.get(x, 0) > frame.steps_done}

    def html(self) -> str:
        """Make the stepper as a self-contained fragment."""
        card_of, panels = self.drawing.card_of, []
        for frame in self.frames:
            values, gradients = (sorted(card_of[i] for i in blank) for blank in self._blank(frame))
            links = {(card_of[a], card_of[b]) for a, b in frame.edges if a in card_of}
            state = {
                "active": card_of.get(frame.active.index) if frame.active else None,
                "edges": sorted(links),
                "blankValues": values,
                "blankGradients": gradients,
                "backward": frame.steps_done >= 0,
            }
            attribute = escape(json.dumps(state, separators=(",", ":")))
            content = html.write([frame.section])
            panels.append(f'<div class="tn-frame" data-state="{attribute}">{content}</div>')
        light, dark = self.drawing.diagram("light").svg(), self.drawing.diagram("dark").svg()
        return page.stepper(light, dark, "\n".join(panels))

    def save_pictures(self, folder: Path, suffix: str) -> list[Path]:
        """Save one picture for each frame."""
        paths, digits = [], max(2, len(str(len(self.frames) - 1)))
        for n, frame in enumerate(self.frames):
            values, gradients = self._blank(frame)
            diagram = self.drawing.diagram(
                blank_values=values,
                blank_gradients=gradients,
                lit=[frame.active.index] if frame.active else [],
                lit_edges=frame.edges,
            )
            paths.append(diagram.save(folder / f"step-{n:0{digits}}.{suffix}"))
        return paths
