"""What the CPU that we compile for can do."""

from fastops._jit.internals import cpu_features


def has_avx512() -> bool:
    return {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= cpu_features()


def has_avx2() -> bool:
    return "avx2" in cpu_features()


def has_masked_memory(itemsize: int) -> bool:
    return has_avx512() or (has_avx2() and itemsize >= 4)


def has_float16_conversion() -> bool:
    return bool({"f16c", "fp-armv8"} & cpu_features())


def register_bytes() -> int:
    return 64 if has_avx512() else 32 if "avx" in cpu_features() else 16
