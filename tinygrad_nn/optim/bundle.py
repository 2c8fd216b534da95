"""Update many small parameters as one long vector.

An update is a dozen NumPy calls. On a small array each costs the same whatever its length,
so a dozen for the whole model beats a dozen for each parameter.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

from tinygrad_nn.ops.op import Array

Slots = dict[str, Any]
"""What an optimiser remembers about one parameter: "step", and arrays such as a momentum."""

Update = Callable[[Array, Array, Slots], Array]
_F = TypeVar("_F", bound=Callable[..., Any])
_MOST_ELEMENTS = 1 << 15  # beyond this, copying costs more than the calls that it saves


def elementwise(update: _F) -> _F:
    """Declare that an update treats each element alone, so that parameters may be bundled."""
    update.elementwise = True  # type: ignore[attr-defined]
    return update


class Bundle:
    """The slots of several parameters, moved into long vectors of which theirs are views."""

    def __init__(self, ws: Sequence[Array], slots: Sequence[Slots]) -> None:
        edges = pairwise([0, *accumulate(w.size for w in ws)])
        self._pieces = [(slice(*ends), w.shape) for ends, w in zip(edges, ws, strict=True)]
        self._dtype, self._vectors = ws[0].dtype, {}
        self._latest: Array = None
        self._latest_pieces: list[Array] = [None]
        for name in slots[0].keys() - {"step"}:
            vector = np.concatenate([each[name] for each in slots], None, dtype=self._dtype)
            self._vectors[name] = vector
            for each, view in zip(slots, self._split(vector), strict=True):
                each[name] = view

    @staticmethod
    def suits(ws: Sequence[Array], slots: Sequence[Slots]) -> bool:
        """Tell whether bundling these parameters is possible, and worth it."""
        kinds = {(type(w), w.dtype, s["step"], *s) for w, s in zip(ws, slots, strict=True)}
        is_plain = all(type(x) in (ndarray, int) for s in slots for x in s.values())
        is_small = sum(w.size for w in ws) <= _MOST_ELEMENTS
        return len(kinds) == 1 and type(ws[0]) is ndarray and is_plain and is_small

    def holds(self, ws: Sequence[Array], slots: Sequence[Slots]) -> bool:
        """Tell whether the slots are still views of our vectors, and in step with each other."""
        step, vectors = slots[0]["step"], self._vectors
        for i, each in enumerate(slots):
            if type(ws[i]) is not ndarray or ws[i].dtype is not self._dtype or each["step"] != step:
                return False
            for name in vectors:
                if getattr(each[name], "base", None) is not vectors[name]:
                    return False
        return True

    def _split(self, vector: Array) -> list[Array]:
        return [
            vector[where] if len(shape) == 1 else vector[where].reshape(shape)
            for where, shape in self._pieces
        ]

    def update(
        self, rule: Update, ws: Sequence[Array], gs: Sequence[Array], step: int
    ) -> list[Array]:
        """Apply `rule` once, and give each parameter's new value."""
        slots = {"step": step, **self._vectors}
        is_as_we_left_it = all(map(operator.is_, ws, self._latest_pieces))
        w = self._latest if is_as_we_left_it else np.concatenate(ws, None)
        self._latest = rule(w, np.concatenate(gs, None), slots)
        self._latest_pieces = self._split(self._latest)
        for name, vector in self._vectors.items():
            if slots[name] is not vector:
                vector[...] = slots[name]
        return self._latest_pieces
