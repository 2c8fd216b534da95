"""Compile kernels with Numba, and keep the machine code for later processes.

Each module of kernels is a file named by its hash, and Numba caches its code beside it. Both
appear by an atomic rename, so processes that run at once never see half of either.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import platformdirs

from tinygrad_nn.compiler.native import intrinsics, products, series
from tinygrad_nn.tracing.collector import collector_paused

Signatures = Mapping[str, list[tuple[Any, int | None]]]
"""For each kernel, its parameters' dtypes and numbers of axes, which is None for a number."""

_MOST_KEPT = 256
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "boundscheck": False,
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "no_rewrites": True,
}


def folder() -> Path:
    """Get the folder that compiled code is kept in. It can be deleted at any time."""
    return platformdirs.user_cache_path("tinygrad_nn") / "kernels"


def compiled(source: str, signatures: Signatures) -> dict[str, Callable[..., Any]]:
    """Get the kernels that `source` defines, as machine code that trusts its arguments' types."""
    if not signatures:
        return {}
    return _compiled(source, tuple((name, tuple(types)) for name, types in signatures.items()))


@functools.lru_cache(maxsize=64)
def _compiled(source: str, signatures: Any) -> dict[str, Callable[..., Any]]:
    made_by = [Path(str(m.__file__)).read_bytes() for m in (intrinsics, products, series)]
    key = hashlib.sha256(repr((source, signatures, made_by, _OPTIONS)).encode()).hexdigest()[:32]
    with _interrupts_held(), collector_paused():  # it would take a fifth of Numba's time
        try:
            return _load(source, signatures, key, _saved(source, key))
        except Exception:  # a folder that cannot be written, or a damaged file, only costs time
            shutil.rmtree(folder() / key, ignore_errors=True)
            return _load(source, signatures, key, None)


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C, which would be lost if it came while LLVM was calling back into Python."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, frame: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if held:
            signal.raise_signal(signal.SIGINT)


def _saved(source: str, key: str) -> Path:
    path = folder() / key / "kernels.py"
    if not path.exists():
        folder().mkdir(0o700, parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder()))
        (draft / path.name).write_text(source, "utf-8")
        try:
            draft.rename(path.parent)
        except OSError:  # another process was first
            shutil.rmtree(draft)
        with contextlib.suppress(OSError):
            for old in sorted(folder().iterdir(), key=os.path.getmtime)[:-_MOST_KEPT]:
                shutil.rmtree(old)
    os.utime(path.parent)
    return path


def _load(source: str, signatures: Any, key: str, path: Path | None) -> dict[str, Any]:
    module = sys.modules[f"_kernels_{key}"] = ModuleType(f"_kernels_{key}")  # Numba looks it up
    exec(compile(source, path or "<kernels>", "exec"), vars(module))
    kernels = {}
    for name, parameters in signatures:
        types = tuple(
            numba.from_dtype(dtype)
            if ndim is None
            else numba.types.Array(numba.from_dtype(dtype), ndim, "C")
            for dtype, ndim in parameters
        )
        dispatcher = numba.jit(cache=path is not None, **_OPTIONS)(vars(module)[name])
        vars(module)[name] = dispatcher  # which owns the machine code
        kernels[name] = dispatcher.compile(types)
    return kernels
