"""QR by Householder reflectors, and products with its Q.

Arrays here are stacks of transposed matrices, (batch, columns, rows), with contiguous columns,
and `taus` is (batch, count). Large matrices take their reflectors a panel at a time, as
I - V T V^H, so that most of the work is in matrix products.
"""

from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.gemm.product import product
from fastops._kernels.solvers import householder_loops as loops
from fastops._kernels.solvers.blocked import conjugated
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._plan.steps import step

_PANEL = 48  # columns
_NARROWEST_PANEL = 8
_UNBLOCKED_WORK = 1 << 21  # rows * columns * reflectors, below which products do not pay
_CACHED_BYTES = 1 << 19


def factor(results: tuple[Ref, Ref], name: str) -> None:
    """A plan function: overwrite the matrices with R and the reflectors, and fill the taus."""
    a, taus = results
    batch, columns, rows = a.shape
    count = min(columns, rows)
    small = rows * columns * count < _UNBLOCKED_WORK
    if small or count <= _NARROWEST_PANEL or (columns <= _PANEL and a[:1].nbytes < _CACHED_BYTES):
        _launch(loops.factor, batch, a.size * count, a, taus=taus)
        return
    width = _PANEL if count > _PANEL else count if columns > count else (count + 1) // 2
    for first in range(0, count, width):
        stop = min(first + width, count)
        panel, rest = a[:, first:stop, first:], a[:, stop:, first:]
        factor((panel, taus[:, first:stop]), name)
        multiply(rest, name, panel, taus[:, first:stop], adjoint=True)


def multiply(
    c: Ref,
    name: str,
    reflectors: Ref,
    taus: Ref,
    adjoint: bool = False,
    from_identity: bool = False,
) -> None:
    """A plan function: overwrite `c` with Q or Q^H times it. `from_identity` says that it is I."""
    (batch, columns, rows), count = c.shape, taus.shape[1]
    if not c.size:
        return
    if min(count, columns) < _PANEL // 2 or rows * columns * min(count, _PANEL) < _UNBLOCKED_WORK:
        blocks = batch * ceil_div(columns, loops.COLUMNS_PER_BLOCK)
        settings = {"reflectors": count, "adjoint": adjoint, "from_identity": from_identity}
        _launch(loops.multiply, blocks, c.size * count, c, reflectors, taus, **settings)
        return
    firsts = range(0, count, _PANEL)
    for first in firsts if adjoint else reversed(firsts):
        panel = slice(first, min(first + _PANEL, count))
        part = c[:, first if from_identity else 0 :, first:]
        _multiply_by_panel(name, part, reflectors[:, panel, first:], taus[:, panel], adjoint)


def _multiply_by_panel(name: str, c: Ref, panel: Ref, taus: Ref, adjoint: bool) -> None:
    batch, count, _ = panel.shape
    v = triangle(panel, lower=True)
    v_conjugate = conjugated(v).mT
    gram = _product(name, v, v_conjugate)
    t = identity(gram.shape, gram.dtype)
    _launch(loops.couple, batch, t.size * count, t, gram, taus)
    # The ones on V's diagonal give the largest terms, so these are summed last.
    dots = _product(name, c[:, :, count:], v_conjugate[:, count:])
    product(name, c[:, :, :count], v_conjugate[:, :count], dots, beta=1, addend=dots)
    weights = _product(name, dots, conjugated(t).mT if adjoint else t)
    product(name, weights, v, c, alpha=-1, beta=1, addend=c)


def triangle(a: Ref, upper: bool = False, lower: bool = False) -> Ref:
    """The identity, with the `upper` triangle of `a` or what is below it."""

    def plan(result: Ref, a: Ref) -> None:
        _launch(loops.triangle, len(a), 2 * a.size, result, a, upper=upper, lower=lower)

    return step(plan, new(a.shape, a.dtype), a)


def identity(shape: tuple[int, ...], dtype: DType) -> Ref:
    return step(lambda x: _launch(loops.triangle, len(x), x.size, x), new(shape, dtype))


def _product(name: str, a: Ref, b: Ref) -> Ref:
    result = new((*a.shape[:2], b.shape[2]), a.dtype)
    product(name, a, b, result)
    return result


def _launch(
    method: loops.Method,
    blocks: int,
    work: int,
    target: Ref,
    source: Ref | None = None,
    taus: Ref | None = None,
    **settings: int,
) -> None:
    """`work` counts the elements visited. `settings` complete the plan."""
    (batch, columns, rows), dtype = target.shape, target.dtype
    nanoseconds = work * dtype.itemsize / 32 + batch * columns * 40
    plan = loops.Plan(rows=rows, columns=columns, **settings)
    stacks = loops.Stacks(target=_stack(target), source=_stack(source), taus=_stack(taus))
    grid.Grid(loops.task(method, dtype).address, blocks, nanoseconds, plan).launch(stacks)


def _stack(x: Ref | None) -> loops.Stack:
    return loops.Stack() if x is None else loops.Stack(x, *x.strides[:2])
