"""The order of the steps, and which of them a reader is shown."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.display import counted, shape_text
from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.formulas.terms import Term, symbol
from tinygrad_nn.graph.outline import SMALL, outline
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.viz.drawing import Drawing
from tinygrad_nn.walkthrough.content import Content, Equation, Numbers, Section
from tinygrad_nn.walkthrough.steps import Step, backward_order, forward_line
from tinygrad_nn.walkthrough.why import why, why_no_gradient_at_all

_MOST_SHOWN = 60  # tensors, where a folded graph leaves a choice


class Lesson:
    """What the text, the stepper and the worksheet have in common."""

    def __init__(self, formulas: Formulas) -> None:
        self.formulas = formulas
        self.graph = formulas.snapshot

    @cached_property
    def numbers(self) -> dict[Entry, int]:
        """The number of each entry's step, in order."""
        return {entry: n for n, entry in enumerate(backward_order(self.formulas), 1)}

    def step(self, entry: Entry) -> Step:
        """Get the step that finds an entry's gradient."""
        return Step(self.formulas, entry, self.numbers)

    def with_gradient(self, wanted: Tensor | str) -> Entry:
        """Find the one entry that is meant, or say why it has no step."""
        found = self.graph.find(wanted)
        reached = [entry for entry in found if entry in self.numbers]
        if len(reached) > 1:
            raise ValueError(
                f"that is {len(reached):,} tensors in this graph, from {reached[0].name} to "
                f"{reached[-1].name}. Name one of them."
            )
        if not reached and found[-1] is self.formulas.output and found[-1].grad is not None:
            raise ValueError(f"{found[-1].name} is where the backward pass starts, so has no step")
        if not reached:
            raise ValueError(why(self.formulas, wanted).message)
        return reached[0]

    @cached_property
    def drawing(self) -> Drawing:
        """The graph's layout, with formulas even where `draw` would save the room."""
        return Drawing(self.graph, detail="formulas")

    @cached_property
    def shown(self) -> list[Entry]:
        """The entries to write about: all, or those that a folded diagram has cards for."""
        tensors = [entry for entry in self.graph.entries if entry.role != "number"]
        if len(tensors) <= SMALL:
            return tensors
        blocks = outline(self.graph).blocks
        chosen = {self.formulas.output, *(block.face for block in blocks)}
        last_passes = {x for block in blocks if block.kind != "summary" for x in block.copies[-1]}
        parameters = {x for user in last_passes for x in user.inputs if x.role == "parameter"}
        for more in (parameters, last_passes):
            chosen = chosen | more if len(chosen | more) <= _MOST_SHOWN else chosen
        return sorted(chosen, key=lambda entry: entry.index)

    @property
    def shown_steps(self) -> list[Step]:
        """The steps of the entries that are shown."""
        steps = (self.step(entry) for entry in self.shown if entry in self.numbers)
        return sorted(steps, key=lambda step: step.number)

    def sections(self) -> list[Section]:
        """Lay out the whole explanation."""
        sections, done = [self.inputs(), *self._forward_pass(), self.start()], 0
        for step in self.shown_steps:
            sections += [*_gap(done, step.number), step.section()]
            done = step.number
        return [*sections, *_gap(done, len(self.numbers) + 1)]

    def inputs(self) -> Section:
        """List the leaves with their values."""
        leaves = (entry for entry in self.shown if not entry.inputs)
        return Section(["Inputs"], [(x.role, Numbers(symbol(x), x.value)) for x in leaves])

    def _forward_pass(self) -> Iterator[Section]:
        lines: list[Content] = []
        for entry in self.shown:
            if entry.inputs:
                sides = forward_line(self.formulas, entry).sides
                if entry.shape:
                    lines.append(Equation(sides, shape_text(entry.shape)))
                else:
                    lines.append(Equation([*sides, Term("value", value=float(entry.value))]))
        ops = sum(bool(entry.inputs) for entry in self.graph.entries)
        if len(lines) < ops:
            lines.append([f"These are {len(lines)} of {ops:,} ops. A loop shows its last pass."])
        if lines:
            yield Section(["Forward pass"], [("", line) for line in lines])

    def start(self) -> Section:
        """Say where the backward pass starts, or why there is none."""
        if self.formulas.output.grad is None:
            return Section(["Backward pass"], why_no_gradient_at_all(self.formulas).rows)
        lines = [self._seed()]
        if len(self.shown_steps) < len(self.numbers):
            others = "For one that is left out, index the explanation by a tensor's name."
            lines.append([f"There are {len(self.numbers):,} steps. {others}"])
        return Section(["Backward pass"], [("", line) for line in lines])

    def _seed(self) -> Content:
        output = self.formulas.output
        name, seed = symbol(output), self.formulas.gradient_symbol(output)
        if np.size(output.value) == 1:
            return ["Start from ", seed, " = 1, and go back through the ops with the chain rule."]
        if np.any(output.grad != 1):
            return Numbers(seed, output.grad, "as given to backward")
        loss = Term("infix", (self.formulas.loss, Term("reduce", (name,), "Σ")), "=")
        return [name, " is not a scalar, so take ", loss, ". Every element of ", seed, " is 1."]


def _gap(before: int, after: int) -> Iterator[Section]:
    if after - before > 1:
        yield Section([f"… {counted(after - before - 1, 'step')} left out …"], [], is_step=True)
