"""Trace an optimiser's update on long vectors, as `optim/bundle.py` runs it eagerly."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from tinygrad_nn.ops.logic import all_finite
from tinygrad_nn.ops.op import Array
from tinygrad_nn.optim.bundle import Bundle, Packing, Slots, Update
from tinygrad_nn.tracing.program import JOIN, PIECE
from tinygrad_nn.tracing.stand_in import StandIn


class TracedBundle:
    """Takes the place of an optimiser's `Bundle` during a trace for the NumPy back end.

    Parameters and slots are still the program's inputs and outputs, one by one. But each call's
    outputs are views of its vectors, so the next call finds them joined already.
    """

    def holds(self, ws: Sequence[Array], slots: Sequence[Slots]) -> bool:
        """Tell whether the arrays that these tracers stand for suit a bundle."""
        for w, each in zip(ws, slots, strict=True):
            for x in (w, *(x for name, x in each.items() if name != "step")):
                if type(x) is not StandIn or (x.shape, x.dtype) != (w.shape, w.dtype):
                    return False
        examples = [{name: _example(x) for name, x in each.items()} for each in slots]
        suits = Bundle.suits([*map(_example, ws)], examples)
        return suits and all(each["step"] == slots[0]["step"] for each in slots[1:])

    def update(
        self, rule: Update, ws: Sequence[Array], gs: Sequence[Array], slots: Sequence[Slots]
    ) -> list[Array]:
        """Record `rule` once, and give each parameter's new value."""
        record, packing = ws[0]._append, partial(_packing, id(slots[0]), *(w.shape for w in ws))

        def join(name: str, arrays: Sequence[Array], is_slot: bool = False) -> Array:
            vector = record(JOIN, arrays, {"packing": packing(name=name), "is_slot": is_slot})
            vector.variable.name = name
            return vector

        def split(name: str, vector: StandIn) -> list[Array]:
            vector.variable.name = f"new_{name}"
            settings = [{"packing": packing(name=name), "i": i} for i in range(len(ws))]
            return [record(PIECE, [vector], each) for each in settings]

        g = join("gradients", gs)
        bool(all_finite(g))  # this one check implies those of the single gradients, which then go
        joined = {"step": slots[0]["step"]}
        for name in [name for name in slots[0] if name != "step"]:
            joined[name] = join(f"{name}_slots", [each[name] for each in slots], is_slot=True)
        new = rule(join("parameters", ws), g, joined)
        del joined["step"]
        for name, vector in joined.items():
            for each, piece in zip(slots, split(f"{name}_slots", vector), strict=True):
                each[name] = each.get(name, piece)
                each[name][...] = piece
        return split("parameters", new)


@lru_cache(maxsize=32)
def _packing(optimizer: int, *shapes: tuple[int, ...], name: str) -> Packing:
    """Let the programs for an optimiser share its vectors, as those for two batch sizes do."""
    return Packing(shapes)


def _example(x: Any) -> Any:
    return x.variable.example if type(x) is StandIn else x
