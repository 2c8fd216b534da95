"""Attention: each position takes a weighted average of the others."""

import math

import numpy as np

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.nn.arguments import fraction, misfit, whole
from tinygrad_nn.nn.dropout import dropout
from tinygrad_nn.nn.init import xavier_uniform
from tinygrad_nn.nn.layers import Linear, weighted_sum
from tinygrad_nn.nn.module import Module, Parameter
from tinygrad_nn.nn.networks import called
from tinygrad_nn.ops.elementwise import where
from tinygrad_nn.ops.op import Array


class MultiheadAttention(Module):
    """Several heads of softmax(Q·Kᵀ / √d)·V, joined by a Linear layer.

    As in PyTorch, sequences are (length, batch, features) unless `batch_first` is set, and
    `in_proj_weight` stacks the rows that make Q, K and V.

    >>> x = np.ones((5, 7, 16))  # 5 sequences of length 7
    >>> y, weights = nn.MultiheadAttention(16, 4, batch_first=True)(x, x, x, is_causal=True)
    >>> y.shape, weights.numpy()[0, 1]
    ((5, 7, 16), array([0.5, 0.5, 0. , 0. , 0. , 0. , 0. ]))
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
    ) -> None:
        self.embed_dim, self.num_heads = whole(embed_dim=embed_dim), whole(num_heads=num_heads)
        if embed_dim % num_heads:
            raise ValueError(f"num_heads={num_heads} must divide embed_dim={embed_dim}")
        self.dropout, self.batch_first = fraction(dropout=dropout), batch_first
        self._widths = embed_dim, kdim or embed_dim, vdim or embed_dim
        if len(set(self._widths)) == 1:
            self.in_proj_weight = Parameter(xavier_uniform((3 * embed_dim, embed_dim)))
        else:
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
                Parameter(xavier_uniform((embed_dim, width))) for width in self._widths
            )
        self.in_proj_bias = Parameter(np.zeros(3 * embed_dim)) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias)

    def forward(
        self,
        query: Array,
        key: Array,
        value: Array,
        key_padding_mask: Array = None,
        need_weights: bool = True,
        attn_mask: Array = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Give the output and the attention weights.

        A mask of booleans is true where attention is forbidden, and one of floats is added to
        the scores. `is_causal` hides later positions, and needs no `attn_mask`.
        """
        Q, K, V = (self._heads(part, x) for part, x in enumerate((query, key, value)))
        if Q.shape[:-2] != K.shape[:-2] or K.shape != V.shape:
            raise ValueError(
                "query, key and value need one batch size, and key and value one length, but have "
                f"shapes {np.shape(query)}, {np.shape(key)} and {np.shape(value)} with "
                f"batch_first={self.batch_first}"
            )
        scores = called("scores", Q @ K.mT / math.sqrt(Q.shape[-1]))
        *batch, heads, queries, keys = scores.shape
        if attn_mask is not None:
            each_head = math.prod(batch) * heads, queries, keys
            layouts = {(queries, keys): (queries, keys), each_head: scores.shape}
            scores = _masked(scores, attn_mask, "attn_mask", layouts)
        elif is_causal:
            scores = where(np.tri(queries, keys, dtype=bool), scores, -np.inf)
        if key_padding_mask is not None:
            layouts = {(*batch, keys): (*batch, 1, 1, keys)}
            scores = _masked(scores, key_padding_mask, "key_padding_mask", layouts)
        if attn_mask is None and key_padding_mask is None:
            weights = scores.softmax()
        else:  # a query that may see no key gets weights of 0, where softmax would give NaN
            sees_a_key = (scores != -np.inf).any(-1, keepdims=True)
            weights = where(sees_a_key, scores, 0).softmax() * sees_a_key
        weights = dropout(called("attention", weights), self.dropout * self.training)
        joined = (weights @ V).swapaxes(-2, -3).reshape(*batch, queries, self.embed_dim)
        output = self._reordered(self.out_proj(joined))
        if not need_weights:
            return output, None
        return output, weights.mean(-3) if average_attn_weights else weights

    def _reordered(self, x: Tensor) -> Tensor:
        """Switch between the user's order of axes and (batch, length, features)."""
        return x if self.batch_first or x.ndim == 2 else x.swapaxes(0, 1)

    def _heads(self, part: int, x: Array) -> Tensor:
        """Project the query, key or value, and split it into (batch, heads, length, d)."""
        x = as_tensor(x, self.out_proj.weight.dtype)
        if x.ndim not in (2, 3) or x.shape[-1] != self._widths[part]:
            raise misfit(self, x, f"sequences with {self._widths[part]} features on the last axis")
        rows = slice(part * self.embed_dim, (part + 1) * self.embed_dim)
        weight = vars(self).get("qkv"[part] + "_proj_weight")
        weight = self.in_proj_weight[rows] if weight is None else weight
        bias = None if self.in_proj_bias is None else self.in_proj_bias[rows]
        projected = weighted_sum(self._reordered(x), weight.T, bias)
        split = *projected.shape[:-1], self.num_heads, self.embed_dim // self.num_heads
        return called("QKV"[part], projected.reshape(split).swapaxes(-2, -3))


def _masked(
    scores: Tensor, mask: Array, name: str, layouts: dict[tuple[int, ...], tuple[int, ...]]
) -> Tensor:
    """Apply a mask. `layouts` maps each shape that it may have to one that fits the scores."""
    mask = as_tensor(mask)
    if mask.shape not in layouts or mask.dtype.kind not in "bf":
        raise ValueError(
            f"{name} must be booleans or floats of shape {' or '.join(map(str, layouts))}, "
            f"not {mask.dtype} of shape {mask.shape}"
        )
    mask = mask.reshape(layouts[mask.shape])
    is_added = mask.dtype.kind == "f"
    masked: Tensor = (
        scores + mask.astype(scores.dtype) if is_added else where(mask, -np.inf, scores)
    )
    return masked
