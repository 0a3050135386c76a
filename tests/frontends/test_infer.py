"""`infer` against the real call, and the ops as steps of a fused function, over the catalogue."""

import contextlib
import copy
import functools
import itertools
import math
import tracemalloc

import numpy as np
import pytest
from calls import NAMES, calls_of, large_call_of
from catalogue import ROWS
from support import CONTRACT_ERRORS, assert_close

import fastops as fo
from fastops import Spec
from fastops._core.registry import OPS, OpKind
from fastops._fusion import trees
from fastops._fusion.examples import describe, placeholder
from fastops._fusion.graph import Call
from fastops._jit import native
from fastops._plan import grid
from fastops._plan.refs import DependsOnData

# For some arguments at least.
SHAPED_BY_DATA = set(
    "bincount index masked_select nonzero one_hot repeat_interleave unique unique_consecutive "
    "where".split()
)
for_each_op = pytest.mark.parametrize("name", NAMES)


def mapped(function, tree):
    leaves, outline = trees.flatten(tree)
    return trees.rebuild(outline, map(function, leaves))


def as_spec(value):
    return Spec(value.shape, value.dtype) if isinstance(value, np.ndarray) else value


def outcome(function, *args, **kwargs):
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
            is_answer = name in ("equal", "allclose")
            assert got == (Spec((), bool) if is_answer else mapped(as_spec, want))
    assert succeeded


@for_each_op
def test_descriptions_show_which_results_are_views(name):
    """Or a fused function could return memory that it goes on to reuse."""
    by_data = "narrow", "equal", "allclose"  # by a 0-d start, and answers that are no arrays
    succeeded = 0
    for args, kwargs in calls_of(name)[:8]:
        given = [x for x in trees.flatten((args, kwargs))[0] if isinstance(x, np.ndarray)]
        stand_ins = {id(x): placeholder(x.shape, x.dtype) for x in given}
        leaves, outline = trees.flatten((args, kwargs))
        listed = tuple(id(x) if id(x) in stand_ins else trees.Static(x) for x in leaves)
        call = Call(name, None, outline, listed, (), ROWS[name].ours, OPS[name].kind is OpKind.VIEW)
        real = outcome(ROWS[name].ours, *args, **kwargs)
        if isinstance(real, Exception):
            continue
        succeeded += 1
        with unless_shaped_by_data(name, *by_data):
            described = describe(call, stand_ins.__getitem__).result
            pairs = zip(*(trees.flatten(x)[0] for x in (real, described)), strict=True)
            for (result, description), x in itertools.product(pairs, given):
                shows = np.may_share_memory(description, stand_ins[id(x)])
                assert shows or not np.shares_memory(result, x)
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
        assert peak < (1 << 19) + 2000 * len(trees.flatten(results)[0])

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
        elif name != "empty":
            assert_close(got, want, ulp=4, floor=1)
    assert succeeded
