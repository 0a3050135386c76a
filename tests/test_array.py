"""`Array` gives NumPy's results, dtypes, errors and warnings."""

import itertools
import operator
import pickle

import numpy as np
import pytest
from numpy_door import assert_same_outcome, outcome_of
from support import DTYPES, grid, random, special_values

import fastops as fo
from fastops import _dtypes as dt
from fastops._interop import routes, ufunc_calls

SIZE = routes.MEMORY_BOUND
NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != dt.bfloat16()]


@pytest.fixture
def kernel_runs(monkeypatch):
    """The names of the ufuncs that ran on our kernels."""
    names, run = [], ufunc_calls._Loop.run

    def counted(self, *arguments, **keywords):
        result = run(self, *arguments, **keywords)
        names.append(self.name)
        return result

    monkeypatch.setattr(ufunc_calls._Loop, "run", counted)
    return names


def compare(call, *arguments, **keywords):
    def wrap(x, convert):
        return convert(x.copy("K")) if type(x) is np.ndarray else x

    got, want = (
        outcome_of(
            call,
            *(wrap(x, convert) for x in arguments),
            **{key: wrap(x, convert) for key, x in keywords.items()},
        )
        for convert in (fo.asarray, np.asarray)
    )
    cancels = call in (np.logaddexp, np.logaddexp2)  # so NumPy's error is relative to the inputs
    assert_same_outcome(got, want, floor=float(cancels))
    if type(want.result) is np.ndarray:
        assert type(got.result) is fo.Array
        assert got.result.strides == want.result.strides


@pytest.mark.parametrize("ufunc", routes.ROUTES, ids=lambda ufunc: ufunc.__name__)
def test_routed_ufunc(ufunc, kernel_runs):
    size = routes.ROUTES[ufunc].smallest
    for dtype in NUMPY_DTYPES:
        dtypes = [dtype, np.int32] if ufunc is np.ldexp else [dtype] * ufunc.nin
        compare(ufunc, *(np.resize(random(x, 999, seed=i), size) for i, x in enumerate(dtypes)))
        if dtype not in dt.COMPLEX:
            compare(ufunc, *(np.resize(x, size) for x in grid(*map(special_values, dtypes))))
    assert kernel_runs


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


def test_keywords(kernel_runs):
    x = random("f4", SIZE)
    compare(np.add, x, x, dtype="f8")
    compare(np.add, x, x, out=np.zeros_like(x))
    assert len(kernel_runs) == 2
    compare(np.add, x, x, dtype="f2")
    compare(np.add, x, x, dtype="i4")
    compare(np.add, x, x, dtype="i4", casting="unsafe")
    compare(np.add, x, x.astype("f8"), casting="no")
    compare(np.add, x, 1, out=np.zeros(SIZE, "i4"))
    compare(np.add, x, 1, out=np.zeros((2, SIZE), "f4"))
    compare(np.add, x, x[1:])
    compare(np.exp, x, out=np.zeros_like(x), where=x > 0)
    compare(np.modf, x)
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
