"""The cosine between two vectors, in one pass over both."""

from typing import NamedTuple

from fastops._core.dtypes import COMPLEX128
from fastops._simd.folds.basic import MODERATE, RESCALE, Fold, State, widened
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, at_most, sqrt, where


class _Sums(NamedTuple):
    """Of the elements times their vector's unit, which is 1 until the squares might overflow."""

    ab: Lanes
    aa: Lanes
    bb: Lanes
    a_unit: Lanes
    b_unit: Lanes

    def in_units(self, a_unit: Lanes, b_unit: Lanes) -> "_Sums":
        a, b = where(a_unit < self.a_unit, a_unit, 1), where(b_unit < self.b_unit, b_unit, 1)
        return _Sums(self.ab * a * b, self.aa * a * a, self.bb * b * b, a_unit, b_unit)

    def with_room_for(self, a: Lanes, b: Lanes) -> "_Sums":
        huge_a, huge_b = abs(a) > MODERATE, abs(b) > MODERATE

        def shrunk() -> "_Sums":
            return self.in_units(
                where(huge_a, 1 / RESCALE, self.a_unit), where(huge_b, 1 / RESCALE, self.b_unit)
            )

        return patch(self, huge_a | huge_b, shrunk)


class Cosine(Fold):
    """An element is a pair, held as a complex number. `settings[0]` is the least length."""

    def start(self, x: State) -> State:
        return _Sums(*map(widened(x.real).like, (0, 0, 0, 1, 1)))

    def step(self, state: _Sums, x: State, position: Lanes) -> State:
        a, b = map(widened, x)
        if self.dtype == COMPLEX128:
            state = state.with_room_for(a, b)
            a, b = a * state.a_unit, b * state.b_unit
        return state._replace(
            ab=fma(a, b, state.ab), aa=fma(a, a, state.aa), bb=fma(b, b, state.bb)
        )

    def merge(self, a: _Sums, b: _Sums) -> State:
        if self.dtype == COMPLEX128:
            units = at_most(a.a_unit, b.a_unit), at_most(a.b_unit, b.b_unit)
            a, b = a.in_units(*units), b.in_units(*units)
        return a._replace(ab=a.ab + b.ab, aa=a.aa + b.aa, bb=a.bb + b.bb)

    def length(self, squares: Lanes, unit: Lanes) -> Lanes:
        return at_least(sqrt(squares), self.settings[0] * unit)

    def finish(self, state: _Sums, count: Lanes) -> Lanes:
        return state.ab / (
            self.length(state.aa, state.a_unit) * self.length(state.bb, state.b_unit)
        )


class DampedCosine(Cosine):
    """`settings[0]` is added to each squared length."""

    def length(self, squares: Lanes, unit: Lanes) -> Lanes:
        return sqrt(squares + self.settings[0] * unit * unit)
