"""Grade gradients that were derived by hand."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tinygrad_nn.check.diagnosis import diagnose
from tinygrad_nn.engine.convert import to_array
from tinygrad_nn.graph.display import number_text
from tinygrad_nn.graph.formulas.derivation import definitions, shown
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops.op import Array, plain
from tinygrad_nn.walkthrough.content import Content, Equation, Section, Sentence
from tinygrad_nn.walkthrough.document import Document
from tinygrad_nn.walkthrough.lesson import Lesson
from tinygrad_nn.walkthrough.steps import forward_line

_MOST_DECIMALS = 6  # an answer with more was computed, not rounded by hand
_COARSEST = 0.05  # no rounding excuses an error of this share of the largest element


class Mark(NamedTuple):
    """The verdict on one answer. `cause` is None if it is right."""

    name: str
    step: int
    cause: str | None
    message: str

    @property
    def correct(self) -> bool:
        """Whether the answer is right."""
        return self.cause is None


class Grade(Document):
    """The marks, in the order of the backward pass. It is true if every answer is right."""

    def __init__(self, lesson: Lesson, answers: Mapping[str, Array]) -> None:
        if not answers:
            example = next(reversed(lesson.numbers)).name if lesson.numbers else "W"
            raise TypeError(f"check needs gradients by name, as in check({example}=my_gradient)")
        self._lesson = lesson
        given = {lesson.with_gradient(name): _as_answer(name, x) for name, x in answers.items()}
        self._answers = {
            entry: given[entry] for entry in sorted(given, key=lesson.numbers.__getitem__)
        }
        self.marks = [self._mark(entry) for entry in self._answers]

    @property
    def first_wrong(self) -> Mark | None:
        """The earliest step whose answer is wrong. Later mistakes may only follow from it."""
        return next((mark for mark in self.marks if not mark.correct), None)

    @property
    def correct(self) -> bool:
        """Whether every answer is right."""
        return self.first_wrong is None

    def __bool__(self) -> bool:
        return self.correct

    def _mark(self, entry: Entry) -> Mark:
        found, right = self._answers[entry], np.asarray(entry.grad)
        name, step = entry.name, self._lesson.numbers[entry]
        if self._is_right(entry):
            return Mark(name, step, None, "right")
        if (carried := self._from_earlier_answers(entry)) is not None and _agrees(found, carried):
            return Mark(
                name, step, "follows", "the rule is right, but it carries an earlier mistake."
            )
        uses = self._lesson.formulas.uses(entry)
        user = uses[0].user
        sizes = {
            f"{x.name} has {len(x.value)} rows": len(x.value)
            for x in (user, self._batch())
            if x.shape
        }
        # Leaving out the gradient of a part of the user's expression is just a wrong factor.
        is_chained = len(uses) == 1 and not (
            self._lesson.formulas.is_temporary(user) and len(np.unique(user.grad)) == 1
        )
        cause, message = diagnose(
            found,
            right,
            name=name,
            tolerance=_tolerance(found, found, _decimals(found)),
            sizes=sizes,
            upstream=user.grad if is_chained else None,
            local=uses[0].send(np.ones_like(user.grad)) if is_chained else None,
            terms=lambda index: self._contributions(entry, index),
        )
        message = "it fits none of the usual mistakes." if cause == "unknown" else message
        return Mark(name, step, cause, message)

    def _is_right(self, entry: Entry) -> bool:
        """Where terms cancel, our own gradient is only rounding error, and 0 is the answer."""
        found, uses = self._answers[entry], self._lesson.formulas.uses(entry)
        terms = sum(np.abs(use.pull(use.user.grad)).sum() for use in uses) / max(found.size, 1)
        if not found.any():  # they may also cancel inside a rule, as in that of softmax
            terms += max(np.abs(use.user.grad).max(initial=0) for use in uses)
        noise = 8 * np.finfo(entry.grad.dtype).eps * terms
        return _agrees(found, entry.grad, noise if np.isfinite(noise) else 0)

    def _batch(self) -> Entry:
        """Find what the loss was reduced from, whose rows a missing 1/n would count."""
        return next(
            (entry for entry in self._lesson.numbers if entry.shape), self._lesson.formulas.output
        )

    def _contributions(self, entry: Entry, index: tuple[int, ...]) -> Array:
        uses = self._lesson.formulas.uses(entry)
        return np.array([np.asarray(use.part)[index] for use in uses])

    def _from_earlier_answers(self, entry: Entry) -> Array:
        """Run the backward pass on to `entry`, with the learner's gradients in place of ours."""
        formulas, carried = self._lesson.formulas, dict[Entry, Array]()
        for each in self._lesson.numbers:
            uses = formulas.uses(each)
            if any(use.user in carried for use in uses):
                carried[each] = sum(use.send(carried.get(use.user, use.user.grad)) for use in uses)
            if each is entry:
                break
            answer = self._answers.get(each)
            if answer is not None and answer.shape == each.shape and not self._is_right(each):
                carried[each] = answer.astype(each.grad.dtype)
        return carried.get(entry)

    def _sections(self) -> list[Section]:
        formulas, rows = self._lesson.formulas, list[tuple[str, Content]]()
        right = sum(mark.correct for mark in self.marks)
        title: Sentence = [f"{right} of {len(self.marks)} right"]
        for entry, mark in zip(self._answers, self.marks, strict=True):
            name = formulas.gradient_symbol(entry)
            verdict = " is right." if mark.correct else f" is wrong: {mark.message}"
            rows.append((f"step {mark.step:,}", [name, verdict + self._worst_element(entry, mark)]))
            if mark is self.first_wrong:
                title += [f". The first wrong step is {mark.step:,}, ", name]
                rule = formulas.gradient(entry)
                users = dict.fromkeys(use.user for use in shown(formulas.uses(entry)))
                rows += [("forward", forward_line(formulas, user)) for user in users]
                rows.append(("rule", Equation([name, rule])))
                rows += [("where", Equation(sides)) for sides in definitions(rule)]
        return [Section(title, rows)]

    def _worst_element(self, entry: Entry, mark: Mark) -> str:
        found, right = self._answers[entry], np.asarray(entry.grad)
        if mark.correct or mark.cause == "follows" or found.shape != right.shape:
            return ""
        with np.errstate(all="ignore"):
            index = np.unravel_index(np.argmax(np.abs(found - right)), right.shape)
        yours, ours = (number_text(float(x[index]), ".5g") for x in (found, right))
        place = f"At {[*map(int, index)]} you" if index else "You"
        return f" {place} have {yours}, and it should be {ours}."


