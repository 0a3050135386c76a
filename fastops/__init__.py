"""PyTorch's operators as Numba kernels on plain NumPy arrays."""

import numpy as _np

from fastops import fft, linalg, special
from fastops._aten import lookup
from fastops._core import dtypes as _dtypes
from fastops._core import registry as _registry
from fastops._core.dtypes import get_default_dtype, set_default_dtype
from fastops._core.imports import import_module as _import
from fastops._interop import containers as _containers
from fastops._interop import thread_limits as _thread_limits
from fastops._kernels.solvers import blas_hold as _blas_hold  # a fork under way misses later hooks
from fastops._runtime.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"
_thread_limits.register(__version__)

bool = _np.bool_
int8, int16, int32, int64 = _np.int8, _np.int16, _np.int32, _np.int64
uint8, uint16, uint32, uint64 = _np.uint8, _np.uint16, _np.uint32, _np.uint64
float16, float32, float64 = _np.float16, _np.float32, _np.float64
complex64, complex128 = _np.complex64, _np.complex128

_registry.export(
    globals(),
    lazy={
        "bfloat16": lambda: _dtypes.bfloat16().type,
        "accelerate": lambda: _import("fastops._interop.accelerate").accelerate,
        "Array": lambda: _import("fastops._interop.array").Array,
        "asarray": lambda: _import("fastops._interop.array").asarray,
        "export": lambda: _import("fastops.export"),
        "fuse": lambda: _import("fastops._fusion.fused").fuse,
        "infer": lambda: _import("fastops._inference.specs").infer,
        "stats": lambda: _import("fastops.stats"),
        "manual_seed": lambda: _import("fastops._ops.random.generators").manual_seed,
        "Spec": lambda: _import("fastops._inference.specs").Spec,
    },
)
