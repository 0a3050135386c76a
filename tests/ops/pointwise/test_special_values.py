"""Zeros, subnormals, extremes, infinities and NaN, against exact arithmetic or torch."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from catalogue import ROWS
from support import (
    DTYPES,
    assert_close,
    assert_same_bits,
    grid,
    random,
    special_values,
    to_numpy,
    to_torch,
    widened,
)

import fastops as fo
from fastops._core import dtypes as dt
from fastops._core.promotion import FLOATS as ANY_FLOAT
from fastops._kernels.map.pointwise import Pointwise
from fastops._simd.lang import fused_multiply
from fastops._simd.lang.lanes import intrinsic

FLOATS = [dtype for dtype in DTYPES if dtype in dt.FLOATING]
INTEGERS = [dtype for dtype in DTYPES if dtype in dt.INTEGER]

# Ops whose float64 result in torch, rounded, is the exact answer.
EXACT = {
    1: "abs neg sign sgn signbit floor ceil trunc round frac reciprocal square angle isnan isinf "
    "isfinite isposinf isneginf logical_not",
    2: "add sub mul div copysign heaviside eq ne lt le gt ge logical_and logical_or logical_xor",
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("arity", "name"), [(n, name) for n in EXACT for name in EXACT[n].split()])
def test_exact_float_ops(arity, name, dtype):
    operands = grid(*[special_values(dtype)] * arity)
    got = ROWS[name].ours(*operands)
    with np.errstate(all="ignore"):
        want = to_numpy(ROWS[name].torchs(*to_torch(widened(operands)))).astype(got.dtype)
    assert_same_bits(got, want)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["maximum", "minimum", "fmax", "fmin", "nextafter", "isclose"])
def test_float_ops_in_their_own_precision(name, dtype):
    operands = grid(*[special_values(dtype)] * 2)
    reference = widened(operands) if name == "isclose" else operands
    assert_close(ROWS[name].ours(*operands), to_numpy(ROWS[name].torchs(*to_torch(reference))), 0)


def any_bits(dtype, count, seed):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * dtype.itemsize), dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_remainders_are_exact_for_any_quotient(dtype):
    edges = grid(*[special_values(dtype)] * 2)
    a, b = (
        np.concatenate([edge, any_bits(dtype, 20000, seed), random(dtype, 5000, seed=seed)])
        for seed, edge in enumerate(edges)
    )
    with np.errstate(all="ignore"):
        x, y = widened([a, b])
        assert_same_bits(fo.fmod(a, b), np.fmod(x, y).astype(dtype))
        assert_close(fo.remainder(a, b), np.remainder(x, y).astype(dtype), ulp=0)
        assert_close(fo.floor_divide(a, b), np.floor_divide(x, y).astype(dtype), ulp=1)
    a, b = a[-5000:], b[-5000:]
    exact = [Fraction(float(p)) // Fraction(float(q)) for p, q in zip(a, b, strict=True)]
    assert_close(fo.floor_divide(a, b), np.array(exact, float).astype(dtype), ulp=0)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def shifted(a, count, width, left):
    if not 0 <= count < width:
        return 0 if left or a >= 0 else -1
    return a << count if left else a >> count


INTEGER_OPS = {
    "floor_divide": (fo.floor_divide, lambda a, b, _: a // b),
    "div_trunc": (
        lambda a, b: fo.div(a, b, rounding_mode="trunc"),
        lambda a, b, _: truncated(a, b),
    ),
    "remainder": (fo.remainder, lambda a, b, _: a % b),
    "fmod": (fo.fmod, lambda a, b, _: a - truncated(a, b) * b),
    "gcd": (fo.gcd, lambda a, b, _: math.gcd(a, b)),
    "left_shift": (fo.bitwise_left_shift, lambda a, b, width: shifted(a, b, width, True)),
    "right_shift": (fo.bitwise_right_shift, lambda a, b, width: shifted(a, b, width, False)),
}


def wrapped(values, dtype):
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("name", INTEGER_OPS)
def test_integer_ops_against_python(name, dtype):
    op, exact = INTEGER_OPS[name]
    width = 8 * dtype.itemsize
    any_size = any_bits(dtype, 300, 0) >> (any_bits(dt.UINT8, 300, 1) % width).astype(dtype)
    values = np.concatenate([special_values(dtype), any_size])
    others = values[:60] if "shift" in name or name == "gcd" else values[values != 0][:60]
    a, b = grid(values, others)
    want = wrapped((exact(x, y, width) for x, y in zip(a.tolist(), b.tolist(), strict=True)), dtype)
    assert_same_bits(op(a, b), want)
    for column, scalar in enumerate(others.tolist()):
        assert_same_bits(op(values, scalar), want[column :: len(others)])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_bit_counts(dtype):
    width, values = 8 * dtype.itemsize, special_values(dtype)
    patterns = [value % 2**width for value in values.tolist()]
    assert_same_bits(fo.clz(values), np.array([width - p.bit_length() for p in patterns], dtype))
    assert_same_bits(fo.popc(values), np.array([p.bit_count() for p in patterns], dtype))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_ldexp_rounds_once_at_any_exponent(dtype):
    values = np.concatenate([special_values(dtype), random(dtype, 20)])
    x, n = grid(values, np.array([*range(-2200, 2200, 3), 2**31 - 1, -(2**31)], np.int32))
    with np.errstate(all="ignore"):
        assert_same_bits(fo.ldexp(x, n), np.ldexp(x, n))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_division_never_overflows_early(dtype):
    info = np.finfo(dtype)
    sizes = np.array([info.smallest_subnormal * 64, info.tiny, 1, info.max / 4], np.float64)
    a, b = (sizes * (3 + 1j)).astype(dtype), (sizes * (2 - 2j)).astype(dtype)
    assert_close(fo.div(a, b), np.full(4, 0.5 + 1j, dtype))
    assert_close(fo.sgn(b), np.full(4, (1 - 1j) / 2**0.5, dtype))


@pytest.mark.parametrize("target", DTYPES, ids=str)
def test_cast(target):
    for source in DTYPES:
        x = abs(random(source, 67)) if target.kind == "u" else random(source, 67)
        real = x.real if target not in dt.COMPLEX | dt.BOOLEAN else x
        assert_same_bits(fo.cast(x, target), widened(real).astype(target))


@pytest.mark.parametrize("dtype", [dt.FLOAT16, dt.bfloat16()], ids=str)
def test_double_rounds_to_half_once(dtype):
    ties = 1 + float(ml_dtypes.finfo(dtype).eps) * (np.arange(64) + 0.5)
    below = (1 + float(ml_dtypes.finfo(dtype).eps) * np.arange(65)).astype(dtype)
    assert_same_bits(fo.cast(ties + 1e-12, dtype), below[1:])
    assert_same_bits(fo.cast(ties - 1e-12, dtype), below[:-1])


def test_nan_and_infinity_cast_to_the_same_integer_everywhere():
    x = np.resize(np.array([np.nan, np.inf, -np.inf, 1e30], np.float32), 67)
    assert set(fo.cast(x, np.int64).tolist()) == {-(2**63)}
    assert set(fo.cast(x, np.uint8).tolist()) == {0}


@pytest.mark.parametrize("dtype", [dt.FLOAT32, dt.FLOAT64], ids=str)
def test_fma_in_software_differs_from_a_true_one_only_at_ties(dtype):
    ours = Pointwise("fma", fused_multiply.fma, ANY_FLOAT).run
    true = Pointwise("fma", lambda a, b, c: intrinsic("fma", a, b, c), ANY_FLOAT).run
    edges = grid(*[special_values(dtype)] * 3)
    wild = [any_bits(dtype, 20000, seed) for seed in range(3)]
    tame = [random(dtype, 20000, seed=seed) for seed in range(3)]
    for a, b, _ in (edges, wild, tame):
        with np.errstate(all="ignore"):
            cancelling = -(a * b)
        assert_same_bits(ours(a, b, cancelling), true(a, b, cancelling))
    for operands in (wild, tame):
        assert_same_bits(ours(*operands), true(*operands))
    got, want = ours(*edges), true(*edges)  # a product at a tie, with a tiny addend, is among these
    assert_close(got, want, ulp=1)
    assert_same_bits(got[want == 0], want[want == 0])
