"""The cosine between two vectors, in one pass over both."""

from fastops._simd.folds.basic import Fold, State, widened
from fastops._simd.lang.fused_multiply import multiply_add
from fastops._simd.lang.lanes import Lanes, at_least, sqrt


class Cosine(Fold):
    """An element is a pair, held as a complex number. `settings[0]` is the least length."""

    def start(self, x: State) -> State:
        return (widened(x.real).like(0),) * 3

    def step(self, state: State, x: State, position: Lanes) -> State:
        a, b = map(widened, x)
        return tuple(map(multiply_add, (a, a, b), (b, a, b), state))

    def merge(self, a: State, b: State) -> State:
        return tuple(x + y for x, y in zip(a, b, strict=True))

    def length(self, squares: Lanes) -> Lanes:
        return at_least(sqrt(squares), self.settings[0])

    def finish(self, state: State, count: Lanes) -> Lanes:
        return state[0] / (self.length(state[1]) * self.length(state[2]))


class DampedCosine(Cosine):
    """`settings[0]` is added to each squared length."""

    def length(self, squares: Lanes) -> Lanes:
        return sqrt(squares + self.settings[0])
