"""What the dispatcher promises of every op in the registry."""

import copy
import inspect

import numpy as np
import pytest

import fastops as fo
from fastops._core.registry import OPS, OpKind
from fastops._plan.steps import replaced
from fastops._samples import calls, original

NAMES = sorted({original(name) for name in OPS})
WITH_OUT = [x for x in NAMES if "out" in inspect.signature(OPS[x].function).parameters]


def arrays_in(tree):
    found = []
    replaced(tree, lambda leaf: isinstance(leaf, np.ndarray) and found.append(leaf))
    return found


def typical_call(name):
    """The op with its arguments, which are new each time."""
    for dtype in ("f4", "i8", "c8"):
        args, kwargs = next(calls(name, dtype, 256))

        def run(change=lambda args: (args, {}), args=args, kwargs=kwargs):
            given, more = change(copy.deepcopy(args))
            fo.manual_seed(0)
            return OPS[name].function(*given, **copy.deepcopy(kwargs), **more)

        try:
            return run, run()
        except TypeError as error:
            refusal = error
    raise refusal


def assert_same(name, got, want):
    for ours, expected in zip(arrays_in(got), arrays_in(want), strict=True):
        assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
        if "empty" not in name:
            np.testing.assert_array_equal(ours, expected)


def as_out(result, targets):
    return targets[0] if isinstance(result, np.ndarray) else tuple(targets)


@pytest.mark.parametrize("name", NAMES)
def test_a_repeated_call_gives_new_arrays_with_the_same_values(name):
    run, first = typical_call(name)
    second = run()
    assert type(second) is type(first)
    assert_same(name, second, first)
    assert not any(map(np.shares_memory, arrays_in(first), arrays_in(second)))


@pytest.mark.parametrize("name", NAMES)
def test_its_record_says_what_it_does_to_its_arguments(name):
    op, (run, result), used, fresh = OPS[name], typical_call(name), [], []
    result = run(lambda args: (fresh.extend(copy.deepcopy(args)), used.extend(args), (args, {}))[2])
    shares = any(np.shares_memory(x, y) for x in arrays_in(result) for y in arrays_in(used))
    if not op.writes:
        assert_same("", used, fresh)
        assert op.kind is OpKind.VIEW or op.may_return_input or not shares
    assert name in WITH_OUT or op.kind is OpKind.VIEW or op.writes or not arrays_in(result)


@pytest.mark.parametrize("name", WITH_OUT)
@pytest.mark.parametrize("layout", ["dense", "reversed", "subclass"])
def test_out_gets_the_result(name, layout):
    run, want = typical_call(name)
    make = {"dense": lambda x: x, "reversed": lambda x: x[..., ::-1] if x.ndim else x}
    for _ in range(2):
        targets = [make.get(layout, fo.asarray)(np.ones_like(x)) for x in arrays_in(want)]
        got = run(lambda args, targets=targets: (args, {"out": as_out(want, targets)}))
        assert got is None or list(map(id, arrays_in(got))) == list(map(id, targets))
        assert_same(name, targets, want)


@pytest.mark.parametrize("name", WITH_OUT)
@pytest.mark.parametrize("shift", [0, 8])
def test_out_may_overlap_an_input(name, shift):
    run, want = typical_call(name)
    targets = [np.ones_like(x) for x in arrays_in(want)]

    def overlapping(args):
        if not (args and isinstance(args[0], np.ndarray)):
            return args, {"out": as_out(want, targets)}
        x, like = args[0], targets[0]
        memory = np.zeros(max(x.nbytes, like.nbytes) + shift, np.uint8)
        moved = np.ndarray(x.shape, x.dtype, memory)
        moved[...] = x
        targets[0] = np.ndarray(like.shape, like.dtype, memory, shift)
        return (moved, *args[1:]), {"out": as_out(want, targets)}

    for _ in range(2):
        run(overlapping)
        assert_same(name, targets, want)


@pytest.mark.parametrize("name", NAMES)
def test_results_take_the_type_of_an_array_among_the_inputs(name):
    run, want = typical_call(name)
    wrapped = []

    def wrap(leaf):
        if isinstance(leaf, np.ndarray):
            wrapped.append(leaf := fo.asarray(leaf))
        return leaf

    got = run(lambda args: (replaced(args, wrap), {}))
    assert_same(name, got, want)
    assert {type(x) for x in arrays_in(got)} <= {fo.Array if wrapped else np.ndarray}
