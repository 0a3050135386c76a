"""The handler of a callee."""

import functools
from typing import Any

import numpy as np

from fastops._fusion.calls import contractions, ops, pointwise, shifts, views  # noqa: F401
from fastops._fusion.calls.table import HANDLERS, Gives, Handler
from fastops._fusion.ownership import is_from_library

SELECTED = Handler(pointwise.selected, Gives.ARRAY, 1000)
PUT_SELECTED = Handler(pointwise.put_selected, Gives.ARRAY, 1000)


def handler_of(callee: Any) -> Handler | None:
    if not is_from_library(callee):
        return None
    if callee in HANDLERS:
        return HANDLERS[callee]
    return pointwise.handler_for(callee) if type(callee) is np.ufunc else ops.handler_for(callee)


def outer_of(ufunc: np.ufunc) -> Handler:
    return Handler(functools.partial(pointwise.outer, ufunc), Gives.ARRAY, 1500)
