"""The smallest and the largest element together."""

from collections.abc import Sequence

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.define import OpKind, Ref, operator
from fastops._ops.results import MinAndMax
from fastops._ops.samples import reductions
from fastops._plan.operands import as_int
from fastops._simd.folds import basic as folds
from fastops._simd.folds.basic import Fold, State
from fastops._simd.lang.complex import Number
from fastops._simd.lang.lanes import Lanes, at_most, isnan, where


class _Range(Fold):
    """The smallest and the largest element, in one pass. Only the largest keeps track of NaN."""

    def __init__(self, dtype: DType, settings: Sequence[Lanes] = ()) -> None:
        self.low, self.high = folds.Min(dtype), folds.Max(dtype)

    def start(self, x: Lanes) -> State:
        return self.low.start(x), self.high.start(x)

    def step(self, state: State, x: Number, position: Lanes) -> State:
        return self.merge(state, (x, x))

    def merge(self, a: State, b: State) -> State:
        low = at_most(a[0], b[0]) if a[0].is_float else self.low.merge(a[0], b[0])
        return low, self.high.merge(a[1], b[1])

    def finish(self, state: State, count: Lanes) -> State:
        low, high = state
        return where(isnan(high), high, low) if high.is_float else low, high


def _dtypes(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
    if given[0] not in dt.ORDERED:
        raise TypeError(f"{name}: not defined for {given[0]}")
    return Dtypes(given, given * 2)


value_range = Reduction("aminmax", _Range, _dtypes, needs_elements=True)


@operator(kind=OpKind.REDUCTION, samples=reductions, aten="aminmax aminmax.out")
def aminmax(input: Ref, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax[Ref]:
    """`amin` and `amax` along `dim`, or of everything, in one pass."""
    dim = dim if dim is None else as_int("aminmax", "dim", dim)
    return MinAndMax(*value_range(input, dim, keepdim))
