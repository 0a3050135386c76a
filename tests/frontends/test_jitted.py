"""Pointwise ops inside users' own Numba code."""

import re

import numba
import numpy as np
import pytest
from support import assert_same_bits, random, special_values

import fastops as fo
from fastops._core.registry import OPS
from fastops._samples import sample_arguments
from fastops._simd.lang import target

WITH_AN_ORDER = ("polygamma", "mvlgamma")
INEXACT = [
    name
    for name, entry in OPS.items()
    if entry.max_ulp and not entry.alias_of and name not in ("glu", *WITH_AN_ORDER)
]


def mapped(op, **options):
    @numba.njit(**options)
    def loop(x, out):
        for i in range(x.size):
            out[i] = op(x[i])
        return out

    return loop


@pytest.mark.parametrize("name", INEXACT)
def test_has_the_ops_bits(name):
    op = OPS[name].function
    x = np.concatenate([random("f4", 200), special_values("f4")])
    if len(sample_arguments(name, lambda _: x)) == 2:
        loop = numba.njit(lambda x: np.array([op(x[i], x[-1 - i]) for i in range(x.size)]))
        assert_same_bits(loop(x), op(x, x[::-1]))
    else:
        assert_same_bits(mapped(op)(x, np.empty_like(x)), op(x))


def test_orders_are_arguments():
    x = random("f4", 200)
    loop = numba.njit(lambda x, n: [(fo.polygamma(n, each), fo.mvlgamma(each, n)) for each in x])
    for n in (1, 3):
        got = np.array(loop(x, n), x.dtype).T
        assert_same_bits(got, np.stack([fo.polygamma(n, x), fo.mvlgamma(x, n)]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sigmoid", "gelu", "erf"])
def test_vectorises(name, dtype):
    loop, x = mapped(OPS[name].function), abs(random(dtype, 100))
    assert_same_bits(loop(x, np.empty_like(x)), OPS[name].function(x))
    vector_fma = re.search(r"llvm\.fma\.v\d+f", loop.inspect_llvm(loop.signatures[0]))
    assert vector_fma or not target.has_avx2()


def test_settings_keywords_and_dtypes():
    @numba.njit
    def several(x, n, z):
        return (
            fo.leaky_relu(-x, negative_slope=2.0),
            fo.add(input=x, other=n),
            fo.exp(n),
            fo.abs(z),
            fo.lt(n, x),
        )

    x = np.float32(0.5)
    assert several(x, 3, 3 + 4j) == (-1, 3.5, fo.exp(3), 5, False)
    assert [str(kind) for kind in several.nopython_signatures[0].return_type[:3]] == ["float32"] * 3


def test_fastmath_in_the_caller_does_not_reach_the_formula():
    x = random("f8", 100)
    assert_same_bits(mapped(fo.exp, fastmath=True)(x, np.empty_like(x)), fo.exp(x))


@pytest.mark.parametrize(("value", "words"), [(np.ones(3), "only numbers"), (1j, "not defined")])
def test_wrong_types_get_a_typing_error(value, words):
    with pytest.raises(numba.TypingError, match=words):
        numba.njit(lambda x: fo.gelu(x))(value)


@pytest.mark.parametrize("op", [fo.softplus, fo.logit_backward, fo.nan_to_num])
def test_a_setting_that_the_kernel_lacks_is_refused_not_misread(op):
    with pytest.raises(numba.TypingError):
        numba.njit(lambda x: op(x, x, x))(0.5)
