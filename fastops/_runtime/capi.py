"""The C APIs of CPython and NumPy, and their objects as native code sees them.

Reading an array's header directly is what makes a small call several times cheaper than through
Numba's dispatcher. The layouts and slots are part of NumPy 2's stable ABI, and are checked at load.
"""

import ctypes
import enum
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from fastops._jit.internals import immortal
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, c_function, on_stack, struct, view_as, words_at

_HEAD_BYTES = object.__basicsize__
_HEAD = (np.uint8, _HEAD_BYTES)
TUPLE_ITEMS = tuple.__basicsize__
ALIGNED, WRITEABLE = 0x100, 0x400
_NUMPY_ABI = 0x02000000
SORT_FUNCTION = 33  # the word of PyArray_ArrFuncs that holds `sort(start, count, unused)`


class ArrayApi(enum.IntEnum):
    """Slots in NumPy's table of functions for arrays."""

    GET_ABI_VERSION = 0
    ARRAY_TYPE = 2
    NEW_FROM_DESCR = 94
    ZEROS = 183
    SET_MEMORY_HANDLER = 304
    DEFAULT_MEMORY_HANDLER = 306
    GET_ARRAY_FUNCTIONS = 365


class UfuncApi(enum.IntEnum):
    """Slots in its table for ufuncs. The flags are those of floating-point errors."""

    CLEAR_FLAGS = 27
    TAKE_FLAGS = 28  # which also clears them
    REPLACE_LOOP = 30
    GIVE_ERRORS = 46


_ARRAY = struct(
    head=_HEAD,
    data=np.intp,
    ndim=np.int32,
    shape=np.intp,
    strides=np.intp,
    base=np.intp,
    descr=np.intp,
    flag_bits=np.int32,
)
_DESCR = struct(
    head=_HEAD,
    scalar_type=np.intp,
    letters=(np.uint8, 2),
    byte_order=np.uint8,
    unused=np.uint8,
    number=np.int32,
    flag_bits=np.uint64,
    itemsize=np.intp,
)
array_at, descr_at = view_as(_ARRAY), view_as(_DESCR)
_word_at = ctypes.c_size_t.from_address

incref = c_function("Py_IncRef", types.none)
decref = c_function("Py_DecRef", types.none)
release_gil = c_function("PyEval_SaveThread")
acquire_gil = c_function("PyEval_RestoreThread", types.none)
call_object = c_function("PyObject_Vectorcall")
enter_python = c_function("PyGILState_Ensure", types.int32)  # from any thread
leave_python = c_function("PyGILState_Release", types.none)
new_int = c_function("PyLong_FromSsize_t")
new_bytes = c_function("PyBytes_FromStringAndSize")
int_value = c_function("PyLong_AsLongLongAndOverflow")
index_value = c_function("PyLong_AsSsize_t")
error_occurred = c_function("PyErr_Occurred")
float_value = c_function("PyFloat_AsDouble", types.float64)
real_value = c_function("PyComplex_RealAsDouble", types.float64)
imag_value = c_function("PyComplex_ImagAsDouble", types.float64)
copy_bytes = c_function("memcpy")
utf8_of = c_function("PyUnicode_AsUTF8AndSize")
as_tuple = c_function("PySequence_Tuple")
allocate, free = c_function("PyMem_Malloc"), c_function("PyMem_Free", types.none)
no_memory = c_function("PyErr_NoMemory")
acquire_lock, release_lock = (
    c_function("PyThread_acquire_lock"),
    c_function("PyThread_release_lock"),
)
_new_tuple = c_function("PyTuple_New")
_get_item = c_function("PyObject_GetItem")
clear_error = c_function("PyErr_Clear", types.none)
_word_on_stack = on_stack(WORD_BYTES)

# `nanoseconds()` reads a monotonic clock, with or without the GIL.
if sys.version_info >= (3, 13):
    _read_clock = c_function("PyTime_MonotonicRaw", types.int32)

    @helper
    def nanoseconds() -> int:
        word = _word_on_stack()
        _read_clock(word)
        return words_at(word)[0]

else:
    nanoseconds = c_function("_PyTime_GetMonotonicClock")


@helper
def dict_get(mapping: int, key: int) -> int:
    """A new reference, or null. Without a GIL, another thread could free a borrowed one."""
    value = _get_item(mapping, key)
    if not value:
        clear_error()
    return value


@helper
def new_reference(obj: int) -> int:
    incref(obj)
    return obj


@helper
def type_of(obj: int) -> int:
    return words_at(obj + _HEAD_BYTES - WORD_BYTES)[0]


@helper
def tuple_size(obj: int) -> int:
    return words_at(obj + _HEAD_BYTES)[0]


@helper
def tuple_items(obj: int) -> Any:
    return words_at(obj + TUPLE_ITEMS)


