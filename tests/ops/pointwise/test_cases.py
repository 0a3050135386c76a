"""Single calls with known answers: inputs on which vectorised libraries are known to go wrong."""

import numpy as np
import pytest
from numpy import inf, nan
from support import widened

import fastops as fo


def repeated(dtype):
    """Arrays long enough to fill whole vectors and leave a tail."""
    return lambda *values: np.resize(np.array(values, dtype), 67)


b, u8, i8, i32, i64, u64 = map(repeated, ["?", "u1", "i1", "i4", "i8", "u8"])
f16, f32, f64, c64 = map(repeated, ["f2", "f4", "f8", "c8"])
LOWEST = -(2**63)

# name: (call, answer, relative tolerance)
ANSWERS = {
    "sinh near the maximum": (lambda: fo.sinh(f32(88.75, -89.25, 89.375)), f32(1.7482569896301988e38, -2.882388485453482e38, 3.2661740534292456e38), 2e-6),
    "acosh of huge values": (lambda: fo.acosh(f64(3e170, 7e290, 1.25)), f64(393.23122527821585, 670.3887342978885, 0.6931471805599453), 1e-14),
    "fmod with a huge quotient": (lambda: fo.fmod(f32(3e35, -5e33, 9.5), f32(7e-9, 3e-11, 4)), f32(1.0326695054629909e-09, -1.9852824245658596e-11, 1.5), 0),
    "remainder by infinity": (lambda: fo.remainder(f32(2.25, -8, -3), f32(inf, -inf, inf)), f32(2.25, -8, inf), 0),
    "floor_divide in float16": (lambda: fo.floor_divide(f16(2506, 3302, 4090, 2830, 3598), f16(3, 5, 7, 3, 5)), f16(835, 660, 584, 943, 719), 0),
    "complex add of an infinity": (lambda: fo.add(np.array([3 + 1j]), np.inf).imag, np.array([1.0]), 0),
    "floor_divide by a scalar": (lambda: fo.floor_divide(f32(*range(67)) * 47, 47.0), f32(*range(67)), 0),
    "remainder of the minimum": (lambda: fo.remainder(i32(-(2**31), 17, -17), i32(-1, -5, 5)), i32(0, -3, 3), 0),
    "floor_divide of the minimum": (lambda: fo.floor_divide(i64(LOWEST, 17, -17), i64(-1, -5, 5)), i64(LOWEST, -4, -4), 0),
    "truncated div of the minimum": (lambda: fo.div(i64(LOWEST, 17, -17), i64(-1, -5, 5), rounding_mode="trunc"), i64(LOWEST, -3, -3), 0),
    "remainder's sign": (lambda: fo.remainder(i64(-23, 23, -(2**62) - 1, -21), i64(7, -7, 1000003, -7)), i64(5, -5, 162328, 0), 0),
    "shifts out of range": (lambda: fo.bitwise_left_shift(i32(5, -3, 7, 1, 9), i32(32, 35, 64, 31, -2)), i32(0, 0, 0, -(2**31), 0), 0),
    "negative integer powers": (lambda: fo.pow(i64(4, 1, -1, -1, 3), i64(-2, -9, -3, -4, 39)), i64(0, 1, -1, 1, 3**39), 0),
    "uint8 below 300": (lambda: fo.lt(u8(10, 44, 200), 300), b(True), 0),
    "uint8 below a 0-d 300": (lambda: fo.lt(u8(10, 44, 200), np.int64(300)), b(True), 0),
    "uint64 above -1": (lambda: fo.gt(u64(0, 2**64 - 1), -1), b(True), 0),
    "int64 below 2**63": (lambda: fo.lt(i64(2**63 - 1, -1), 2**63), b(True), 0),
    "int64 equal to a huge int": (lambda: fo.eq(i64(LOWEST, 0), LOWEST - 1), b(False), 0),
    "uint8 floor_divide by 300": (lambda: fo.floor_divide(u8(10, 200), 300), u8(0), 0),
    "uint8 remainder by 256": (lambda: fo.remainder(u8(10, 200), 256), u8(10, 200), 0),
    "uint8 plus 300 wraps": (lambda: fo.add(u8(1, 250), 300), u8(45, 38), 0),
    "bounds that never bind": (lambda: fo.clamp(u8(0, 255), -1, 300), u8(0, 255), 0),
    "uint64 within 0-d signed bounds": (lambda: fo.clamp(u64(0, 50), np.int64(1), np.int64(10)), u64(1, 10), 0),
    "a float times a huge int": (lambda: fo.mul(f64(1, 2), 10**30), f64(1e30, 2e30), 0),
    "half equal to a scalar": (lambda: fo.eq(f16(0.1, 0.2), 0.1), b(True, False), 0),
    "half times a large scalar": (lambda: fo.mul(f16(2**-10), 2.0**20), f16(1024), 0),
    "bools with a false alpha": (lambda: fo.add(b(False, True), b(True), alpha=False), b(False, True), 0),
    "gelu of infinities": (lambda: fo.gelu(f32(inf, -inf, 1.5)), f32(inf, 0, 1.399789198096713), 1e-6),
    "silu's deep tail": (lambda: fo.silu(f32(-89.5, -91, -20)), f32(-1.2091130400474887e-37, -2.743111994409491e-38, -4.122307236380407e-08), 1e-4),
    "hardshrink of NaN": (lambda: fo.hardshrink(f32(nan, 0.25, -3)), f32(nan, 0, -3), 0),
    "round of huge values": (lambda: fo.round(f32(3e37, -2e36, 1.23456), decimals=3), f32(3e37, -2e36, 1.235), 2e-7),
    "round's ties": (lambda: fo.round(f32(4.5, -6.5, 7.5, 0.4999999701976776, 8388611)), f32(4, -6, 8, 0, 8388611), 0),
    "round to very many decimals": (lambda: fo.round(f32(0, 1.5, 1e-40), decimals=500), f32(0, 1.5, 1e-40), 0),
    "round to very few decimals": (lambda: fo.round(f32(3e38, inf, 1), decimals=-500), f32(0, inf, 0), 0),
    "complex div at the extremes": (lambda: fo.div(c64(6e30 + 2e30j, 1e-30 + 3e-30j, 1 + 2j), c64(1e30 - 1e30j, 2e-30 + 1e-30j, 3 - 1j)), c64(2 + 4j, 1 + 1j, 0.1 + 0.7j), 1e-6),
    "lerp between huge ends": (lambda: fo.lerp(f32(-3e38), f32(3e38), 0.75), f32(1.5e38), 1e-6),
    "ldexp with a float exponent": (lambda: fo.ldexp(f32(2.0**-100, 2.0**100), f32(200.5, -200)), f32(2**100.5, 2.0**-100), 1e-6),
    "isclose of large integers": (lambda: fo.isclose(i64(2**60), i64(2**60 + 1, 2**60), rtol=0), b(False, True), 0),
    "lcm with zeros": (lambda: fo.lcm(i32(0, 0, -4), i32(0, 5, 6)), i32(0, 0, 12), 0),
    "nan_to_num's defaults": (lambda: fo.nan_to_num(f16(nan, inf, -inf, 2)), f16(0, 65504, -65504, 2), 0),
    "add_relu's ceiling": (lambda: fo.add_relu(f32(inf, -3, 1), f32(1), alpha=2), f32(np.finfo("f4").max, 0, 3), 0),
    "cbrt": (lambda: fo.cbrt(i32(-27, 0, 8)), f32(-3, 0, 2), 2e-7),
    "scale truncates for integers": (lambda: fo.scale(i32(1, 5), 2.9, -1.5), i32(1, 9), 0),
    "scale rounds to float32": (lambda: fo.scale(f64(1), 0.1, 1, False), f64(2 * float(np.float32(0.1))), 0),
    "add_n rounds once": (lambda: fo.add_n([f16(2048)] + [f16(1)] * 40), f16(2088), 0),
    "add_n of one": (lambda: fo.add_n([i8(1, 2)]), i8(1, 2), 0),
    "autocast up": (lambda: fo.autocast_to_full_precision(f16(1.5), False, True), f32(1.5), 0),
    "autocast off": (lambda: fo.autocast_to_full_precision(f16(1.5), True, False), f16(1.5), 0),
    "autocast down": (lambda: fo.autocast_to_reduced_precision(f32(1.5), False, True, "f4", "f2"), f16(1.5), 0),
    "broadcast both ways": (lambda: fo.sub(np.arange(37.0)[None], np.arange(3.0)[:, None]), np.arange(37.0) - np.arange(3.0)[:, None], 0),
    "negative strides": (lambda: fo.mul(np.arange(222.0).reshape(3, 37, 2)[::-1, ::-1, 1], 0.5), np.arange(221, 0, -2).reshape(3, 37) / 2, 0),
    "seven dimensions": (lambda: fo.add(np.arange(192.0).reshape(*[2] * 6, 3), 1), np.arange(1.0, 193).reshape(*[2] * 6, 3), 0),
    "broadcast both ways in float32": (lambda: fo.sub(np.arange(37, dtype="f4")[None], np.arange(3, dtype="f4")[:, None]), np.arange(37, dtype="f4") - np.arange(3, dtype="f4")[:, None], 0),
    "seven dimensions in float32": (lambda: fo.add(np.arange(192, dtype="f4").reshape(*[2] * 6, 3), 1), np.arange(1, 193, dtype="f4").reshape(*[2] * 6, 3), 0),
    "amax with a NaN in each lane": (lambda: fo.amax(np.where(np.eye(67, dtype=bool), f32(nan), f32(*range(67))), 1), f32(nan), 0),
    "quantile next to infinity": (lambda: fo.quantile(np.array([8, inf, 1, 3, inf]), np.array([0.25, 0.5, 0.625])), np.array([3, 8, inf]), 0),
    "bools that are not 0 or 1": (lambda: fo.logical_and(u8(2, 0, 128, 1, 6).view(bool), u8(4, 8, 1, 0, 255).view(bool)).view("u1"), u8(1, 0, 1, 0, 1), 0),
}  # fmt: skip

