"""Comparing a NumPy call through fastops with the same call on plain NumPy."""

import warnings
from typing import NamedTuple

import numpy as np
from support import DTYPES, assert_close, grid, random, special_values

import fastops as fo
from fastops._core import dtypes as dt
from fastops._interop.entry import install


class Outcome(NamedTuple):
    result: object
    exception: type | None
    warnings: set


def outcome_of(call, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result, exception = call(*arguments, **keywords), None
        except Exception as error:
            result, exception = None, type(error)
    return Outcome(result, exception, {(each.category, str(each.message)) for each in caught})


def plain(value):
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else value


def assert_same_outcome(got, want, ulp=8, floor=0.0):
    assert want.exception not in (NameError, AttributeError), "the test's own call is broken"
    assert (got.exception, got.warnings) == (want.exception, want.warnings), (got, want)
    assert isinstance(got.result, np.generic) == isinstance(want.result, np.generic)
    assert_close(plain(got.result), plain(want.result), ulp, floor)


NUMPY_DTYPES = [dtype for dtype in DTYPES if not dt.is_bfloat16(dtype)]
NUMPY_UFUNCS = sorted(
    {
        x
        for x in [*vars(np).values(), np._core.umath.clip]
        if isinstance(x, np.ufunc) and not x.signature
    },
    key=lambda ufunc: ufunc.__name__,
)


def operand_sets(ufunc, dtype, size):
    """Ordinary values, then all combinations of special ones."""
    dtypes = [dtype, np.dtype(np.int32)] if ufunc is np.ldexp else [dtype] * ufunc.nin
    yield [np.resize(random(x, 999, seed=seed), size) for seed, x in enumerate(dtypes)]
    yield [np.resize(x, max(size, x.size)) for x in grid(*map(special_values, dtypes))]


def floor_for(call, dtype=None):
    """Where NumPy's own error is relative to the inputs, or to a complex number's other part."""
    return float(call in (np.logaddexp, np.logaddexp2) or dtype in dt.COMPLEX)


def compare(call, *arguments, ulp=8, floor=0.0, **keywords):
    """The call on `Array`s against the call on plain arrays."""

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
    assert_same_outcome(got, want, ulp, floor)
    if type(want.result) is np.ndarray:
        assert type(got.result) is fo.Array
        long = np.greater(want.result.shape, 1)
        assert np.array_equal(
            np.compress(long, got.result.strides), np.compress(long, want.result.strides)
        )


def forget_native_plans():
    for known in (*install.plans.values(), *install.refused.values()):
        known.clear()
