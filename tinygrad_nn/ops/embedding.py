"""Looking up rows of a table by id."""

from tinygrad_nn.ops.index import ARRAY, SCATTER_ADD
from tinygrad_nn.ops.op import Array, Op


def _rows(table: Array, ids: Array) -> Array:
    # Plain indexing would read a negative id as a row counted from the end.
    if (outside := (ids < 0) | (ids >= len(table))).any():
        raise IndexError(f"id {ids[outside].flat[0]} is not between 0 and {len(table) - 1}")
    return table[ids]


# A row that was looked up several times gets the sum of those gradients.
EMBEDDING = Op(
    "embedding",
    _rows,
    lambda g, y, table, ids: SCATTER_ADD(g, ids, key=(ARRAY,), shape=table.shape),
    None,
)
