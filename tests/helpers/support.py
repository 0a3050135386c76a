"""Data for tests, and comparisons with torch."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import torch

import fastops as fo
from fastops._core import dtypes as dt

ROOT = Path(__file__).parents[2]
LONG_RUN = int(os.environ.get("FASTOPS_LONG_RUN", 0))
SEED = int(os.environ.get("FASTOPS_SEED", 0))
BFLOAT16 = dt.bfloat16()
DTYPES = sorted(dt.ALL, key=lambda dtype: (dtype.kind, dtype.itemsize))
WIDE_UNSIGNED = (dt.UINT16, dt.UINT32, dt.UINT64)  # torch has hardly any kernels for these
TORCH_DTYPES = [dtype for dtype in DTYPES if dtype not in WIDE_UNSIGNED]
CONTRACT_ERRORS = (TypeError, ValueError, IndexError, ZeroDivisionError)


def torch_dtype(dtype):
    return getattr(torch, np.dtype(dtype).name)


def to_torch(value):
    if isinstance(value, list | tuple):
        return type(value)(map(to_torch, value))
    if isinstance(value, np.dtype):
        return torch_dtype(value)
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype == BFLOAT16:
        return to_torch(value.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.array(value, order="C"))


def to_numpy(value):
    """Tensors as arrays with the same strides, through any containers."""
    if isinstance(value, dict):
        return {key: to_numpy(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(to_numpy, value))
    if isinstance(value, torch.dtype):
        name = str(value).removeprefix("torch.")
        return {"bfloat16": BFLOAT16, "complex32": dt.COMPLEX64}.get(name) or np.dtype(name)
    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach().resolve_conj().resolve_neg()
    if value.dtype == torch.bfloat16:
        return value.view(torch.int16).numpy().view(BFLOAT16)
    return (value.to(torch.complex64) if value.dtype == torch.complex32 else value).numpy()


def widened(value):
    """Float arrays in double precision, where torch's own rounding does not show."""
    if isinstance(value, list | tuple):
        return type(value)(map(widened, value))
    if isinstance(value, np.ndarray) and value.dtype in dt.INEXACT:
        return value.astype(np.complex128 if value.dtype in dt.COMPLEX else np.float64)
    return value


def random(dtype, *shape, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype in dt.INTEGRAL:
        values = rng.integers(0, 2 if dtype == dt.BOOL else 100, shape)
        return np.asarray(values - 50 * (dtype.kind == "i")).astype(dtype)
    values = 3 * rng.standard_normal((2, *shape))
    return np.asarray(values[0] + 1j * values[1] if dtype in dt.COMPLEX else values[0]).astype(
        dtype
    )


def special_values(dtype):
    dtype = np.dtype(dtype)
    if dtype == dt.BOOL:
        return np.array([False, True])
    if dtype in dt.INTEGER:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = {
            0,
            1,
            2,
            3,
            7,
            12,
            64,
            100,
            -1,
            -2,
            -7,
            -12,
            low,
            low + 1,
            high,
            high - 1,
            high // 3,
        }
        return np.array(sorted(value for value in values if low <= value <= high), dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        0.1,
        0.5,
        1,
        1.5,
        2,
        2.5,
        7,
        1e3,
        info.max,
        np.inf,
    ]
    return np.array([np.nan, *(sign * float(size) for size in sizes for sign in (1, -1))], dtype)


def grid(*vectors):
    return [axis.ravel() for axis in np.meshgrid(*vectors, indexing="ij")]


def unaligned(x):
    copy = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), offset=1)
    copy[...] = x
    return copy


def unaligned_and_swapped(x):
    memory = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype.newbyteorder()).reshape(x.shape)
    memory[...] = x
    memory.flags.writeable = False
    return memory


def spaced(step):
    def layout(x):
        wide = np.zeros((*x.shape[:-1], x.shape[-1] * abs(step)), x.dtype)
        wide[..., ::step] = x
        return wide[..., ::step]

    return layout


def in_records(x):
    records = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


LAYOUTS = {
    "contiguous": np.copy,
    "fortran": np.asfortranarray,
    "padded rows": lambda x: np.concatenate([x, x], -1)[..., : x.shape[-1]],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    **{f"step {step}": spaced(step) for step in (2, 3, 4, 5, -2)},
    "unaligned": unaligned,
    "in records": in_records,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


def assert_same_bits(got, want):
    """Equal, down to the sign of zero. NaNs all count as one."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    for part in (np.real, np.imag):
        a, b = part(widened(np.asarray(got))), part(widened(np.asarray(want)))
        np.testing.assert_array_equal(a, b)
        np.testing.assert_array_equal(np.signbit(a) & (a == a), np.signbit(b) & (b == b))


def assert_close(got, want, ulp=4, floor=0.0):
    """The same type, shape and dtype; values within `ulp` steps, at a size of at least `floor`.

    Half types compute in float32 and round once. They get one step of their own, and the steps
    at `floor`, which allow for cancellation, are float32's.
    """
    if isinstance(want, tuple | list):
        assert isinstance(got, tuple | list)
        for pair in zip(got, want, strict=True):
            assert_close(*pair, ulp, floor)
        return
    assert type(got) is type(want)
    if not isinstance(want, np.ndarray):
        assert got == want
        return
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if got.tobytes() == want.tobytes():
        return
    if want.dtype not in dt.INEXACT:
        np.testing.assert_array_equal(got, want)
        return
    info, computed = ml_dtypes.finfo(want.dtype), np.finfo(dt.compute_dtype(want.dtype))
    steps = min(ulp, 1) if want.dtype in dt.HALF else ulp
    rtol = steps * float(info.eps)
    atol = ulp * float(computed.eps) * floor + steps * float(info.smallest_subnormal)
    np.testing.assert_allclose(widened(got), widened(want), rtol=rtol, atol=atol)


@contextlib.contextmanager
def thread_count(count):
    before = fo.get_num_threads()
    fo.set_num_threads(count)
    try:
        yield
    finally:
        fo.set_num_threads(before)


def start_python(source, **environment):
    """Start a script in a new process, with `np` and `fo` imported unless it imports them."""
    source = textwrap.dedent(source)
    if "import fastops" not in source:
        source = "import numpy as np\nimport fastops as fo\n" + source
    inherited = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
    return subprocess.Popen(
        [sys.executable, "-c", source],
        env={**inherited, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in environment.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    """What a script printed. It must succeed without a word on stderr."""
    try:
        printed, complaints = process.communicate(timeout=600)
    finally:
        process.kill()
    assert (process.returncode, complaints) == (0, ""), complaints
    return printed.strip()


def run_python(source, **environment):
    return output_of(start_python(source, **environment))
