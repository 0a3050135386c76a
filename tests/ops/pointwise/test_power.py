"""Powers, roots and logarithms: exact cases, special values and integer conventions."""

import ml_dtypes
import numpy as np
import pytest
import torch
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal

import fastops as fo

SHORTCUTS = [0, 1, 2, 3, 4, 0.5, -0.5, -1, -2]
for_each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def landmarks(dtype):
    info = np.finfo(dtype)
    largest_odd = 2 ** (info.nmant + 1) - 1
    sizes = [0, 0.5, 1, 2, 2.5, 3, 33, largest_odd, largest_odd / 2, 1e30, np.inf, np.nan]
    sizes += [info.smallest_subnormal, info.tiny, 1 - info.epsneg, 1 + info.eps, info.max]
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def assert_as_in_c(result, x, y):
    with np.errstate(all="ignore"):
        wide = np.power(x.astype(np.longdouble), np.asarray(y, np.longdouble))
        expected = wide.astype(x.dtype)
    info = np.finfo(x.dtype)
    assert_allclose(result, expected, rtol=3 * info.eps, atol=info.smallest_subnormal)
    numbers = ~np.isnan(expected)
    assert_array_equal(np.signbit(result[numbers]), np.signbit(expected[numbers]))


@for_each_float
def test_special_values_follow_c(dtype):
    values = landmarks(dtype)
    assert_as_in_c(fo.pow(values[:, None], values), values[:, None], values)


@for_each_float
@pytest.mark.parametrize("exponent", [*SHORTCUTS, 2.0, 2.4, -3, 41])
def test_python_exponents_follow_c(dtype, exponent):
    x = np.append(landmarks(dtype), 4 * np.sqrt(np.finfo(dtype).max))
    if abs(exponent) == 0.5:
        x = x[~np.signbit(x)]
    assert_as_in_c(fo.pow(x, exponent), x, dtype(exponent))


def test_python_halves_are_roots_as_in_torch():
    x = np.array([-0.0, -np.inf])
    assert_array_equal(fo.pow(x, 0.5), [0, np.nan])
    assert_array_equal(fo.pow(x, -0.5), [-np.inf, np.nan])


@for_each_float
def test_error_holds_where_the_reduction_changes_sides(dtype):
    """The logarithm is weakest around 3/4 and 3/2, at the last exponent of each of its forms."""
    rng = np.random.default_rng(0)
    x = (rng.uniform(0.72, 0.78, 600) * rng.choice([1, 2], 600)).astype(dtype)
    largest = 0.99 * np.finfo(dtype).maxexp / abs(np.log2(x))
    for y in np.full_like(x, 31.9), -largest.astype(dtype):
        result = fo.pow(x, y)
        with mp.workprec(100):
            rows = np.column_stack([x, y, result, np.spacing(result)]).tolist()
            worst = max(abs(mp.mpf(a) ** b - got) / ulp for a, b, got, ulp in rows)
        assert worst <= 3.5


@for_each_float
def test_representable_results_are_exact(dtype):
    info = np.finfo(dtype)
    limit = 2 ** (info.nmant + 1)
    cases = [(a, b, a**b) for a in range(-200, 200) for b in range(54) if abs(a**b) < limit]
    x, y, expected = np.array(cases, dtype).T
    assert_array_equal(fo.pow(x, y), expected)

    n = np.arange(info.minexp - info.nmant, info.maxexp)
    twos, n = np.ldexp(dtype(1), n), n.astype(dtype)
    assert_array_equal(fo.pow(2, n), twos)
    assert_array_equal(fo.exp2(n), twos)
    assert_array_equal(fo.log2(twos), n)
    assert_array_equal(fo.logaddexp2(n, n), n + 1)

    n = np.arange(-37, 39)
    assert_array_equal(fo.log10(np.array([f"1e{each}" for each in n], dtype)), n)
    roots = np.arange(-255, 256, dtype=dtype)
    assert_array_equal(fo.cbrt(roots * roots * roots), roots)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.int64, np.uint64])
def test_integer_powers_wrap_and_truncate(dtype):
    info = np.iinfo(dtype)
    values = [n for n in (*range(-4, 9), 39, 64, info.min, info.max) if n >= info.min]

    def exact(a, b):
        if b < 0:
            return a ** (b % 2) if abs(a) == 1 else 0
        return (pow(a, b, 2**info.bits) - info.min) % 2**info.bits + info.min

    x = np.array(values, dtype)
    assert fo.pow(x[:, None], x).tolist() == [[exact(a, b) for b in values] for a in values]
    for b in 0, 3, 301:
        assert fo.pow(x, b).tolist() == [exact(a, b) for a in values]


@pytest.mark.parametrize("base", [np.array([2, 3]), np.array([True]), [2, 3], np.int8(2), 2])
@pytest.mark.parametrize("exponent", [-1, -7])
def test_integers_refuse_a_negative_python_exponent(base, exponent):
    with pytest.raises(ValueError, match=f"pow: .* {exponent}"):
        fo.pow(base, exponent)


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float16, np.complex64])
@pytest.mark.parametrize("scalar", [False, True, 2, 2.0, 3, 0.5, -0.5, -1.0, -2.0, 2 + 0j])
def test_scalars_promote_as_in_torch(dtype, scalar):
    if dtype is np.float16 and isinstance(scalar, complex):
        dtype = np.float32  # torch has no power of complex32
    x = np.array([1, 2, 3]).astype(dtype)
    result, expected = fo.pow(x, scalar), torch.pow(torch.from_numpy(x), scalar).numpy()
    assert result.dtype == expected.dtype
    assert_allclose(result, expected, rtol=1e-3 if dtype is np.float16 else 1e-6)


def test_bool_exponents_in_an_array_need_a_wider_base():
    flags = np.array([True, False])
    assert fo.pow(5, flags).tolist() == [5, 1]
    for base in flags, True:
        with pytest.raises(TypeError, match="pow: not defined for bool"):
            fo.pow(base, flags)


def test_keywords_and_the_twin():
    x = np.array([2, 3], ml_dtypes.bfloat16)
    assert fo.pow(exponent=-1, input=x[:1]).tolist() == [0.5]
    assert fo.pow_(x, exponent=2) is x
    assert x.tolist() == [4, 9]


@pytest.mark.parametrize("name", ["logaddexp", "logaddexp2"])
def test_log_sums_hold_their_bound_where_the_terms_start_to_cancel(name):
    rng = np.random.default_rng(0)
    larger = -(2 ** rng.uniform(-12, 0, 500_000)).astype(np.float32)
    smaller = larger - rng.uniform(0, 9, larger.size).astype(np.float32)
    expected = getattr(np, name)(larger, smaller, dtype=np.float64)
    ulp = np.spacing(np.maximum(abs(expected), -larger).astype(np.float32))
    assert np.max(abs(getattr(fo, name)(larger, smaller) - expected) / ulp) <= 3.5
