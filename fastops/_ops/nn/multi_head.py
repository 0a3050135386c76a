"""A whole attention layer: the projections in, the heads, and the projection out."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import copied
from fastops._ops.define import Tensor, operator
from fastops._ops.linalg.products import linear, matmul
from fastops._ops.nn.attention import scaled_dot_product_attention
from fastops._ops.nn.layer_checks import expect_shape, probability, shared_dtype
from fastops._ops.nn.softmax import softmax
from fastops._ops.pointwise.arithmetic import add, mul
from fastops._ops.pointwise.selection import where
from fastops._ops.random.dropout import dropout
from fastops._ops.reduce.totals import mean
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._ops.shape.joining import cat
from fastops._ops.shape.padding import constant_pad_nd
from fastops._ops.shape.reshaping import reshaped
from fastops._plan.operands import as_int

_NAME = "multi_head_attention_forward"


def _thirds(label: str, packed: Any, shape: tuple[int, ...]) -> list[Any]:
    size = shape[0]
    expect_shape(_NAME, label, packed, (3 * size, *shape[1:]))
    return [None if packed is None else packed[k * size : (k + 1) * size] for k in range(3)]


def _heads(label: str, x: Any, weight: Any, bias: Any, heads: int, size: int) -> Any:
    """Project (length, batch, features) to (batch, heads, length, size)."""
    if weight is None:
        raise ValueError(f"{_NAME}: the weight that projects the {label} is missing")
    expect_shape(_NAME, f"the {label}'s weight", weight, (heads * size, x.shape[2]))
    return reshaped(linear(x, weight, bias), (*x.shape[:2], heads, size)).transpose(1, 2, 0, 3)


def _extended(letter: str, x: Any, bias: Any, static: Any, adds_zeros: bool) -> Any:
    """The heads' keys or values, with any that are appended or take their place."""
    batch, heads, _, size = x.shape
    if static is not None:
        if bias is not None:
            raise ValueError(f"{_NAME}: bias_{letter} cannot be added to static_{letter}")
        expect_shape(_NAME, f"static_{letter}", static, (batch * heads, *static.shape[1:2], size))
        x = reshaped(static, (batch, heads, *static.shape[1:]))
    elif bias is not None:
        expect_shape(_NAME, f"bias_{letter}", bias, (1, 1, heads * size), (heads * size,))
        x = cat([x, np.broadcast_to(reshaped(bias, (heads, 1, size)), (batch, heads, 1, size))], 2)
    return constant_pad_nd(x, (0, 0, 0, 1)) if adds_zeros else x


def _additive(label: str, mask: Any, dtype: DType) -> Any:
    own = dt.canonical(_NAME, mask.dtype)
    if own == dt.BOOL:
        return where(mask, np.array(-math.inf, dtype), np.zeros((), dtype))
    if own not in dt.FLOATING:
        raise TypeError(f"{_NAME}: {label} must be bool or floating-point, got {own}")
    return mask if own == dtype else copied(mask, dtype)


def _mask(attn_mask: Any, padding: Any, scores: tuple[int, ...], added: int, dtype: DType) -> Any:
    """What to add to scores of this shape, or None. Neither mask covers the `added` last keys."""
    batch, heads, queries, keys = scores
    mask, keys = None, keys - added
    if attn_mask is not None:
        expect_shape(_NAME, "attn_mask", attn_mask, (queries, keys), (batch * heads, queries, keys))
        mask = _additive("attn_mask", attn_mask, dtype)
        mask = mask if mask.ndim == 2 else reshaped(mask, (batch, heads, queries, keys))
    if padding is not None:
        expect_shape(_NAME, "key_padding_mask", padding, (batch, keys))
        padding = _additive("key_padding_mask", padding, dtype)[:, None, None]
        mask = padding if mask is None else add(mask, padding)
    return constant_pad_nd(mask, (0, added)) if added and mask is not None else mask


