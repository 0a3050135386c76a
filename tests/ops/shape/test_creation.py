"""Ops that create arrays."""

import numpy as np
import pytest
import torch
from catalogue import ROWS, family
from opinfo import check_errors, each_opinfo, samples
from support import (
    BFLOAT16,
    DTYPES,
    LAYOUTS,
    TORCH_DTYPES,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_numpy,
    to_torch,
    torch_dtype,
)

import fastops as fo
from fastops._core import dtypes as dt
from fastops._kernels.copy.ramp import BLOCK
from fastops._ops.define import Ref, planned
from fastops._ops.shape.creation import LAZY_ZEROS, SMALL_FILL
from fastops._plan.refs import DependsOnData

X = random("f4", 3, 5)
SAMPLES = {
    "assign_value": [(([1.5, -2.5],), {"dtype": np.int32}), ((X[0],), {})],
    "const_scalar": [((0.1, np.float64), {}), ((3,), {})],
    "fill_constant": [(((2, 3), 1.5), {}), (((4,), 300, np.uint8), {})],
}
WITH_OUT = {
    "arange": (1.0, 9.0, 0.5),
    "eye": (3, 5),
    "fill": (X, 2.5),
    "full": ((3, 5), 2.5),
    "full_like": (X, 2.5),
    "linspace": (1, 5, 17),
    "ones": (3, 5),
    "zeros": (3, 5),
}
# Ways to make a number the one element of a vector.
PUTS = {
    "full_like": lambda x, value: fo.full_like(x, value),
    "masked_fill": lambda x, value: fo.masked_fill(x, [True], value),
    "scatter": lambda x, value: fo.scatter(x, 0, [0], value),
    "constant_pad_nd": lambda x, value: fo.constant_pad_nd(x[:0], (0, 1), value),
}


@each_opinfo(family("creation"))
def test_agrees_with_torch(row, info):
    for _, values, keywords in samples(row, info):
        values = [value for value in values if value is not None]
        theirs = {key: to_torch(value) for key, value in keywords.items()}
        got, want = row.ours(*values, **keywords), to_numpy(row.torchs(*to_torch(values), **theirs))
        if row.name.startswith("empty"):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
        elif (
            row.name in ("linspace", "logspace") and want.dtype in dt.INEXACT
        ):  # torch rounds its step
            theirs["dtype"] = torch.complex128 if want.dtype.kind == "c" else torch.float64
            exact = to_numpy(row.torchs(*to_torch(values), **theirs))
            # The power magnifies the rounding of its exponent, on both sides.
            is_magnified = row.name == "logspace" and want.dtype == exact.dtype
            assert_close(got, exact.astype(want.dtype), ulp=16 if is_magnified else 1, floor=1)
        else:
            assert_close(got, want, ulp=1)


