"""NumPy itself says what a call gives, on tiny arrays whose axes lie in the same order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._fusion.calls.scalars import Weak
from fastops._fusion.errors import Unsupported
from fastops._plan.refs import Ref, new
from fastops._plan.steps import replaced
from fastops._plan.strides import Shape, miniature, order_of


def _stand_in(value: Any) -> Any:
    if type(value) is Weak:
        return value.kind(1)
    if type(value) is not Ref:
        return value
    if value.flags.c_contiguous:
        return np.ones([min(extent, 2) for extent in value.shape], value.dtype)
    return miniature(value, value.dtype)


def sample_of(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with np.errstate(all="ignore"):
        sample = function(*replaced(args, _stand_in), **kwargs)
    if getattr(sample, "dtype", None) not in dt.ALL or sample.dtype.metadata:
        raise Unsupported("no kernel has its dtype")
    return sample


def new_like(sample: Any, shape: Shape) -> Ref:
    return new(shape, sample.dtype, order_of(np.asarray(sample)))


def shape_after(function: Callable[..., Any], array: Ref, *args: Any, **kwargs: Any) -> Shape:
    """For a function that gives a view. NumPy checks the arguments, on memory of one element."""
    nothing = np.ndarray(array.shape, array.dtype, np.zeros(1, array.dtype), 0, [0] * array.ndim)
    return function(nothing, *args, **kwargs).shape
