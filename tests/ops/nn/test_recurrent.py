"""Recurrent layers and cells."""

import itertools

import numpy as np
import pytest
from catalogue import ROWS
from opinfo import torchs_answer
from placement import fenced
from support import assert_close, assert_same_bits, random, thread_count

import fastops as fo
from fastops._plan import grid
from fastops._plan.steps import replaced

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # torch's
GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def layers(
    name, dtype="f4", steps=5, batch=13, units=37, depth=2, directions=2, biases=True, projected=0
):
    """The arguments of a padded call that is not batch first."""
    seeds, rows, size = itertools.count(), GATES[name] * units, projected or units

    def new(*shape):
        return (random("f8", *shape, seed=next(seeds)) / (4 * shape[-1] ** 0.5)).astype(dtype)

    params = []
    for layer, _ in itertools.product(range(depth), range(directions)):
        params += [new(rows, size * directions if layer else 6), new(rows, size)]
        params += [new(rows), new(rows)] if biases else []
        params += [new(size, units)] if projected else []
    h, c = (new(depth * directions, batch, n) for n in (size, units))
    hx = (h, c) if name == "lstm" else h
    return [new(steps, batch, 6), hx, params, biases, depth, 0.0, False, directions == 2, False]


def packed(args, sizes):
    data = np.concatenate([step[:size] for step, size in zip(args[0], sizes, strict=True)])
    return [data, np.array(sizes), *args[1:-1]]


def check(name, args):
    want = torchs_answer(ROWS[name], args, {})
    guarded = replaced(args, lambda x: fenced(x)[1] if isinstance(x, np.ndarray) else x)
    assert_close(ROWS[name].ours(*guarded), want, 16, 1)


@pytest.mark.parametrize("name", GATES)
@pytest.mark.parametrize(
    "options",
    [{}, {"batch": 1, "units": 64, "directions": 1, "biases": False}, {"batch": 55, "depth": 1}],
)
def test_padded(name, options):
    args = layers(name, **options)
    check(name, args)
    check(name, [args[0].swapaxes(0, 1).copy(), *args[1:-1], True])


@pytest.mark.parametrize("name", GATES)
def test_packed(name):
    check(name, packed(layers(name, batch=30), [30, 30, 16, 15, 1]))


@pytest.mark.parametrize(("dtype", "biases"), [("f4", True), ("f8", False)])
def test_projections(dtype, biases):
    args = layers("lstm", dtype, biases=biases, projected=19)
    check("lstm", args)
    check("lstm", packed(args, [13, 7, 7, 2, 1]))


def test_half_types_round_once():
    args = layers("gru", "f2")
    wide = replaced(args, lambda x: x.astype("f4") if isinstance(x, np.ndarray) else x)
    for got, want in zip(fo.gru(*args), fo.gru(*wide), strict=True):
        assert_same_bits(got, want.astype("f2"))


def test_an_empty_batch():
    assert [x.shape for x in fo.gru(*layers("gru", batch=0))] == [(5, 0, 74), (4, 0, 37)]


def test_a_nan_stays_in_its_own_sequence():
    args = layers("rnn_relu", depth=1, directions=1)
    args[0][2, 3, 0] = np.nan
    want = np.zeros((5, 13, 37), bool)
    want[2:, 3] = True
    np.testing.assert_array_equal(np.isnan(fo.rnn_relu(*args)[0]), want)


def test_threads_change_nothing():
    args = layers("lstm", steps=40, batch=60)
    with thread_count(1):
        want = fo.lstm(*args)
    for pair in zip(fo.lstm(*args), want, strict=True):
        assert_same_bits(*pair)


def test_a_plan_does_not_grow_with_the_steps(monkeypatch):
    launches, launch, counts = [], grid.Grid.launch, []
    monkeypatch.setattr(grid.Grid, "launch", lambda *given: launches.append(launch(*given)))
    for steps in (100, 1000):
        args = layers("lstm", steps=steps, batch=2, depth=1)
        check("lstm", args)
        counts.append(len(launches))
        launches.clear()
    assert 0 < counts[0] == counts[1]


def test_dropout_comes_between_layers_in_training():
    x, h, params, *_ = args = layers("gru")
    one = True, 1, 0.0, False, True, False
    middle, first = fo.gru(x, h[:2], params[:8], *one)
    dropped = fo.dropout(middle, 0.5, generator=np.random.default_rng(1))
    output, second = fo.gru(dropped, h[2:], params[8:], *one)
    got = fo.gru(*args[:5], 0.5, True, True, False, generator=np.random.default_rng(1))
    assert_close(got, (output, np.concatenate([first, second])), 0)
    assert_close(fo.gru(*args[:5], 0.5, *args[6:]), fo.gru(*args), 0)


@pytest.mark.parametrize("name", GATES)
@pytest.mark.parametrize("count", [2, 3, 4])
def test_cells(name, count):
    x, hx, params, *_ = layers(name, depth=1, directions=1)
    check(f"{name}_cell", [x[0], replaced(hx, lambda state: state[0]), *params[:count]])


@pytest.mark.parametrize(
    ("at", "change", "error", "message"),
    [
        (0, lambda x: x[:0], ValueError, "at least one step"),
        (0, lambda x: x[:, 1:], ValueError, "sequences"),
        (0, lambda x: x[..., 1:], ValueError, "w_ih"),
        (0, lambda x: x.astype("f8"), TypeError, "one dtype"),
        (1, lambda hx: hx[0], TypeError, "pair"),
        (1, lambda hx: (hx[0], hx[1][1:]), ValueError, "hx"),
        (2, lambda params: params[1:], ValueError, "16 params"),
        (2, lambda params: [*params[:-1], params[-1][1:]], ValueError, "b_hh"),
        (4, lambda _: 0, ValueError, "num_layers"),
        (5, lambda _: 1.5, ValueError, "dropout"),
    ],
)
def test_bad_arguments(at, change, error, message):
    args = layers("lstm")
    args[at] = change(args[at])
    with pytest.raises(error, match=f"lstm: .*{message}"):
        fo.lstm(*args)


@pytest.mark.parametrize("sizes", [[13, 1, 2], [12, 2, 2], [13, 4, -1], [13, 2, 2]])
def test_bad_batch_sizes(sizes):
    args = packed(layers("gru", steps=3), [13, 2, 1])
    with pytest.raises(ValueError, match="gru: batch_sizes"):
        fo.gru(args[0], np.array(sizes), *args[2:])
