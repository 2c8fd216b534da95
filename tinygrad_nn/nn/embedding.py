"""A learned vector for each word, letter or category."""

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.nn.arguments import whole
from tinygrad_nn.nn.module import Module, Parameter
from tinygrad_nn.ops.elementwise import where
from tinygrad_nn.ops.embedding import EMBEDDING
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.random import generator


class Embedding(Module):
    """Look up a row of `weight` for each id. The row `padding_idx` starts at 0 and is not trained.

    >>> nn.Embedding(27, 8)([[3, 1, 20]]).shape
    (1, 3, 8)
    """

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        shape = whole(num_embeddings=num_embeddings), whole(embedding_dim=embedding_dim)
        rows = generator().normal(size=shape)
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise ValueError(f"padding_idx {padding_idx} is not one of {num_embeddings} rows")
            padding_idx %= num_embeddings
            rows[padding_idx] = 0
        self.weight = Parameter(rows)
        self.padding_idx = padding_idx

    def forward(self, ids: Array) -> Tensor:
        """Add an axis that holds each id's vector."""
        ids = as_tensor(ids)
        if ids.dtype.kind not in "iu":
            raise TypeError(f"Embedding expects integer ids, not {ids.dtype}; use .astype(int)")
        rows: Tensor = EMBEDDING(self.weight, ids)
        if self.padding_idx is not None:
            rows = where((ids == self.padding_idx)[..., None], rows.detach(), rows)
        return rows