# name: (call, exception, words of its message)
ERRORS = {
    "remainder by zero": (lambda: fo.remainder(i32(9, 4, -6), i32(2, 0, 5)), ZeroDivisionError, "remainder"),
    "division by a scalar zero": (lambda: fo.floor_divide(i32(1), 0), ZeroDivisionError, "floor_divide"),
    "out without strides": (lambda: fo.neg(f64(1), out=np.lib.stride_tricks.as_strided(np.zeros(1), (67,), (0,))), ValueError, "neg.*overlaps"),
    "out in windows": (lambda: fo.neg(np.ones((3, 4)), out=np.lib.stride_tricks.as_strided(np.zeros(9), (3, 4), (16, 8))), ValueError, "overlaps"),
    "read-only out": (lambda: fo.neg(f64(1), out=np.frombuffer(bytes(67 * 8))), ValueError, "read-only"),
    "out of a lower category": (lambda: fo.div(i32(1), 2, out=i32(0)), TypeError, "div.*float32.*int32"),
    "out that is a list": (lambda: fo.neg(f64(1), out=[0.0]), TypeError, "neg.*list"),
    "in place on a number": (lambda: fo.add_(1, 2), TypeError, "add.*int"),
    "shapes": (lambda: fo.add(np.ones((2, 3)), np.ones(2)), ValueError, r"add.*\(2, 3\) and \(2,\)"),
    "uint64 with a signed type": (lambda: fo.add(u64(1), i8(1)), TypeError, "add.*uint64 and int8"),
    "masks": (lambda: fo.exp(np.ma.array([1.0], mask=[True])), TypeError, "exp.*mask"),
    "objects": (lambda: fo.exp(np.array([None])), TypeError, "exp.*object"),
    "strings": (lambda: fo.exp(["a"]), TypeError, "exp.*string"),
    "datetimes": (lambda: fo.exp(np.zeros(1, "M8[s]")), TypeError, "exp.*datetime"),
    "None": (lambda: fo.add(f32(1), None), TypeError, "add.*None"),
    "ragged lists": (lambda: fo.exp([[1], [1, 2]]), ValueError, "exp"),
    "a float alpha for integers": (lambda: fo.add(i32(1), 1, alpha=0.5), TypeError, "add.*alpha"),
    "an array for a setting": (lambda: fo.add(f32(1), 1, alpha=f32(1)), TypeError, "add.*alpha"),
    "a scalar that would be the result": (lambda: fo.where(b(True), u8(1), 300), ValueError, "where.*300.*uint8"),
    "a bound that would be the result": (lambda: fo.clamp(u8(1), min=300), ValueError, "clamp.*300"),
    "a 0-d bound that would be the result": (lambda: (fo.clamp(i8(5), np.int64(2)), fo.clamp(i8(5), np.int64(200))), ValueError, "clamp.*200"),
    "a 0-d divisor that no dtype holds": (lambda: fo.floor_divide(i64(5), np.uint64(2**64 - 1)), ValueError, "floor_divide.*int64"),
    "more elements than an index counts": (lambda: (fo.allclose(f64(1), f64(1)), fo.allclose(np.broadcast_to(1.0, (2**32, 1)), np.broadcast_to(2.0, 2**32))), ValueError, "allclose.*too many"),
    "a negative bound for uint64": (lambda: fo.maximum(u64(5), np.int64(-1)), ValueError, "maximum.*-1.*uint64"),
    "an int past 64 bits": (lambda: fo.add(i64(1), 2**70), ValueError, "add.*71 bits"),
    "a rounding mode": (lambda: fo.div(f32(1), 2, rounding_mode="up"), ValueError, "div.*'up'"),
    "decimals": (lambda: fo.round(f32(1), decimals=1.5), TypeError, "round.*1.5"),
    "a dtype": (lambda: fo.cast(f32(1), "real"), TypeError, "cast.*'real'"),
    "add_n of shapes": (lambda: fo.add_n([np.ones(2), np.ones(1)]), ValueError, "add_n"),
    "add_n of dtypes": (lambda: fo.add_n([f32(1), f64(1)]), TypeError, "add_n"),
    "add_n of nothing": (lambda: fo.add_n([]), ValueError, "add_n"),
    "a result too large for memory": (lambda: fo.add(*np.broadcast_arrays(np.ones((1 << 24, 1), "u1"), np.ones(1 << 24, "u1"))), MemoryError, ""),
    "no threads": (lambda: fo.set_num_threads(0), ValueError, "set_num_threads.*0"),
}  # fmt: skip


@pytest.mark.parametrize("name", ANSWERS)
def test_answer(name):
    call, want, rtol = ANSWERS[name]
    got = call()
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if rtol:
        np.testing.assert_allclose(widened(got), widened(want), rtol=rtol)
    else:
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("name", ERRORS)
def test_error(name):
    call, exception, words = ERRORS[name]
    for _ in range(2):  # the second call finds a plan
        with pytest.raises(exception, match=words or None):
            call()


@pytest.mark.skipif(np.finfo(np.longdouble).eps == np.finfo(float).eps, reason="no long double")
def test_long_double_is_refused():
    with pytest.raises(TypeError, match=r"exp.*long double"):
        fo.exp(np.ones(2, np.longdouble))


def test_a_call_that_raises_writes_nothing():
    x, divisor = np.arange(300_000), np.arange(300_000)[::-1]
    with pytest.raises(ZeroDivisionError):
        fo.floor_divide_(x, divisor)
    assert (x == np.arange(300_000)).all()
