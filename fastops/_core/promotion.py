"""Rules that give the dtypes of a pointwise op from the kinds of its operands."""

import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind, Tier


class Typing(NamedTuple):
    inputs: tuple[DType, ...]  # what each operand is converted to
    result: DType
    parameters: DType  # what arguments such as `alpha`, which take no part in promotion, become


Rule: TypeAlias = Callable[[str, Sequence[Kind]], Typing]


class Misfit(enum.Enum):
    """What to do with an integer scalar that the arrays' integer dtype cannot hold."""

    WIDEN = enum.auto()  # compute in 64 bits, so that `uint8 // 300` is 0
    WRAP = enum.auto()  # the op is modular, so wrapping first changes nothing
    REFUSE = enum.auto()  # the scalar itself would be the result


def _same(dtype: DType) -> DType:
    return dtype


def to_bool(dtype: DType) -> DType:
    return dt.BOOL


@dataclasses.dataclass(frozen=True)
class Promote:
    """The usual rule: the operands are converted to their common dtype."""

    takes: frozenset[DType]  # the common dtypes that are allowed
    to_float: bool = False  # whether bools and integers become the default dtype
    result: Callable[[DType], DType] = _same
    misfit: Misfit = Misfit.WIDEN
    # Beside a half array, scalars keep float32's precision, unless they must equal its elements.
    rounds_scalars: bool = False
    same_dtype: bool = False  # whether arrays of different dtypes are refused

    def __call__(self, name: str, kinds: Sequence[Kind]) -> Typing:
        if self.same_dtype:
            require_one_dtype(name, kinds)
        common = dt.common_dtype(name, kinds)
        if common not in self.takes:
            raise TypeError(f"{name}: not defined for {common}")
        if self.to_float and common in dt.INTEGRAL:
            common = dt.get_default_dtype()
        result = self.result(common)
        if common in dt.INTEGER:
            common = self._holding_scalars(name, common, kinds)
        scalar = common if self.rounds_scalars else dt.compute_dtype(common)
        inputs = tuple(common if kind.tier == Tier.ARRAY else scalar for kind in kinds)
        return Typing(inputs, result, scalar)

    def _holding_scalars(self, name: str, common: DType, kinds: Sequence[Kind]) -> DType:
        misfits = [kind for kind in kinds if not kind.fits(common)]
        if not misfits or self.misfit == Misfit.WRAP:
            return common
        wide = dt.UINT64 if common == dt.UINT64 else dt.INT64
        for kind in misfits:
            # A 0-d array that is itself the result is simply cast, as promotion says.
            refused = (
                kind.tier == Tier.PYTHON if self.misfit == Misfit.REFUSE else not kind.fits(wide)
            )
            if refused:
                raise ScalarRangeError(kind, common)
        return wide


class ScalarRangeError(ValueError):
    """Raised by a rule, which sees kinds only, for the caller to name the value."""

    def __init__(self, kind: Kind, dtype: DType) -> None:
        self.kind, self.dtype = kind, dtype


def require_one_dtype(name: str, kinds: Sequence[Kind]) -> None:
    dtypes = list(dict.fromkeys(kind.dtype for kind in kinds if kind.tier != Tier.PYTHON))
    if len(dtypes) > 1:
        raise TypeError(f"{name}: expected arrays of one dtype, got {dtypes[0]} and {dtypes[1]}")


TO_FLOAT = Promote(dt.ALL, to_float=True)
REAL_TO_FLOAT = Promote(dt.ORDERED, to_float=True)
FLOATS = Promote(dt.FLOATING)
FLOATS_AND_COMPLEX = Promote(dt.INEXACT)
