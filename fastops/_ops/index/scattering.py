"""Writing or accumulating values at the elements or slices that indices name."""

from typing import Any, Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._kernels.index import results
from fastops._kernels.index.checking import check_indices
from fastops._kernels.index.plans import Pattern
from fastops._kernels.index.results import scattered
from fastops._kernels.index.sites import ASSIGN, Sites, Update
from fastops._ops.define import ArrayLike, Out, Ref, Tensor, operator, planned
from fastops._ops.elements import as_element
from fastops._ops.index import index_patterns as patterns
from fastops._ops.index.gathering import COPIED_PER_INDEX, flattened, unravelled
from fastops._ops.index.index_patterns import as_index_vector, as_indices
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_operand
from fastops._plan.refs import AnyArray, as_ref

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
_SLICE_REDUCTIONS = {how: _REDUCTIONS[how] for how in ("prod", "mean", "amax", "amin")}


def as_values(name: str, value: Any, array: AnyArray) -> Any:
    """An array of the same dtype as `array`, or a Python number converted to it."""
    values = as_operand(name, value)
    if not isinstance(values, AnyArray):
        return as_element(name, "value", values, dt.canonical(name, array.dtype))
    if values.dtype != array.dtype and values.dtype != array.dtype.newbyteorder():
        raise TypeError(f"{name}: the input is {array.dtype}, but the values are {values.dtype}")
    return values


def _named(name: str, reduce: Any, updates: dict[Any, Update]) -> Update:
    if not (reduce is None or isinstance(reduce, str)) or reduce not in updates:
        raise ValueError(f"{name}: reduce must be one of {list(updates)}, got {reduce!r}")
    return updates[reduce]


def _element_sites(name: str, array: Ref, dim: Any, index: Ref) -> Sites:
    indices = as_indices(name, index)
    pattern = patterns.of_elements(name, array.shape, one_dim(name, dim, array.ndim), index.shape)
    return Sites(name, pattern, [indices])


def _source(sites: Sites, src: Any, array: Ref) -> AnyArray:
    values, index = as_values(sites.name, src, array), sites.pattern.shape
    needed, given = index or (1,), values.shape or (1,)
    if 0 not in index and (len(needed) != len(given) or any(map(int.__gt__, needed, given))):
        raise ValueError(f"{sites.name}: the index {index} must fit within src {values.shape}")
    return values


def _scatters(d: Data, *args: Any) -> list[Call]:
    index = np.argsort(d.rng.random(d.shape))  # no place twice, so the result is determined
    return [call(d.x, 1, index, d.y, *args), call(d.x, 0, index.T.copy(), d.y, *args)]


@operator(
    in_place=True,
    aten="scatter.reduce scatter.src scatter.value scatter.value_reduce",
    samples=_scatters,
)
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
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
    if (src is None) == (value is None):
        raise TypeError("scatter: give either src or value")
    if is_number := src is None or isinstance(src, _NUMBERS):
        number = value if src is None else src
        src = as_element("scatter", "value", number, dt.canonical("scatter", input.dtype))
    return _scatter(input, dim, index, src, is_number, reduce, out=out)


@planned("scatter")
def _scatter(input: Ref, dim: int, index: Ref, src: Ref, is_number: bool, reduce: Any) -> Ref:
    sites = _element_sites("scatter", input, dim, index)
    update = _named("scatter", reduce, _SCATTER_REDUCTIONS)
    return scattered(sites, input, src if is_number else _source(sites, src, input), update)


@operator(in_place=True, aten="scatter_add scatter_add.out", samples=_scatters)
def scatter_add(input: Ref, dim: int, index: Ref, src: Ref | complex) -> Ref:
    """The input with `src[i, j]` added at `[index[i, j], j]` for dim 0, and so on.

    The order of the additions depends on the shapes alone. Negative indices are refused.
    """
    sites = _element_sites("scatter_add", input, dim, index)
    return scattered(sites, input, _source(sites, src, input), results.SUM)


