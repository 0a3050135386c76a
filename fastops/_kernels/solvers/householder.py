"""QR by Householder reflectors, and products with its Q.

Arrays here are stacks of transposed matrices, (batch, columns, rows), with contiguous columns,
and `taus` is (batch, count). Large matrices take their reflectors a panel at a time, as
I - V T V^H, so that most of the work is in matrix products.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.gemm.product import product
from fastops._kernels.solvers import householder_loops as loops
from fastops._kernels.solvers.blocked import conjugated
from fastops._plan import grid

_PANEL = 48  # columns
_NARROWEST_PANEL = 8
_UNBLOCKED_WORK = 1 << 21  # rows * columns * reflectors, below which products do not pay
_CACHED_BYTES = 1 << 19


def factor(name: str, a: np.ndarray, taus: np.ndarray) -> None:
    """Overwrite `a` with R and the reflectors."""
    batch, columns, rows = a.shape
    count = min(columns, rows)
    small = rows * columns * count < _UNBLOCKED_WORK
    if small or count <= _NARROWEST_PANEL or (columns <= _PANEL and a[:1].nbytes < _CACHED_BYTES):
        _run(loops.factor, batch, a.size * count, a, taus, rows, columns)
        return
    width = _PANEL if count > _PANEL else count if columns > count else (count + 1) // 2
    for first in range(0, count, width):
        stop = min(first + width, count)
        panel, rest = a[:, first:stop, first:], a[:, stop:, first:]
        factor(name, panel, taus[:, first:stop])
        multiply(name, rest, panel, taus[:, first:stop], adjoint=True)


def multiply(
    name: str,
    c: np.ndarray,
    reflectors: np.ndarray,
    taus: np.ndarray,
    adjoint: bool = False,
    from_identity: bool = False,
) -> None:
    """Overwrite `c` with Q or Q^H times it. `from_identity` promises that `c` is the identity."""
    (batch, columns, rows), count = c.shape, taus.shape[1]
    if not c.size:
        return
    if min(count, columns) < _PANEL // 2 or rows * columns * min(count, _PANEL) < _UNBLOCKED_WORK:
        blocks = batch * ceil_div(columns, loops.COLUMNS_PER_BLOCK)
        settings = rows, columns, count, int(adjoint), int(from_identity)
        _run(loops.multiply, blocks, c.size * count, c, reflectors, taus, *settings)
        return
    firsts = range(0, count, _PANEL)
    for first in firsts if adjoint else reversed(firsts):
        panel = slice(first, min(first + _PANEL, count))
        part = c[:, first if from_identity else 0 :, first:]
        _multiply_by_panel(name, part, reflectors[:, panel, first:], taus[:, panel], adjoint)


def _multiply_by_panel(
    name: str, c: np.ndarray, panel: np.ndarray, taus: np.ndarray, adjoint: bool
) -> None:
    batch, count, _ = panel.shape
    v = triangle(panel, lower=True)
    v_conjugate = conjugated(v).mT
    gram = _product(name, v, v_conjugate)
    t = identity(gram.shape, gram.dtype)
    _run(loops.couple, batch, t.size * count, t, gram, taus, count)
    # The ones on V's diagonal give the largest terms, so these are summed last.
    dots = _product(name, c[:, :, count:], v_conjugate[:, count:])
    product(name, c[:, :, :count], v_conjugate[:, :count], dots, beta=1, addend=dots)
    weights = _product(name, dots, conjugated(t).mT if adjoint else t)
    product(name, weights, v, c, alpha=-1, beta=1, addend=c)


def triangle(a: np.ndarray, upper: bool = False, lower: bool = False) -> np.ndarray:
    """The identity, with the `upper` triangle of `a` or what is below it."""
    batch, columns, rows = a.shape
    result = grid.empty(a.shape, a.dtype)
    _run(loops.triangle, batch, 2 * a.size, result, a, rows, columns, int(upper), int(lower))
    return result


def identity(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    result = grid.empty(shape, dtype)
    _run(loops.triangle, shape[0], result.size, result, result, shape[2], shape[1], 0, 0)
    return result


def _product(name: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    result = grid.empty((*a.shape[:2], b.shape[2]), a.dtype)
    product(name, a, b, result)
    return result


def _run(task: Callable[..., None], blocks: int, work: int, *arguments: Any) -> None:
    """`work` counts the elements visited."""
    first, words = arguments[0], []
    if not first.size:
        return
    for each in arguments:
        words += [each, *each.strides[:2]] if type(each) is np.ndarray else [each]
    _grid(task, first.dtype, first.shape, blocks, work).run(*words)


@functools.lru_cache(maxsize=1024)
def _grid(
    task: Callable[..., None], dtype: DType, shape: tuple[int, ...], blocks: int, work: int
) -> grid.Grid:
    nanoseconds = work * dtype.itemsize / 32 + shape[0] * shape[1] * 40
    return grid.Grid(loops.address_of(task, dtype), blocks, nanoseconds)
