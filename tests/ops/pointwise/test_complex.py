"""Complex functions: accuracy against mpmath, cuts and special values against NumPy."""

import itertools

import accuracy
import numpy as np
import pytest
from accuracy.reference import mp
from accuracy.samplers import (
    between,
    binades,
    bit_patterns,
    extremes,
    jitter,
    near,
    pairs,
    right_angles,
)

import fastops as fo

MAX_ULP = 6  # of the result's modulus
ORACLE_BITS = 700

for_each_dtype = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def tame(z):
    return mp.mpc(accuracy.reference.bounded(z.real), z.imag)


def rotated(function):
    return lambda z: -1j * function(1j * z)


def sinh(z):
    return mp.sinh(tame(z))


def cosh(z):
    return mp.cosh(tame(z))


def tanh(z):
    return sinh(z) / cosh(z)


def sigmoid(z):
    return 1 / (1 + mp.exp(-tame(z)))


def odd(function):
    """mpmath's inverse functions cancel near zero, where they are z to far beyond float64."""
    return lambda z: z if abs(z) < 1e-30 else function(z)


EXACT = {
    "exp": lambda z: mp.exp(tame(z)),
    "exp2": lambda z: mp.exp(tame(z) * mp.ln2),
    "expm1": lambda z: mp.expm1(tame(z)),
    "sigmoid": sigmoid,
    "silu": lambda z: z * sigmoid(z),
    "log": mp.log,
    "log2": lambda z: mp.log(z) / mp.ln2,
    "log10": mp.log10,
    "log1p": odd(lambda z: mp.log(1 + z)),
    "sqrt": mp.sqrt,
    "rsqrt": lambda z: 1 / mp.sqrt(z),
    "sin": rotated(sinh),
    "cos": lambda z: cosh(1j * z),
    "tan": rotated(tanh),
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "asin": odd(mp.asin),
    "acos": mp.acos,
    "atan": odd(mp.atan),
    "asinh": odd(mp.asinh),
    "acosh": lambda z: 1j * mp.sign(z.imag) * mp.acos(z),  # mp.acosh loses a sign near zero
    "atanh": odd(mp.atanh),
}

