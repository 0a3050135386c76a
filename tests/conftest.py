"""What holds for every test."""

import os
from unittest import mock

import pytest
import torch
from support import thread_count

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


@pytest.fixture
def three_threads():
    with thread_count(3):
        yield


@pytest.fixture(scope="module")
def torch_on_one_thread():
    """Its pool would spin against ours, and cost more than the work of a tiny call."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def plans_at_once(monkeypatch):
    monkeypatch.setattr("fastops._interop.routes.planning.PLAN_BYTES", 0)
