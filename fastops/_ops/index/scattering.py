"""Writing or accumulating values at the elements or slices that indices name."""

import functools
from typing import Any, Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._kernels.index import results
from fastops._kernels.index.plans import Pattern
from fastops._kernels.index.results import scattered
from fastops._kernels.index.sites import ASSIGN, Sites, Update
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.elements import as_element
from fastops._ops.index import index_patterns as patterns
from fastops._ops.index.index_patterns import as_index_vector, as_indices
from fastops._ops.settings import check_flags
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_operand, as_tensor

_NUMBERS = int, float, complex, np.generic
_SCATTER_REDUCTIONS = {None: ASSIGN, "add": results.SUM, "multiply": results.PRODUCT}
_REDUCTIONS = {
    "sum": results.SUM,
    "prod": results.PRODUCT,
    "mean": results.MEAN,
    "amax": results.LARGEST,
    "amin": results.SMALLEST,
    "max": results.LARGEST,
    "min": results.SMALLEST,
}


def as_values(name: str, value: Any, array: Tensor) -> Tensor:
    """An array of the same dtype as `array`, or a Python number converted to it."""
    if type(value) is np.ndarray and value.dtype is array.dtype:
        return value
    values = as_operand(name, value)
    if type(values) is not np.ndarray:
        return as_element(name, "value", values, dt.canonical(name, array.dtype))
    if values.dtype != array.dtype and values.dtype != array.dtype.newbyteorder():
        raise TypeError(f"{name}: the input is {array.dtype}, but the values are {values.dtype}")
    return values


def _named(name: str, reduce: Any, updates: dict[Any, Update]) -> Update:
    if not (reduce is None or isinstance(reduce, str)) or reduce not in updates:
        raise ValueError(f"{name}: reduce must be one of {list(updates)}, got {reduce!r}")
    return updates[reduce]


@functools.lru_cache(maxsize=1024)
def _check_source(name: str, index: tuple[int, ...], source: tuple[int, ...]) -> None:
    needed, given = index or (1,), source or (1,)
    if 0 not in index and (len(needed) != len(given) or any(map(int.__gt__, needed, given))):
        raise ValueError(f"{name}: the index {index} must fit within src {source}")


def _element_sites(name: str, array: Tensor, dim: Any, index: Any) -> Sites:
    indices = as_indices(name, index)
    pattern = patterns.of_elements(name, array.shape, one_dim(name, dim, array.ndim), indices.shape)
    return Sites(name, pattern, (indices,))


def _source(sites: Sites, src: Any, array: Tensor) -> Tensor:
    values = as_values(sites.name, src, array)
    _check_source(sites.name, sites.pattern.shape, values.shape)
    return values


@operator(in_place=True, aten="scatter.reduce scatter.src scatter.value scatter.value_reduce")
def scatter(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike | None = None,
    *,
    value: complex | None = None,
    reduce: Literal["add", "multiply"] | None = None,
    out: Out = None,
) -> Tensor:
    """The input with `src[i, j]` at `[index[i, j], j]` for dim 0, and likewise for other dims.

    A number, as `src` or `value`, goes to every indexed element. Where indices repeat, the last
    one wins, unless `reduce` combines them with the input. Negative indices are refused.
    """
    name, inputs = "scatter", (input, index, src)
    array = as_tensor(name, input)
    sites = _element_sites(name, array, dim, index)
    update = _named(name, reduce, _SCATTER_REDUCTIONS)
    if (src is None) == (value is None):
        raise TypeError(f"{name}: give either src or value")
    if src is None or isinstance(src, _NUMBERS):
        number = value if src is None else src
        values = as_element(name, "value", number, dt.canonical(name, array.dtype))
    else:
        values = _source(sites, src, array)
    return scattered(sites, array, values, out, inputs, update)


