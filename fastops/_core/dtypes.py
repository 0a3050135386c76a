"""The dtypes that fastops computes on, and PyTorch's rules for mixing them."""

import enum
import functools
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastops._core.imports import import_lock

DType: TypeAlias = np.dtype[Any]

BOOL = np.dtype(np.bool_)
INT8, INT16, INT32, INT64 = SIGNED = tuple(np.dtype(f"i{size}") for size in (1, 2, 4, 8))
UINT8, UINT16, UINT32, UINT64 = UNSIGNED = tuple(np.dtype(f"u{size}") for size in (1, 2, 4, 8))
FLOAT16, FLOAT32, FLOAT64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
COMPLEX64, COMPLEX128 = np.dtype(np.complex64), np.dtype(np.complex128)


def bfloat16() -> DType:
    """Importing ml_dtypes takes longer than all the rest, so it waits until the dtype is named."""
    with import_lock:
        import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: Any) -> bool:
    return getattr(dtype, "type", object).__name__ == "bfloat16" and dtype.isnative


class DTypes(frozenset[Any]):
    """A set of dtypes, in which the function `bfloat16` stands for its result."""

    def __contains__(self, dtype: object) -> bool:
        return super().__contains__(dtype) or (
            is_bfloat16(dtype) and super().__contains__(bfloat16)
        )

    def __iter__(self) -> Iterator[DType]:
        return (bfloat16() if member is bfloat16 else member for member in super().__iter__())

    def __or__(self, other: Any) -> "DTypes":
        return DTypes(super().__or__(other))

    def __sub__(self, other: Any) -> "DTypes":
        return DTypes(super().__sub__(other))

    def __ror__(self, other: Any) -> "DTypes":  # type: ignore[override]
        return self | other


# For ops to say what they take.
BOOLEAN = DTypes({BOOL})
INTEGER = DTypes(SIGNED + UNSIGNED)
HALF = DTypes({FLOAT16, bfloat16})
FLOATING = HALF | {FLOAT32, FLOAT64}
COMPLEX = DTypes({COMPLEX64, COMPLEX128})
INTEGRAL = BOOLEAN | INTEGER
INEXACT = FLOATING | COMPLEX
REAL = INTEGER | FLOATING
NUMERIC = REAL | COMPLEX
ORDERED = REAL | BOOLEAN
ALL = NUMERIC | BOOLEAN

# The usual spellings of our dtypes, for calls that do little else than check them. bfloat16 joins
# when it is first met.
CANONICAL: dict[Any, DType] = {
    spelling: dtype
    for dtype in ALL - {bfloat16}
    for spelling in (dtype, dtype.newbyteorder(), dtype.type)
}


def canonical(name: str, dtype: Any) -> DType:
    """`dtype` in native byte order, or a TypeError from op `name` if we have no such dtype."""
    try:
        return CANONICAL[dtype]
    except (KeyError, TypeError):
        pass
    try:
        dtype = bfloat16() if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype)
    except (TypeError, ValueError):
        raise TypeError(f"{name}: {dtype!r} is not a dtype") from None
    if (known := CANONICAL.get(dtype)) is not None:
        return known
    if dtype.type.__name__ == "bfloat16":
        CANONICAL[dtype] = CANONICAL[dtype.type] = bfloat16()
        return CANONICAL[dtype]
    cause = {"f": "long double", "c": "long double", "U": "string", "S": "string"}
    kind = f" ({cause[dtype.kind]} data)" if dtype.kind in cause and dtype.isbuiltin < 2 else ""
    raise TypeError(f"{name}: unsupported dtype {dtype}{kind}")


def one_of(name: str, dtype: Any, takes: Container[DType]) -> DType:
    """`canonical`, for an op that takes only these."""
    if (dtype := canonical(name, dtype)) not in takes:
        raise TypeError(f"{name}: not defined for {dtype}")
    return dtype


@functools.cache
def _category(dtype: DType) -> int:
    return [dtype in kind for kind in (BOOLEAN, INTEGER, FLOATING, COMPLEX)].index(True)


def compute_dtype(dtype: DType) -> DType:
    """Half types compute in float32; the others in themselves."""
    return FLOAT32 if dtype in HALF else dtype


def real_dtype(dtype: DType) -> DType:
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def complex_dtype(dtype: DType) -> DType:
    return COMPLEX128 if dtype in (FLOAT64, COMPLEX128) else COMPLEX64


def largest(dtype: DType) -> float:
    """The largest finite value of a real dtype."""
    if is_bfloat16(dtype):
        return (2 - 2**-7) * 2.0**127
    return float(np.finfo(dtype).max) if dtype in FLOATING else np.iinfo(dtype).max


_default = FLOAT32
on_default_change: list[Callable[[], None]] = []


def get_default_dtype() -> DType:
    """The dtype that integers and Python floats take where a float is needed."""
    return _default


def set_default_dtype(d: Any, /) -> None:
    """Set the dtype that integers and Python floats take, for the whole process."""
    global _default
    dtype = canonical("set_default_dtype", d)
    if d is None or dtype not in FLOATING:
        raise TypeError(f"set_default_dtype: expected a floating-point dtype, got {d!r}")
    _default = dtype
    for forget in on_default_change:
        forget()


@functools.cache
def promote(name: str, a: DType, b: DType) -> DType:
    """The smallest dtype of the higher category that holds both."""
    low, high = sorted((a, b), key=_category)
    if low in (high, BOOL) or (low in INTEGER and high in INEXACT):
        return high
    if high in INTEGER:
        if (result := np.promote_types(a, b)) not in INTEGER:
            raise TypeError(f"{name}: no integer dtype holds both {a} and {b}")
        return result
    return np.promote_types(compute_dtype(a), compute_dtype(b))


@functools.cache
def castable(source: DType, target: DType) -> bool:
    return _category(source) <= _category(target)


class Tier(enum.IntEnum):
    """How much say an operand has in promotion."""

    PYTHON = 0
    ZERO_DIM = 1
    ARRAY = 2


class Kind(NamedTuple):
    """All that promotion knows of an operand."""

    dtype: DType
    tier: Tier
    # The range of a known integer, in coarse steps, so that few kinds exist.
    bounds: tuple[int, int] | None = None

    def fits(self, dtype: DType) -> bool:
        """Whether the integer `dtype` holds every value that this operand may have."""
        if self.bounds:
            return np.iinfo(dtype).min <= self.bounds[0] and self.bounds[1] <= np.iinfo(dtype).max
        return bool(np.can_cast(self.dtype, dtype))


def _promotes_as(kind: Kind) -> DType:
    if kind.tier != Tier.PYTHON or kind.dtype == BOOL:
        return kind.dtype
    if kind.dtype in INTEGER:
        return INT64
    return _default if kind.dtype in FLOATING else complex_dtype(_default)


def common_dtype(name: str, kinds: Iterable[Kind]) -> DType:
    """torch's result_type: a lower tier counts only where it brings a higher category."""
    tiers: dict[Tier, list[DType]] = {}
    for kind in kinds:
        tiers.setdefault(kind.tier, []).append(_promotes_as(kind))
    merge = functools.partial(promote, name)
    result, *stronger = (functools.reduce(merge, tiers[tier]) for tier in sorted(tiers))
    for dtype in stronger:
        if _category(dtype) >= _category(result):
            result = dtype
        elif dtype in FLOATING:
            result = complex_dtype(dtype)
    return result
