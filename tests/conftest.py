"""What holds for every test."""

import os
from unittest import mock

import pytest

from fastops._jit import native

_remembered = native.remembered


def _verified(function, find_out):
    """Whatever the cache's index answers is also worked out again, and compared."""
    found = _remembered(function, find_out)
    assert found == find_out(), f"the fingerprint of {function} misses something"
    return found


native.remembered = _verified


@pytest.fixture(autouse=True)
def _own_environment():
    """Starting a Dask cluster, for one, sets OMP_NUM_THREADS in this process."""
    with mock.patch.dict(os.environ):
        yield
