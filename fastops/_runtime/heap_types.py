"""Subclasses of C types whose slots and methods are native code."""

import ctypes
import enum
from typing import Any, TypeVar

from fastops._jit.linking import immortal
from fastops._jit.pointers import WORD_BYTES
from fastops._runtime.capi import OBJECT, POINTER, MethodDef, python_api

_Class = TypeVar("_Class", bound=type)
_BASE_TYPE, _FASTCALL_WITH_KEYWORDS = 1 << 10, 0x82
_word_at = ctypes.c_size_t.from_address


class Slot(enum.Enum):
    """The word of a type that points to the slot's table, if any, and the slot's own word."""

    add, sub, mul, mod = ((9, index) for index in range(4))
    neg, abs, invert = (9, 6), (9, 8), (9, 10)
    lshift, rshift, and_, xor, or_ = ((9, index) for index in range(11, 16))
    iadd, isub, imul, imod = ((9, index) for index in range(19, 23))
    ilshift, irshift, iand, ixor, ior = ((9, index) for index in range(24, 29))
    floordiv, truediv, ifloordiv, itruediv = ((9, index) for index in range(29, 33))
    matmul = 9, 34
    getitem, setitem = (11, 1), (11, 2)
    compare = None, 22


# The numbers by which `PyType_GetSlot` knows some of them.
_SLOT_NUMBERS = {Slot.add: 7, Slot.matmul: 75, Slot.getitem: 5, Slot.compare: 67}


class _Spec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("sizes", ctypes.c_int * 2),  # zeros, for those of the base
        ("flags", ctypes.c_uint),
        ("slots", ctypes.c_void_p),
    )


def like_its_base(model: _Class) -> _Class:
    """The class, remade so that an instance has its base's layout and can change between the two.

    A class statement would add a `__dict__` and a header for the garbage collector. The methods
    cannot use `super()`.
    """
    no_slots = (ctypes.c_size_t * 2)()
    name = immortal(f"{model.__module__}.{model.__name__}".encode())
    spec = _Spec(name=name, flags=_BASE_TYPE, slots=ctypes.addressof(no_slots))
    create = python_api("PyType_FromSpecWithBases", OBJECT, POINTER, OBJECT)
    made = immortal(create(ctypes.addressof(spec), model.__bases__))
    for key, value in vars(model).items():
        if key not in ("__dict__", "__weakref__"):
            setattr(made, key, value)
    return made


def _place_of(kind: type, slot: Slot) -> Any:
    table, index = slot.value
    fields = id(kind) + object.__basicsize__ + WORD_BYTES
    start = fields if table is None else _word_at(fields + table * WORD_BYTES).value
    return _word_at(start + index * WORD_BYTES)


def slot_of(kind: type, slot: Slot) -> int:
    return _place_of(kind, slot).value


def set_slot(kind: type, slot: Slot, address: int) -> None:
    """Only for a class from `like_its_base`, and a function that acts as the old one did."""
    _place_of(kind, slot).value = address


def check_slots(kind: type) -> None:
    get = python_api("PyType_GetSlot", ctypes.c_size_t, OBJECT, ctypes.c_int)
    if any(slot_of(kind, slot) != get(kind, number) for slot, number in _SLOT_NUMBERS.items()):
        raise RuntimeError("fastops does not support this Python: a type has an unknown layout")


def set_method(kind: type, name: str, address: int) -> None:
    """The native function is `(self, arguments, count, names of the keywords) -> object`."""
    doc = (getattr(kind, name).__doc__ or "").encode()
    definition = immortal(MethodDef(name.encode(), address, _FASTCALL_WITH_KEYWORDS, doc))
    create = python_api("PyDescr_NewMethod", OBJECT, OBJECT, POINTER)
    setattr(kind, name, create(kind, ctypes.addressof(definition)))