@operator(
    in_place=True,
    aten="scatter_reduce.two",
    samples=lambda d: [
        each for how in ("sum", "prod", "mean", "amax", "amin") for each in _scatters(d, how)
    ],
)
def scatter_reduce(
    input: Ref,
    dim: int,
    index: Ref,
    src: Ref | complex,
    reduce: Literal["sum", "prod", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
) -> Ref:
    """`scatter_add` with any of five reductions. Without `include_self`, it starts afresh.

    Elements that no index names keep their value. The mean of integers rounds down; unlike
    torch's, it is summed in 64 bits.
    """
    name = "scatter_reduce"
    sites, update = _element_sites(name, input, dim, index), _named(name, reduce, _REDUCTIONS)
    return _reduced(sites, input, _source(sites, src, input), reduce, update, include_self)


def _reduced(
    sites: Sites, input: Ref, values: AnyArray, reduce: str, update: Update, include_self: bool
) -> Ref:
    name = sites.name
    check_flags(name, include_self=include_self)
    unordered = input.dtype.kind == "c" and update in (results.LARGEST, results.SMALLEST)
    if unordered or (input.dtype == dt.BOOL and update is results.MEAN):
        raise TypeError(f"{name}: {reduce} is not defined for {input.dtype}")
    return scattered(sites, input, values, update, include_self=include_self)


def _slice_sites(name: str, array: Ref, dim: Any, index: Ref, values: AnyArray) -> Sites:
    axis = one_dim(name, dim, array.ndim)
    pattern = patterns.of_slices(array.shape, axis, (index.size,))
    if (values.shape or (1,)) != pattern.shape:
        raise ValueError(
            f"{name}: {index.size} indices along dim {axis} of {array.shape} need a source of "
            f"shape {pattern.shape}, got {values.shape}"
        )
    return Sites(name, pattern, [index])


def _check_ranks(name: str, input: Ref, values: AnyArray) -> None:
    if values.ndim != input.ndim:
        raise ValueError(
            f"{name}: the source {values.shape} and the input {input.shape} differ in rank"
        )


def _slice_scatters(d: Data, *args: Any) -> list[Call]:
    return [call(d.x, dim, d.rng.permutation(d.n), d.y, *args) for dim in (0, 1)]


@operator(in_place=True, aten="index_add", samples=_slice_scatters)
def index_add(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor | complex,
    *,
    alpha: complex = 1,
    out: Out = None,
) -> Tensor:
    """The input with `alpha` times slice `i` of `source` added to slice `index[i]` along `dim`.

    The order of the additions depends on the shapes alone. Negative indices are refused.
    """
    name, scale = "index_add", None
    if type(alpha) not in (int, float) or alpha != 1:
        is_complex = (
            not isinstance(alpha, Ref) and np.iscomplexobj(alpha) and np.any(np.imag(alpha))
        )
        if is_complex and input.dtype.kind not in "bc":
            raise TypeError(f"{name}: alpha={alpha} is complex, but the input is {input.dtype}")
        scale = as_element(name, "alpha", alpha, dt.compute_dtype(dt.canonical(name, input.dtype)))
    return _index_add(input, dim, index, source, scale, out=out)


@planned("index_add")
def _index_add(input: Ref, dim: int, index: Ref, source: Ref | complex, scale: Ref | None) -> Ref:
    name = "index_add"
    values = as_values(name, source, input)
    sites = _slice_sites(name, input, dim, as_index_vector(name, index), values)
    _check_ranks(name, input, values)
    update = results.SUM if scale is None else results.SCALED_SUM
    return scattered(sites, input, values, update, scale)


@operator(in_place=True, aten="index_copy", samples=_slice_scatters)
def index_copy(input: Ref, dim: int, index: Ref, source: Ref | complex) -> Ref:
    """The input with slice `i` of `source` as slice `index[i]` along `dim`.

    Where indices repeat, the last one wins. Negative indices are refused.
    """
    name = "index_copy"
    values = as_values(name, source, input)
    sites = _slice_sites(name, input, dim, as_index_vector(name, index, int32=False), values)
    return scattered(sites, input, values)


@operator(
    in_place=True,
    aten="index_reduce index_reduce.out index_reduce_",
    samples=lambda d: [each for how in _SLICE_REDUCTIONS for each in _slice_scatters(d, how)],
)
def index_reduce(
    input: Ref,
    dim: int,
    index: Ref,
    source: Ref | complex,
    reduce: Literal["prod", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
) -> Ref:
    """`index_add` with one of the other reductions of `scatter_reduce`."""
    name = "index_reduce"
    values, update = as_values(name, source, input), _named(name, reduce, _SLICE_REDUCTIONS)
    sites = _slice_sites(name, input, dim, as_index_vector(name, index), values)
    _check_ranks(name, input, values)
    return _reduced(sites, input, values, reduce, update, include_self)


@operator(
    in_place=True,
    aten="index_fill.int_Scalar index_fill.int_Scalar_out index_fill.int_Tensor "
    "index_fill.int_Tensor_out index_fill_.int_Scalar index_fill_.int_Tensor",
    samples=lambda d: [call(d.x, dim, d.indices(d.n // 2), 1) for dim in (0, 1)],
)
def index_fill(
    input: Tensor, dim: int, index: Tensor, value: Tensor | complex, *, out: Out = None
) -> Tensor:
    """The input with `value` in the slices `index` along `dim`. Negative ones count backward."""
    element = as_element("index_fill", "value", value, dt.canonical("index_fill", input.dtype))
    return _index_fill(input, dim, index, element, out=out)


@planned("index_fill")
def _index_fill(input: Ref, dim: int, index: Ref, element: Ref) -> Ref:
    name = "index_fill"
    pattern = patterns.of_slices(input.shape, one_dim(name, dim, input.ndim), (index.size,))
    sites = Sites(name, pattern._replace(wraps=True), [as_index_vector(name, index, int32=False)])
    return scattered(sites, input, element)


@operator(
    in_place=True,
    aten="put put.out put_",
    samples=lambda d: [call(d.x, d.rng.permutation(d.size), d.y, add) for add in (False, True)],
)
def put(input: Ref, index: Ref, source: Ref | complex, accumulate: bool = False) -> Ref:
    """The input with the source's elements at these flat positions, or added to what is there.

    Negative positions count from the end. Where one repeats, the last value wins.
    """
    name = "put"
    values = as_ref(as_values(name, source, input))
    check_flags(name, accumulate=accumulate)
    if as_indices(name, index, int32=False).size != values.size:
        raise IndexError(f"{name}: got {index.size} indices for {values.size} values")
    # A flat view cannot be updated in place, so a few positions are quicker as coordinates.
    if input.ndim > 1 and input.size > COPIED_PER_INDEX * index.size > 0:
        check_indices(name, index, input.size, negative=True)
        array, indices = input, unravelled(flattened(index), input.shape)
    else:
        array, indices = flattened(input), [flattened(index)]
    sites = Sites(
        name, Pattern((index.size,), (None,), tuple(range(array.ndim)), wraps=True), indices
    )
    update = results.SUM if accumulate else ASSIGN
    return scattered(sites, array, flattened(values), update).reshape(input.shape)
