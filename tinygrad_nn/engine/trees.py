"""Lists, tuples and dicts of arrays, nested to any depth."""

from collections.abc import Callable, Iterable
from typing import Any


def apply(function: Callable[[Any], Any], tree: Any) -> Any:
    """Build the same structure with `function` applied to each leaf."""
    if isinstance(tree, dict):
        return {key: apply(function, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        branches = [apply(function, branch) for branch in tree]
        return type(tree)(*branches) if hasattr(tree, "_fields") else type(tree)(branches)
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    """List the leaves in order."""
    found: list[Any] = []
    apply(found.append, tree)
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """Build the structure of `tree` around other leaves."""
    remaining = iter(new_leaves)
    return apply(lambda _: next(remaining), tree)


def matched(tree: Any, other: Any) -> list[Any]:
    """List the parts of `other` that stand where `tree` has its leaves."""
    if isinstance(tree, dict):
        if not isinstance(other, dict) or other.keys() != tree.keys():
            raise ValueError(f"expected a dict with the keys {list(tree)}")
        return [leaf for key in tree for leaf in matched(tree[key], other[key])]
    if isinstance(tree, list | tuple):
        if not isinstance(other, list | tuple) or len(other) != len(tree):
            raise ValueError(f"expected a list or tuple of length {len(tree)}")
        return [leaf for pair in zip(tree, other, strict=True) for leaf in matched(*pair)]
    return [other]
