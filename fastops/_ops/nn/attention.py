"""Scaled dot-product attention."""

import functools
import math
import numbers
from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.attention.plans import attend
from fastops._ops.define import ArrayLike, Tensor, operator
from fastops._ops.settings import check_flags
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._plan.operands import as_array, broadcast, like_inputs

_NAME = "scaled_dot_product_attention"


def _as_real(argument: str, value: Any) -> float:
    if isinstance(value, float | numbers.Real):
        try:
            return float(value)
        except OverflowError:
            raise ValueError(f"{_NAME}: {argument} is too large for a float") from None
    raise TypeError(f"{_NAME}: {argument} must be a real number, got {value!r}")


def _result_dtype(dtypes: tuple[DType, ...]) -> DType:
    query, key, value, *masks = (dt.canonical(_NAME, each) for each in dtypes)
    if query not in dt.FLOATING or not query == key == value:
        raise TypeError(
            f"{_NAME}: query, key and value must share a floating-point dtype, "
            f"got {query}, {key} and {value}"
        )
    if masks and masks[0] not in (dt.BOOL, dt.FLOAT32, query):
        raise TypeError(f"{_NAME}: attn_mask must be bool, float32 or {query}, got {masks[0]}")
    return query


@functools.lru_cache(maxsize=512)
def _describe(
    shapes: tuple[tuple[int, ...], ...], dtypes: tuple[DType, ...], enable_gqa: bool
) -> tuple[tuple[int, ...], DType]:
    """The result's shape and dtype, from those of the query, key, value and any mask."""
    dtype, (query, key, value, *masks) = _result_dtype(dtypes), shapes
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
    return broadcast(_NAME, [(*batch, query[-2], value[-1]) for batch in batches]), dtype


def _interleaves_heads(query: Tensor) -> bool:
    """Whether it is a view of (batch, length, heads, features), as the result will be."""
    return query.ndim == 4 and 0 < query.strides[-3] < query.strides[-2]


@operator()
def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(scale * query @ key.mT + attn_mask) @ value, without holding all the scores.

    A bool mask is True where a query may see a key; `is_causal` also hides the keys after the
    query's own index. Hidden keys and values have no effect, even if they are NaN or infinite. A
    query that sees no key gives zeros. `scale` defaults to one over the root of the query's last
    dim. With `enable_gqa`, runs of query heads (dim -3) share a key and value head. `dropout_p`
    must be 0.
    """
    if _as_real("dropout_p", dropout_p) != 0:
        raise ValueError(
            f"{_NAME}: dropout is not supported, so dropout_p must be 0, got {dropout_p}"
        )
    check_flags(_NAME, is_causal=is_causal, enable_gqa=enable_gqa)
    given = (query, key, value) if attn_mask is None else (query, key, value, attn_mask)
    arrays = [as_array(_NAME, each) for each in given]
    shapes, dtypes = tuple([x.shape for x in arrays]), tuple([x.dtype for x in arrays])
    shape, dtype = _describe(shapes, dtypes, bool(enable_gqa))
    factor = 1 / math.sqrt(shapes[0][-1] or 1) if scale is None else _as_real("scale", scale)
    if len(shape) == 4 and _interleaves_heads(arrays[0]):
        batch, heads, length, features = shape
        result = grid.empty((batch, length, heads, features), dtype).swapaxes(-3, -2)
    else:
        result = grid.empty(shape, dtype)
    if result.size and not describing():
        attend(arrays, result, factor, bool(is_causal))
    return like_inputs(result, given)
