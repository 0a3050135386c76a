"""Time whole programs, models and families of ops against the peers that are installed.

    python ci/compare.py                     all, into docs/performance.md and docs/speed.svg
    python ci/compare.py heat MiniLM ops     only print these cases, families or groups
    python ci/compare.py --quick             only print one round of a few cases

The groups are programs, models and ops, and their cases are those of the asv suite. If a result
differs from a peer's, nothing is written and the exit status is 1.
"""

import argparse
import functools
import importlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "asv_bench")]

import report  # noqa: E402
from benchmarks import families, models, programs  # noqa: E402
from timing import ROUNDS, Call, Workers  # noqa: E402

import fastops as fo  # noqa: E402

# The modules that each peer needs. The first one gives its version.
NEEDS = {
    "NumPy": ["numpy"],
    "SciPy": ["scipy"],
    "Numba": ["numba"],
    "PyTorch": ["torch"],
    "transformers": ["transformers", "torch"],
    "ONNX Runtime": ["onnxruntime", "onnx", "onnxscript"],
    "JAX": ["jax"],
    "numexpr": ["numexpr"],
    "numbagg": ["numbagg"],
    "bottleneck": ["bottleneck"],
}
PEERS = {
    peer: needs[0] for peer, needs in NEEDS.items() if all(map(importlib.util.find_spec, needs))
}
QUICK = "tridiagonal", "MiniLM", "loss", "add", "sum", "move_max"
TOLERANCE = {"float16": 2e-3, "float32": 1e-4, "complex64": 1e-4}  # of the largest value


class Namespace:
    """The names of several modules. The first that has a name gives it."""

    def __init__(self, *modules: str) -> None:
        self._modules = [importlib.import_module(module) for module in modules]

    def __getattr__(self, name: str) -> Any:
        for module in self._modules:
            if hasattr(module, name):
                setattr(self, name, getattr(module, name))
                return getattr(module, name)
        raise Lacking(name)


class Lacking(AttributeError):
    """A peer has no such function."""


@functools.cache
def accelerate_for_good() -> Any:
    return fo.accelerate()


def bind_program(way: str, name: str) -> Call | None:
    if way == "accelerate":
        accelerate_for_good()
    call = programs.bind(name, way)
    if way == "njit":
        try:
            call()
        except numba.core.errors.NumbaError:
            return None
    return call


def bind_model(library: str, name: str, folder: Path) -> Call:
    """PyTorch comes first, and exports the model for the others."""
    x, saved, onnx = models.example(name), folder / f"{name}.pt2", folder / f"{name}.onnx"
    if library == "fastops":
        return partial(fo.export.load(saved), x)
    if library == "ONNX Runtime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = fo.get_num_threads()
        session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
        return partial(session.run, None, {session.get_inputs()[0].name: x})
    import torch

    module, tensor = models.module(name), torch.from_numpy(x)
    program = torch.export.export(module, (tensor,))
    torch.export.save(program, saved)
    if "ONNX Runtime" in PEERS:
        torch.onnx.export(program, f=onnx, verbose=False)
    return partial(torch.inference_mode()(module), tensor)


def spell_op(library: str, case: families.Case) -> Call | None:
    """The case in a peer's words, on its own type of array."""
    arrays = case.inputs()
    if library in ("numbagg", "bottleneck"):
        return partial(case.torch, Namespace(library), *arrays)
    if library == "PyTorch":
        torch = Namespace("torch", "torch.nn.functional")
        return partial(case.torch, torch, *map(torch.from_numpy, arrays))
    if library == "numexpr" and case.numexpr:
        import numexpr

        return partial(numexpr.evaluate, case.numexpr, dict(zip("xy", arrays, strict=False)))
    if library == "NumPy" and case.numpy:
        special = ["scipy.special"] if "SciPy" in PEERS else []
        return partial(case.numpy, Namespace("numpy", *special), *arrays)
    if library == "JAX" and case.numpy:
        import jax

        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        names = Namespace("jax.numpy", "jax.nn", "jax.scipy.special")
        function = jax.jit(partial(case.numpy, names))
        arrays = jax.device_put(arrays)
        return lambda: jax.block_until_ready(function(*arrays))
    return None


