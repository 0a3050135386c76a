"""Scaled dot-product attention."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.attention.plans import attend
from fastops._ops.define import Ref, operator
from fastops._ops.nn import window_samples as samples
from fastops._ops.settings import check_flags
from fastops._plan.operands import broadcast
from fastops._plan.refs import new
from fastops._plan.steps import step

_NAME = "scaled_dot_product_attention"


def _as_real(argument: str, value: Any) -> float:
    if isinstance(value, float | numbers.Real):
        try:
            return float(value)
        except OverflowError:
            raise ValueError(f"{_NAME}: {argument} is too large for a float") from None
    raise TypeError(f"{_NAME}: {argument} must be a real number, got {value!r}")


def _result_dtype(arrays: Sequence[Ref]) -> DType:
    query, key, value, *masks = (dt.canonical(_NAME, x.dtype) for x in arrays)
    if query not in dt.FLOATING or not query == key == value:
        raise TypeError(
            f"{_NAME}: query, key and value must share a floating-point dtype, "
            f"got {query}, {key} and {value}"
        )
    if masks and masks[0] not in (dt.BOOL, dt.FLOAT32, query):
        raise TypeError(f"{_NAME}: attn_mask must be bool, float32 or {query}, got {masks[0]}")
    return query


def _result_shape(shapes: Sequence[tuple[int, ...]], enable_gqa: bool) -> tuple[int, ...]:
    query, key, value, *masks = shapes
    listed = f"query {query}, key {key} and value {value}"
    if min(map(len, shapes[:3])) < 2 + enable_gqa:
        raise ValueError(f"{_NAME}: expected at least {2 + enable_gqa} dims, got {listed}")
    if query[-1] != key[-1] or key[-2] != value[-2]:
        raise ValueError(
            f"{_NAME}: expected (..., L, E), (..., S, E) and (..., S, V), got {listed}"
        )
    batches = [query[:-2], key[:-2], value[:-2]]
    if enable_gqa:
        heads = query[-3]
        if any(own != heads and (not own or heads % own) for own in (key[-3], value[-3])):
            raise ValueError(
                f"{_NAME}: the key's and value's heads must divide the query's: {listed}"
            )
        batches = [(*batch[:-1], heads) for batch in batches]
    scores = (*broadcast(_NAME, batches[:2]), query[-2], key[-2])
    if masks and broadcast(_NAME, [scores, masks[0]]) != scores:
        raise ValueError(f"{_NAME}: a mask of shape {masks[0]} does not fit scores of {scores}")
    return broadcast(_NAME, [(*batch, query[-2], value[-1]) for batch in batches])


def _interleaves_heads(query: Ref) -> bool:
    """Whether it is a view of (batch, length, heads, features), as the result will be."""
    return query.ndim == 4 and 0 < query.strides[-3] < query.strides[-2]


@operator(samples=samples.attention)
def scaled_dot_product_attention(
    query: Ref,
    key: Ref,
    value: Ref,
    attn_mask: Ref | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Ref:
    """softmax(scale * query @ key.mT + attn_mask) @ value, without holding all the scores.

    A bool mask is True where a query may see a key; `is_causal` also hides the keys after the
    query's own index. Hidden keys and values have no effect, even if they are NaN or infinite. A
    query that sees no key gives zeros. `scale` defaults to one over the root of the query's last
    dim. With `enable_gqa`, runs of query heads (dim -3) share a key and value head. `dropout_p`
    must be 0.

    >>> q = k = v = np.ones((1, 2, 5, 8), np.float32)  # batch, heads, tokens, features
    >>> fo.scaled_dot_product_attention(q, k, v, is_causal=True).shape
    (1, 2, 5, 8)
    """
    if _as_real("dropout_p", dropout_p) != 0:
        raise ValueError(
            f"{_NAME}: dropout is not supported, so dropout_p must be 0, got {dropout_p}"
        )
    check_flags(_NAME, is_causal=is_causal, enable_gqa=enable_gqa)
    arrays = [query, key, value] if attn_mask is None else [query, key, value, attn_mask]
    dtype, shape = _result_dtype(arrays), _result_shape([x.shape for x in arrays], bool(enable_gqa))
    factor = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else _as_real("scale", scale)
    order = (0, 2, 1, 3) if len(shape) == 4 and _interleaves_heads(query) else None
    return step(attend, new(shape, dtype, order), arrays, factor, bool(is_causal))
