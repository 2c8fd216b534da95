"""Trace an optimiser's update on long vectors, as `optim/bundle.py` runs it eagerly."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tinygrad_nn.ops.logic import all_finite
from tinygrad_nn.ops.op import Array
from tinygrad_nn.optim.bundle import Bundle, Packing, Slots, Update
from tinygrad_nn.tracing.program import JOIN, PIECE
from tinygrad_nn.tracing.stand_in import StandIn


class TracedBundle(Bundle):
    """Takes the place of an optimiser's bundle during a trace for the NumPy back end.

    Parameters and slots are still the program's inputs and outputs, one by one. But each call's
    outputs are views of its vectors, so the next call finds them joined already.
    """

    def __init__(self) -> None:
        pass

    def holds(self, ws: Sequence[Array], gs: Sequence[Array], slots: Sequence[Slots]) -> bool:
        """Tell whether the arrays that these tracers stand for suit a bundle."""
        arrays = [(x, w) for w, s in zip(ws, slots, strict=True) for x in (w, *_arrays(s))]
        if not all(
            type(x) is StandIn and (x.shape, x.dtype) == (w.shape, w.dtype) for x, w in arrays
        ):
            return False
        examples = [{name: _example(x) for name, x in each.items()} for each in slots]
        suits = self.suits([*map(_example, ws)], [*map(_example, gs)], examples)
        return suits and all(each["step"] == slots[0]["step"] for each in slots[1:])

    def update(
        self, rule: Update, ws: Sequence[Array], gs: Sequence[Array], slots: Sequence[Slots]
    ) -> list[Array]:
        """Record `rule` once, and give each parameter's new value."""
        record, shapes = ws[0]._append, tuple(w.shape for w in ws)

        def join(name: str, arrays: Sequence[Array]) -> StandIn:
            packings[name] = _packing(id(slots[0]), name, shapes)
            settings = {"packing": packings[name], "is_slot": name.endswith("_slots")}
            vector: StandIn = record(JOIN, arrays, settings)
            vector.variable.name = name
            return vector

        def split(name: str, vector: StandIn) -> list[Array]:
            vector.variable.name = f"new_{name}"
            settings = [{"packing": packings[name], "i": i} for i in range(len(ws))]
            return [record(PIECE, [vector], each) for each in settings]

        packings: dict[str, Packing] = {}
        names = [name for name in slots[0] if name != "step"]
        g = join("gradients", gs)
        bool(all_finite(g))  # this one check implies those of the single gradients, which then go
        joined = {name: join(f"{name}_slots", [each[name] for each in slots]) for name in names}
        joined["step"] = slots[0]["step"]
        new = rule(join("parameters", ws), g, joined)
        for name in names:
            for each, piece in zip(slots, split(f"{name}_slots", joined[name]), strict=True):
                each[name][...] = piece
        return split("parameters", new)


@lru_cache(maxsize=32)
def _packing(optimizer: int, name: str, shapes: tuple[tuple[int, ...], ...]) -> Packing:
    """Let the programs for an optimiser share its vectors, as those for two batch sizes do."""
    return Packing(shapes)


def _arrays(slots: Slots) -> list[Array]:
    return [x for name, x in slots.items() if name != "step"]


def _example(x: Any) -> Any:
    return x.variable.example if type(x) is StandIn else x
