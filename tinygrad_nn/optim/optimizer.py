"""What all optimisers share: their parameters, their memory, and when a step is due."""

import math
from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np

from tinygrad_nn.engine.convert import to_array
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.optim.bundle import Bundle, Slots


class Optimizer:
    """The base of optimisers. A subclass names its slots and writes `update`.

    >>> class SignDescent(optim.Optimizer):
    ...     def update(self, w, g, slots):
    ...         return w - self.lr * np.sign(g)
    >>> w = nn.Parameter(1.0)
    >>> (5 * w).backward()
    >>> SignDescent([w], lr=0.25).step()
    >>> w.item()
    0.75
    """

    options: ClassVar[tuple[str, ...]] = ()
    """The attributes, besides `lr` and `seed`, that belong in the state dict."""

    def __init__(self, params: Iterable[Tensor], lr: float, slots: Iterable[str] = ()) -> None:
        self.params = _checked(params)
        self.lr = at_least_zero(lr=lr)
        self.seed = 0  # of `fit`'s shuffling and dropout; saved, so that a run resumes exactly
        names = list(slots)
        self.slots: list[Slots] = [
            {"step": 0} | {name: np.zeros(p.shape, p.dtype) for name in names} for p in self.params
        ]
        self._used: list[Array] = [None] * len(self.params)
        self._bundle: Bundle | None = None

    def update(self, w: Array, g: Array, slots: Slots) -> Array:
        """Return the new value of a parameter. Only the arrays in `slots` may be written into."""
        raise NotImplementedError

    def step(self) -> None:
        """Update each parameter that has a gradient which this optimiser has not used yet."""
        quiet().run(self._step)

    def _step(self) -> None:
        due, ws, gs, slots = [], [], [], []
        for i, parameter in enumerate(self.params):
            g = parameter._gradient()
            if g is not None and g is not self._used[i] and parameter._node.requires_grad:
                self._used[i] = g
                self.slots[i]["step"] += 1
                due.append(parameter)
                ws.append(parameter._value)
                gs.append(g)
                slots.append(self.slots[i])

        together = None
        if len(due) == len(self.params) > 1 and len(slots[0]) > 1 and self._bundled(ws, gs):
            assert self._bundle is not None
            together = self._bundle.update(self.update, ws, gs, slots)
        for i, parameter in enumerate(due):
            new = together[i] if together else self.update(ws[i], gs[i], slots[i])
            # The dtype differs if the model was converted, or a setting is a NumPy scalar.
            parameter._overwrite(new if new.dtype == ws[i].dtype else new.astype(ws[i].dtype))
            parameter._grad_at = None  # used up, so clipping leaves it alone

    def _bundled(self, ws: list[Array], gs: list[Array]) -> bool:
        if not (isinstance(gs[0], np.ndarray) and hasattr(self.update, "elementwise")):
            return False
        if self._bundle is None or not self._bundle.holds(ws, self.slots):
            self._bundle = Bundle(ws, self.slots) if Bundle.suits(ws, self.slots) else None
        return self._bundle is not None

    def zero_grad(self) -> None:
        """Forget the gradients. It matters when one loss also reaches another's parameters."""
        for parameter in self.params:
            parameter._grad = None

    def state_dict(self) -> dict[str, Array]:
        """Copy the settings and the slots into a flat dict of arrays, ready for `tn.save`."""
        state = {name: np.array(getattr(self, name)) for name in ("lr", "seed", *self.options)}
        for i, slots in enumerate(self.slots):
            state |= {f"{i}.{name}": np.array(value) for name, value in slots.items()}
        return state

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Resume from `state_dict()`. If anything does not fit, nothing is changed."""
        expected = {name: value.shape for name, value in self.state_dict().items()}
        found = {name: np.shape(value) for name, value in state.items()}
        if misfits := sorted({name for name, _ in expected.items() ^ found.items()}):
            raise ValueError(
                f"the state does not fit this {type(self).__name__}: it differs in "
                f"{', '.join(misfits[:8])}. Build it with the same parameters and options."
            )
        values = {name: to_array(value) for name, value in state.items()}
        for name in ("lr", "seed", *self.options):
            value = values[name].tolist()
            setattr(self, name, tuple(value) if isinstance(value, list) else value)
        for i, (slots, parameter) in enumerate(zip(self.slots, self.params, strict=True)):
            slots.update({name: values[f"{i}.{name}"].astype(parameter.dtype) for name in slots})
            slots["step"] = int(values[f"{i}.step"])


def at_least_zero(below: float = math.inf, **setting: float) -> float:
    """Check one setting, given by keyword so that the message can name it."""
    ((name, value),) = setting.items()
    if not 0 <= value < below:
        limit = f" and below {below}" if below < math.inf else ""
        raise ValueError(f"{name} must be at least 0{limit}, not {value}")
    return float(value)


def _checked(params: Iterable[Tensor]) -> list[Tensor]:
    if isinstance(params, Tensor) or hasattr(params, "named_parameters"):
        raise TypeError("an optimiser takes a list of parameters: [W] or model.parameters()")
    listed = list(params.values() if isinstance(params, Mapping) else params)
    if not listed:
        raise ValueError("the optimiser got no parameters")
    for parameter in listed:
        if not isinstance(parameter, Tensor):
            raise TypeError(f"a parameter must be a Tensor, not {type(parameter).__name__}")
        if not parameter.is_leaf:
            raise ValueError(
                "a parameter must be a leaf, not the result of an op. Scale the data first: "
                "Tensor(0.1 * values, requires_grad=True)."
            )
    return list(dict.fromkeys(listed))
