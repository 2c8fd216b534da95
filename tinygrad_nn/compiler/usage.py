"""Read off bytecode which names some code uses, and tell users' code from libraries'."""

import dis
import sys
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from tinygrad_nn.tracing.names import codes_in

_LIBRARIES = sys.stdlib_module_names | {
    *("tinygrad_nn", "numpy", "scipy", "pandas", "sklearn", "numba", "torch", "jax"),
    *("matplotlib", "tqdm", "rich", "IPython", "pytest", "_pytest", "hypothesis"),
}


def is_library(module: str | None) -> bool:
    """Tell whether a module's variables and classes can be trusted to stay as they are."""
    return str(module).partition(".")[0] in _LIBRARIES


class Usage(NamedTuple):
    """What a function's code names."""

    variables: tuple[str, ...]  # the globals that it reads or writes
    attributes: frozenset[str]  # its strings too, which `getattr` may be given
    modules: tuple[str, ...]  # that it imports


@lru_cache(maxsize=1024)
def usage_of(code: CodeType) -> Usage:
    """Collect the names in some code, and in the functions defined inside it."""
    codes = codes_in(code)
    steps = [step for each in codes for step in dis.get_instructions(each)]
    variables = [step.argval for step in steps if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))]
    modules = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
    names = {x for each in codes for x in each.co_names + each.co_consts if isinstance(x, str)}
    return Usage(tuple(dict.fromkeys(variables)), frozenset(names), tuple(modules))


@lru_cache(maxsize=256)
def names_in_methods(kind: type) -> frozenset[str]:
    """Collect the attributes that a class's methods use, but not those that build an instance."""
    functions: list[Any] = [
        getattr(member, "fget", member) for name, member in vars(kind).items() if name != "__init__"
    ]
    codes = [c for f in functions if isinstance(f, FunctionType) for c in codes_in(f.__code__)]
    return frozenset(name for code in codes for name in code.co_names)