def bind_op(library: str, name: str) -> Call | None:
    if library == "fastops":
        return families.bind(name)
    call = spell_op(library, families.CASES[name][1])
    try:
        if call:
            call()
    except Lacking:
        return None
    return call


def as_arrays(result: Any) -> list[np.ndarray]:
    return [np.asarray(x) for x in (result if isinstance(result, tuple | list) else [result])]


def agree(got: np.ndarray, want: np.ndarray) -> bool:
    if got.shape != want.shape:
        return False
    if want.dtype.kind not in "fc":
        return np.array_equal(got, want)
    largest = np.abs(want[np.isfinite(want)]).max()
    return np.allclose(got, want, 0, TOLERANCE.get(want.dtype.name, 1e-9) * largest, equal_nan=True)


def measure(
    workers: Workers, rounds: int, libraries: Sequence[str], bind: Any, name: str, *more: Any
) -> dict[str, float]:
    """The seconds of each library that has the case, once its results agree with the first's."""
    first, *others = able = [x for x in libraries if workers.load(x, bind, x, name, *more)]
    if not others:
        return {}
    want = workers.result(first, as_arrays)
    for other in others:
        got = workers.result(other, as_arrays)
        if len(got) != len(want) or not all(map(agree, got, want)):
            sys.exit(f"{name}: the results of {other} and {first} differ")
    seconds = workers.seconds(able, rounds)
    cells = ", ".join(f"{library} {report.figure(1e3 * x)}" for library, x in seconds.items())
    print(f"{name}, in ms: {cells}", file=sys.stderr)
    return seconds


def installed(*peers: str) -> list[str]:
    return [peer for peer in peers if peer in PEERS]


def compare(chosen: set[str], rounds: int) -> report.Results:
    results = report.Results(PEERS)
    with tempfile.TemporaryDirectory() as folder, Workers() as workers:
        timed = partial(measure, workers, rounds)
        for name, (_, kind, _) in programs.PROGRAMS.items():
            if chosen & {"programs", name}:
                seconds = timed(["NumPy", *report.WAYS], bind_program, name)
                results.programs.append(report.Row(name, kind, seconds))
        for name, (_, _, shape) in models.MODELS.items():
            if chosen & {"models", name} and "transformers" in PEERS:
                libraries = [*installed("PyTorch", "ONNX Runtime"), "fastops"]
                seconds = timed(libraries, bind_model, name, Path(folder))
                results.models.append(report.Row(name, report.TIMES.join(map(str, shape)), seconds))
        for name, (family, _) in families.CASES.items():
            if chosen & {"ops", family, name}:
                peers = installed("NumPy", "PyTorch", "JAX", "numexpr")
                peers = installed("numbagg", "bottleneck") if family == families.STATS else peers
                if seconds := timed([*peers, "fastops"], bind_op, name):
                    results.ops.append(report.Row(name, family, seconds))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("chosen", nargs="*", metavar="CASE, FAMILY or GROUP")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports its use to Microsoft
    groups = ["programs", "models", "ops"]
    known = [*groups, *programs.PROGRAMS, *models.MODELS, *families.FAMILIES, *families.CASES]
    if unknown := [name for name in options.chosen if name not in known]:
        parser.error(f"{unknown[0]!r} is none of {', '.join(map(repr, known))}")
    chosen = options.chosen or (QUICK if options.quick else groups)
    results = compare(set(chosen), 1 if options.quick else ROUNDS)
    print(report.tables(results))
    files = report.files(results)  # in every mode, so that CI tries it
    if chosen is groups:
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
