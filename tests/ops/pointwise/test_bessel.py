"""What the ULP bounds of the Bessel functions, sinc and logit leave unsaid."""

import accuracy
import numpy as np
import pytest
import torch
from accuracy.reference import mp
from accuracy.samplers import COMMON_PAIRS, between, binades, bit_patterns, extremes, near, pairs
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from test_complex import errors, join, samples

import fastops as fo

for_each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
for_each_complex = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def test_i0_is_finite_where_exp_is_not():
    x = np.resize([711.5, -712.25, 3.0], 67)
    expected = np.resize([1.4976931400353646e307, 3.1689460443771324e307, 4.8807925858650245], 67)
    assert_allclose(fo.special.i0(x), expected, rtol=2e-15)


@for_each_float
@pytest.mark.parametrize(("order", "name"), [(0, "i0"), (1, "special.i1")])
def test_overflows_with_the_exact_value(order, name, dtype):
    top = mp.log(float(np.finfo(dtype).max))
    edge = dtype(float(mp.findroot(lambda x: mp.log(mp.besseli(order, x)) - top, top)))
    x = edge + np.spacing(edge) * np.arange(-3, 4, dtype=dtype)
    assert np.isinf(accuracy.function(name)(x))[[0, -1]].tolist() == [False, True]
    assert accuracy.errors(name, np.concatenate([x, -x])[None]).max() <= 4


@for_each_float
def test_one_is_the_extreme_value(dtype):
    x = np.concatenate([[0], np.geomspace(1e-40, 0.1, 5000)]).astype(dtype)
    assert fo.i0(x).min() == fo.special.i0e(x).max() == fo.sinc(x).max() == 1


@for_each_float
def test_sinc_vanishes_at_integers(dtype):
    x = np.array([*range(1, 40), 2**23 - 1, 2**23 + 1, 2**52 + 1, 1e30], dtype)
    assert not fo.sinc(np.concatenate([x, -x])).any()


def exact_sinc(z):
    x, y = z.real, z.imag
    if abs(y) > 1000:  # far past overflow, so only the direction matters
        return mp.mpc(mp.sinpi(x), mp.sign(y) * mp.cospi(x)) / z * mp.exp(3000)
    angle = mp.pi * y
    return mp.mpc(mp.sinpi(x) * mp.cosh(angle), mp.cospi(x) * mp.sinh(angle)) / (mp.pi * z)


@for_each_complex
def test_complex_sinc(dtype):
    overflow = np.log(np.finfo(dtype).max) / np.pi
    samplers = (
        *COMMON_PAIRS,
        pairs(binades(-18, -4)),
        pairs(accuracy.bessel.losing_fractions, between(-2, 2)),
        pairs(near(1, 2, 7), binades(-60, 0)),
        pairs(between(-9, 9), between(overflow, overflow + 4)),
        pairs(bit_patterns, between(overflow, 2.1 * overflow)),
        pairs(extremes, between(0, 2.1 * overflow)),
    )
    z = samples(dtype, 60, samplers)
    found = errors("sinc", exact_sinc, z)
    assert found.max() <= 8, z[found.argmax()]


@for_each_complex
def test_complex_sinc_on_the_axes_and_at_infinity(dtype):
    x = [0, 3, inf, -inf, 0, 0, nan, 1, inf]
    y = [0, 0, 0, 2, 500, -inf, 0, nan, inf]
    result = fo.sinc(join(x, y, dtype))
    assert_array_equal(result.real, [1, 0, 0, 0, inf, inf, nan, nan, nan])
    assert_array_equal(result.imag, [0, 0, 0, 0, 0, 0, nan, nan, nan])


@for_each_float
@pytest.mark.parametrize("eps", [None, -1.0, 0, 1e-20, 1e-6, 0.1, 0.6, 2.0, nan])
def test_logit_clamps_as_torch_does(eps, dtype):
    x = np.array([-inf, -1, -0.0, 0, 1e-30, 0.05, 0.3, 0.5, 0.7, 0.95, 1, 2, inf, nan], dtype)
    expected = torch.logit(torch.from_numpy(x), eps).numpy()
    assert_allclose(fo.logit(x, eps), expected, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("eps", [1j, "small", np.ones(2)])
def test_logit_refuses_an_eps_that_is_no_real_number(eps):
    with pytest.raises(TypeError, match="logit"):
        fo.logit(np.ones(2), eps)
