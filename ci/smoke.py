"""Check an installed fastops against NumPy, with nothing but its own dependencies.

Every op is described. Those that NumPy has too, and one of each other kind of kernel, also run.
`--all` runs every op.
"""

import argparse
import contextlib
import io
import operator
from typing import Any

import ml_dtypes
import numba
import numpy as np

import fastops as fo
from fastops._core.registry import OPS
from fastops._ops.samples import Call
from fastops._samples import calls, original

LIKE_NUMPY = {
    **{
        name: getattr(np, name)
        for name in "add exp log sin tanh sqrt maximum floor_divide isnan where bitwise_xor matmul "
        "einsum dot outer take roll flip stack tril isin unique sum mean amax argmax "
        "cumsum bincount".split()
    },
    "argsort": lambda x, axis: np.argsort(x, axis, stable=True),
    "var": lambda x, axis: np.var(x, axis, ddof=1),
    "softmax": lambda x, axis: np.exp(x) / np.exp(x).sum(axis, keepdims=True),
    "gather": lambda x, axis, index: np.take_along_axis(x, index, axis),
    "searchsorted": lambda a, x, right: np.searchsorted(a, x, "right" if right else "left"),
    "nonzero": np.argwhere,
    "linalg.inv": np.linalg.inv,
    "linalg.solve": np.linalg.solve,
    "linalg.cholesky": np.linalg.cholesky,
    "fft.rfft": np.fft.rfft,
}
OTHER_KERNELS = (
    "conv2d max_pool2d interpolate layer_norm cross_entropy scatter_add linalg.svd "
    "scaled_dot_product_attention"
).split()


def assert_close(got: Any, want: Any, name: str) -> None:
    assert got.shape == want.shape, name
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, err_msg=name)


def kinds_of(result: Any) -> list[tuple[Any, ...]]:
    items = result if isinstance(result, tuple | list) else [result]
    return [(tuple(item.shape), item.dtype) for item in items if hasattr(item, "shape")]


def describe(name: str) -> tuple[Call, Any]:
    """The op's typical call in the first dtype that it takes, and `infer`'s answer, if any."""
    for dtype in ("f4", "i8", "c8"):
        args, kwargs = call = next(calls(name, dtype, 4096))
        try:
            return call, fo.infer(OPS[name].function, *args, **kwargs)
        except TypeError as error:
            refusal = error
        except ValueError as error:
            if "depend" not in str(error):  # on the data
                raise
            return call, None
    raise refusal


def check_op(name: str, run: bool) -> None:
    (args, kwargs), described = describe(name)
    if not run:
        return
    got = operator.attrgetter(name)(fo)(*args, **kwargs)
    assert described is None or kinds_of(got) == kinds_of(described), name
    if name in LIKE_NUMPY:
        keywords = {"axis" if key == "dim" else key: value for key, value in kwargs.items()}
        assert_close(got, LIKE_NUMPY[name](*args, **keywords), name)


def check_large_results(x: np.ndarray) -> None:
    """They use the threads, and the memory handler that goes through NumPy's C API."""
    for _ in range(3):
        assert_close(fo.add(x, x.T), x + x.T, "add")
    result = fo.add(x, x)
    result.resize(2 * x.size, refcheck=False)
    assert_close(result[: x.size], 2 * x.ravel(), "a resized result")


def check_halves(x: np.ndarray) -> None:
    for dtype in (np.float16, ml_dtypes.bfloat16):
        half = x.astype(dtype)
        assert fo.cast(x, dtype).tobytes() == half.tobytes()
        assert fo.mul(half, half[::-1]).tobytes() == (half * half[::-1]).tobytes()
        assert fo.flip(half, [1]).tobytes() == half[:, ::-1].tobytes()


def check_numpys_spelling(x: np.ndarray) -> None:
    def energy(a: Any) -> Any:
        return (np.exp(-a * a) + 2 * a).sum(axis=1)

    want = energy(x)
    wrapped = energy(fo.asarray(x))
    assert isinstance(wrapped, fo.Array)
    assert_close(wrapped, want, "Array")
    assert_close(fo.asarray(x) @ x[0], x @ x[0], "Array's matmul")
    assert_close(fo.fuse(energy)(x), want, "fuse")
    with fo.accelerate():
        accelerated = energy(x)
    assert_close(accelerated, want, "accelerate")
    assert_close(fo.maximum.ufunc.reduce(x), x.max(0), "ufunc")


def check_fuse(x: np.ndarray) -> None:
    """Syntax trees and bytecode differ between Pythons."""

    def in_a_loop(a: Any) -> Any:
        a = a.copy()
        for _ in range(3):
            a[1:] += 0.25 * np.tanh(a[:-1])
        return a

    for function in in_a_loop, eval("lambda a: np.sum(a[1:-1, ::2] * +a[:-2, :1], axis=0)"):
        assert_close(fo.fuse(function)(x), function(x), "fuse")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            fo.fuse(function).explain(x)
        assert "| fused" in printed.getvalue(), printed.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="run every op")
    everything = parser.parse_args().all
    names = sorted({original(name) for name in OPS})
    chosen = names if everything else [*LIKE_NUMPY, *OTHER_KERNELS]
    assert set(chosen) <= set(names)
    for name in names:
        check_op(name, run=name in chosen)
    x = np.random.default_rng(0).random((700, 700), np.float32)
    for check in (check_large_results, check_halves, check_numpys_spelling, check_fuse):
        check(x)
    versions = ", ".join(f"{each.__name__} {each.__version__}" for each in (np, numba, ml_dtypes))
    print(f"{len(names)} ops described and {len(chosen)} run, with {versions}")


if __name__ == "__main__":
    main()