def _as_answer(name: str, answer: Array) -> Array:
    try:
        array = to_array(plain(answer))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"the gradient given for {name} is not an array of numbers: {error}"
        ) from None
    return array if array.dtype.kind == "f" else array.astype(float)


def _decimals(answer: Array) -> int | None:
    """Tell to how many decimals an answer was written, if it looks rounded by hand."""
    return next((n for n in range(_MOST_DECIMALS + 1) if _has_decimals(answer, n)), None)


def _tolerance(found: Array, right: Array, decimals: int | None) -> float:
    """Allow for floating point, and for rounded intermediate results to cost the last digit."""
    largest = np.abs(right[np.isfinite(right)]).max(initial=0)
    precision = max(np.finfo(x.dtype).eps for x in (found, right)) ** 0.6
    unit = 0 if decimals is None else 10.0**-decimals if decimals else 0.5
    return float(min(unit, _COARSEST * largest) + precision * largest)


def _has_decimals(array: Array, decimals: int) -> bool:
    return bool(np.allclose(array, np.round(array, decimals), rtol=1e-12, atol=0))


def _is_rounding_of(found: Array, right: Array) -> bool:
    """Tell whether an answer is the gradient to three or more significant figures."""
    magnitude = 10 ** np.floor(np.log10(np.abs(np.where(right, right, 1), dtype=float)))
    roundings = (np.round(right / magnitude, n) * magnitude for n in range(2, _MOST_DECIMALS))
    return any(np.allclose(found, rounded, rtol=1e-12, atol=0) for rounded in roundings)


@np.errstate(all="ignore")
def _agrees(found: Array, right: Array, noise: float = 0) -> bool:
    right = np.asarray(right)
    if found.shape != right.shape and not found.size == right.size == 1:
        return False
    decimals = _decimals(found)
    if decimals is not None and _has_decimals(right, decimals):
        decimals = None  # there was nothing to round
    elif _is_rounding_of(found, right):
        return True
    tolerance = _tolerance(found, right, decimals) + noise
    return np.allclose(found, right, rtol=1e-6, atol=tolerance, equal_nan=True)
