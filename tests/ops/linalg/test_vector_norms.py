"""Norms and distances."""

import math

import mpmath
import numpy as np
import pytest
from opinfo import check_samples, each_opinfo, samples, torchs_answer
from scipy.spatial import distance
from support import LAYOUTS, assert_close, assert_same_bits, random, thread_count

import fastops as fo

ORDERS = [2, 1, 0, math.inf, -math.inf, 3, -1.5, 0.5]


@each_opinfo(["linalg.vector_norm", "linalg.norm", "pdist"])
def test_torchs_samples(row, info):
    check_samples(row, info)


@each_opinfo(["cdist"])
def test_every_compute_mode_is_as_accurate_as_torchs_best(row, info):
    for _, values, _ in samples(row, info):
        want = torchs_answer(row, values[:3], {"compute_mode": "donot_use_mm_for_euclid_dist"})
        assert_close(row.ours(*values), want, 16, 1.0)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("p", [2, 3, -1.5, 300])
def test_nothing_overflows_early(dtype, p):
    info = np.finfo(dtype)
    scales = [info.max / 1e3, info.max**0.5, 2.0**-450, 1, info.tiny**0.5, info.tiny * 1e6]
    rows = np.array([random(dtype, 40) * info.dtype.type(scale) for scale in scales])
    rows = np.vstack([rows, rows.T[:, [0, 2, 3, 5]].ravel()[:40]])
    rows = rows[rows.all(1)]
    with mpmath.workdps(40):
        totals = [sum(abs(mpmath.mpmathify(x)) ** p for x in row) for row in rows.tolist()]
        want = np.array([float(total ** (1 / mpmath.mpf(p))) for total in totals], info.dtype)
    assert_close(fo.linalg.vector_norm(rows, p, 1), want)


@pytest.mark.parametrize("p", ORDERS)
def test_special_values(p):
    inf, nan = math.inf, math.nan
    rows = np.array(
        [[0, 0, 0], [0, 2, 1], [inf, 1, -inf], [inf, inf, inf], [1, nan, 2], [0, inf, 1]]
    )
    with np.errstate(all="ignore"):
        want = np.linalg.norm(rows, p, axis=1)
    assert_close(fo.linalg.vector_norm(rows, p, 1), want)


@pytest.mark.parametrize("p", ORDERS)
def test_long_norms_on_any_threads(p):
    x = np.sort(abs(random("f4", 300_007))).reshape(-1, 1) * np.float32([1, 2])
    results = []
    for threads in (1, 2, 7):
        with thread_count(threads):
            results.append(fo.linalg.vector_norm(x, p))
        assert_same_bits(results[-1], results[0])
    assert_close(results[0], np.asarray(np.linalg.norm(x.ravel().astype("f8"), p), "f4"))


@pytest.mark.parametrize("order", [None, 1, -math.inf, "nuc"])
def test_norm_layouts_and_out(order):
    x = random("f4", 3, 5, 7)
    want = fo.linalg.norm(x, order, (2, 0), keepdim=True)
    for layout in LAYOUTS.values():
        out = layout(np.zeros_like(want))
        assert fo.linalg.norm(layout(x), order, (2, 0), keepdim=True, out=out) is out
        assert_close(out.astype("f4"), want)
    assert type(fo.linalg.norm(fo.asarray(x), order, (0, 1))) is fo.Array


