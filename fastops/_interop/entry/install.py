"""Putting the native entries into `Array`, and the Python that they call back."""

import ctypes
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastops._interop import ufunc_calls
from fastops._interop.ellipsis_out import as_asked
from fastops._interop.entry import forwarding, indexing, operators, temporaries, ufuncs
from fastops._interop.routes import table
from fastops._interop.ufunc_routes import MEMORY_BOUND, ROUTES
from fastops._jit import linking, native
from fastops._jit.linking import immortal
from fastops._kernels.map import entry
from fastops._runtime import capi, heap_types, launcher
from fastops._runtime.capi import ArrayApi, UfuncApi, address_of, numpy_api
from fastops._runtime.heap_types import Slot

_OPERATORS = {
    Slot.add: (np.add, lambda a, b: a + b),
    Slot.sub: (np.subtract, lambda a, b: a - b),
    Slot.mul: (np.multiply, lambda a, b: a * b),
    Slot.truediv: (np.divide, lambda a, b: a / b),
    Slot.floordiv: (np.floor_divide, lambda a, b: a // b),
    Slot.mod: (np.remainder, lambda a, b: a % b),
    Slot.lshift: (np.left_shift, lambda a, b: a << b),
    Slot.rshift: (np.right_shift, lambda a, b: a >> b),
    Slot.and_: (np.bitwise_and, lambda a, b: a & b),
    Slot.xor: (np.bitwise_xor, lambda a, b: a ^ b),
    Slot.or_: (np.bitwise_or, lambda a, b: a | b),
    Slot.neg: (np.negative, lambda a: -a),
    Slot.invert: (np.invert, lambda a: ~a),
}
# In the order of CPython's numbers for them.
_COMPARISONS = np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal
# Elements of cheap arithmetic, below which threads and our kernel's set-up gain nothing.
_WORTH_SHARING = 3 << 15
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)

_launch = immortal(np.zeros(1, np.intp))
# For each ufunc, by the keys of `map.entry`.
plans: dict[np.ufunc, dict[int, np.ndarray]] = {ufunc: {} for ufunc in ROUTES}
refused: dict[np.ufunc, dict[int, None]] = {ufunc: {} for ufunc in ROUTES}
_held: dict[str, Any] = {}


def _record(layout: np.dtype[Any], objects: dict[str, Any], **words: Any) -> np.ndarray:
    """One that lives for ever, as do the `objects` whose addresses it gets."""
    record = immortal(np.zeros(1, layout))
    for name, value in ({key: id(immortal(x)) for key, x in objects.items()} | words).items():
        record[name] = value
    return record


def _ufunc_record(ufunc: np.ufunc) -> np.ndarray:
    gives_bool = f"{'d' * ufunc.nin}->?" in ufunc.types
    codes = [f"{x.char * ufunc.nin}->{'?' if gives_bool else x.char}" for x in _FLOATS]
    loops = [capi.loop_of(ufunc, x) if x in ufunc.types else (0, 0) for x in codes]
    is_cheap = ROUTES[ufunc].smallest == MEMORY_BOUND
    kept = (np.dtype(x) for x in "?bBhHiIlLqQfd" if f"{x * ufunc.nin}->{x}" in ufunc.types)
    return _record(
        ufuncs.UFUNC,
        {"ufunc": ufunc, "plans": plans[ufunc], "refused": refused[ufunc]},
        name=ctypes.cast(immortal(ufunc.__name__.encode()), ctypes.c_void_p).value,
        inputs=ufunc.nin,
        smallest=ufunc_calls.NATIVE_SMALLEST,
        largest_direct=_WORTH_SHARING if is_cheap else ufunc_calls.NATIVE_SMALLEST,
        loops=[place for place, _ in loops],
        loop_data=[data for _, data in loops],
        gives_bool=gives_bool,
        keeps=sum(1 << dtype.num for dtype in kept),
    )


def _learn(ufunc: np.ufunc, key: int, known: dict[int, Any], operands: Any, out: Any) -> Any:
    """True if it is worth another try."""
    if not _launch[0]:
        _launch[0] = native.address_of(entry.launch_natively)
        if type(key := entry.launch({}, operands, out)) is not int:
            return None
    if (plan := ufunc_calls.plan_for(ufunc, operands, out)) is None:
        refused[ufunc][key] = None
        return None
    known[key] = plan
    return True


