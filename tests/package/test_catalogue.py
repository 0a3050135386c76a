"""The catalogue is whole."""

import inspect

import pytest
from catalogue import ROWS

from fastops._core.registry import OPS
from fastops._samples import calls


def test_every_op_has_a_row():
    assert {name for name, op in OPS.items() if not op.in_place_of} <= set(ROWS) <= set(OPS)


@pytest.mark.parametrize("name", ROWS)
def test_exists_with_a_docstring_and_samples(name):
    function = ROWS[name].ours
    assert function is OPS[name].function
    assert function.__doc__.strip()
    samples = list(calls(name, "f4", 64))
    assert samples
    for args, kwargs in samples:
        inspect.signature(function).bind(*args, **kwargs)
