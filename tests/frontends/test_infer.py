"""`infer` against the real call, and the ops as steps of a fused function, over the catalogue."""

import contextlib
import copy
import functools
import math
import tracemalloc

import numpy as np
import pytest
from calls import NAMES, calls_of, large_call_of
from catalogue import ROWS
from support import CONTRACT_ERRORS, assert_close

import fastops as fo
from fastops import Spec
from fastops._core.trees import leaves, mapped
from fastops._jit import native
from fastops._plan import grid
from fastops._plan.refs import DependsOnData

# For some arguments at least.
SHAPED_BY_DATA = set(
    "bincount index masked_select nonzero one_hot repeat_interleave unique unique_consecutive "
    "where".split()
)
SHAPED_BY_DATA |= {"is_contiguous", "item", "storage_offset", "stride"}  # they ask about memory
SHAPED_BY_DATA |= {"argwhere", "tensor_split"}
SHAPED_BY_DATA.add("linalg.lstsq")  # its residuals, with a driver that finds singular values
for_each_op = pytest.mark.parametrize("name", NAMES)


def as_spec(value):
    return Spec(value.shape, value.dtype) if isinstance(value, np.ndarray) else value


def outcome(function, *args, **kwargs):
    fo.manual_seed(0)
    try:
        return function(*args, **kwargs)
    except (*CONTRACT_ERRORS, np.linalg.LinAlgError) as error:
        return error


def unless_shaped_by_data(name, *others):
    return contextlib.suppress(*[DependsOnData] * (name in {*SHAPED_BY_DATA, *others}))


def inferred(monkeypatch, function, *args, **kwargs):
    with monkeypatch.context() as patch:
        patch.setattr(native, "compile_once", lambda *_: pytest.fail("compiled"))
        patch.setattr(grid.Grid, "__init__", lambda *_, **__: pytest.fail("planned"))
        patch.setattr(grid.Grid, "run", lambda *_: pytest.fail("ran"))
        return outcome(fo.infer, function, *args, **kwargs)


@for_each_op
def test_infer_agrees_with_the_real_call(name, monkeypatch):
    op, succeeded = ROWS[name].ours, 0
    for args, kwargs in calls_of(name):
        specs, named = mapped(lambda x: as_spec(x) if getattr(x, "ndim", 0) else x, (args, kwargs))
        got = inferred(monkeypatch, op, *specs, **named)
        want = outcome(op, *args, **kwargs)
        succeeded += not isinstance(want, Exception)
        if isinstance(got, DependsOnData):
            assert name in SHAPED_BY_DATA or isinstance(want, Exception)
            assert name in str(got)
        elif isinstance(got, Exception):
            assert (type(got), str(got)) == (type(want), str(want))
        elif isinstance(want, Exception):  # for the values or the memory, which a Spec lacks
            by_data = isinstance(want, IndexError | ZeroDivisionError | np.linalg.LinAlgError)
            assert by_data or "outside a buffer" in str(want)
        else:
            is_answer = name in ("equal", "allclose", "is_nonzero")
            assert got == (Spec((), bool) if is_answer else mapped(as_spec, want))
    assert succeeded


@for_each_op
def test_infer_allocates_nothing(name):
    def specs_of(call, factor):
        def spec(x):
            is_array = isinstance(x, np.ndarray) and x.ndim
            return Spec([n if n < 2 else n * factor for n in x.shape], x.dtype) if is_array else x

        return mapped(spec, call)

    def check(infer, specs, named):
        tracemalloc.start()
        try:
            results = None
            with unless_shaped_by_data(name):
                results = infer(ROWS[name].ours, *specs, **named)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < (1 << 19) + 2000 * len(leaves(results))

    check(fo.infer, *specs_of(large_call_of(name, 1 << 20), 1))
    for call in calls_of(name)[:12]:  # enlarged, some of these no longer fit their settings
        check(functools.partial(outcome, fo.infer), *specs_of(call, 1000))


