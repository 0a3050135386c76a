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

from fastops._jit.linking import immortal
from fastops._jit.native import helper
from fastops._jit.pointers import (
    FLOAT64,
    INT32,
    WORD_BYTES,
    c_function,
    on_stack,
    struct,
    view_as,
    words_at,
)

_HEAD_BYTES = object.__basicsize__
_HEAD = (np.uint8, _HEAD_BYTES)
TUPLE_ITEMS = tuple.__basicsize__
SCALAR_VALUE = _HEAD_BYTES
C_CONTIGUOUS, OWNS_DATA, ALIGNED, WRITEABLE = 0x1, 0x4, 0x100, 0x400  # an array's flags
C_ARRAY = C_CONTIGUOUS | ALIGNED | WRITEABLE
_HEAP_TYPE = 1 << 9
_NUMPY_ABI = 0x02000000
SORT_FUNCTION = 33  # the word of PyArray_ArrFuncs that holds `sort(start, count, unused)`


class ArrayApi(enum.IntEnum):
    """Slots in NumPy's table of functions for arrays."""

    GET_ABI_VERSION = 0
    ARRAY_TYPE = 2
    SCALAR = 60
    FROM_SCALAR = 61
    PACK = 65
    NEW_FROM_DESCR = 94
    VIEW = 137
    ZEROS = 183
    SET_BASE = 282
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
_UFUNC = struct(
    head=_HEAD, counts=(np.int32, 4), loops=np.intp, loop_data=np.intp, loop_count=np.int32
)
array_at, descr_at = view_as(_ARRAY), view_as(_DESCR)
_word_at = ctypes.c_size_t.from_address

incref = c_function("Py_IncRef", None)
decref = c_function("Py_DecRef", None)
release_gil = c_function("PyEval_SaveThread")
acquire_gil = c_function("PyEval_RestoreThread", None)
call_object = c_function("PyObject_Vectorcall")
enter_python = c_function("PyGILState_Ensure", INT32)  # from any thread
leave_python = c_function("PyGILState_Release", None)
new_int = c_function("PyLong_FromSsize_t")
new_bytes = c_function("PyBytes_FromStringAndSize")
int_value = c_function("PyLong_AsLongLongAndOverflow")
index_value = c_function("PyLong_AsSsize_t")
error_occurred = c_function("PyErr_Occurred")
float_value = c_function("PyFloat_AsDouble", FLOAT64)
real_value = c_function("PyComplex_RealAsDouble", FLOAT64)
imag_value = c_function("PyComplex_ImagAsDouble", FLOAT64)
copy_bytes = c_function("memcpy")
utf8_of = c_function("PyUnicode_AsUTF8AndSize")
as_tuple = c_function("PySequence_Tuple")
allocate, free = c_function("PyMem_Malloc"), c_function("PyMem_Free", None)
no_memory = c_function("PyErr_NoMemory")
acquire_lock, release_lock = (
    c_function("PyThread_acquire_lock"),
    c_function("PyThread_release_lock"),
)
new_tuple = c_function("PyTuple_New")
unpack_slice = c_function("PySlice_Unpack", INT32)
fit_slice = c_function("PySlice_AdjustIndices")
dict_size = c_function("PyDict_Size")
dict_has = c_function("PyDict_Contains", INT32)
get_attribute = c_function("PyObject_GetAttr")
bound_method = c_function("PyMethod_New")
call_with = c_function("PyObject_CallOneArg")
call_with_dict = c_function("PyObject_VectorcallDict")
get_context_value = c_function("PyContextVar_Get", INT32)
is_subtype = c_function("PyType_IsSubtype", INT32)
_type_flags = c_function("PyType_GetFlags")
_compare_text = c_function("PyUnicode_Compare", INT32)
_get_item = c_function("PyObject_GetItem")
clear_error = c_function("PyErr_Clear", None)
_word_on_stack = on_stack(WORD_BYTES)

# `nanoseconds()` reads a monotonic clock, with or without the GIL.
if sys.version_info >= (3, 13):
    _read_clock = c_function("PyTime_MonotonicRaw", INT32)

    @helper
    def nanoseconds() -> int:
        word = _word_on_stack()
        _read_clock(word)
        return words_at(word)[0]

else:
    nanoseconds = c_function("_PyTime_GetMonotonicClock")


