"""Single steps of recurrent layers."""

import functools
from collections.abc import Sequence
from typing import Any

from fastops._core.dtypes import DType
from fastops._core.promotion import FLOATS
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.map.pointwise import Pointwise
from fastops._kernels.nn import cells
from fastops._kernels.nn.cells import Cell
from fastops._ops.define import Ref, operator
from fastops._ops.linalg.products import addmm, linear
from fastops._ops.nn.layer_checks import expect_shape, shared_dtype, widened
from fastops._ops.pointwise.arithmetic import add
from fastops._ops.samples import Call, Data, call

_memory = Pointwise("lstm_cell", cells.lstm_memory, FLOATS)
_hidden = Pointwise("lstm_cell", cells.lstm_hidden, FLOATS)


@functools.cache
def _advance(cell: Cell) -> Pointwise:
    def formula(*x: Any) -> Any:
        return cell.advance(x[: cell.gates], x[cell.gates : -1], x[-1])[0]

    return Pointwise(f"{cell.name}_cell", formula, FLOATS)


def check_weights(
    name: str, cell: Cell, inputs: int, states: Sequence[Ref], weights: Sequence[Any]
) -> None:
    """They are w_ih, w_hh, b_ih and b_hh."""
    rows = cell.gates * states[-1].shape[-1]
    shapes = (rows, inputs), (rows, states[0].shape[-1]), (rows,), (rows,)
    for label, each, shape in zip(("w_ih", "w_hh", "b_ih", "b_hh"), weights, shapes, strict=True):
        expect_shape(name, label, each, shape)


def _checked(cell: Cell, input: Ref, states: Sequence[Ref], weights: Sequence[Any]) -> DType:
    name = f"{cell.name}_cell"
    if len(states) != cell.states:
        raise ValueError(f"{name}: hx must hold {cell.states} arrays, got {len(states)}")
    dtype = shared_dtype(name, [input, *states, *weights])
    if input.ndim != 2 or states[0].ndim != 2:
        raise ValueError(
            f"{name}: input and hx must be 2-d, got {input.shape} and {states[0].shape}"
        )
    for state in states:
        expect_shape(name, "hx", state, (len(input), states[0].shape[1]))
    check_weights(name, cell, input.shape[1], states, weights)
    return dtype


def _split(gates: Ref, count: int) -> list[Ref]:
    units = gates.shape[1] // count
    return [gates[:, k * units : (k + 1) * units] for k in range(count)]


def _step(cell: Cell, input: Ref, hx: Ref, *weights: Any) -> Ref:
    dtype = _checked(cell, input, [hx], weights)
    input, hx, w_ih, w_hh, b_ih, b_hh = map(widened, (input, hx, *weights))
    shares = linear(input, w_ih, b_ih), linear(hx, w_hh, b_hh)
    gates = [gate for share in shares for gate in _split(share, cell.gates)]
    return contiguous(_advance(cell).run(*gates, hx), dtype)


def _samples(cell: Cell, d: Data) -> list[Call]:
    units = max(d.n // 4, 4)
    weights = *d(2, cell.gates * units, units), *d(2, cell.gates * units)
    arrays = [d(3, batch, units) for batch in (units, 1)]
    return [call(x, (h, c) if cell.states > 1 else h, *weights) for x, h, c in arrays]


def _facts(cell: Cell) -> dict[str, Any]:
    samples = functools.partial(_samples, cell)
    return {"samples": samples, "domain": (-0.25, 0.25), "aten": f"{cell.name}_cell"}


@operator(**_facts(cells.LSTM))
def lstm_cell(
    input: Ref,
    hx: Sequence[Ref],
    w_ih: Ref,
    w_hh: Ref,
    b_ih: Ref | None = None,
    b_hh: Ref | None = None,
) -> tuple[Ref, Ref]:
    """One step of an LSTM: the next (h, c), from an input of (N, I) and `hx` = (h, c) of (N, H).

    The weights' rows are the input, forget, cell and output gates.
    """
    dtype = _checked(cells.LSTM, input, hx, (w_ih, w_hh, b_ih, b_hh))
    input, h, c, w_ih, w_hh, b_ih, b_hh = map(widened, (input, *hx, w_ih, w_hh, b_ih, b_hh))
    bias = b_hh if b_ih is None else b_ih if b_hh is None else add(b_ih, b_hh)
    *gates, output = _split(addmm(linear(input, w_ih, bias), h, w_hh.T), 4)
    memory = _memory.run(*gates, c)
    return contiguous(_hidden.run(output, memory), dtype), contiguous(memory, dtype)


@operator(**_facts(cells.GRU))
def gru_cell(
    input: Ref, hx: Ref, w_ih: Ref, w_hh: Ref, b_ih: Ref | None = None, b_hh: Ref | None = None
) -> Ref:
    """One step of a GRU. The weights' rows are the reset, update and new gates."""
    return _step(cells.GRU, input, hx, w_ih, w_hh, b_ih, b_hh)


@operator(**_facts(cells.TANH))
def rnn_tanh_cell(
    input: Ref, hx: Ref, w_ih: Ref, w_hh: Ref, b_ih: Ref | None = None, b_hh: Ref | None = None
) -> Ref:
    """tanh(input @ w_ih.T + b_ih + hx @ w_hh.T + b_hh)."""
    return _step(cells.TANH, input, hx, w_ih, w_hh, b_ih, b_hh)


@operator(**_facts(cells.RELU))
def rnn_relu_cell(
    input: Ref, hx: Ref, w_ih: Ref, w_hh: Ref, b_ih: Ref | None = None, b_hh: Ref | None = None
) -> Ref:
    """relu(input @ w_ih.T + b_ih + hx @ w_hh.T + b_hh)."""
    return _step(cells.RELU, input, hx, w_ih, w_hh, b_ih, b_hh)
