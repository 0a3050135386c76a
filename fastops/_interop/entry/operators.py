"""`Array`'s operators, without Python. They write over a temporary operand, as NumPy's do."""

from typing import Any

import numpy as np

from fastops._interop.entry import forwarding, temporaries
from fastops._interop.entry.forwarding import arguments_on_stack, is_array, shared_at
from fastops._interop.entry.ufuncs import DECLINED, common_at, result_size, run, ufunc_at
from fastops._interop.routes.table import SMALLEST
from fastops._interop.ufunc_routes import COMPUTE_BOUND
from fastops._jit.native import helper
from fastops._jit.pointers import call, struct, view_as, words_at
from fastops._runtime import capi

OPERATOR = struct(
    common=np.intp,
    numpys=np.intp,  # ndarray's slot
    python=np.intp,  # from the `operator` module
    inputs=np.intp,
    is_in_place=np.intp,
    records=(np.intp, 6),  # the `UFUNC`, if there is one; for comparisons, one for each
    compares=np.intp,
    routed=np.intp,  # without a record, its key among the routes
)
_operator_at = view_as(OPERATOR)


@helper
def _spare_operand(common: Any, ufunc: Any, inputs: Any, size: int) -> int:
    """A temporary that has the result's shape and dtype, or null."""
    shared, count = shared_at(common.shared), ufunc.inputs
    for index in range(count):
        obj, other = inputs[index], inputs[count - 1 - index]
        if capi.type_of(obj) != shared.Array or forwarding.size_of(obj) != size:
            continue
        array, kind = capi.array_at(obj), capi.type_of(other)
        descr = capi.descr_at(array.descr)
        if is_array(shared, other):
            fits = (
                capi.array_at(other).descr == array.descr
                and capi.array_at(other).ndim <= array.ndim
            )
        elif kind == common.int:
            fits = descr.number != 0  # not bool
        else:
            is_single = np.intp(array.descr == common.descrs[1])
            fits = array.descr == common.descrs[is_single]
            fits &= kind == common.float or kind == common.scalar_types[is_single]
        fits &= descr.number < 32 and ufunc.keeps >> descr.number & 1 != 0
        if (
            fits
            and size * descr.itemsize >= temporaries.SMALLEST
            and temporaries.is_spare(obj, shared.ndarray)
        ):
            return obj
    return 0


def apply_operator(state: int, words: int, _: int) -> int:
    slot, given = _operator_at(state), words_at(words)
    common, count = common_at(slot.common), slot.inputs
    shared, comparison = shared_at(common.shared), np.int32(given[2]) if slot.compares else 0
    record, size = slot.records[comparison], result_size(common, given, count)
    plain, result = arguments_on_stack(), 0
    if size < 0:
        kind = capi.type_of(given[count - 1])
        if (
            slot.is_in_place
            or not capi.is_subtype(kind, shared.ndarray)
            or capi.is_subtype(kind, shared.Array)
        ):
            return call(slot.numpys, given[0], given[1], given[2])
        # Such as np.matrix, whose operators win over those of the ndarray that it derives from.
        if forwarding.unwrap_all(shared, given, words_at(plain), count):
            python = capi.tuple_items(slot.python)[comparison]
            result = capi.call_object(python, plain, count, 0)
        return forwarding.conclude(shared, result, given, words_at(plain), count)

    if record:
        out = given[0] if slot.is_in_place else 0
        if not out:
            out = _spare_operand(common, ufunc_at(record), given, size) if size > SMALLEST else 0
            if out or temporaries.is_learning(common.callers):
                out = out if temporaries.is_called_by_interpreter(common.callers) else 0
        result = run(common, record, given, out, size)
        if result != DECLINED:
            return result
    is_large = size >= COMPUTE_BOUND
    if not record:
        size, bare = (
            forwarding.largest_size(shared, given, count),
            forwarding.is_bare(shared, given, count),
        )
        is_large = size >= SMALLEST and size >= forwarding.smallest_routed(
            shared, slot.routed, bare
        )
    if is_large:
        return call(slot.numpys, given[0], given[1], given[2])  # and so to `__array_ufunc__`
    result, views = 0, words_at(plain)
    if forwarding.unwrap_all(shared, given, views, count):
        result = call(slot.numpys, views[0], views[count - 1], given[2])
    return forwarding.conclude(shared, result, given, views, count)
