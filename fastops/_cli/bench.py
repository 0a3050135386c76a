"""Time a whole program and a dozen ops against NumPy or torch, and check their results."""

import contextlib
import functools
import importlib.util
import math
import statistics
import sys
import time
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import fastops as fo

_ROUNDS = 3
_SECONDS_PER_ROUND = 0.04
_POOLS_SETTLE = 0.03  # seconds for the last library's idle threads to stop spinning
_TOLERANCE = {2: 2e-3, 4: 1e-5, 8: 1e-12}  # by item size
_MILLION = 1 << 20


class Case(NamedTuple):
    label: str
    op: str
    numpy: Callable[..., Any]
    dtype: str
    shapes: Sequence[tuple[int, ...]]
    options: dict[str, Any] = {}  # noqa: RUF012 - never changed


def _gelu(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


_ONE, _TWO = [(_MILLION,)], [(_MILLION,)] * 2
CASES = [
    Case("add, 64 float32", "add", np.add, "f4", [(64,)] * 2),
    Case("add, 1M float32", "add", np.add, "f4", _TWO),
    Case("add, 1M float16", "add", np.add, "f2", _TWO),
    Case("mul, (1M, 3) by (3,)", "mul", np.multiply, "f4", [(_MILLION, 3), (3,)]),
    Case("remainder, 1M float32", "remainder", np.remainder, "f4", _TWO),
    Case("exp, 1M float32", "exp", np.exp, "f4", _ONE),
    Case("log, 1M float64", "log", np.log, "f8", _ONE),
    Case("sin, 1M float64", "sin", np.sin, "f8", _ONE),
    Case("tanh, 1M float32", "tanh", np.tanh, "f4", _ONE),
    Case("pow, 1M float32", "pow", np.power, "f4", _TWO),
    Case("sigmoid, 1M float32", "sigmoid", lambda x: 1 / (1 + np.exp(-x)), "f4", _ONE),
    Case("gelu (tanh), 1M float32", "gelu", _gelu, "f4", _ONE, {"approximate": "tanh"}),
]


def _classify(table: Any) -> Any:
    """A whole program: scale a table, fit a logistic regression, and rank the rows by it."""
    features = np.log(table[:, 1:])
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    labels = table[:, 0] < table[:, 1]
    weights = np.zeros(features.shape[1])
    for _ in range(40):
        chances = 1 / (1 + np.exp(-(features @ weights)))
        weights -= (chances - labels) @ features / len(labels)
    return np.sort(chances)


def median_seconds(call: Callable[[], Any]) -> float:
    """The median time of the calls that fit into one round, and of three at least."""
    times: list[float] = []
    batch, end = 1, time.perf_counter() + _SECONDS_PER_ROUND
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch)
        batch = max(1, int(1e-4 / times[-1]))
    return statistics.median(times)


def _settled_seconds(call: Callable[[], Any]) -> float:
    time.sleep(_POOLS_SETTLE)
    return median_seconds(call)


def _calls(case: Case, arrays: list[Any], torch: Any) -> list[Callable[[], Any]]:
    calls: list[Callable[[], Any]] = [
        functools.partial(getattr(fo, case.op), *arrays, **case.options),
        functools.partial(case.numpy, *arrays),
    ]
    if torch:
        op = getattr(torch, case.op, None) or getattr(torch.nn.functional, case.op)
        calls.append(functools.partial(op, *map(torch.from_numpy, arrays), **case.options))
    return calls


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _print_row(label: str, ours: float, theirs: Sequence[float], right: bool) -> None:
    cells = "".join(f"{peer:10.1f}{peer / ours:9.1f}x" for peer in theirs)
    _progress("")
    print(f"{label:28}{ours:10.1f}{cells}  {'ok' if right else 'WRONG'}", flush=True)


def _time_program() -> int:
    """Print a row for each way to run the program, and return how many were wrong."""
    table = np.random.default_rng(0).uniform(0.1, 4, (50_000, 17))
    # `fuse` leaves the functions of fastops alone, so this copy belongs to a script.
    program = types.FunctionType(_classify.__code__, globals() | {"__name__": "script"})
    plain, failures = functools.partial(program, table), 0
    print(f"{'a whole program, in ms':28}{'fastops':>10}{'NumPy':>10}{'speed-up':>10}  result")
    ways: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
        "on Array": (functools.partial(program, fo.asarray(table)), contextlib.nullcontext),
        "under accelerate": (plain, fo.accelerate),
        "fused": (functools.partial(fo.fuse(program), table), contextlib.nullcontext),
    }
    for way, (call, switch) in ways.items():
        _progress(f"a whole program, {way}")
        rounds = []
        for _ in range(_ROUNDS):
            with switch():
                seconds, got = _settled_seconds(call), call()
            rounds.append((seconds, _settled_seconds(plain)))
        ours, theirs = 1e3 * np.min(rounds, axis=0)
        right = np.allclose(got, plain(), 1e-9, 0)
        failures += not right
        _print_row(way, ours, [theirs], right)
    return failures


def _time_ops() -> int:
    """Print a row for each case, and return how many were wrong."""
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    peers = ["NumPy", "torch"] if torch else ["NumPy"]
    columns = "".join(f"{peer:>10}{'speed-up':>10}" for peer in peers)
    print(f"{'single ops, in microseconds':28}{'fastops':>10}{columns}  result")
    rng, failures = np.random.default_rng(0), 0
    for number, case in enumerate(CASES, 1):
        _progress(f"[{number}/{len(CASES)}] {case.label}")
        arrays = [rng.uniform(0.1, 4, shape).astype(case.dtype) for shape in case.shapes]
        calls = _calls(case, arrays, torch)
        got, want = calls[0](), case.numpy(*(array.astype(np.float64) for array in arrays))
        right = got.dtype == case.dtype and np.allclose(got, want, _TOLERANCE[got.itemsize], 0)
        failures += not right
        rounds = [[_settled_seconds(call) for call in calls] for _ in range(_ROUNDS)]
        ours, *theirs = (1e6 * min(times) for times in zip(*rounds, strict=True))
        _print_row(case.label, ours, theirs, right)
    return failures


def run() -> int:
    print("The first run compiles kernels, which takes about half a minute.", file=sys.stderr)
    print(f"threads: {fo.get_num_threads()}\n")
    failures = _time_program()
    print()
    return 1 if failures + _time_ops() else 0