def _common_record(kind: type, shared: int, records: dict[Any, np.ndarray]) -> np.ndarray:
    def check_errstate(value: Any) -> int:
        if ufunc_calls.underflow_matters():
            return 0
        common["quiet_errstate"], _held["errstate"] = id(value), value
        return 1

    kinds: dict[str, type] = {
        "float": float,
        "int": int,
        "bool": bool,
        "complex": complex,
        "number": np.number,
    }
    kinds["scalar"] = np.generic
    callbacks: dict[str, Any] = {
        "check_errstate": check_errstate,
        "learn": _learn,
        "finish": entry.finish,
    }
    callbacks |= {"as_asked": functools.partial(as_asked, kind)}
    errstate = np._core._multiarray_umath._extobj_contextvar  # type: ignore[attr-defined]
    common = _record(
        ufuncs.COMMON,
        {**kinds, **callbacks, "records": records, "errstate": errstate},
        shared=shared,
        descrs=[id(x) for x in (*_FLOATS, np.dtype(bool))],
        scalar_types=[id(x.type) for x in _FLOATS],
        from_scalar=numpy_api(ArrayApi.FROM_SCALAR),
        take_flags=numpy_api(UfuncApi.TAKE_FLAGS),
        give_errors=numpy_api(UfuncApi.GIVE_ERRORS),
        launch=address_of(_launch),
        process=id(launcher.process_state()),
        callers=address_of(temporaries.callers),
    )
    return common


def _operator_records(common: int, records: dict[Any, np.ndarray]) -> Iterator[tuple[Slot, Any]]:
    def record(slot: Slot, used: Sequence[Any], names: Sequence[str]) -> tuple[Slot, np.ndarray]:
        addresses = [address_of(records[x]) if x in records else 0 for x in used]
        return slot, _record(
            operators.OPERATOR,
            {"python": tuple(getattr(operator, name) for name in names), "routed": used[0]},
            common=common,
            numpys=heap_types.slot_of(np.ndarray, slot),
            inputs=used[0].nin,
            is_in_place=slot.name.startswith("i") and slot is not Slot.invert,
            records=addresses + [0] * (len(_COMPARISONS) - len(used)),
            compares=slot is Slot.compare,
        )

    for slot, (ufunc, _) in _OPERATORS.items():
        yield record(slot, [ufunc], [slot.name])
        if ufunc.nin == 2:
            yield record(in_place := Slot[f"i{slot.name.rstrip('_')}"], [ufunc], [in_place.name])
    yield record(Slot.matmul, [np.matmul], ["matmul"])
    yield record(Slot.compare, _COMPARISONS, "lt le eq ne gt ge".split())


def install(
    kind: Any, methods: dict[str, Any], indexers: Sequence[Any], wrap_items: Callable[..., Any]
) -> None:
    """`methods` has each method's key among the routes. `indexers` get and set any item."""
    heap_types.check_slots(kind)
    objects = {"Array": kind, "ndarray": np.ndarray, "tuple": tuple, "list": list, "none": None}
    objects |= {"true": True, "smallest_bare": table.smallest_bare_sizes}
    objects |= {"out": "out", "subok": "subok", "implementation": "_implementation"}
    objects |= {"call": "__call__", "smallest": table.smallest_sizes, "wrap_items": wrap_items}
    objects |= {"int": int, "int64": np.int64, "slice": slice}
    shared_record = _record(
        forwarding.SHARED,
        objects,
        new_view=numpy_api(ArrayApi.VIEW),
        new_array=numpy_api(ArrayApi.NEW_FROM_DESCR),
        new_scalar=numpy_api(ArrayApi.SCALAR),
        set_base=numpy_api(ArrayApi.SET_BASE),
        pack=numpy_api(ArrayApi.PACK),
    )
    shared = address_of(shared_record)
    records = {ufunc: _ufunc_record(ufunc) for ufunc in ROUTES}
    common = address_of(_common_record(kind, shared, records))

    def method(general: Any, routed: Any, numpys: int) -> np.ndarray:
        objects = {"general": general, "routed": routed}
        return _record(forwarding.METHOD, objects, shared=shared, numpys=numpys)

    entries: dict[Any, tuple[Any, np.ndarray]] = {
        slot: (operators.apply_operator, x) for slot, x in _operator_records(common, records)
    }
    for slot, function, general in zip(
        (Slot.getitem, Slot.setitem),
        (indexing.get_item, indexing.set_item),
        indexers,
        strict=True,
    ):
        routed = getattr(np.ndarray, f"__{slot.name}__")
        entries[slot] = function, method(general, routed, heap_types.slot_of(np.ndarray, slot))
    for name, routed in methods.items():
        state = method(getattr(kind, name), routed, id(getattr(np.ndarray, name)))
        entries[name] = forwarding.call_method, state
    entries["__array_function__"] = (
        forwarding.call_function,
        method(kind.__array_function__, None, 0),
    )
    entries["__array_ufunc__"] = ufuncs.call_ufunc, method(kind.__array_ufunc__, None, common)

    pairs = [(native.address_of(function), address_of(x)) for function, x in entries.values()]
    for place, address in zip(entries, linking.bind_all(pairs, arity=4), strict=True):
        (heap_types.set_slot if type(place) is Slot else heap_types.set_method)(
            kind, place, address
        )
    temporaries.learn_callers(_uses(np.ones(1, int).view(kind)))


def _uses(x: np.ndarray) -> Iterator[tuple[Any, Any, Any]]:
    for slot, (ufunc, written) in _OPERATORS.items():
        for operands in [(x, x), (1, x), (np.asarray(x), x)] if ufunc.nin == 2 else [(x,)]:
            yield written, getattr(operator, slot.name), operands