def exact_distances(a, b, p):
    return np.linalg.norm(a.astype("f8")[..., None, :] - b[..., None, :, :], p, axis=-1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("p", [2, 1, 0, math.inf, 3, 0.5])
def test_distances_around_every_tile_edge(dtype, p):
    for n, m, d in [(7, 9, 3), (8, 8, 1), (9, 31, 65), (33, 32, 2), (35, 33, 130), (9, 2051, 3)]:
        a, b = random(dtype, 2, 1, n, d), random(dtype, 3, m, d, seed=1)
        assert_close(fo.cdist(a, b, p), exact_distances(a, b, p).astype(dtype), 8)
    for n, d in [(2, 3), (7, 40), (8, 1), (33, 3), (70, 1100)]:
        a = random(dtype, n, d)
        want = exact_distances(a, a, p)[np.triu_indices(n, 1)]
        assert_close(fo.pdist(a, p), want.astype(dtype), 8)


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize(("scale", "offset"), [(1e30, 0), (1e-30, 0), (1, 1e5)])
def test_far_and_near_points(count, scale, offset):
    a = random("f4", count, 5) * scale + offset
    assert_close(fo.cdist(a, a), distance.cdist(a, a).astype("f4"))
    assert_close(fo.pdist(a), distance.pdist(a).astype("f4"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_long_points_at_every_distance(dtype):
    info, a = np.finfo(dtype), random(dtype, 2, 150, 131)
    a[0, :70] = a[0, 0] + a[0, :70] * np.logspace(-6, 1, 70)[:, None]
    a[0, 70:] = abs(a[0, 70:]) + 0.5
    a[1, :100] += 1e3
    b = a[:, ::-1][:, 3:]
    got = fo.cdist(a, b)
    assert_close(got, exact_distances(a, b, 2).astype(dtype), 8)
    order = np.random.default_rng(0).permutation(150)
    assert_same_bits(fo.cdist(a[:, order], b), got[:, order])
    assert_same_bits(fo.pdist(a[0]), fo.cdist(a[0], a[0])[np.triu_indices(150, 1)])
    for scale in (2.0 ** (info.maxexp // 2), 2.0 ** (info.minexp // 2 - 8)):
        assert_close(fo.cdist(a * scale, b * scale) / scale, got, 8)
    a[0, 1, 2], a[0, 2, 2] = math.nan, math.inf
    got[0, 1], got[0, 2] = math.nan, math.inf
    assert_close(fo.cdist(a, b.copy())[0, :, :-3], got[0, :, :-3])


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("p", [2, 1, 0, math.inf, 3])
def test_nan_spoils_its_own_distances(count, p):
    a = random("f4", count, 5)
    a[1, 2] = math.nan
    spoilt = np.arange(count) == 1
    np.testing.assert_array_equal(np.isnan(fo.cdist(a, a, p)), spoilt | spoilt[:, None])


def test_distances_in_any_layout_on_any_threads():
    a = random("f4", 301, 20)
    square, condensed = fo.cdist(a, a), fo.pdist(a)
    assert_same_bits(square[np.triu_indices(301, 1)], condensed)
    for number, layout in enumerate(LAYOUTS.values()):
        with thread_count((1, 2, 7)[number % 3]):
            assert_same_bits(fo.cdist(layout(a), layout(a)), square)
            assert_same_bits(fo.pdist(layout(a)), condensed)
    half = a.astype("f2")
    assert_close(fo.cdist(half, half), distance.cdist(half, half).astype("f2"))
    assert type(fo.pdist(fo.asarray(a))) is type(fo.cdist(a, fo.asarray(a))) is fo.Array


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda m: fo.linalg.vector_norm(m.astype(int))),
        (TypeError, lambda m: fo.linalg.vector_norm(m, dtype="f2")),
        (TypeError, lambda m: fo.linalg.vector_norm(m, dtype="c8")),
        (TypeError, lambda m: fo.linalg.vector_norm(m, "fro")),
        (ValueError, lambda m: fo.linalg.vector_norm(m[:0], math.inf)),
        (ValueError, lambda m: fo.linalg.vector_norm(m[:0], -1, 0)),
        (ValueError, lambda m: fo.linalg.norm(m, 3)),
        (ValueError, lambda m: fo.linalg.norm(m[0], "fro")),
        (ValueError, lambda m: fo.linalg.norm(m[None], 2)),
        (ValueError, lambda m: fo.linalg.norm(m, 1, (0, -2))),
        (IndexError, lambda m: fo.linalg.norm(m, 1, (0, 2))),
        (TypeError, lambda m: fo.linalg.norm(m.astype("f2"), 2)),
        (ValueError, lambda m: fo.cdist(m, m.T)),
        (ValueError, lambda m: fo.cdist(m, m, -1)),
        (ValueError, lambda m: fo.cdist(m, m, compute_mode="fast")),
        (TypeError, lambda m: fo.cdist(m, m.astype("f8"))),
        (ValueError, lambda m: fo.pdist(m[0])),
        (TypeError, lambda m: fo.pdist(m.astype(int))),
    ],
)
def test_refusals(error, call):
    with pytest.raises(error, match=r"norm:|dist:"):
        call(random("f4", 2, 3))
