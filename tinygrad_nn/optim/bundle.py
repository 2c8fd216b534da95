"""Update many small parameters as one long vector.

An update is a dozen NumPy calls. On a small array each costs the same whatever its length,
so a dozen for the whole model beats a dozen for each parameter.
"""

import math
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


class Packing:
    """Lays arrays of some shapes end to end in one vector, and takes them out again."""

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        edges = pairwise([0, *accumulate(map(math.prod, shapes))])
        self._places = [(slice(*ends), shape) for ends, shape in zip(edges, shapes, strict=True)]
        self._latest: tuple[Array, list[Array]] = None, [None]

    def __len__(self) -> int:
        return len(self._places)

    def join(self, *arrays: Array) -> Array:
        """Get the vector. The views that `split` gave last are in one already."""
        vector, views = self._latest
        return vector if all(map(operator.is_, arrays, views)) else np.concatenate(arrays, None)

    def split(self, vector: Array) -> list[Array]:
        """View each array's part of a vector."""
        latest, views = self._latest
        if vector is not latest:
            views = [
                vector[where] if len(shape) == 1 else vector[where].reshape(shape)
                for where, shape in self._places
            ]
            self._latest = vector, views
        return views


class Bundle:
    """The slots of several parameters, moved into long vectors of which theirs are views."""

    def __init__(self, ws: Sequence[Array], slots: Sequence[Slots]) -> None:
        self._shapes, self._dtype = [w.shape for w in ws], ws[0].dtype
        self._weights, self._vectors = Packing(self._shapes), dict[str, Array]()
        for name in slots[0].keys() - {"step"}:
            vector = np.concatenate([each[name] for each in slots], None, dtype=self._dtype)
            self._adopt(name, vector, slots)

    def _adopt(self, name: str, vector: Array, slots: Sequence[Slots]) -> None:
        self._vectors[name] = vector
        for each, view in zip(slots, Packing(self._shapes).split(vector), strict=True):
            each[name] = view

    @staticmethod
    def suits(ws: Sequence[Array], slots: Sequence[Slots]) -> bool:
        """Tell whether bundling these parameters is possible, and worth it."""
        if type(ws[0]) is not ndarray or sum(w.size for w in ws) > _MOST_ELEMENTS:
            return False
        if not all(type(x) in (ndarray, int) for each in slots for x in each.values()):
            return False
        return len({(type(w), w.dtype, s["step"], *s) for w, s in zip(ws, slots, strict=True)}) == 1

    def holds(self, ws: Sequence[Array], slots: Sequence[Slots]) -> bool:
        """Tell whether the slots are still views of our vectors, and in step with each other."""
        step, vectors = slots[0]["step"], self._vectors
        for i, each in enumerate(slots):
            if type(ws[i]) is not ndarray or ws[i].dtype is not self._dtype or each["step"] != step:
                return False
            for name in vectors:
                if getattr(each[name], "base", None) is not vectors[name]:
                    return False
        return len(slots[0]) == len(vectors) + 1

    def update(
        self, rule: Update, ws: Sequence[Array], gs: Sequence[Array], slots: Sequence[Slots]
    ) -> list[Array]:
        """Apply `rule` once, and give each parameter's new value."""
        joined = {"step": slots[0]["step"], **self._vectors}
        new = rule(self._weights.join(*ws), np.concatenate(gs, None), joined)
        del joined["step"]
        for name, vector in joined.items():
            if name not in self._vectors:  # as when momentum is turned on in the middle of a run
                self._adopt(name, vector.astype(self._dtype), slots)
            elif vector is not self._vectors[name]:
                self._vectors[name][...] = vector
        return self._weights.split(new)