@helper
def new_pair(first: int, second: int) -> int:
    """A tuple that takes over both references, or null if there is no memory for it or `second`."""
    pair = _new_tuple(2) if second else 0
    if pair:
        tuple_items(pair)[0], tuple_items(pair)[1] = first, second
    else:
        decref(first)
        decref(second)
    return pair


def _python_api(name: str, result: Any, *arguments: Any) -> Any:
    """A private prototype, since `ctypes.pythonapi`'s own are shared with other libraries."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_OBJECT, _POINTER = ctypes.py_object, ctypes.c_void_p
capsule_pointer = _python_api("PyCapsule_GetPointer", _POINTER, _OBJECT, ctypes.c_char_p)


def new_capsule(address: int, name: bytes) -> object:
    create = _python_api("PyCapsule_New", _OBJECT, _POINTER, ctypes.c_char_p, _POINTER)
    return create(address, immortal(name), None)


def new_held_lock() -> int:
    """The address of a lock that any thread may release, or null if there is no memory."""
    lock = _python_api("PyThread_allocate_lock", ctypes.c_size_t)()
    if lock:
        _python_api("PyThread_acquire_lock", ctypes.c_int, _POINTER, ctypes.c_int)(lock, 1)
    return lock


def start_thread(function: int, argument: int) -> bool:
    """Run a native function on a thread that the interpreter knows nothing of."""
    start = _python_api("PyThread_start_new_thread", ctypes.c_long, _POINTER, _POINTER)
    return start(function, argument) != -1


# That of new threads, or 0 for the default. `threading.stack_size()` would also reset it.
stack_size = _python_api("PyThread_get_stacksize", ctypes.c_size_t)


def numpy_api(slot: ArrayApi | UfuncApi) -> int:
    module = np._core._multiarray_umath  # type: ignore[attr-defined]
    table = module._UFUNC_API if isinstance(slot, UfuncApi) else module._ARRAY_API
    return _word_at(capsule_pointer(table, None) + slot * WORD_BYTES).value


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data`, in a tenth of the time."""
    return _word_at(id(array) + _HEAD_BYTES).value


def is_writable(array: np.ndarray) -> bool:
    """`flags.writeable`, which would warn of a result of `np.broadcast_arrays`."""
    return array.flags.num & WRITEABLE != 0


def replace_loop(ufunc: np.ufunc, loop: str, address: int | None, previous: int = 0) -> None:
    """Set the inner loop for one of `ufunc.types`. The old one is first stored at `previous`."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int, _OBJECT, _POINTER, _POINTER, _POINTER)
    replace = prototype(numpy_api(UfuncApi.REPLACE_LOOP))
    numbers = [np.dtype(letter).num for letter in loop.replace("->", "")]
    if replace(ufunc, address, (ctypes.c_int * len(numbers))(*numbers), previous):
        raise LookupError(f"{ufunc.__name__} has no loop {loop}")


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def builtin(name: str, address: int, state: object) -> Callable[..., Any]:
    """The native function `(state, arguments, count) -> object` as a Python builtin."""
    fastcall = 0x80
    definition = immortal(_MethodDef(name.encode(), address, fastcall, None))
    create = _python_api("PyCFunction_NewEx", _OBJECT, _POINTER, _OBJECT, _POINTER)
    return create(ctypes.addressof(definition), state, None)


def check_layouts() -> None:
    """Refuse a Python or a NumPy whose objects native code would misread."""
    sample = np.zeros((2, 3), ">f4")
    pair = (sample, None)
    array, descr = (
        np.frombuffer(ctypes.string_at(id(obj), layout.itemsize), layout)[0]
        for obj, layout in ((sample, _ARRAY), (sample.dtype, _DESCR))
    )
    abi = ctypes.CFUNCTYPE(ctypes.c_uint)(numpy_api(ArrayApi.GET_ABI_VERSION))()
    found_and_expected = {
        "the size of a pointer": (np.dtype(np.intp).itemsize, WORD_BYTES),
        "NumPy's ABI version": (abi, _NUMPY_ABI),
        "NumPy's table of functions": (numpy_api(ArrayApi.ARRAY_TYPE), id(np.ndarray)),
        "an object": (_word_at(id(pair) + _HEAD_BYTES - WORD_BYTES).value, id(tuple)),
        "a tuple": (_word_at(id(pair) + TUPLE_ITEMS).value, id(sample)),
        "an ndarray": (
            (array["data"], array["ndim"], array["descr"], array["flag_bits"] & 0xFFFF),
            (sample.ctypes.data, 2, id(sample.dtype), sample.flags.num & 0xFFFF),
        ),
        "a dtype": (
            (descr["byte_order"], descr["number"], descr["itemsize"]),
            (ord(sample.dtype.byteorder), sample.dtype.num, 4),
        ),
    }
    for what, (found, expected) in found_and_expected.items():
        if found != expected:
            versions = f"Python {sys.version.split()[0]} with NumPy {np.__version__}"
            raise ImportError(f"fastops does not support {versions}: {what} has an unknown layout")


check_layouts()
