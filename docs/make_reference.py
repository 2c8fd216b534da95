"""Write reference.md from the docstrings and the rules: `python docs/make_reference.py`."""

import inspect
import re
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.snapshot import snapshot
from tinygrad_nn.ops import dispatch, functions

INTRODUCTION = """# Reference

Every public name. `help(tn.name)` has the details and an example.
`python docs/make_reference.py` writes this page from the source.
"""


def call(name: str, value: Any) -> str:
    """Write a signature without its annotations."""
    if not callable(value) or (isinstance(value, type) and issubclass(value, BaseException)):
        return name
    parameters = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(value).parameters.values()
        if p.name != "self"
    ]
    return name + re.sub(
        r"<(?:function|class) '?(\w+).*?>", r"\1", str(inspect.Signature(parameters))
    )


def table(prefix: str, members: dict[str, Any]) -> str:
    """List names with the first line of each docstring."""
    summaries = {
        name: (inspect.getdoc(value) or "").split("\n")[0] for name, value in members.items()
    }
    rows = [
        f"| `{call(prefix + name, members[name])}` | {cell(text)} |"
        for name, text in summaries.items()
    ]
    return "\n".join(["| Name | What it does |", "|---|---|", *rows, ""])


def cell(text: str) -> str:
    """Keep a bar from ending a table cell."""
    return text.replace("|", "\\|")


def exported(module: ModuleType) -> dict[str, Any]:
    """Collect a module's public functions and classes."""
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    return {name: value for name, value in values.items() if callable(value)}


def defined_in(module: ModuleType) -> dict[str, Any]:
    """Collect the public functions and classes that a module defines."""
    found = {name: value for name, value in vars(module).items() if name[0] != "_"}
    return {n: x for n, x in found.items() if getattr(x, "__module__", "") == module.__name__}


def methods(cls: type) -> dict[str, Any]:
    """Collect a class's public methods and properties, other than the array functions."""
    names = [name for name in dir(cls) if name[0] != "_" and name not in functions.__all__]
    members = {name: inspect.getattr_static(cls, name) for name in names}
    return {n: x for n, x in members.items() if callable(x) or isinstance(x, property)}


def rule(name: str, op: tn.Op) -> str:
    """Write an op's row by tracing its rules, as `explain` does."""
    letters = {1: "x", 2: "ab", 3: "cab"}[len(op.rules)]
    values = np.array([[0.75, 0.25], [0.5, 0.75]])  # against its transpose: less, equal and more
    inputs = [tn.Tensor(values.T if x == "b" else values, x != "c", x) for x in letters]
    graph = snapshot([op(*inputs).named("y").sin().sum().named("L")], gradients=True)
    formulas, entries = Formulas(graph), {entry.name: entry for entry in graph.entries}
    backward = "<br>".join(filter(None, (formulas.gradient_text(entries[x]) for x in letters)))
    forward = f"y = tn.{name}({', '.join(letters)})"
    return f"| `{forward}` | {cell(backward) or 'none'} |"


def page() -> str:
    """Put the page together."""
    top = exported(tn)
    arrays = {name: top.pop(name) for name in exported(functions)}
    ops = {name: arrays.pop(name) for name, x in list(arrays.items()) if isinstance(x, tn.Op)}
    numpy_only = {f.__name__ for f in dispatch.STAND_INS if callable(f)} - set(functions.__all__)
    as_methods = [name for name in sorted(functions.__all__) if hasattr(tn.Tensor, name)]
    return "\n".join(
        [
            INTRODUCTION,
            "## Top level\n",
            table("tn.", top),
            "## Tensor\n",
            table(".", {n: x for n, x in methods(tn.Tensor).items() if n != "copy"}),
            f"Further methods: {', '.join(f'`{name}`' for name in ['copy', *as_methods])}.\n",
            "## Networks\n",
            table("nn.", exported(nn)),
            table("nn.init.", defined_in(nn.init)),
            table("nn.utils.", defined_in(nn.utils)),
            table("model.", methods(nn.Module)),
            "## Optimisers\n",
            table("optim.", exported(optim)),
            table("optimizer.", methods(optim.Optimizer)),
            "## Ops and their rules\n",
            "⊙ multiplies element by element, and [condition] is 1 where it holds and else 0.\n",
            "\n".join(
                ["| Op | Gradient |", "|---|---|", *(rule(*pair) for pair in ops.items()), ""]
            ),
            "## Array functions\n",
            "Where NumPy has a function of the same name, calling it on a Tensor calls ours.\n",
            table("tn.", arrays),
            f"These work through NumPy too: {', '.join(f'`{n}`' for n in sorted(numpy_only))}.\n",
        ]
    )


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), encoding="utf-8")
