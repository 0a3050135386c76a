"""Representative calls of every op, for the code that runs over the whole registry."""

from collections.abc import Iterator

from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._ops.define import PointwiseOp
from fastops._ops.samples import Call, Data
from fastops._samples.pointwise import pointwise_names, sample_arguments
from fastops._samples.table import DOMAINS, TABLE

__all__ = ["Call", "calls", "original", "pointwise_names", "sample_arguments"]


def original(name: str) -> str:
    """The op that an alias or an in-place variant stands for."""
    name = OPS[name].in_place_of or name
    return OPS[name].alias_of or name


def calls(name: str, dtype: DTypeLike, elements: int) -> Iterator[Call]:
    """(args, kwargs) with seeded, valid data, which torch's reference takes too.

    The first call is the most typical, and raises a TypeError if the op lacks this dtype. The
    others try further shapes and settings, which some dtypes may lack. The main array has very
    roughly this many elements. Calls may share arrays: copy any that you write to.
    """
    name = original(name)
    data = Data(dt.canonical(name, dtype), elements, *DOMAINS.get(name, OPS[name].domain))
    if isinstance(OPS[name].function, PointwiseOp):
        args = sample_arguments(name, lambda _: data(*data.shape))
        # Its default bounds, -1 and 1, do not fit an unsigned dtype.
        bounds = (0, 2) if (name, data.dtype.kind) == ("hardtanh", "u") else ()
        yield (*args, *bounds), {}
    if samples := OPS[name].samples:
        yield from samples(data)
    elif name in TABLE:
        yield from TABLE[name](data)
