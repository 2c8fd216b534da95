"""Cover a variable: a small one element by element, and a large one in groups.

A random direction tests a whole group at once, since an error in any element spoils the slope
along it. Only a group that fails is taken apart.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from tinygrad_nn.check.judge import Judge, Measurement
from tinygrad_nn.check.line import Line
from tinygrad_nn.check.problem import Variable, norm
from tinygrad_nn.ops.op import Array

_BUDGET = 4000  # evaluations for taking one variable's groups apart
_KINK_SAMPLE = 24
_KINK_PROBES = 12  # directions. Where many values tie, one direction shows only a few of them.
_FEW = 2  # elements that are not worth a group


@dataclass(eq=False)
class Survey:
    """All that was measured of one variable."""

    variable: Variable
    elements: dict[int, Measurement] = field(default_factory=dict)
    groups: list[Measurement] = field(default_factory=list)  # that passed
    doubts: list[Measurement] = field(default_factory=list)  # unsettled groups, unseen slopes
    on_kinks: set[int] = field(default_factory=set)  # no group can vouch for these

    @property
    def unsampled(self) -> int:
        """The number of elements on kinks that went unchecked."""
        return len(self.on_kinks - self.elements.keys())

    @property
    def faint(self) -> list[Measurement]:
        """The measurements of gradients that are smaller than the error."""
        return [x for x in self.measurements if x.error > abs(x.claim) > 0 and not x.kink]

    @property
    def measurements(self) -> list[Measurement]:
        """Those of single elements, and of the groups that passed."""
        return [*self.elements.values(), *self.groups]

    @property
    def is_flat(self) -> bool:
        """Whether no slope other than 0 was seen."""
        return all(abs(each.slope) <= each.error or not each.claim for each in self.measurements)

    @property
    def wrong(self) -> dict[int, Measurement]:
        """The elements whose gradient is wrong."""
        return {element: found for element, found in self.elements.items() if found.wrong}

    @property
    def unclear(self) -> list[Measurement]:
        """The measurements that neither confirm nor refute."""
        return [found for found in self.elements.values() if not found.sharp] + self.doubts

    def measure(self, judge: Judge, elements: Array) -> int:
        """Measure elements one at a time, and count the evaluations."""
        spent, hurry = 0, bool(self.wrong)
        for element in map(int, elements):
            if element not in self.elements and np.isfinite(self.variable.value.flat[element]):
                line = Line(judge.problem, self.variable, np.array([element]))
                found = self.elements[element] = judge.measure(line, hurry=hurry)
                spent, hurry = spent + line.evaluations, hurry or found.wrong
        return spent


def survey(judge: Judge, variable: Variable, *, one_by_one: bool) -> Survey:
    """Check every element of a variable, alone or as one of a group."""
    found = Survey(variable)
    if one_by_one:
        found.measure(judge, np.arange(variable.value.size))
    else:
        _survey_in_groups(judge, found)
    if found.faint and not found.wrong and not found.is_flat:
        found.doubts += _out_of_reach(judge, found)
    return found


def _out_of_reach(judge: Judge, found: Survey) -> list[Measurement]:
    """Pick the faint gradients that nothing vouches for.

    A gradient may be faint because it saturates, or at the end of a range whose rest was
    confirmed. One that is on a scale of its own at any input is simply unchecked.
    """
    x, faint = found.variable, found.faint
    effects, elements = judge.effects[x], np.concatenate([each.line.elements for each in faint])
    others = np.delete(effects, elements)
    if effects[elements].max() > 1e-4 * others[others > 0].min(initial=np.inf):
        return []
    reached, noise = judge.problem.claims_elsewhere[x], judge.noise[x]
    return [
        each
        for each in faint
        if norm(reached[each.line.elements] * each.line.direction) < each.error
        and norm(noise[each.line.elements] * each.line.direction) < abs(each.claim)
    ]


def _survey_in_groups(judge: Judge, found: Survey) -> None:
    variable = found.variable
    claim = judge.problem.claims[variable].ravel()
    movable = np.isfinite(variable.value.ravel())
    found.measure(judge, np.flatnonzero(movable & ~np.isfinite(claim))[:_KINK_SAMPLE])
    pending = deque(_alike(judge, variable, np.flatnonzero(movable & np.isfinite(claim))))
    on_kinks, spent = None, 0
    while pending and not found.wrong:
        elements = pending.popleft()
        if len(elements) <= _FEW:
            spent += found.measure(judge, elements)
            continue
        line = Line(judge.problem, variable, elements)
        group = judge.measure(line)
        if group.sharp and not group.wrong and not group.kink:
            found.groups.append(group)
            continue
        spent += line.evaluations
        if on_kinks is None:
            on_kinks = _sample_kinks(judge, found)
            found.measure(judge, judge.problem.rng.choice(elements, 4))  # in case most are wrong
        if on_kinks[elements].any():
            pending.append(elements[~on_kinks[elements]])
        elif spent > _BUDGET and group.kink:
            found.on_kinks.update(elements.tolist())
        elif spent > _BUDGET or (found.unclear and not group.wrong):
            found.doubts.append(group)
        else:
            if group.wrong:
                suspect = _narrow_down(group)
                spent += found.measure(judge, [suspect])
                elements = elements[elements != suspect]
            pending.extend(np.array_split(elements, 2))


def _alike(judge: Judge, variable: Variable, elements: Array) -> list[Array]:
    """Group elements by the size of their gradients, so that large ones cannot drown small ones."""
    effects = judge.effects[variable][elements]
    sizes = np.floor(np.log10(effects.max(initial=0.0) / effects) / 2)  # zeros give ∞ or NaN
    sizes = np.where(sizes < 8, sizes, np.where(effects > 0, 8 + np.log2(sizes) // 1, -1))
    return [elements[sizes == size] for size in np.unique(sizes)]


def _narrow_down(group: Measurement) -> int:
    """Keep the half of a wrong group that is further off, until one element is left."""
    problem, variable, elements = group.line.problem, group.line.variable, group.line.elements

    # Use the step at which a plain central difference did best for the whole group.
    rungs = group.line.ladder()
    misses = np.nan_to_num([abs(rung.central - group.slope) for rung in rungs], nan=np.inf)
    best = rungs[np.maximum(misses[:-1], misses[1:]).argmin()].step

    def gap(half: Array) -> float:
        line = Line(problem, variable, half)
        step = line.exact(best * line.reach)
        slope = (line.change(step) - line.change(-step)).sum() / (2 * step)
        return float(np.nan_to_num(abs(slope - line.along(problem.claims[variable])) * line.reach))

    while len(elements) > 1:
        elements = max(np.array_split(elements, 2), key=gap)
    return int(elements[0])


def _sample_kinks(judge: Judge, found: Survey) -> Array:
    """Find the elements whose claimed gradient jumps right here, and measure some of them.

    Those come first whose claim is least like what backward says on either side.
    """
    problem, x = judge.problem, found.variable
    claim = problem.claims[x].ravel()
    on_kinks, low, high = np.zeros(claim.size, bool), np.inf, -np.inf
    for way in (problem.random_way() for _ in range(_KINK_PROBES)):
        before, after, further = (
            problem.claims_at(problem.nudged(t, way))[x] for t in (-1e-13, 1e-13, 2e-13)
        )
        jumps = abs(before - claim) + abs(after - claim)
        on_kinks |= ~(jumps <= 1e-4 * abs(claim) + 100 * abs(further - after) + judge.noise[x])
        low, high = np.fmin(low, np.fmin(before, after)), np.fmax(high, np.fmax(before, after))
    elements = problem.rng.permutation(np.flatnonzero(on_kinks))
    outside = np.maximum(np.maximum(low - claim, claim - high), 0)[elements]
    found.measure(judge, elements[np.argsort(-outside, kind="stable")[:_KINK_SAMPLE]])
    found.on_kinks.update(elements.tolist())
    return on_kinks
