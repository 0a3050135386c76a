"""Show the CPU features, threads and kernel cache in use."""

import contextlib
import os
import platform

import numba
import numpy as np

import fastops
from fastops._jit import cache
from fastops._jit.toolchain import cpu
from fastops._runtime import threads
from fastops._simd.lang import target

_NOTABLE = (
    "sse4.2",
    "avx",
    "avx2",
    "fma",
    "f16c",
    "avx512f",
    "avx512bw",
    "avx512vl",
    "neon",
    "sve",
)


def _cache_summary() -> str:
    folder, sizes = cache.directory(), []
    if folder is None:
        return "none, since there is no home folder: set FASTOPS_CACHE_DIR"
    with contextlib.suppress(OSError):
        sizes = [path.stat().st_size for path in folder.glob(f"*{cache.KERNEL}")]
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    access = "" if existing.is_dir() and os.access(existing, os.W_OK) else ", not writable"
    return f"{folder} ({len(sizes)} kernels, {sum(sizes) / 1e6:.1f} MB{access})"


def run() -> int:
    features = [name for name in _NOTABLE if name in cpu().features]
    facts = {
        "fastops": fastops.__version__,
        "Python": f"{platform.python_version()}, NumPy {np.__version__}, Numba {numba.__version__}",
        "CPU": f"{cpu().name} ({platform.machine()})",
        "CPU features": f"{' '.join(features) or 'baseline'} ({8 * target.register_bytes()}-bit)",
        "threading layer": threads.layer(),
        "threads": threads.get_num_threads(),
        "cache": _cache_summary(),
    }
    for label, fact in facts.items():
        print(f"{label:17}{fact}")
    return 0
