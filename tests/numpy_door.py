"""Comparing a NumPy call through fastops with the same call on plain NumPy."""

import warnings
from typing import NamedTuple

import numpy as np
from support import assert_close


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
    assert (got.exception, got.warnings) == (want.exception, want.warnings)
    assert isinstance(got.result, np.generic) == isinstance(want.result, np.generic)
    assert_close(plain(got.result), plain(want.result), ulp, floor)
