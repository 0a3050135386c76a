"""`Array` gives NumPy's results, dtypes, errors and warnings."""

import itertools
import operator
import pickle

import numpy as np
import pytest
import scipy.special
from accuracy.cylinder import FROM_SCIPY
from numpy_calls import (
    NUMPY_DTYPES,
    NUMPY_UFUNCS,
    compare,
    floor_for,
    forget_native_plans,
    operand_sets,
    outcome_of,
)
from support import assert_same_bits, grid, random, special_values

import fastops as fo
from fastops._interop import ufunc_calls
from fastops._interop import ufunc_routes as routes
from fastops._interop.routes import table

SIZE = routes.MEMORY_BOUND


@pytest.fixture
def kernel_runs(monkeypatch):
    """The names of the ufuncs that ran on our kernels."""
    names, run = [], ufunc_calls._Loop.run

    def counted(self, *arguments, **keywords):
        result = run(self, *arguments, **keywords)
        names.append(self.name)
        return result

    monkeypatch.setattr(ufunc_calls._Loop, "run", counted)
    # The native entry runs the same loops without Python: test_array_entry.py counts those.
    monkeypatch.setattr(ufunc_calls, "plan_for", lambda *_: None)
    forget_native_plans()
    yield names
    forget_native_plans()


@pytest.mark.parametrize("ufunc", NUMPY_UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc(ufunc, kernel_runs):
    route = routes.route_of(ufunc)
    for dtype in NUMPY_DTYPES:
        for operands in operand_sets(
            ufunc, dtype, route.smallest if route else routes.COMPUTE_BOUND
        ):
            compare(ufunc, *operands, floor=floor_for(ufunc, dtype))
    assert bool(kernel_runs) == bool(route)


ELEMENTARY_IN_SCIPY = ("erf", "cbrt", "exp2", "expm1", "log1p", "expit", "log_expit")


@pytest.mark.parametrize("name", ELEMENTARY_IN_SCIPY)
def test_scipys_elementary_ufuncs(name, kernel_runs):
    ufunc = getattr(scipy.special, name)
    for dtype in map(np.dtype, ["i8", "f4", "f8", "c16"]):
        for operands in operand_sets(ufunc, dtype, SIZE):
            compare(ufunc, *operands)
    assert len(kernel_runs) == 6
    with scipy.special.errstate(all="raise"):
        compare(ufunc, np.full(SIZE, -1.0))
    assert len(kernel_runs) == 6


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", [x for x in routes.SCIPY_ROUTES if x not in ELEMENTARY_IN_SCIPY])
def test_scipys_special_functions(name, dtype, kernel_runs):
    """SciPy's values at the edges and the poles. Elsewhere it loses digits and the op does not."""
    ufunc, name = getattr(scipy.special._ufuncs, name), name.removeprefix("_")
    values = np.concatenate([special_values(dtype), random(dtype, 66)])
    operands = [np.resize(x, values.size**2) for x in grid(*[values] * ufunc.nin)]
    got, want = getattr(scipy.special, name)(*map(fo.asarray, operands)), ufunc(*operands)
    assert (type(got), kernel_runs) == (fo.Array, [ufunc.__name__])

    got, sizes = np.asarray(got), np.abs(operands)
    at_edge = ((sizes == 0) | ~np.isfinite(sizes)).any(axis=0)
    moderate = ((sizes > 1e-3) & (sizes <= 1e3)).all(axis=0)
    limit = (at_edge & (want == 0)) | ((at_edge | moderate) & ~np.isfinite(want))
    assert_same_bits(got[limit], want[limit])
    np.testing.assert_allclose(got[at_edge], want[at_edge], 8 * np.finfo(dtype).eps)
    np.testing.assert_allclose(got[moderate], want[moderate], 1e-4, 1e-6)
    op = getattr(fo.special, FROM_SCIPY.get(name, name))
    assert_same_bits(got[~at_edge], op(*operands)[~at_edge])


def test_scipys_wrappers_take_numbers_integers_and_out(kernel_runs):
    q = np.arange(1, routes.COMPUTE_BOUND + 1)
    compare(scipy.special.zeta, 3, q)
    compare(scipy.special.zeta, 2.5, q, out=np.empty(q.size))
    compare(scipy.special.digamma, q)
    compare(scipy.special.xlogy, 2, q.astype("f4"))
    assert kernel_runs == ["_zeta", "_zeta", "psi", "xlogy"]
    compare(scipy.special.zeta, -1 / q)  # Riemann's, whose domain is wider
    assert len(kernel_runs) == 4


def test_nans_stay_on_our_kernels_without_a_warning(kernel_runs):
    x = np.where(random("f8", SIZE) > 0, np.nan, 1.5)
    compare(lambda x: np.log(x) * x + np.sqrt(x), x)
    assert kernel_runs == ["log", "multiply", "sqrt", "add"]


def test_integer_division_by_zero_gives_zero_and_a_warning(kernel_runs):
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert not (fo.asarray(np.ones(SIZE, int)) // 0).any()
    assert kernel_runs


def test_in_place_calls_that_only_numpy_can_finish():
    compare(operator.ipow, np.full(SIZE, 3), np.resize([2, -1], SIZE))
    compare(operator.imul, np.resize([1 + 1j, np.inf], SIZE), 1j)


@pytest.mark.parametrize(
    "operation",
    [operator.add, operator.truediv, operator.floordiv, operator.pow, operator.lt, operator.iadd],
)
def test_operators_follow_numpys_promotion(operation, kernel_runs):
    arrays = [abs(random(dtype, SIZE)) for dtype in ("u1", "i8", "f2", "f4")]
    numbers = [True, 2, -1, 300, 2**63, 10**400, 0.5, 1e300, 1j, np.float64(2.5), np.int8(3)]
    for a, b in itertools.product(arrays, arrays + numbers):
        compare(operation, a, b)
        compare(operation, b, a)
    assert kernel_runs


@pytest.mark.parametrize("operation", [operator.sub, operator.truediv, operator.pow, operator.eq])
def test_operators_on_small_arrays(operation):
    x = np.arange(4, dtype="u1")
    for other in (x, x[:, None], x[:3], 2, 300, 0.5, np.float32(2), [1, 2, 3, 4]):
        compare(operation, x, other)
        compare(operation, x[1, ...], other)
    assert x.tolist() == [0, 1, 2, 3]


def test_keywords(kernel_runs):
    x = random("f4", SIZE)
    compare(np.add, x, x, dtype="f8")
    compare(np.add, x, x, out=np.zeros_like(x))
    assert len(kernel_runs) == 2
    compare(np.add, x, x, dtype="f2")
    compare(np.add, x, x, dtype="i4")
    compare(np.add, x, x, dtype="i4", casting="unsafe")
    compare(np.add, x, x.astype("f8"), casting="no")
    compare(np.add, x, 1, casting="equiv")
    compare(np.add, x, 1, out=np.zeros(SIZE, "i4"))
    compare(np.add, x, 1, out=np.zeros((2, SIZE), "f4"))
    compare(np.add, x, x[1:])
    compare(np.exp, x, out=np.zeros_like(x), where=x > 0)
    compare(np.modf, x)
    compare(np.add.reduceat, x, [0, 9, 500], floor=1e3)
    compare(lambda x: (np.add.at(x, [1, 1], 2), x)[1], x)
    compare(np.add.outer, x[:9], x[:9])


def test_memory_order_is_numpys(kernel_runs):
    x = random("f4", 512, 512)
    for a, b in itertools.product([x, x.T, x[:1], x[::-1].T], repeat=2):
        compare(np.add, a, b)
    assert kernel_runs


def test_errstate(kernel_runs):
    x = fo.asarray(np.zeros(SIZE))
    with (
        np.errstate(divide="raise"),
        pytest.raises(FloatingPointError, match=r"divide by zero.*log"),
    ):
        np.log(x)
    with np.errstate(all="ignore"):
        assert not outcome_of(np.log, x).warnings
    assert len(kernel_runs) == 2
    with np.errstate(under="raise"), pytest.raises(FloatingPointError, match="underflow"):
        np.exp(x - 1e4)


def test_asarray_does_not_copy_and_pickles():
    x = random("f4", 5, 4).T
    wrapped = fo.asarray(x)
    assert type(wrapped) is fo.Array
    assert (wrapped.ctypes.data, wrapped.strides) == (x.ctypes.data, x.strides)
    restored = pickle.loads(pickle.dumps(wrapped))
    assert type(restored) is fo.Array
    assert (restored == x).all()


def test_out_is_handed_back_as_it_came():
    x, plain_out = fo.asarray(np.ones(SIZE)), np.zeros(SIZE)
    assert np.add(x, 1, out=x) is x
    assert np.add(x, 1, out=plain_out) is plain_out
    assert fo.add(plain_out, 1, out=x) is x


def test_masks_are_kept_or_refused():
    masked = np.ma.masked_greater(np.arange(SIZE), 5)
    assert (np.add(fo.asarray(np.ones(SIZE)), masked).mask == masked.mask).all()
    with pytest.raises(TypeError, match="mask"):
        fo.asarray(masked)


def test_other_array_types_get_their_turn():
    class Foreign:
        def __array_ufunc__(self, *arguments, **keywords):
            return "ufunc"

        def __array_function__(self, *arguments):
            return "function"

    x = fo.asarray(np.ones((400, 400)))
    assert x + Foreign() == np.add(x, 1, out=(Foreign(),)) == "ufunc"
    assert np.where(x > 0, x, Foreign()) == np.concatenate([x, Foreign()]) == "function"
    assert (x * np.eye(400).view(np.matrix)).sum() == 400 * 400
    assert (x / np.ma.zeros(400)).mask.all()


@pytest.mark.parametrize("join", [np.concatenate, np.stack, np.vstack, np.column_stack, np.block])
def test_joining_keeps_the_type(join):
    x = random("f4", 3, 4)
    compare(lambda a: join([a, x]), x)
    assert type(join([x, fo.asarray(x)])) is fo.Array


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f4", "f8", "c8"])
def test_matmul(dtype, monkeypatch):
    ours, attempt = [], table.attempt

    def counted(found, *arguments):
        result = attempt(found, *arguments)
        ours.extend([result] * (found.name == "matmul"))
        return result

    monkeypatch.setattr(table, "attempt", counted)
    for left, right in [
        ((200, 90), (90, 70)),
        ((1100, 4, 4), (4, 5)),
        ((9000,), (9000,)),
        ((200, 90), (70, 9)),
    ]:
        a, b = random(dtype, *left), random(dtype, *right, seed=1)
        compare(operator.matmul, a, b, floor=100)
        compare(np.matmul, np.asfortranarray(a), b, floor=100)
    assert any(result is not None for result in ours) == (dtype != "?")
    if a.dtype.kind == "f":
        compare(np.matmul, np.full((1100, 4, 4), np.finfo(dtype).max), np.ones((4, 4), dtype))