def _samples(d: Data) -> list[Call]:
    heads, size = 4, max(d.n // 16, 2) * 4
    x = d(max(d.n // 4, 2), 4, size)
    inward, outward = (d(3 * size, size), d(3 * size)), (d(size, size), d(size))
    arguments = x, x, x, size, heads, *inward, None, None, False, 0.0, *outward, False
    return [call(*arguments, need_weights=wanted) for wanted in (True, False)]


@operator(samples=_samples, domain=(-0.25, 0.25), is_random=True)
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`torch.nn.MultiheadAttention` on a query of (L, [N,] E), and a key and value of (S, [N,] E).

    Gives the output, and the attention weights or None. A bool mask is True where a key is hidden,
    and a float mask is added to the scores. `is_causal` promises that `attn_mask` is the causal
    mask. Without `need_weights` and dropout, the scores are never all held in memory.
    """
    check_flags(
        _NAME,
        add_zero_attn=add_zero_attn,
        training=training,
        need_weights=need_weights,
        is_causal=is_causal,
    )
    check_flags(
        _NAME,
        use_separate_proj_weight=use_separate_proj_weight,
        average_attn_weights=average_attn_weights,
    )
    chance = probability(_NAME, "dropout_p", dropout_p) if training else 0
    shapes = f"query {query.shape}, key {key.shape} and value {value.shape}"
    same_batch = query.ndim == key.ndim and query.shape[1:-1] == key.shape[1:-1]
    if query.ndim not in (2, 3) or not same_batch or key.shape[:-1] != value.shape[:-1]:
        raise ValueError(
            f"{_NAME}: expected (L, [N,] E), (S, [N,] K) and (S, [N,] V), got {shapes}"
        )
    embedding, heads = query.shape[-1], as_int(_NAME, "num_heads", num_heads)
    if embedding != as_int(_NAME, "embed_dim_to_check", embed_dim_to_check):
        raise ValueError(f"{_NAME}: expected {embed_dim_to_check} features, got {embedding}")
    if not 0 < heads <= embedding or embedding % heads:
        raise ValueError(f"{_NAME}: cannot divide {embedding} features among {heads} heads")
    if (bias_k is None) != (bias_v is None):
        raise ValueError(f"{_NAME}: give both bias_k and bias_v, or neither")
    if is_causal and attn_mask is None:
        raise ValueError(f"{_NAME}: is_causal is a hint about attn_mask, which is missing")
    expect_shape(_NAME, "out_proj_weight", out_proj_weight, (*out_proj_weight.shape[:1], embedding))
    expect_shape(_NAME, "out_proj_bias", out_proj_bias, out_proj_weight.shape[:1])

    inputs, padding, size = [query, key, value], key_padding_mask, embedding // heads
    weights = [q_proj_weight, k_proj_weight, v_proj_weight]
    if not use_separate_proj_weight:
        weights = _thirds("in_proj_weight", in_proj_weight, (embedding, embedding))
    others = in_proj_bias, bias_k, bias_v, out_proj_weight, out_proj_bias, static_k, static_v
    dtype = shared_dtype(_NAME, [*inputs, *weights, *others])
    if query.ndim == 2:
        inputs, padding = [x[:, None] for x in inputs], None if padding is None else padding[None]
    biases = _thirds("in_proj_bias", in_proj_bias, (embedding,))
    each = zip(("query", "key", "value"), inputs, weights, biases, strict=True)
    q, k, v = (_heads(label, x, weight, bias, heads, size) for label, x, weight, bias in each)
    k = _extended("k", k, bias_k, static_k, add_zero_attn)
    v = _extended("v", v, bias_v, static_v, add_zero_attn)
    if k.shape != v.shape:
        raise ValueError(f"{_NAME}: there are {k.shape[2]} keys, but {v.shape[2]} values")

    holds_scores = need_weights or chance > 0
    by_hint = bool(is_causal and padding is None and not holds_scores)
    added = int(add_zero_attn) + (bias_k is not None)
    mask = _mask(None if by_hint else attn_mask, padding, (*q.shape[:3], k.shape[2]), added, dtype)
    if holds_scores:
        scores = matmul(mul(q, size**-0.5), k.mT)
        shares = softmax(scores if mask is None else add(scores, mask), -1)
        shares = dropout(shares, chance, generator=generator) if chance else shares
        mixed = matmul(shares, v)
    else:
        mixed = scaled_dot_product_attention(q, k, v, mask, is_causal=by_hint)
    joined = reshaped(mixed.transpose(2, 0, 1, 3), query.shape)
    output = linear(joined, out_proj_weight, out_proj_bias)
    if not need_weights:
        return output, None
    shares = mean(shares, 1) if average_attn_weights else shares
    return output, shares if query.ndim == 3 else shares[0]
