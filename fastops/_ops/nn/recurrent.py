"""Recurrent layers over whole sequences, padded or packed."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.nn import cells
from fastops._kernels.nn.cells import Cell
from fastops._kernels.nn.recurrence import Direction, recur
from fastops._ops.define import ArrayLike, Ref, Tensor, operator, planned
from fastops._ops.linalg.products import linear
from fastops._ops.nn.layer_checks import expect_shape, probability, shared_dtype, widened
from fastops._ops.nn.recurrent_cells import check_weights
from fastops._ops.random.dropout import dropout as drop
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._ops.shape.joining import cat
from fastops._ops.shape.reshaping import reshaped
from fastops._plan.operands import as_int, as_tensor
from fastops._plan.refs import new
from fastops._plan.steps import Into, host_step, step


def _find_starts(
    starts: ndarray, name: str, batch_sizes: ndarray, sequences: int, rows: int
) -> None:
    sizes = batch_sizes.astype(np.int64)
    starts[0] = 0
    np.cumsum(sizes, out=starts[1:])
    if (
        sizes[0] != sequences
        or sizes[-1] < 0
        or (sizes[1:] > sizes[:-1]).any()
        or starts[-1] != rows
    ):
        raise ValueError(
            f"{name}: batch_sizes must start at hx's {sequences}, never grow, and add up to the "
            f"data's {rows} rows, got {batch_sizes}"
        )


def _starts(name: str, x: Ref, batch_sizes: Ref, sequences: int) -> Ref:
    if dt.canonical(name, batch_sizes.dtype) not in dt.INTEGER:
        raise TypeError(f"{name}: batch_sizes must be integers, got {batch_sizes.dtype}")
    if batch_sizes.ndim != 1 or not batch_sizes.size:
        raise ValueError(f"{name}: batch_sizes must be a non-empty vector, got {batch_sizes.shape}")
    starts = new([len(batch_sizes) + 1], dt.INT64)
    return host_step(_find_starts, starts, name, batch_sizes, sequences, len(x))


def _layer(
    cell: Cell,
    x: Ref,
    starts: Ref | None,
    states: Sequence[Ref],
    params: Sequence[Ref],
    has_biases: bool,
) -> Sequence[Ref]:
    """The output and the last states, in the dtype that they compute in."""
    (count, _, features), units = states[0].shape, states[-1].shape[2]
    each, directions = len(params) // count, []
    rows = reshaped(widened(x), (math.prod(x.shape[:-1]), x.shape[-1]))
    for at in range(0, len(params), each):
        own: list[Any] = list(params[at : at + each])
        projection = own.pop() if each % 2 else None
        w_ih, w_hh = own[:2]
        b_ih, b_hh = own[2:] if has_biases else (None, None)
        check_weights(cell.name, cell, x.shape[-1], states, (w_ih, w_hh, b_ih, b_hh))
        expect_shape(cell.name, "w_hr", projection, (features, units))
        gates = linear(rows, widened(w_ih), widened(b_ih))
        directions.append(Direction(gates, w_hh, b_hh, projection))
    shapes = (*x.shape[:-1], count * features), *(state.shape for state in states)
    results = tuple(new(shape, directions[0].gates.dtype) for shape in shapes)
    return step(recur, results, cell, states, directions, starts, into=Into.NOTHING)


@functools.cache
def _stack_of(cell: Cell) -> Any:
    """A planned function for consecutive layers that have no dropout between them."""
    name = cell.name

    @planned(name)
    def stack(
        x: Ref,
        batch_sizes: Ref | None,
        states: Sequence[Ref],
        params: Sequence[Ref],
        layers: int,
        has_biases: bool,
        batch_first: bool,
    ) -> tuple[Ref, ...]:
        dtype = shared_dtype(name, [x, *states, *params])
        count, sequences = len(states[0]) // layers, states[0].shape[1]
        if x.ndim != (rank := 3 if batch_sizes is None else 2):
            raise ValueError(f"{name}: the input must be {rank}-d, got shape {x.shape}")
        x = x.swapaxes(0, 1) if batch_first else x
        if batch_sizes is None and (not len(x) or x.shape[1] != sequences):
            raise ValueError(
                f"{name}: expected at least one step of hx's {sequences} sequences, "
                f"got {len(x)} of {x.shape[1]}"
            )
        starts = None if batch_sizes is None else _starts(name, x, batch_sizes, sequences)
        finals = []
        for k in range(layers):
            own = _share(states, k, count)
            each = len(params) // layers
            x, *last = _layer(cell, x, starts, own, params[k * each : (k + 1) * each], has_biases)
            finals.append(last)
        x = contiguous(x, dtype)
        last = [contiguous(each, dtype) for each in _joined(finals)]
        return x.swapaxes(0, 1) if batch_first else x, *last

    return stack


def _share(states: Sequence[Any], layer: int, directions: int) -> list[Any]:
    return [state[layer * directions : (layer + 1) * directions] for state in states]


def _joined(finals: Sequence[Sequence[Any]]) -> Sequence[Any]:
    return finals[0] if len(finals) == 1 else [cat(parts) for parts in zip(*finals, strict=True)]


def _initial_states(cell: Cell, hx: Any, count: int) -> list[Any]:
    name = cell.name
    if cell.states > 1 and not (isinstance(hx, list | tuple) and len(hx) == cell.states):
        raise TypeError(f"{name}: hx must be a pair of arrays, (h, c)")
    states = [as_tensor(name, x) for x in (hx if cell.states > 1 else [hx])]
    for x in states:
        if x.ndim != 3 or x.shape[:2] != (count, states[0].shape[1]) or not x.shape[2]:
            shapes = " and ".join(str(x.shape) for x in states)
            raise ValueError(f"{name}: hx must be ({count}, N, H) with H > 0, got {shapes}")
    return states


def _run(cell: Cell, generator: Any, input: Any, *arguments: Any) -> Any:
    name, batch_sizes = cell.name, None
    if isinstance(arguments[2], list | tuple):  # the packed overload has its `params` there
        batch_sizes, arguments = arguments[0], (*arguments[1:], False)
    hx, params, has_biases, layers, dropout, train, bidirectional, batch_first = arguments
    check_flags(
        name,
        has_biases=has_biases,
        train=train,
        bidirectional=bidirectional,
        batch_first=batch_first,
    )
    if (layers := as_int(name, "num_layers", layers)) < 1:
        raise ValueError(f"{name}: num_layers must be positive, got {layers}")
    dropout, count = probability(name, "dropout", dropout), 2 if bidirectional else 1
    states = _initial_states(cell, hx, layers * count)
    projects = states[0].shape != states[-1].shape
    each = count * (2 + 2 * bool(has_biases) + projects)
    if not isinstance(params, list | tuple):
        raise TypeError(f"{name}: params must be a list of arrays, got {type(params).__name__}")
    if len(params) != layers * each:
        raise ValueError(f"{name}: expected {layers * each} params, got {len(params)}")

    stack, flags = _stack_of(cell), (bool(has_biases), bool(batch_first))
    if not (train and dropout):
        return stack(input, batch_sizes, states, params, layers, *flags)
    finals = []
    for k in range(layers):
        input = drop(input, dropout, generator=generator) if k else input
        own = _share(states, k, count), params[k * each : (k + 1) * each]
        input, *last = stack(input, batch_sizes, *own, 1, *flags)
        finals.append(last)
    return input, *_joined(finals)


def _samples(cell: Cell, d: Data) -> list[Call]:
    units, length, found = max(d.n // 4, 4), max(d.n // 8, 2), []
    for batch, directions in ((max(d.n // 32, 2), 1), (1, 2)):
        rows, (h, c) = cell.gates * units, d(2, directions, batch, units)
        params = [x for _ in range(directions) for x in (*d(2, rows, units), *d(2, rows))]
        settings = True, 1, 0.0, False, directions == 2, False
        hx = (h, c) if cell.states > 1 else h
        found.append(call(d(length, batch, units), hx, params, *settings))
    return found


def _facts(cell: Cell) -> dict[str, Any]:
    return {
        "samples": functools.partial(_samples, cell),
        "domain": (-0.0625, 0.0625),
        "aten": f"{cell.name}.input {cell.name}.data",
        "is_random": True,
    }


@operator(**_facts(cells.LSTM))
def lstm(
    input: Tensor,
    hx: ArrayLike | Sequence[ArrayLike],
    params: ArrayLike | Sequence[ArrayLike],
    has_biases: bool | Sequence[ArrayLike],
    num_layers: int,
    dropout: float,
    train: bool | float,
    bidirectional: bool,
    batch_first: bool,
    *,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """A stack of LSTM layers over an input of (T, N, I). Gives (output, h, c).

    `hx` is (h, c), each (layers * directions, N, H). For each layer and direction, `params` has
    w_ih, w_hh, then b_ih and b_hh if `has_biases`, then w_hr if h is projected to another size than
    c's. In training, `dropout` applies between layers.

    For packed sequences, pass by position (data, batch_sizes, hx, params, has_biases, num_layers,
    dropout, train, bidirectional).
    """
    settings = has_biases, num_layers, dropout, train, bidirectional, batch_first
    return _run(cells.LSTM, generator, input, hx, params, *settings)


@operator(**_facts(cells.GRU))
def gru(
    input: Tensor,
    hx: ArrayLike | Sequence[ArrayLike],
    params: ArrayLike | Sequence[ArrayLike],
    has_biases: bool | Sequence[ArrayLike],
    num_layers: int,
    dropout: float,
    train: bool | float,
    bidirectional: bool,
    batch_first: bool,
    *,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """A stack of GRU layers. Gives (output, h). See `lstm`, but `hx` is h alone."""
    settings = has_biases, num_layers, dropout, train, bidirectional, batch_first
    return _run(cells.GRU, generator, input, hx, params, *settings)


@operator(**_facts(cells.TANH))
def rnn_tanh(
    input: Tensor,
    hx: ArrayLike | Sequence[ArrayLike],
    params: ArrayLike | Sequence[ArrayLike],
    has_biases: bool | Sequence[ArrayLike],
    num_layers: int,
    dropout: float,
    train: bool | float,
    bidirectional: bool,
    batch_first: bool,
    *,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """A stack of `rnn_tanh_cell` layers. Gives (output, h). See `lstm`, but `hx` is h alone."""
    settings = has_biases, num_layers, dropout, train, bidirectional, batch_first
    return _run(cells.TANH, generator, input, hx, params, *settings)


@operator(**_facts(cells.RELU))
def rnn_relu(
    input: Tensor,
    hx: ArrayLike | Sequence[ArrayLike],
    params: ArrayLike | Sequence[ArrayLike],
    has_biases: bool | Sequence[ArrayLike],
    num_layers: int,
    dropout: float,
    train: bool | float,
    bidirectional: bool,
    batch_first: bool,
    *,
    generator: Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """A stack of `rnn_relu_cell` layers. Gives (output, h). See `lstm`, but `hx` is h alone."""
    settings = has_biases, num_layers, dropout, train, bidirectional, batch_first
    return _run(cells.RELU, generator, input, hx, params, *settings)
