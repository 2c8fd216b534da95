import ast
import builtins
import math
import os
import types
import warnings

import numpy as np
import pytest

from tinygrad_nn.compiler import EagerWarning


@pytest.fixture(autouse=True)
def private_cache_and_no_fallback(tmp_path_factory, monkeypatch):
    """A call that quietly ran eagerly would pass any comparison with eager, so that is an error."""
    folder = tmp_path_factory.getbasetemp() / "cache"
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: folder)
    with warnings.catch_warnings(action="error", category=EagerWarning):
        yield


@pytest.fixture
def interpreted(monkeypatch):
    """Run kernels' source as Python, since compiling hundreds of them would take minutes.

    That tests all of the planning and writing. Set COMPILE_EVERYTHING=1 for the machine code.
    """
    if not os.environ.get("COMPILE_EVERYTHING"):
        monkeypatch.setattr("tinygrad_nn.compiler.native.cache.compiled", _interpret)


@pytest.fixture
def as_if_large(monkeypatch):
    """Treat every array as a large one, which a trace defers and NumPy code writes into."""
    monkeypatch.setattr("tinygrad_nn.tracing.recording.COSTLY", 0)
    for module in ("rewrites", "numpy_backend", "entry"):
        monkeypatch.setattr(f"tinygrad_nn.compiler.{module}.LARGE", 2)


@pytest.fixture(params=["small", "as if large"])
def either_size(request):
    if request.param != "small":
        request.getfixturevalue("as_if_large")


def _matmul(c, a, b, layout):
    (rows, inner, columns), *places = ast.literal_eval(layout)
    shapes = (rows, columns), (rows, inner), (inner, columns)
    c, a, b = (
        (x, offset + down * np.arange(m)[:, None] + across * np.arange(n))
        for x, (offset, down, across), (m, n) in zip((c, a, b), places, shapes, strict=True)
    )
    c[0][c[1]] = a[0][a[1]] @ b[0][b[1]]


def _interpret(source, signatures):
    namespace = {
        **vars(np),
        **{name: getattr(builtins, name) for name in ("abs", "range")},
        "math": types.SimpleNamespace(**vars(np), erfc=math.erfc),
        **dict.fromkeys(["unaliased", "not_unrolled", "claim"], lambda *_: None),
        "pointer": lambda array, offset: array.reshape(-1)[offset:],
        "select": lambda condition, yes, no: yes if condition else no,
        "plus": np.add,
        "larger": np.maximum,
        "smaller": np.minimum,
        "matmul": _matmul,
    }
    exec(source[source.find("def ") :] if signatures else "", namespace)
    return {name: np.errstate(all="ignore")(namespace[name]) for name in signatures}