# Whether the caller's reference is the only one; and whether it is also on the interpreter's stack,
# as far as this Python can tell.
if sys.version_info >= (3, 14):
    is_only_reference = c_function("PyUnstable_Object_IsUniquelyReferenced", INT32)
    is_temporary = c_function("PyUnstable_Object_IsUniqueReferencedTemporary", INT32)
else:

    @helper
    def is_only_reference(obj: int) -> bool:
        return words_at(obj)[0] == 1

    is_temporary = is_only_reference


@helper
def is_plainly_writable(obj: int) -> bool:
    """A result of `np.broadcast_arrays` is writable, with a warning."""
    return array_at(obj).flag_bits & WRITEABLE != 0 and array_at(obj).flag_bits > 0


@helper
def is_static_type(kind: int) -> bool:
    return not _type_flags(kind) & _HEAP_TYPE


@helper
def set_type(obj: int, kind: int) -> None:
    """Make a new instance of a static type one of a subclass from `heap_types.like_its_base`."""
    words_at(obj + _HEAD_BYTES - WORD_BYTES)[0] = new_reference(kind)


@helper
def same_text(a: int, b: int) -> bool:
    if a == b or _compare_text(a, b) == 0:
        return True
    clear_error()  # one was no string
    return False


@helper
def method_call_at(address: int) -> tuple[int, int, int, int]:
    """A native method's `self`, its arguments, their count, and the names of the keywords."""
    words = words_at(address)
    return words[0], words[1], words[2], words[3]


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
    pair = new_tuple(2) if second else 0
    if pair:
        tuple_items(pair)[0], tuple_items(pair)[1] = first, second
    else:
        decref(first)
        decref(second)
    return pair


def python_api(name: str, result: Any, *arguments: Any) -> Any:
    """A private prototype, since `ctypes.pythonapi`'s own are shared with other libraries."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


OBJECT, POINTER = ctypes.py_object, ctypes.c_void_p
capsule_pointer = python_api("PyCapsule_GetPointer", POINTER, OBJECT, ctypes.c_char_p)


def new_capsule(address: int, name: bytes) -> object:
    create = python_api("PyCapsule_New", OBJECT, POINTER, ctypes.c_char_p, POINTER)
    return create(address, immortal(name), None)


def new_held_lock() -> int:
    """The address of a lock that any thread may release, or null if there is no memory."""
    lock = python_api("PyThread_allocate_lock", ctypes.c_size_t)()
    if lock:
        python_api("PyThread_acquire_lock", ctypes.c_int, POINTER, ctypes.c_int)(lock, 1)
    return lock


def start_thread(function: int, argument: int) -> bool:
    """Run a native function on a thread that the interpreter knows nothing of."""
    start = python_api("PyThread_start_new_thread", ctypes.c_long, POINTER, POINTER)
    return start(function, argument) != -1


# That of new threads, or 0 for the default. `threading.stack_size()` would also reset it.
stack_size = python_api("PyThread_get_stacksize", ctypes.c_size_t)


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


def loop_of(ufunc: np.ufunc, loop: str) -> tuple[int, int]:
    """For one of `ufunc.types`: where its inner loop's address is kept, and that loop's data."""
    header = np.frombuffer(ctypes.string_at(id(ufunc), _UFUNC.itemsize), _UFUNC)[0]
    assert (header["counts"][0], header["loop_count"]) == (ufunc.nin, ufunc.ntypes)
    offset, data = ufunc.types.index(loop) * WORD_BYTES, int(header["loop_data"])
    return int(header["loops"]) + offset, _word_at(data + offset).value if data else 0


def replace_loop(ufunc: np.ufunc, loop: str, address: int | None, previous: int = 0) -> None:
    """Set the inner loop for one of `ufunc.types`. The old one is first stored at `previous`."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int, OBJECT, POINTER, POINTER, POINTER)
    replace = prototype(numpy_api(UfuncApi.REPLACE_LOOP))
    numbers = [np.dtype(letter).num for letter in loop.replace("->", "")]
    if replace(ufunc, address, (ctypes.c_int * len(numbers))(*numbers), previous):
        raise LookupError(f"{ufunc.__name__} has no loop {loop}")


class MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def builtin(name: str, address: int, state: object) -> Callable[..., Any]:
    """The native function `(state, arguments, count) -> object` as a Python builtin."""
    fastcall = 0x80
    definition = immortal(MethodDef(name.encode(), address, fastcall, None))
    create = python_api("PyCFunction_NewEx", OBJECT, POINTER, OBJECT, POINTER)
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
