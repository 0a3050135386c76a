"""What all of `accelerate`'s inner loops share: their place in a ufunc, and their way to its flags.

NumPy may call one with or without the GIL, from any thread, and even after it has been replaced
again. So their memory is never freed.
"""

import ctypes
import functools
from typing import Any

import numpy as np

from fastops._jit import gates, linking, native
from fastops._jit.native import helper
from fastops._jit.pointers import call, struct, view_as
from fastops._runtime import capi, launcher, threads

_FLAGS = 4
HOST = struct(
    process=np.intp,
    start_threads=np.intp,  # a Python callable
    take_flags=np.intp,
    # A division that raises each flag.
    numerators=(np.float64, _FLAGS),
    denominators=(np.float64, _FLAGS),
    quotient=np.float64,
)
gate_at, _settings_at = view_as(gates.GATE), view_as(threads.SETTINGS)
# `capi.replace_loop` without its look-ups, since each flip of the switch makes hundreds of calls.
_replace_loop = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, *[ctypes.c_void_p] * 3)(
    capi.numpy_api(capi.UfuncApi.REPLACE_LOOP)
)


def describe_host(host: np.ndarray) -> None:
    host["process"] = id(launcher.process_state())
    host["start_threads"] = id(linking.immortal(threads.start_all))
    host["take_flags"] = capi.numpy_api(capi.UfuncApi.TAKE_FLAGS)
    host["numerators"], host["denominators"] = (1, 1e300, 1e-300, 0), (0, 1e-300, 1e300, 0)


@helper
def take_flags(host: Any) -> int:
    """This thread's floating-point flags, which are cleared."""
    return call(host.take_flags) & (1 << _FLAGS) - 1


@helper
def raise_flags(host: Any, flags: int) -> None:
    for flag in range(_FLAGS):
        if flags >> flag & 1:
            host.quotient = host.numerators[flag] / host.denominators[flag]


@helper
def call_python(function: int) -> None:
    """An exception, such as Ctrl-C's, stays set, and NumPy raises it when the ufunc ends."""
    thread = capi.enter_python()
    if not capi.error_occurred():
        capi.decref(capi.call_object(function, 0, 0, 0))
    capi.leave_python(thread)


@helper
def find_threads(host: Any, work: Any) -> None:
    """Start the threads that this work wants. They are missing after a fork or a new count."""
    settings = _settings_at(launcher.process_of(host.process).settings)
    if work.workers > 1 and not threads.driver_for(settings, work):
        call_python(host.start_threads)


class Replacement:
    """One of `ufunc.types`, with a gate that leaves runs under `smallest` to NumPy's loop.

    Longer ones go to `function`, whose `state` has the fields `host` and `gate`.
    """

    def __init__(
        self, ufunc: np.ufunc, code: str, function: native.Native, state: np.ndarray, smallest: int
    ) -> None:
        self.ufunc, self.code, self.state = ufunc, code, linking.immortal(state)
        self._function, self._smallest, self._installed = function, smallest, False
        describe_host(state["host"])

    def connect(self, gate: np.ndarray) -> None:
        self.state["gate"] = capi.address_of(gate)
        gate["function"] = native.address_of(self._function)
        gate["state"], gate["smallest"] = capi.address_of(self.state), self._smallest
        self._ours = int(gate["address"][0])
        self._original = ctypes.c_size_t.from_address(capi.address_of(gate["original"]))
        numbers = [np.dtype(letter).num for letter in self.code.replace("->", "")]
        self._numbers = (ctypes.c_int * len(numbers))(*numbers)

    def install(self) -> None:
        _replace_loop(self.ufunc, self._ours, self._numbers, ctypes.addressof(self._original))
        self._installed = True

    def remove(self) -> None:
        if self._installed:
            _replace_loop(self.ufunc, self._original.value, self._numbers, 0)
            self._installed = False


@functools.cache
def check_that_numpy_allows_it() -> None:
    """A NumPy may keep its own pointer to a loop, and never see the replacement."""
    ufunc, code, calls = np.spacing, "d->d", []
    words = [ctypes.c_void_p] * 4
    original = ctypes.c_size_t()

    def spy(*arguments: int) -> None:
        calls.append(True)
        ctypes.CFUNCTYPE(None, *words)(original.value)(*arguments)

    loop = linking.immortal(ctypes.CFUNCTYPE(None, *words)(spy))
    ufunc(np.ones(2))
    capi.replace_loop(
        ufunc, code, ctypes.cast(loop, ctypes.c_void_p).value, ctypes.addressof(original)
    )
    try:
        ufunc(np.ones(2))
    finally:
        capi.replace_loop(ufunc, code, original.value)
    if not calls:
        raise RuntimeError(
            f"accelerate: NumPy {np.__version__} ignores replaced ufunc loops; use fastops.asarray"
        )
