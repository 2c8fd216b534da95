"""The order of the steps, and which of them a reader is shown."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.display import counted, shape_text
from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.formulas.terms import Term, reduction, symbol
from tinygrad_nn.graph.outline import outline
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.walkthrough.content import Content, Numbers, Section
from tinygrad_nn.walkthrough.steps import Step, backward_order, forward_line
from tinygrad_nn.walkthrough.why import why, why_no_gradient_at_all

_MOST_SHOWN = 60  # tensors; of a larger graph, what repeats is shown once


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
    def shown(self) -> list[Entry]:
        """The entries to write about: all, or those that a folded diagram has cards for."""
        tensors = [entry for entry in self.graph.entries if entry.role != "number"]
        if len(tensors) <= _MOST_SHOWN:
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
        sections = [self.inputs(), self.forward_pass(), self.start()]
        done = 0
        for step in self.shown_steps:
            sections += [*self._gap(done, step.number), step.section()]
            done = step.number
        return [
            section
            for section in [*sections, *self._gap(done, len(self.numbers) + 1)]
            if section.rows or section.is_step
        ]

    @staticmethod
    def _gap(before: int, after: int) -> Iterator[Section]:
        if after - before > 1:
            yield Section([f"… {counted(after - before - 1, 'step')} left out …"], [], is_step=True)

    def inputs(self) -> Section:
        """List the leaves with their values."""
        leaves = (entry for entry in self.shown if not entry.inputs)
        return Section(["Inputs"], [(x.role, Numbers(symbol(x), x.value)) for x in leaves])

    def forward_pass(self) -> Section:
        """List what was computed, in order."""
        rows: list[tuple[str, Content]] = []
        for entry in self.shown:
            if entry.inputs:
                line = forward_line(
                    self.formulas, entry, shape_text(entry.shape) * bool(entry.shape)
                )
                value = [] if entry.shape else [Term("value", value=float(entry.value))]
                rows.append(("", line._replace(sides=[*line.sides, *value])))
        if len(rows) < (ops := sum(bool(entry.inputs) for entry in self.graph.entries)):
            rows.append(
                ("", [f"These are {len(rows)} of {ops:,} ops. A loop is shown by its last pass."])
            )
        return Section(["Forward pass"], rows)

    def start(self) -> Section:
        """Say where the backward pass starts, or why there is none."""
        formulas, output = self.formulas, self.formulas.output
        if output.grad is None:
            return Section(["Backward pass"], why_no_gradient_at_all(formulas).rows)
        seed = formulas.gradient_symbol(output)
        rows: list[tuple[str, Content]] = []
        if np.size(output.value) == 1:
            rows.append(
                (
                    "",
                    ["Start from ", seed, " = 1, and go back through the ops with the chain rule."],
                )
            )
        elif np.all(output.grad == 1):
            summed = [formulas.loss, " = ", reduction("Σ", symbol(output), None, 0)]
            rows.append(
                (
                    "",
                    [
                        symbol(output),
                        " is not a scalar, so take ",
                        *summed,
                        ". Then every element of ",
                        seed,
                        " is 1.",
                    ],
                )
            )
        else:
            rows.append(("", Numbers(seed, output.grad, "as given to backward")))
        if len(self.shown_steps) < len(self.numbers):
            rows.append(
                (
                    "",
                    [
                        f"There are {len(self.numbers):,} steps. To see any of them, index the explanation by a name or a number."
                    ],
                )
            )
        return Section(["Backward pass"], rows)
