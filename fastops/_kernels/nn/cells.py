"""One step of each kind of recurrent cell. Gates are in torch's order."""

import dataclasses
from collections.abc import Callable, Sequence

from fastops._simd.lang.fused_multiply import multiply_add
from fastops._simd.lang.lanes import Lanes, at_least
from fastops._simd.math.hyperbolic import tanh
from fastops._simd.math.logistic import sigmoid


@dataclasses.dataclass(frozen=True)
class Cell:
    """`advance(input's gates, hidden state's gates, old)` gives the new states, hidden one first.

    `old` is the last of its `states`, before the step.
    """

    name: str
    gates: int
    states: int
    advance: Callable[[Sequence[Lanes], Sequence[Lanes], Lanes], tuple[Lanes, ...]]


def lstm_memory(input: Lanes, forget: Lanes, candidate: Lanes, old: Lanes) -> Lanes:
    return multiply_add(sigmoid(forget), old, sigmoid(input) * tanh(candidate))


def lstm_hidden(output: Lanes, memory: Lanes) -> Lanes:
    return sigmoid(output) * tanh(memory)


def _lstm(x: Sequence[Lanes], h: Sequence[Lanes], old: Lanes) -> tuple[Lanes, ...]:
    input, forget, candidate, output = (a + b for a, b in zip(x, h, strict=True))
    memory = lstm_memory(input, forget, candidate, old)
    return lstm_hidden(output, memory), memory


def _gru(x: Sequence[Lanes], h: Sequence[Lanes], old: Lanes) -> tuple[Lanes, ...]:
    candidate = tanh(multiply_add(sigmoid(x[0] + h[0]), h[2], x[2]))
    return (multiply_add(old - candidate, sigmoid(x[1] + h[1]), candidate),)


LSTM, GRU = Cell("lstm", 4, 2, _lstm), Cell("gru", 3, 1, _gru)
TANH = Cell("rnn_tanh", 1, 1, lambda x, h, _: (tanh(x[0] + h[0]),))
RELU = Cell("rnn_relu", 1, 1, lambda x, h, _: (at_least(x[0] + h[0], 0),))
