"""`explain`: the derivation of a backward pass, in the user's own names."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import overload

from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.snapshot import snapshot
from tinygrad_nn.ops.op import Array
from tinygrad_nn.walkthrough.content import Section
from tinygrad_nn.walkthrough.document import Document
from tinygrad_nn.walkthrough.grading import Grade
from tinygrad_nn.walkthrough.lesson import Lesson
from tinygrad_nn.walkthrough.paths import Paths
from tinygrad_nn.walkthrough.python import to_python
from tinygrad_nn.walkthrough.stepper import Stepper
from tinygrad_nn.walkthrough.steps import Step
from tinygrad_nn.walkthrough.why import Reason, why
from tinygrad_nn.walkthrough.worksheet import Worksheet


def explain(loss: Tensor) -> "Explanation":
    """Derive the backward pass of `loss` step by step, with formulas and numbers.

    It works before `backward()`, after it and after `step()`, and changes no `.grad`.

    >>> X = tn.Tensor([[1.0, 2.0]])
    >>> W = tn.Tensor([[0.5], [-1.0]], requires_grad=True)
    >>> Z = X @ W
    >>> L = nn.squared_error(Z, [[1.0]])
    >>> tn.explain(L)["W"].formula
    '∂L/∂W = Xᵀ · ∂L/∂Z'
    """
    if not isinstance(loss, Tensor):
        raise TypeError(
            f"explain expects a Tensor, such as a loss, not {type(loss).__name__}. Only a Tensor "
            "has a graph: run the forward pass on Tensors, and leave out .item()."
        )
    return Explanation(Lesson(Formulas(snapshot([loss], gradients=True))))


class Explanation(Document):
    """A backward pass. Print it, display it in a notebook, or go through its steps.

    `explanation[0]` is the first step, and `explanation["W"]` or `explanation[W]` is W's.
    """

    def __init__(self, lesson: Lesson) -> None:
        self._lesson = lesson

    def __len__(self) -> int:
        return len(self._lesson.numbers)

    def __iter__(self) -> Iterator[Step]:
        return map(self._lesson.step, self._lesson.numbers)

    @overload
    def __getitem__(self, which: int | str | Tensor) -> Step: ...
    @overload
    def __getitem__(self, which: slice) -> list[Step]: ...
    def __getitem__(self, which: int | slice | str | Tensor) -> Step | list[Step]:
        if isinstance(which, str | Tensor):
            return self._lesson.step(self._lesson.with_gradient(which))
        return list(self)[which]

    def _sections(self) -> list[Section]:
        return self._lesson.sections()

    def _repr_html_(self) -> str:
        return Stepper(self._lesson).html()

    def _writers(self) -> Mapping[str, Callable[[], str]]:
        return {**super()._writers(), ".py": self.to_python}

    def to_python(self) -> str:
        """Write both passes as a NumPy module whose `gradients(**leaves)` gives a dict by name.

        >>> x = tn.Tensor(3.0, requires_grad=True)
        >>> module = {}
        >>> exec(tn.explain(x**2).to_python(), module)
        >>> float(module["gradients"](x=5.0)["x"])
        10.0
        """
        return to_python(self._lesson)

    def save_steps(self, folder: str | os.PathLike[str], suffix: str = "png") -> list[Path]:
        """Save a picture of each step for slides, all in one layout, as png, svg or pdf.

        >>> x = tn.Tensor(3.0, requires_grad=True)
        >>> [path.name for path in tn.explain(x**2).save_steps("slides", "svg")]
        ['step-00.svg', 'step-01.svg', 'step-02.svg', 'step-03.svg']
        """
        return Stepper(self._lesson).save_pictures(Path(folder), suffix.removeprefix("."))

    def paths(self, leaf: Tensor | str, limit: int = 10) -> Paths:
        """List the shortest routes from the loss to a tensor, each with what it contributes.

        >>> x = tn.Tensor(3.0, requires_grad=True)
        >>> [float(route.contribution) for route in tn.explain(x**2 + x).paths(x)]
        [1.0, 6.0]
        """
        return Paths(self._lesson.formulas, self._lesson.with_gradient(leaf), limit)

    def why(self, leaf: Tensor | str) -> Reason:
        """Say why a tensor's gradient is missing, zero, tiny or NaN, and point to the line.

        >>> x = tn.Tensor(-3.0, requires_grad=True)
        >>> tn.explain(x.relu()).why(x).cause
        'dead_relu'
        """
        return why(self._lesson.formulas, leaf)

    def worksheet(self) -> Worksheet:
        """Make an exercise: the graph with its gradients blanked. It has an `.answer_key`.

        >>> x = tn.Tensor(3.0, requires_grad=True)
        >>> tn.explain(x**2).worksheet().save("exercise.html").name
        'exercise.html'
        """
        return Worksheet(self._lesson)

    def check(self, /, **gradients: Array) -> Grade:
        """Grade gradients that were derived by hand, given by the names of their tensors.

        >>> x = tn.Tensor(3.0, requires_grad=True)
        >>> grade = tn.explain(x**2).check(x=-6.0)
        >>> grade.correct, grade.first_wrong.name, grade.first_wrong.cause
        (False, 'x', 'sign')
        """
        return Grade(self._lesson, gradients)