@each_opinfo(family("creation"), with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    check_errors(row, info)


def test_arange_rounds_once():
    want = np.array([i * 3 / 10 for i in range(67)], np.float16)
    assert_same_bits(fo.arange(0, 20, 0.3, dtype=np.float16), want)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f2", "f4", "f8"])
def test_arange_around_every_edge(dtype):
    start, step = (-3.3, 0.07) if dtype[0] == "f" else (-77, 3)
    for length in (0, 1, 7, 31, 32, 33, 65, BLOCK - 1, BLOCK, BLOCK + 1, 11 * BLOCK + 5):
        want = (start + step * np.arange(length)).astype(dtype)
        end = start + step * length - (0.03 if dtype[0] == "f" and length else 0)
        for threads in (1, 2, 7):
            fenced = np.ones(length + 2, dtype)
            with thread_count(threads):
                fo.arange(start, end, step, out=fenced[1:-1])
            assert_same_bits(fenced[1:-1], want)
            assert fenced[0] == fenced[-1] == 1


def test_integer_ranges_are_exact():
    for bounds in [(2**63 - 5, 2**63, 2), (2**63 - 1, -(2**63), -(2**62)), (0, 2**60 + 1, 2**60)]:
        assert fo.arange(*bounds).tolist() == list(range(*bounds))
    assert fo.arange(2**64 - 2, 2**64, dtype="u8").tolist() == [2**64 - 2, 2**64 - 1]
    ends = fo.linspace(1 - 2**63, 2**63 - 1, 3, dtype="i8")
    assert ends.tolist() == [1 - 2**63, 0, 2**63 - 1]


def test_linspace_is_symmetric_and_keeps_its_ends():
    for steps in (2, 3, 64, 2 * BLOCK + 2):
        x = fo.linspace(-0.7, 0.7, steps, dtype="f8")
        assert (x[0], x[-1]) == (-0.7, 0.7)
        np.testing.assert_array_equal(x, -x[::-1])
        assert_close(x, np.linspace(-0.7, 0.7, steps), floor=1)
    assert fo.linspace(-1.5e308, 1.5e308, 3, dtype="f8").tolist() == [-1.5e308, 0, 1.5e308]
    assert fo.linspace(0, np.inf, 5)[[0, -1]].tolist() == [0, np.inf]


@pytest.mark.parametrize("dtype", TORCH_DTYPES, ids=str)
def test_takes_the_values_that_torch_takes(dtype):
    values = [True, -0.0, -1, -1.5, 2.75, 127, 128, 255.5, -255, -256, 7e4, 2**31, 1e39, 2**63]
    for value in [*values, np.nan, -np.inf, 1 + 0j, 2j]:
        try:
            want = to_numpy(torch.full((3,), value, dtype=torch_dtype(dtype)))
        except RuntimeError:
            with pytest.raises(ValueError, match=r"^full: .* does not fit"):
                fo.full((3,), value, dtype=dtype)
        else:
            assert_same_bits(fo.full((3,), value, dtype=dtype), want)


@pytest.mark.parametrize("put", PUTS.values(), ids=PUTS)
def test_a_value_is_rounded_once_and_quietly(put):
    for dtype, value, want in [
        (BFLOAT16, 1 + 2**-8 + 2**-40, 1 + 2**-7),
        ("f4", 2**60 + 2**36 + 1, 2**60 + 2**37),
        ("f2", 1e-30, 0),
        ("u1", -1, 255),
    ]:
        with np.errstate(all="raise"):
            assert put(np.ones(1, dtype), value).item() == want
    with pytest.raises(ValueError, match="value of 20001 bits does not fit"):
        put(np.ones(1), 2**20000)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_fills_around_the_thresholds(dtype):
    for length in (SMALL_FILL - 1, SMALL_FILL, 9 * SMALL_FILL + 1):
        for value in (3, 0):
            assert fo.full((length,), value, dtype=dtype).tobytes() == (
                np.full(length, value, dtype).tobytes()
            )
    assert_close(fo.eye(200, 190, dtype=dtype), np.eye(200, 190, dtype=dtype))


def test_only_positive_zeros_are_left_to_the_system():
    assert np.signbit(fo.full((LAZY_ZEROS // 4,), -0.0)).all()
    assert not fo.zeros(LAZY_ZEROS // 4).any()


@pytest.mark.parametrize("name", WITH_OUT)
def test_writes_to_any_out_and_describes_itself(name):
    op, arguments = ROWS[name].ours, WITH_OUT[name]
    want = op(*arguments)
    for layout in [*LAYOUTS.values(), lambda x: x.astype("f8"), fo.asarray]:
        out = layout(np.full_like(want, 9))
        assert op(*arguments, out=out) is out
        np.testing.assert_array_equal(out, want)
    with pytest.raises(ValueError, match=f"^{name}: .*shape"):
        op(*arguments, out=np.zeros(2, "f4"))
    assert fo.infer(op, *arguments) == fo.Spec(want.shape, want.dtype)


@pytest.mark.parametrize("name", WITH_OUT)
def test_writes_an_array_of_another_ops_plan(name):
    op, arguments = ROWS[name].ours, WITH_OUT[name]

    @planned("overwritten")
    def overwritten(x: Ref) -> Ref:
        return op(*arguments, out=fo.ones_like(x))

    want = op(*arguments)
    assert_same_bits(overwritten(want), want)


def test_the_length_of_a_range_depends_on_data():
    with pytest.raises(DependsOnData):
        fo.infer(fo.arange, fo.Spec((), dt.INT64))


def test_memory_order():
    x = random("f4", 2, 3, 4, 5)
    for model in (x, x.T, x.transpose(0, 2, 3, 1)[:, ::2], fo.expand(x[:, :1], 2, 3, 4, 5)):
        for format in ("preserve_format", "contiguous_format", "channels_last"):
            want = torch.ones_like(torch.from_numpy(model), memory_format=getattr(torch, format))
            assert fo.ones_like(model, memory_format=format).strides == want.numpy().strides
    assert fo.empty(2, 3, 4, 5, memory_format="channels_last").strides == (240, 4, 60, 12)
    assert type(fo.zeros_like(fo.asarray(x))) is fo.Array


def test_fill_in_place_from_its_own_element():
    x = X.copy()
    assert fo.fill_(x, x[1, 2, ...]) is x
    assert_close(x, np.full_like(X, X[1, 2]))


def test_follows_the_default_dtype():
    fo.set_default_dtype(np.float64)
    try:
        made = [fo.zeros(1), fo.eye(1), fo.full((), 1.0), fo.arange(1.0), fo.linspace(0, 1, 1)]
        assert {x.dtype for x in made} == {dt.FLOAT64}
        assert fo.full((), 1j).dtype == dt.COMPLEX128
    finally:
        fo.set_default_dtype(np.float32)


def test_constants():
    wanted = {
        "assign_value": [np.array([1, -2], "i4"), X[0]],
        "const_scalar": [np.array([0.1]), np.array([3])],
        "fill_constant": [np.full((2, 3), 1.5, "f4"), np.full(4, 44, "u1")],
    }
    for name, calls in SAMPLES.items():
        assert_close([ROWS[name].ours(*args, **kwargs) for args, kwargs in calls], wanted[name])
    assert_close(fo.assign_value(np.int8(3)), np.array([3], "i1"))


@pytest.mark.parametrize(
    ("error", "name", "arguments", "keywords"),
    [
        (ValueError, "zeros", (2, -1), {}),
        (ValueError, "zeros", (2**40, 2**40), {}),
        (ValueError, "zeros", (1,) * 65, {}),
        (MemoryError, "zeros", (2**58,), {}),
        (MemoryError, "ones", (2**58,), {}),
        (MemoryError, "arange", (2**58,), {}),
        (TypeError, "zeros", (2.0,), {}),
        (TypeError, "zeros", (2,), {"size": (2,)}),
        (TypeError, "ones", (2,), {"dtype": object}),
        (ValueError, "ones", (2,), {"device": "cuda"}),
        (ValueError, "ones", (2,), {"requires_grad": True}),
        (ValueError, "zeros_like", (X,), {"memory_format": "channels_last"}),
        (ValueError, "full", ((2,), [1, 2]), {}),
        (ValueError, "full", ((2,), 10**400), {"dtype": "f8"}),
        (TypeError, "full", ((2,), "1"), {}),
        (ValueError, "arange", (0, 1, 1e-320), {}),
        (ValueError, "arange", (2**63, 2**63 + 2), {}),
        (ValueError, "arange", (0, 5, 0.5), {"dtype": "i8"}),
        (TypeError, "arange", (3,), {"dtype": bool}),
        (TypeError, "arange", (), {}),
        (ValueError, "fill_constant", ((), 1), {}),
        (ValueError, "const_scalar", ([1, 2],), {}),
    ],
)
def test_errors_name_the_op(error, name, arguments, keywords):
    with pytest.raises(error, match=f"^{name}: "):
        ROWS[name].ours(*arguments, **keywords)
