"""Checkpoints are safetensors files. They hold arrays and JSON, so loading one runs no code.

Version 1 has one metadata key, "tinygrad_nn", whose JSON has:

    version   1
    layout    the dicts as they were nested and ordered, with each array's name in its place
    crc32     of each array's bytes, by name
    details   whatever else the saver needs, such as a table's columns
"""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.op import Array

VERSION = 1
_KEY = "tinygrad_nn"

Location = str | os.PathLike[str]


def save(state_dict: Mapping[str, Any], path: Location) -> None:
    """Write a dict of arrays, or of such dicts. If that fails, an older file stays as it was.

    >>> model = nn.MLP([4, 8, 3])
    >>> optimizer = optim.Adam(model.parameters())
    >>> tn.save({"model": model.state_dict(), "adam": optimizer.state_dict()}, "run.safetensors")
    >>> list(tn.load("run.safetensors")["model"])
    ['0.weight', '0.bias', '2.weight', '2.bias']
    """
    write(state_dict, path, details=None)


def load(path: Location) -> dict[str, Any]:
    """Read what `save` wrote, or any other safetensors file, as a dict of arrays.

    >>> tn.save(nn.Linear(3, 2).state_dict(), "layer.safetensors")
    >>> nn.Linear(3, 2).load_state_dict(tn.load("layer.safetensors"))
    """
    return read(path)[0]


def write(state: Mapping[str, Any], path: Location, details: Any) -> None:
    """Save arrays, with details that JSON can hold."""
    import safetensors.numpy

    if not isinstance(state, Mapping):
        raise TypeError(
            f"save takes a dict of arrays and then a path, as in tn.save(model.state_dict(), "
            f"'model.safetensors'), not {type(state).__name__}"
        )
    arrays: dict[str, Array] = {}
    layout = _flatten(state, "", arrays)
    sums = {name: zlib.crc32(array) for name, array in arrays.items()}
    header = {"version": VERSION, "layout": layout, "crc32": sums, "details": details}
    replace_file(path, safetensors.numpy.save(arrays, {_KEY: json.dumps(header)}))


def read(path: Location) -> tuple[dict[str, Any], Any]:
    """Load the arrays and the details."""
    import safetensors

    Path(path).open("rb").close()  # Python's own errors name the file
    try:
        with safetensors.safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call,unused-ignore]
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in list(file.keys())}
        if _KEY not in metadata:
            return arrays, None
        header = json.loads(metadata[_KEY])
        if header["version"] == VERSION:
            if header["crc32"] != {name: zlib.crc32(array) for name, array in arrays.items()}:
                raise ValueError("its arrays do not match their checksums")
            return _nest(header["layout"], arrays), header["details"]
    except (safetensors.SafetensorError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(
            f"{path} is cut short, damaged, or not a safetensors file that NumPy can read: {error}"
        ) from None
    raise ValueError(
        f"{path} has checkpoint format {header['version']}, and this tinygrad_nn reads format "
        f"{VERSION}. Upgrade it to load the file."
    )


def _flatten(state: Mapping[str, Any], prefix: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Put each array into `arrays` under its path, and give the layout."""
    layout: dict[str, Any] = {}
    for key, value in state.items():
        name = f"{prefix}{key}"
        if not isinstance(key, str) or name in arrays or name == "__metadata__":
            raise ValueError(f"cannot save under {key!r}: keys must be text, and paths unique")
        if isinstance(value, Mapping):
            layout[key] = _flatten(value, f"{name}/", arrays)
            continue
        array = value.numpy() if isinstance(value, Tensor) else np.asarray(value)
        if array.dtype.kind not in "fiub" or array.itemsize > 8:
            raise TypeError(
                f"cannot save {name!r}: a checkpoint holds arrays of real numbers, not this "
                f"{type(value).__name__}. For a model or an optimiser, pass its state_dict()."
            )
        # safetensors writes the memory as it lies, so a transposed view would be saved wrong.
        layout[key], arrays[name] = name, np.asarray(array, array.dtype.newbyteorder("<"), "C")
    return layout


def _nest(layout: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    return {k: arrays[v] if isinstance(v, str) else _nest(v, arrays) for k, v in layout.items()}


def replace_file(path: Location, content: bytes) -> None:
    """Write a new file beside the old one, and swap them only when it is whole."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