IN_C = ["exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
IN_C += ["asin", "acos", "atan", "asinh", "acosh", "atanh"]


def unit_circle(centre):
    def sample(rng, dtype, count):
        angle = binades(-20, 2)(rng, float, count)
        return jitter(rng, dtype, centre + np.cos(angle)), np.sin(angle).astype(dtype)

    return sample


def small(rng, dtype, count):
    return binades(np.finfo(dtype).minexp, 0)(rng, dtype, count)


SAMPLERS = (
    *accuracy.samplers.COMMON_PAIRS,
    unit_circle(0),
    unit_circle(-1),
    pairs(near(1), small),
    pairs(near(1), binades(-30, 0)),
    pairs(binades(-30, 0), right_angles),
    pairs(accuracy.samplers.NATURAL_ENDS, between(-4, 4)),
    pairs(accuracy.samplers.NATURAL_ENDS, bit_patterns),
    pairs(between(-1500, 1500), extremes),
)


def join(real, imag, dtype):
    return np.stack([real, imag], axis=-1).astype(np.finfo(dtype).dtype).view(dtype)[:, 0]


def samples(dtype, count, samplers=SAMPLERS, seed=0):
    """Finite points off the axes, `count` from each sampler and as many with parts swapped."""
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        x, y = np.concatenate([each(rng, np.finfo(dtype).dtype, count) for each in samplers], 1)
    z = np.concatenate([join(x, y, dtype), join(y, x, dtype)])
    return z[np.isfinite(z) & (z.real != 0) & (z.imag != 0)]


def normwise_error(result, exact, info):
    """In ULP of the modulus. A part that overflows must be the right infinity."""
    unit, distances = accuracy.ulp(abs(exact), info), []
    for part, exact_part in ((result.real, exact.real), (result.imag, exact.imag)):
        if abs(exact_part) > info.max or not np.isfinite(part):
            distances.append(accuracy.ulp_error(part, exact_part, info))
        else:
            distances.append(float(abs(part - exact_part) / unit))
    return np.hypot(*distances)


def errors(name, exact, *arguments):
    results, info = getattr(fo, name)(*arguments), np.finfo(arguments[0].dtype)
    assert results.dtype == arguments[0].dtype
    rows = zip(results.tolist(), *(z.tolist() for z in arguments), strict=True)
    with mp.workprec(ORACLE_BITS), np.errstate(all="ignore"):
        return np.array([normwise_error(w, exact(*map(mp.mpc, z)), info) for w, *z in rows])


def grid(sizes, dtype):
    values = [*sizes, *(-size for size in sizes)]
    return join(*np.array(list(itertools.product(values, values))).T, dtype)


def assert_parts_close(result, expected, where):
    """Each part has the same class and sign, and nearly the same value."""
    info = np.finfo(result.dtype)
    for ours, theirs in ((result.real, expected.real), (result.imag, expected.imag)):
        close = np.isclose(ours, theirs, 10 * info.eps, 4 * info.smallest_subnormal, equal_nan=True)
        close &= (np.signbit(ours) == np.signbit(theirs)) | np.isnan(theirs)
        assert close.all(), list(zip(where[~close], result[~close], expected[~close], strict=True))


@for_each_dtype
@pytest.mark.parametrize("name", EXACT)
def test_normwise_error(name, dtype):
    z = samples(dtype, 20)
    if name == "exp2":  # beyond this, neighbouring values of y are whole turns apart
        z = z[abs(z.imag) < 1 / np.finfo(dtype).eps]
    found = errors(name, EXACT[name], z)
    assert found.max() <= MAX_ULP, z[found.argmax()]


@for_each_dtype
@pytest.mark.parametrize("name", IN_C)
def test_axes_cuts_and_infinite_limits(name, dtype):
    info = np.finfo(dtype)
    z = grid([0.0, info.tiny, 1e-10, 0.5, 1, 2, 30, 1e10, info.max / 2, np.inf], dtype)
    with np.errstate(all="ignore"):
        result, expected = getattr(fo, name)(z), getattr(np, name)(z)
    defined = ~np.isnan(expected) & (np.isfinite(z.real) | np.isfinite(z.imag))
    assert_parts_close(result[defined], expected[defined], z[defined])


@for_each_dtype
@pytest.mark.parametrize("name", IN_C)
def test_nan_and_infinity(name, dtype):
    """Annex G leaves most signs open here."""
    z = grid([0.0, 0.5, 1, 2, 1e30, np.inf, np.nan], dtype)
    with np.errstate(all="ignore"):
        result, expected = getattr(fo, name)(z), getattr(np, name)(z)
    if name == "acosh":  # C libraries differ on acosh(0 + i NaN)
        z, result, expected = (each[z.real != 0] for each in (z, result, expected))
    unsigned = (abs(w.view(w.real.dtype)).view(dtype) for w in (result, expected))
    assert_parts_close(*unsigned, z)


@for_each_dtype
@pytest.mark.parametrize("name", EXACT)
def test_value_does_not_depend_on_neighbours(name, dtype):
    ordinary = samples(dtype, 50, [pairs(between(-3, 3))])
    mixed = np.stack([ordinary, samples(dtype, 20)[::-5][: len(ordinary)]], axis=1)
    function = getattr(fo, name)
    assert function(mixed)[:, 0].tobytes() == function(ordinary).tobytes()


@for_each_dtype
@pytest.mark.parametrize(
    ("name", "z", "expected"),
    [
        ("log", 1 + 2.0**-30 * 1j, 2.0**-61 + 2.0**-30 * 1j),
        ("log1p", 2.0**-60 + 2.0**-30 * 1j, 3 * 2.0**-61 + 2.0**-30 * 1j),
        ("log1p", complex(-1, 0), complex(-np.inf, 0)),
        ("log1p", complex(-2, -0.0), complex(0, -np.pi)),
        ("log2", complex(8, -0.0), complex(3, -0.0)),
        ("log10", complex(np.nan, np.inf), complex(np.inf, np.nan)),
        ("expm1", 2.0**-30 * 1j, -(2.0**-61) + 2.0**-30 * 1j),
        ("expm1", complex(-np.inf, 1), complex(-1, 0)),
        ("expm1", complex(np.inf, 0), complex(np.inf, 0)),
        ("exp2", complex(3, -0.0), complex(8, -0.0)),
        ("rsqrt", complex(-4, 0), complex(0, -0.5)),
        ("rsqrt", complex(-4, -0.0), complex(0, 0.5)),
        ("rsqrt", complex(0, 0), complex(np.inf, np.nan)),
        ("rsqrt", complex(np.inf, 1), complex(0, -0.0)),
        ("sigmoid", complex(np.inf, 1), complex(1, 0)),
        ("sigmoid", complex(-np.inf, 1), complex(0, 0)),
        ("sigmoid", complex(0, 0), complex(0.5, 0)),
    ],
)
def test_known_values(name, z, expected, dtype):
    z = np.array([z], dtype)
    assert_parts_close(getattr(fo, name)(z), np.array([expected], dtype), z)


@for_each_dtype
def test_pow(dtype):
    z = samples(dtype, 100, [pairs(between(-3, 3)), pairs(binades(-12, 12)), unit_circle(0)])
    w = np.resize(samples(dtype, 200, [pairs(between(-3, 3))], seed=1), len(z))
    w[::3] = np.rint(2 * w[::3].real)
    # complex128 has no wider type in which to form w log z.
    magnified = 1 + abs(w * np.log(z)) if dtype == np.complex128 else 1
    assert (errors("pow", mp.power, z, w) / magnified).max() <= MAX_ULP


@for_each_dtype
def test_exact_powers(dtype):
    cases = [(1j, 2, -1), (1 + 1j, 8, 16), (2j, -2, -0.25), (0, 0, 1), (np.nan, 0, 1), (0, 2.5, 0)]
    z, w, expected = np.array(cases, dtype).T
    assert np.array_equal(fo.pow(z, w), expected)


@for_each_dtype
def test_logaddexp(dtype):
    import torch

    ordinary = samples(dtype, 200, [pairs(between(-3, 3)), pairs(between(-200, 200), near(1))])
    edges = join([-np.inf, np.inf, np.nan, 1, -np.inf], [0, 0, 0, 1, 2], dtype)
    a, b = np.array([*itertools.pairwise(ordinary), *itertools.product(edges, edges)]).T
    wide = (torch.from_numpy(z.astype(np.complex128)) for z in (a, b))
    result, expected = fo.logaddexp(a, b), torch.logaddexp(*wide).numpy()
    tolerance = 200 * np.finfo(dtype).eps  # the imaginary parts' difference is rounded
    defined = ~np.isnan(expected)
    np.testing.assert_allclose(result[defined], expected[defined], tolerance, tolerance)
    assert np.isnan(result[np.isnan(a) | np.isnan(b)]).all()
