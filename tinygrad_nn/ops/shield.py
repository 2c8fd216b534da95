"""Call a user's forward function or rule so that it cannot damage the graph.

`g *= x > 0` is a natural way to write a rule, but `g` may be another node's gradient too.
The built-in ops never write into their arguments, and so go without these copies.
"""

from collections.abc import Callable
from typing import Any

import numpy as np


def _copied(x: Any) -> Any:
    return np.copy(x) if hasattr(x, "__array_function__") else x


def _is_tensor(x: Any) -> bool:
    return hasattr(x, "requires_grad") and hasattr(x, "_node")


def shielded(name: str, function: Callable[..., Any], /, *arrays: Any, **settings: Any) -> Any:
    """Give `function` copies, and copy its result, which may be a buffer that it reuses."""
    result = function(*map(_copied, arrays), **settings)
    if _is_tensor(result) and not any(map(_is_tensor, arrays)):
        raise TypeError(
            f"the op {name!r} used a Tensor that is not one of its inputs, and would drop its "
            "gradient. Pass it as a positional input with a rule, or use its .numpy()."
        )
    return np.copy(result) if type(result) is np.ndarray else result


def frozen(settings: dict[str, Any]) -> dict[str, Any]:
    """Copy the arrays among the settings, so that backward sees them as forward did."""
    return {key: x.copy() if isinstance(x, np.ndarray | list) else x for key, x in settings.items()}
