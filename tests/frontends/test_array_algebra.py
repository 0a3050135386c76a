"""NumPy's products, `einsum`, `np.linalg` and `np.fft` on `Array`, against plain NumPy."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from numpy_calls import outcome_of

import fastops as fo
from fastops._interop.routes import products, table


@pytest.fixture
def taken(monkeypatch):
    """The names of the routes that gave a result."""
    names, attempt = [], table.attempt

    def counted(found, *arguments):
        if (result := attempt(found, *arguments)) is not None:
            names.append(found.name)
        return result

    monkeypatch.setattr(table, "attempt", counted)
    return names


def data(*shape, dtype="f8"):
    rng = np.random.default_rng(shape)
    real, imag = rng.uniform(-4, 4, (2, *shape))
    kind = np.dtype(dtype).kind
    return (real + 1j * imag if kind == "c" else abs(real) if kind == "u" else real).astype(dtype)


def regular(count, n, dtype="f8"):
    x = data(count, n, n, dtype=dtype)
    return (x + x.mT.conj() + 12 * n * np.eye(n, dtype=int)).astype(dtype)


def layouts(x):
    for order in itertools.permutations(range(x.ndim)):
        yield x.transpose(order).copy().transpose(np.argsort(order))
    yield np.flip(np.flip(x).copy())
    yield np.broadcast_to(x[:1], x.shape)


def compare(function, *arguments, **keywords):
    """Rounding is relative to the largest finite value, since sums cancel."""
    wrapped = [fo.asarray(x) if type(x) is np.ndarray else x for x in arguments]
    got, want = (outcome_of(function, *given, **keywords) for given in (wrapped, arguments))
    assert (got.exception, got.warnings) == (want.exception, want.warnings)
    if want.exception:
        return
    if isinstance(want.result, tuple):
        assert type(got.result) is type(want.result)
    results = (x if isinstance(x, tuple) else (x,) for x in (got.result, want.result))
    for ours, numpys in zip(*results, strict=True):
        assert type(ours) is (fo.Array if type(numpys) is np.ndarray else type(numpys))
        assert (ours.dtype, ours.shape) == (numpys.dtype, numpys.shape)
        long = np.greater(numpys.shape, 1)
        assert np.array_equal(np.compress(long, ours.strides), np.compress(long, numpys.strides))
        ours, numpys = np.asarray(ours), np.asarray(numpys)
        if numpys.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, numpys)
        else:
            parts = np.stack([numpys.real, numpys.imag])
            scale = float(abs(parts[np.isfinite(parts)]).max(initial=0))
            np.testing.assert_allclose(
                ours, numpys, 0, 32 * float(np.finfo(ours.dtype).eps) * scale
            )


def spoilt(x):
    """With each kind of awkward value."""
    top = np.finfo(x.dtype).max
    for values in ([nan], [inf], [inf, -inf], [top, top], [nan, top, top]):
        copy = x.copy()
        copy.flat[: len(values)] = values
        yield copy
    yield x * np.finfo(x.dtype).tiny


@pytest.mark.parametrize("function", [np.matmul, np.dot, np.inner, np.cross])
def test_dtypes_of_products(function, taken):
    shape = (3,) if function is np.cross else (3, 3)
    for first, second in ["dd", "fd", "lf", "bb", "Bb", "ee", "dD", "??", "gg"]:
        compare(function, data(1900, 3, 3, dtype=first), data(*shape, dtype=second))
    assert len(taken) >= 6


def test_products_keep_numpys_memory_order(taken):
    for a, b in itertools.product(layouts(data(32, 9, 8, 8)), [data(8, 8), data(9, 8, 8).mT]):
        compare(np.matmul, a, b)
    for a in layouts(data(120, 20, 8)):
        compare(np.dot, a, data(5, 8, 3))
    assert {"matmul", "dot"} <= {*taken}


def test_large_float_products(taken):
    a, b = data(800, 700), data(700, 10)
    for left, right in [(a, b), (a, b[:, 0]), (a[:, 0], a), (a.T, a), (a.ravel(), a.ravel())]:
        compare(np.matmul, left, right)
        compare(np.dot, left, right)
    assert bool(taken) == products.blas_is_openblas()


def test_tensordot_axes(taken):
    a, b = data(26, 26, 26, dtype="i8"), data(26, 26, 26, dtype="i8")
    pairs = [(0, 1), ([0, -1], (1, 0)), ([0, 0], [1, 2]), ([0], [1, 2]), (5, 0), ([1.0], [1])]
    for axes in [1, 2, 3, 4, -1, 1.0, ([], []), *pairs]:
        compare(np.tensordot, a, b[:2, :2, :2] if axes in (-1, ([], [])) else b, axes)
    compare(np.tensordot, a, b[:1], 1)
    assert taken


@pytest.mark.parametrize(
    "function", [np.matmul, np.dot, np.cross, lambda a, b: np.einsum("nij,jk->nik", a, b)]
)
def test_products_of_special_values(function, taken):
    b = data(3, 3)
    for a in spoilt(data(5000, 3, 3)):
        compare(function, a, b)
        with np.errstate(all="raise"):
            compare(function, a, b)
    compare(function, a, data(4, 4))
    taken.clear()
    compare(function, np.where(a > 0, nan, 1.0), b)
    assert taken


@pytest.mark.parametrize(
    "equation",
    ["abc,acd->abd", "abc,acd->dba", "abc,abc->ca", "...c,...c", "bac,cad", "aab,cab->c"],
)
def test_einsum_keeps_numpys_memory_order(equation, taken):
    x = data(52, 52, 52)
    for a, b in itertools.product(layouts(x), [x, x.T, x[:, :1]]):
        compare(np.einsum, equation, a, b)
    assert taken


def test_einsum_dtypes_and_errors(taken):
    for first, second in ["ff", "fl", "ii", "bB", "Dd", "ee", "??"]:
        for equation in ("ij,jk", "ij,kl->i", "ij,ji"):
            compare(np.einsum, equation, data(70, 70, dtype=first), data(70, 70, dtype=second))
    assert taken
    x = data(200, 200)
    for equation in ("ij,jk->il", "i,jk", "...j,jk->k", "ij,j1", "ij,jk->ii", "ij", "i j,jk- >ik"):
        compare(np.einsum, equation, x, x)
    for keywords in ({"optimize": True}, {"order": "F"}, {"dtype": "f4"}):
        compare(np.einsum, "ij,jk", x, x, **keywords)
    compare(np.einsum, "ij,jk", x, x[:9])
    compare(np.einsum, "ij,,jk", x, np.array(2.0), x)


def solve_for_ones(a):
    return np.linalg.solve(a, np.ones(a.shape[-1], "f4"))


LINALG = [solve_for_ones] + [
    getattr(np.linalg, name) for name in "inv det slogdet cholesky eigvalsh svdvals".split()
]
each_solver = pytest.mark.parametrize("function", LINALG, ids=lambda function: function.__name__)


@each_solver
def test_linalg_dtypes_and_layouts(function, taken):
    for dtype in "dfiFe":
        compare(function, regular(300, 3, dtype))
    for a in layouts(regular(300, 3)):
        compare(function, a)
    compare(function, regular(300, 3).reshape(20, 15, 3, 3).swapaxes(0, 1))
    compare(function, data(300, 4, 3))
    assert len(taken) >= 11


@each_solver
def test_linalg_of_singular_and_special_matrices(function):
    in_its_range = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    for matrix in (in_its_range, np.zeros((3, 3)), np.outer([0.1, 0.3, 0.7], [0.1, 0.3, 0.7])):
        a = regular(300, 3)
        a[7] = matrix
        compare(function, a)
    for a in spoilt(regular(300, 3)):
        compare(function, a)
    compare(function, regular(300, 3, "f4") * 1e20)


@pytest.mark.parametrize("function", [solve_for_ones, np.linalg.inv, np.linalg.cholesky])
def test_single_matrices(function, taken):
    for a in layouts(regular(1, 100)[0]):  # the last is singular
        compare(function, a)
    assert len(taken) == 3


def test_float32_is_solved_in_double_precision(taken):
    hilbert = np.tile(1 / (np.arange(5) + np.arange(5)[:, None] + 1), (400, 1, 1)).astype("f4")
    for function in LINALG:
        compare(function, hilbert)
    assert len(taken) == len(LINALG)


def test_singular_determinants_are_numpys_own():
    a = np.random.default_rng(0).integers(-1, 2, (999, 4, 4)) * 0.1
    assert np.array_equal(np.linalg.det(fo.asarray(a)) == 0, np.linalg.det(a) == 0)


def test_triangles_and_right_hand_sides(taken):
    a = regular(300, 3) + data(300, 3, 3) / 4
    compare(np.linalg.cholesky, a)
    compare(np.linalg.cholesky, a, upper=True)
    for triangle in ("L", "u", "x"):
        compare(np.linalg.eigvalsh, a, triangle)
    for shape in [(3,), (3, 5), (300, 3), (300, 3, 1), (1, 3, 2), (2, 300, 3, 1), (4,), (1,), ()]:
        compare(np.linalg.solve, a, np.ones(shape, "i2"))
    compare(np.linalg.solve, a, data(3, dtype="c8"))
    assert len(taken) == 9


@pytest.mark.parametrize("order", [None, 1, inf, 3, "fro"])
def test_norms(order, taken):
    for dtype in "dfiDe":
        compare(np.linalg.norm, data(6000, 3, dtype=dtype), order, -1)
    for x in [*spoilt(data(6000, 3)), *layouts(data(30, 50, 50))]:
        compare(np.linalg.norm, x, order, 1, True)
    for axis in (None, (0, 1), 2, 1.0):
        compare(np.linalg.norm, data(6000, 3), order, axis)
    assert order in (3, "fro") or len(taken) > 8


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_transforms(name, taken):
    line, plane, volume = (getattr(np.fft, name + ending) for ending in ("", "2", "n"))
    for dtype in "dfhDFe":
        compare(line, data(256, 16, dtype=dtype), norm="ortho")
    x = data(16, 8, 32, dtype="c16" if name == "irfft" else "f8")
    for view in layouts(x):
        compare(line, view, axis=1)
        compare(plane, view)
    for n in (1, 2, 9, 32, 0, -1, 4.0):
        compare(line, x, n)
    for s, axes in [((4, 8), None), ((-1, -1), (0, 1)), (None, (0, 0)), (None, ()), ((4,), (0, 1))]:
        compare(volume, x, s, axes)
    compare(line, x, axis=3)
    for transform, s in [(line, 8), (plane, None), (volume, (16, 8, 8)), (volume, (4, 8, 8))]:
        keywords = {"axes": (0, 1, 2)} if transform is volume else {}
        out = np.zeros_like(transform(x, s, **keywords), order="F")
        for target in (out, out[1:], out.astype("c8")):
            compare(
                lambda a, b, f=transform, s=s, k=keywords: f(a, s, out=b.copy("K"), **k), x, target
            )
    compare(line, x, norm="other")
    for awkward in spoilt(x):
        compare(line, awkward)
        with np.errstate(all="raise"):
            compare(line, awkward)
    assert len(taken) > 20
