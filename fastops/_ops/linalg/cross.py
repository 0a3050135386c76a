"""Cross products."""

from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Promote
from fastops._kernels.geometry import triples
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import Ref, operator
from fastops._ops.samples import Call, Data, call
from fastops._plan import dims, operands
from fastops._plan.refs import new
from fastops._plan.steps import Into, step

_minor = Pointwise("cross", triples.minor, Promote(dt.NUMERIC))


def _cross(name: str, left: Ref, right: Ref, dim: Any) -> Ref:
    a, b, dim = left.shape, right.shape, operands.as_int(name, "dim", dim)
    dtype, other = (dt.canonical(name, x.dtype) for x in (left, right))
    if dtype != other:
        raise TypeError(f"{name}: expected arrays of one dtype, got {dtype} and {other}")
    if dtype not in dt.NUMERIC:
        raise TypeError(f"{name}: not defined for {dtype}")
    if len(a) != len(b):
        raise ValueError(f"{name}: shapes {a} and {b} must have the same number of dimensions")
    axis = dims.one_dim(name, dim, len(a))
    if not a or a[axis] != 3 or b[axis] != 3:
        raise ValueError(f"{name}: dim {dim} must have length 3, got shapes {a} and {b}")
    result = new(operands.broadcast(name, [a, b]), dtype)
    return step(_plan, result, left, right, axis, dtype, into=Into.ANY_DTYPE)


def _plan(result: Ref, a: Ref, b: Ref, axis: int, dtype: DType) -> None:
    size = result.size
    dense = a.flags.c_contiguous and b.flags.c_contiguous and result.flags.c_contiguous
    native = a.dtype == b.dtype == result.dtype == dtype
    whole_or_single = a.size in (3, size) and b.size in (3, size)
    if dense and native and whole_or_single and result.strides[axis] == result.itemsize:
        triples.launch(result, a, b)
        return
    x, y, z = (
        [each[(slice(None),) * axis + (k, ...)] for k in range(3)] for each in (a, b, result)
    )
    for component, (i, j) in zip(z, triples.CYCLE, strict=True):
        _minor.run(x[i], y[j], x[j], y[i], out=component)


def _samples(d: Data) -> list[Call]:
    return [call(d.rows(3), d(d.size // 3, 3), dim=-1)]


@operator(name="linalg.cross", aten="linalg_cross", samples=_samples)
def linalg_cross(input: Ref, other: Ref, *, dim: int = -1) -> Ref:
    """The cross products of the 3-vectors along `dim`. The other dimensions broadcast."""
    return _cross("linalg.cross", input, other, dim)


@operator(aten="cross", samples=_samples)
def cross(input: Ref, other: Ref, dim: int | None = None) -> Ref:
    """`linalg.cross`, but by default along the first dimension of `input` that has length 3."""
    if dim is None:
        if 3 not in input.shape:
            raise ValueError(f"cross: no dimension of shape {input.shape} has length 3")
        dim = input.shape.index(3)
    return _cross("cross", input, other, dim)
