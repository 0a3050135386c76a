"""What the CPU that we compile for can do."""

import functools
import platform

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._jit.toolchain import cpu


def has_avx512() -> bool:
    return {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= cpu().features


def has_avx2() -> bool:
    return "avx2" in cpu().features


def has_fma() -> bool:
    """Among 64-bit CPUs, only some x86 ones lack it."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return not is_x86 or "fma" in cpu().features or has_avx512()


def is_zen() -> bool:
    """AMD's cores since 2017."""
    return "clzero" in cpu().features


def has_masked_memory(itemsize: int) -> bool:
    return has_avx512() or (has_avx2() and itemsize >= 4)


def has_fast_masked_stores(itemsize: int) -> bool:
    """Zen runs AVX2's in microcode."""
    return has_masked_memory(itemsize) and (has_avx512() or not is_zen())


def has_float16_conversion() -> bool:
    return bool({"f16c", "fp-armv8"} & cpu().features)


def has_bfloat16_dot() -> bool:
    return has_avx512() and "avx512bf16" in cpu().features


def register_bytes() -> int:
    return 64 if has_avx512() else 32 if "avx" in cpu().features else 16


def _has_neon() -> bool:
    return platform.machine().lower() in ("aarch64", "arm64")


def has_32_registers() -> bool:
    return has_avx512() or _has_neon()


def vector_width(dtype: DType) -> int:
    """The lanes of one register. A complex vector takes one register for each part."""
    return register_bytes() // dt.real_dtype(dt.compute_dtype(dtype)).itemsize


@functools.cache
def pair_width(dtype: DType) -> int:
    """The elements in two registers."""
    return 2 * register_bytes() // dtype.itemsize
