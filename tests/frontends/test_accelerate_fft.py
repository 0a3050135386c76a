"""Under `accelerate`, large transforms of `scipy.fft` run on our kernels."""

import numpy as np
import pytest
from support import assert_same_bits, random, run_python

import fastops as fo
from fastops._interop import scipy_fft

fft = pytest.importorskip("scipy.fft")
X = random("f8", 16, 32, 64)
NAMES = [kind + suffix for kind in ("fft", "ifft", "rfft", "irfft") for suffix in ("", "2", "n")]


@pytest.mark.parametrize("name", NAMES)
def test_gives_scipys_results(name):
    function = getattr(fft, name)
    settings = [(32, 1, "ortho")] if name.endswith("t") else [((16, 32), (2, 1), "forward")]
    settings += [((16, 16),)] if name.endswith("n") else []
    for x, arguments in [(X, ()), (np.asfortranarray(X), ()), *((X, each) for each in settings)]:
        want = function(x, *arguments)
        with fo.accelerate():
            got = function(x, *arguments)
        assert (got.dtype, got.strides) == (want.dtype, want.strides)
        assert 0 < abs(got - want).max() < 1e-14 * abs(want).max()


def test_the_rest_is_scipys():
    holed = X.copy()
    holed[3, 4, 5] = np.inf
    calls = [
        lambda: fft.fft(holed),
        lambda: fft.irfft2(holed),
        lambda: fft.fft(X[0]),
        lambda: fft.fft(X, workers=1),
        lambda: fft.fft(X.astype("i4")),
        lambda: fft.fftn(X, axes=()),
        lambda: fft.dct(X),
    ]
    want = [call() for call in calls]
    with fo.accelerate():
        for call, scipys in zip(calls, want, strict=True):
            np.testing.assert_array_equal(call(), scipys, strict=True)
        with pytest.raises(ValueError, match="unique"):
            fft.fftn(X, axes=(0, 0))
        with pytest.raises(TypeError, match="real sequence"):
            fft.rfft(X + 0j)


def test_restores_scipys_backend_and_leaves_a_users():
    class Theirs:
        __ua_domain__ = "numpy.scipy.fft"
        __ua_function__ = staticmethod(lambda method, args, kwargs: "theirs")

    before, want = scipy_fft._global_backend(), fft.fft(X)
    with fo.accelerate():
        assert_same_bits(fft.fft(X), fo.fft.fft(X))
    assert scipy_fft._global_backend() == before
    assert_same_bits(fft.fft(X), want)
    try:
        with fo.accelerate():
            fft.set_global_backend(Theirs)
        with fo.accelerate():
            assert fft.fft(X) == "theirs"
    finally:
        fft.set_global_backend("scipy", **before[1])


def test_serves_a_scipy_that_is_imported_later():
    script = """
        import sys
        finders, x = list(sys.meta_path), np.random.default_rng(0).random((512, 64))
        with fo.accelerate():
            print("scipy.fft" in sys.modules)
        print(sys.meta_path == finders)
        with fo.accelerate():
            import scipy.fft
            print(np.array_equal(scipy.fft.fft(x), fo.fft.fft(x)))
        print(np.array_equal(scipy.fft.fft(x), fo.fft.fft(x)))
    """
    assert run_python(script).split() == ["False", "True", "True", "False"]