def test_functions_of_ops_and_numpy_calls():
    def function(x, weight):
        y = fo.gelu(fo.linear(x, weight) + fo.ones(len(weight)))
        y += 1
        return y.astype("f8").mean(0, keepdims=True).T, fo.topk(y[::2] * 0.5, 3, 0)[1]

    specs = Spec((10**7, 10**5), "f2"), Spec([10**6, 10**5], np.float16)
    assert fo.infer(function, *specs) == (Spec((10**6, 1), "f8"), Spec((3, 10**6), "i8"))
    assert fo.infer(fo.add_, specs[0], 1) == specs[0]
    assert fo.infer(fo.exp, specs[0], out=Spec(specs[0].shape, "f8")).dtype == np.float64
    with pytest.raises(ValueError, match="the output has"):
        fo.infer(fo.exp, specs[0], out=specs[1])
    with pytest.raises(ValueError, match=r"nonzero: .* depends on the data"):
        fo.infer(lambda x: fo.nonzero(x + 1), specs[0])
    with pytest.raises(ValueError, match="cannot write shape"):
        fo.infer(lambda x: np.add(x, 1, out=x[:1] * 2), specs[0])
    with pytest.raises(TypeError, match="has no data"):
        fo.exp(specs[0])


def assigns(x):
    y, total = x.copy(), x.sum()
    y[0], y[y > 0] = x[1], 1
    total += 0.5
    return y, total


@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "c16"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x**2, x * 2.5 + [1, 2, 3, 4], np.isnan(x), np.add(x, 1, dtype="c16")),
        lambda x: (x[0, 1], x[None, ..., ::2], list(x), x.mT.flatten(), np.split(x, 2, 1), x.real),
        lambda x: (x.sum(), x.var(0, ddof=1), np.argmax(x, 1, keepdims=True), np.add.reduce(x)),
        lambda x: (np.sort(x, None), x.cumsum(1), np.linalg.norm(x, axis=0), np.roll(x, 1)),
        lambda x: (x @ x.T, x[0].dot(x[1]), np.stack([x, x * 0.5], -1), np.concatenate([x, x])),
        lambda x: (np.where(x, x[0], 0.5), x.clip(0, x[0]), np.round(x * 1.5, 1), np.copy(x)),
        lambda x: (np.zeros_like(x, "f2"), np.full_like(x, 3), np.shape(x), np.result_type(x, 1.0)),
        lambda x: [isinstance(y, np.ndarray) for y in (x, x.sum(), x.sum().astype("c8"), x[0, 0])],
        lambda x: {"cast": fo.can_cast(x.dtype, "f4"), "fused": fo.fuse(lambda y: y * 2)(x)},
        assigns,
    ],
)
def test_numpy_calls_agree_with_numpy(function, dtype):
    x = np.ones((3, 4), dtype)
    want = mapped(
        lambda y: as_spec(y[...]) if isinstance(y, np.generic | np.ndarray) else y, function(x)
    )
    assert fo.infer(function, as_spec(x)) == want


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x + x.T, ValueError, "add: shapes .* do not broadcast"),
        (lambda x: np.add(x, 0.5, out=x), TypeError, "cannot cast"),
        (lambda x: np.full_like(x, 300), OverflowError, "out of bounds"),
        (lambda x: x[x > 0], ValueError, "index: .* not known"),
        (lambda x: x[x.argmax()], ValueError, "index: .* not known"),
        (lambda x: x.sum(x.argmax()), ValueError, "depends on the data"),
        (lambda x: np.unique(x), ValueError, "np.unique: .* not known"),
        (lambda x: x + [x], TypeError, "needs an array's values"),  # noqa: RUF005
        (lambda x: 1 if x.any() else 0, TypeError, r"(?s)needs an array's values.*if x\.any"),
        (lambda x: x.strides, TypeError, "strides"),
    ],
)
def test_what_cannot_be_inferred(function, error, message):
    with pytest.raises(error, match=message):
        fo.infer(function, Spec((3, 4), "i1"))


@pytest.mark.parametrize("arguments", [((2, -1), "f4"), ((2.5,), "f4"), ((2,), "U3"), ((2,), None)])
def test_bad_specs(arguments):
    with pytest.raises((TypeError, ValueError), match="Spec"):
        Spec(*arguments)


@for_each_op
def test_every_op_runs_in_a_fused_function(name):
    op = ROWS[name].ours
    fused = fo.fuse(lambda args, kwargs: op(*args, **kwargs))
    calls, succeeded = calls_of(name), 0
    for args, kwargs in calls[:: math.ceil(len(calls) / 3)]:
        args, kwargs = copy.deepcopy((args, kwargs))
        got, want = outcome(fused, args, kwargs), outcome(op, *args, **kwargs)
        succeeded += not isinstance(want, Exception)
        if isinstance(want, Exception):
            assert type(got) is type(want)
        elif isinstance(got, Exception):
            assert "writes to one of its arguments" in str(got), got
            assert "norm" in name or "max_norm" in kwargs
        elif not name.startswith("empty"):
            assert_close(got, want, ulp=4, floor=1)
    assert succeeded