@operator(in_place=True, aten="scatter_add scatter_add.out")
def scatter_add(
    input: ArrayLike, dim: int, index: ArrayLike, src: ArrayLike, *, out: Out = None
) -> Tensor:
    """The input with `src[i, j]` added at `[index[i, j], j]` for dim 0, and so on.

    The order of the additions depends on the shapes alone. Negative indices are refused.
    """
    array = as_tensor("scatter_add", input)
    sites = _element_sites("scatter_add", array, dim, index)
    values = _source(sites, src, array)
    return scattered(sites, array, values, out, (input, index, src), results.SUM)


@operator(in_place=True, aten="scatter_reduce.two")
def scatter_reduce(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike,
    reduce: Literal["sum", "prod", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
    out: Out = None,
) -> Tensor:
    """`scatter_add` with any of five reductions. Without `include_self`, it starts afresh.

    Elements that no index names keep their value. The mean of integers rounds down; unlike
    torch's, it is summed in 64 bits.
    """
    name = "scatter_reduce"
    array = as_tensor(name, input)
    sites, update = _element_sites(name, array, dim, index), _named(name, reduce, _REDUCTIONS)
    values = _source(sites, src, array)
    check_flags(name, include_self=include_self)
    unordered = array.dtype.kind == "c" and update in (results.LARGEST, results.SMALLEST)
    if unordered or (array.dtype == dt.BOOL and update is results.MEAN):
        raise TypeError(f"{name}: {reduce} is not defined for {array.dtype}")
    return scattered(sites, array, values, out, (input, index, src), update, None, include_self)


@functools.lru_cache(maxsize=1024)
def _slice_pattern(
    name: str, shape: tuple[int, ...], axis: int, count: int, source: tuple[int, ...]
) -> Pattern:
    pattern = patterns.of_slices(shape, axis, (count,))
    if (source or (1,)) != pattern.shape:
        raise ValueError(
            f"{name}: {count} indices along dim {axis} of {shape} need a source of shape "
            f"{pattern.shape}, got {source}"
        )
    return pattern


def _slice_sites(name: str, array: Tensor, dim: Any, index: Tensor, values: Tensor) -> Sites:
    axis = one_dim(name, dim, array.ndim)
    return Sites(name, _slice_pattern(name, array.shape, axis, index.size, values.shape), (index,))


@operator(in_place=True, aten="index_add")
def index_add(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    source: ArrayLike,
    *,
    alpha: complex = 1,
    out: Out = None,
) -> Tensor:
    """The input with `alpha` times slice `i` of `source` added to slice `index[i]` along `dim`.

    The order of the additions depends on the shapes alone. Negative indices are refused.
    """
    name, inputs = "index_add", (input, index, source)
    array = as_tensor(name, input)
    values = as_values(name, source, array)
    sites = _slice_sites(name, array, dim, as_index_vector(name, index), values)
    if values.ndim != array.ndim:
        raise ValueError(
            f"{name}: the source {values.shape} and the input {array.shape} differ in rank"
        )
    if type(alpha) in (int, float) and alpha == 1:
        return scattered(sites, array, values, out, inputs, results.SUM)
    if np.iscomplexobj(alpha) and np.any(np.imag(alpha)) and array.dtype.kind not in "bc":
        raise TypeError(f"{name}: alpha={alpha} is complex, but the input is {array.dtype}")
    scale = as_element(name, "alpha", alpha, dt.compute_dtype(dt.canonical(name, array.dtype)))
    return scattered(sites, array, values, out, inputs, results.SCALED_SUM, scale)


@operator(in_place=True, aten="index_copy")
def index_copy(
    input: ArrayLike, dim: int, index: ArrayLike, source: ArrayLike, *, out: Out = None
) -> Tensor:
    """The input with slice `i` of `source` as slice `index[i]` along `dim`.

    Where indices repeat, the last one wins. Negative indices are refused.
    """
    name = "index_copy"
    array = as_tensor(name, input)
    values = as_values(name, source, array)
    sites = _slice_sites(name, array, dim, as_index_vector(name, index, int32=False), values)
    return scattered(sites, array, values, out, (input, index, source))
