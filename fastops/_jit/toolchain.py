"""What Numba compiles for, and with. Asking Numba itself would cost a third of a second."""

import functools
import importlib.util
import os
import platform
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np


class Cpu(NamedTuple):
    name: str
    features: frozenset[str]  # which the user may have narrowed
    optimisation: int


def _enabled(flags: str) -> frozenset[str]:
    return frozenset(flag[1:] for flag in flags.split(",") if flag.startswith("+"))


@functools.cache
def cpu() -> Cpu:
    try:
        host = _enabled(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on this system
        host = frozenset()
    # Numba leaves out AVX on the first CPUs that had it.
    is_old = "avx" in host and "avx2" not in host
    is_configured = any(x in os.environ for x in ("NUMBA_ENABLE_AVX", "NUMBA_OPT"))
    if is_old or is_configured or "numba" in sys.modules or os.path.exists(".numba_config.yaml"):
        from fastops._jit import internals

        name, flags, optimisation = internals.cpu_settings()
        return Cpu(name, _enabled(flags), optimisation)
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    chosen = os.environ.get("NUMBA_CPU_FEATURES", "" if name.lower() == "generic" else None)
    return Cpu(name, host if chosen is None else _enabled(chosen), 3)


@functools.cache
def interpreter() -> str:
    """All that the code of the runtime depends on, apart from its source."""
    abi = sysconfig.get_config_var("EXT_SUFFIX") if os.name == "nt" else sys.abiflags
    return repr((sys.implementation.cache_tag, abi, sys.platform, platform.machine()))


@functools.cache
def description() -> str:
    """Part of every key in the cache."""
    spec = importlib.util.find_spec("numba")
    version = Path(spec.origin if spec and spec.origin else "").with_name("_version.py")
    numbas = version.read_text() if version.is_file() else ""  # a frozen program has no source
    versions = numbas, llvmlite.__version__, np.__version__, sys.version
    name, features, optimisation = cpu()
    return repr((versions, interpreter(), name, sorted(features), optimisation))
