"""The pointwise ops, and a small call of each."""

import numpy as np
from support import random

from fastops._core.registry import OPS
from fastops._ops.define import PointwiseOp
from fastops._samples import sample_arguments


def pointwise_names():
    """The pointwise ops, without aliases and in-place variants."""
    entries = (entry for entry in OPS.values() if isinstance(entry.function, PointwiseOp))
    return sorted(entry.name for entry in entries if entry.alias_of is None)


def pointwise_call(name):
    """The op, arguments of nine elements in a dtype that it takes, and its result."""
    op = OPS[name].function
    arguments = sample_arguments(name, lambda i: abs(random("f4", 9, seed=i)))
    try:
        return op, arguments, op(*arguments)
    except TypeError:
        arguments = sample_arguments(name, lambda i: np.arange(1, 10, dtype="i4"))
        return op, arguments, op(*arguments)
