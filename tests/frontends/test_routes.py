"""Every route in the table against plain NumPy, on its samples and on awkward versions of them."""

import operator

import numpy as np
import pytest
from numpy_calls import assert_same_outcome, outcome_of

import fastops as fo
from fastops._interop.routes import table
from fastops._ops.samples import Data
from fastops._plan.steps import replaced

pytestmark = pytest.mark.usefixtures("plans_at_once")

ROUTES = table.routes()
each_route = pytest.mark.parametrize("function", ROUTES, ids=lambda x: ROUTES[x].name)
# NumPy's own sums and products lose this much, next to elements of about 4.
ROUNDING = {"ulp": 64, "floor": 1000}


def samples_of(function, dtype="f8"):
    found = ROUTES[function]
    return list(found.samples(Data(np.dtype(dtype), 2 * max(found.smallest, 1 << 15))))


def with_nans(x):
    x = x.copy()
    if x.dtype.kind in "fc":
        x.flat[7::97] = np.nan
    return x


CHANGES = {
    "nans": with_nans,
    "infinities": lambda x: np.where(x > 3.99, np.inf, x) if x.dtype.kind == "f" else x,
    "ties": lambda x: np.rint(x) if x.dtype.kind == "f" else x,
    "empty": lambda x: x[:0] if x.ndim else x,
    "fortran": lambda x: x.copy("F"),
    "strided": lambda x: np.stack([x, x], -1)[..., 0],
    "reversed": lambda x: np.flip(np.flip(x).copy()) if x.ndim else x,
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


def spelled(function):
    """As a user calls it, so that an `Array`'s own method is found."""
    if function in (np.ndarray.__getitem__, np.ndarray.__setitem__):
        return getattr(operator, function.__name__)
    if getattr(function, "__objclass__", None) in (np.ndarray, np.ufunc):
        return lambda first, *args, **kwargs: getattr(first, function.__name__)(*args, **kwargs)
    return function


def compare(function, args, kwargs, change=lambda x: x):
    """The results, and the arguments afterwards."""
    outcomes = []
    for wrap in (fo.asarray, np.asarray):

        def prepared(x, wrap=wrap):
            return wrap(change(x.copy())) if type(x) is np.ndarray else x

        given, named = replaced(args, prepared), {k: prepared(x) for k, x in kwargs.items()}
        outcome = outcome_of(spelled(function), *given, **named)
        arrays = []
        replaced([outcome.result, given], lambda x, to=arrays: hasattr(x, "shape") and to.append(x))
        outcomes.append((outcome, arrays))
    (got, ours), (want, numpys) = outcomes
    assert_same_outcome(got._replace(result=np.array(0)), want._replace(result=np.array(0)))
    for a, b in zip(ours, numpys, strict=True):
        assert type(a) is (fo.Array if type(b) is np.ndarray else type(b))
        assert (a.dtype, a.flags.writeable) == (b.dtype, b.flags.writeable)
        assert (a.flags.c_contiguous, a.flags.f_contiguous) == (
            b.flags.c_contiguous,
            b.flags.f_contiguous,
        )
        native = b.dtype.newbyteorder("=")
        a, b = (got._replace(result=np.asarray(x, native)) for x in (a, b))
        assert_same_outcome(a, b, **ROUNDING)


@each_route
def test_samples_reach_our_kernels_and_give_numpys_results(function, monkeypatch):
    taken, attempt = [], table.attempt

    def counted(found, *arguments):
        result = attempt(found, *arguments)
        taken.append(found is ROUTES[function] and result is not None)
        return result

    monkeypatch.setattr(table, "attempt", counted)
    for dtype in ("f8", "f4", "i8"):
        for args, kwargs in samples_of(function, dtype):
            compare(function, args, kwargs)
    assert any(taken)


@each_route
@pytest.mark.parametrize("change", CHANGES)
def test_awkward_arrays(function, change):
    for args, kwargs in samples_of(function):
        compare(function, args, kwargs, CHANGES[change])
