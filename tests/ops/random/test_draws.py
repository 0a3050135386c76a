"""Where draws come from, and the random ops' shapes, dtypes and errors against torch."""

import copy

import numpy as np
import pytest
import torch
from calls import large_call_of
from catalogue import ROWS, family
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from support import LAYOUTS, assert_close, assert_same_bits, random, run_python, thread_count

import fastops as fo
from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._core.trees import leaves
from fastops._ops.define import Ref, planned

DROPOUTS = [name for name in ROWS if "dropout" in name]
POOLS = ["fractional_max_pool2d", "fractional_max_pool3d"]
LOW_RANK = ["pca_lowrank", "svd_lowrank"]
SHAPED_LIKE_TORCH = [*family("random"), *DROPOUTS, "rrelu"]
USUAL = dt.FLOAT16, dt.FLOAT32, dt.INT64
X = random("f4", 4, 6, 5, 7)
pytestmark = pytest.mark.filterwarnings("ignore:dropout.d:UserWarning")  # torch's, about ranks


def philox(counter, key):
    for _ in range(10):
        left, right = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = right >> 32 ^ counter[1] ^ key[0], right, left >> 32 ^ counter[3] ^ key[1], left
        counter = [word % 2**32 for word in counter]
        key = key[0] + 0x9E3779B9, key[1] + 0xBB67AE85
    return counter


def test_the_bits_are_philoxs():
    assert philox([0] * 4, [0, 0]) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    *key, last = (int(x * 2**32) for x in np.random.default_rng(5).random(3))
    words = [word for at in range(1100) for word in philox([at, 0, 0, last], key)]
    drawn = fo.rand(4399, generator=np.random.default_rng(5))
    assert (drawn * 2**24).tolist() == [word >> 8 for word in words[:4399]]


@pytest.mark.parametrize("name", [*SHAPED_LIKE_TORCH, *POOLS, *LOW_RANK, "gumbel_softmax"])
def test_values_follow_the_generator_alone(name):
    args, kwargs = large_call_of(name, 1 << 17)

    def bits(**more):
        result = ROWS[name].ours(*copy.deepcopy(args), **kwargs, **more)
        return [x.tobytes() for x in leaves(result)]

    assert OPS[name].is_random
    fo.manual_seed(3)
    with thread_count(1):
        first = bits()
    generator = np.random.default_rng(3)
    with thread_count(2):
        assert bits(generator=generator) == first
    assert bits(generator=generator) == bits() != first
    with pytest.raises(TypeError, match=f"{name}: generator"):
        bits(generator=torch.Generator())


@pytest.mark.parametrize("layout", ["fortran", "step -2", "unaligned", "byte-swapped"])
def test_values_do_not_depend_on_the_layout(layout):
    def pooled(x):
        return fo.fractional_max_pool2d(x, 2, 3)

    for op in (fo.dropout, fo.rand_like, fo.poisson, fo.normal_, fo.bernoulli, pooled):
        fo.manual_seed(0)
        want = op(abs(X) % 1)
        fo.manual_seed(0)
        assert_same_bits(op(LAYOUTS[layout](abs(X) % 1)).astype("f4"), want)
    assert fo.rand_like(X.T).flags.f_contiguous


def test_plans_and_fused_functions_draw_on_every_call():
    @planned("noisy")
    def in_a_plan(x: Ref) -> Ref:
        return fo.mul(fo.dropout(x), 2)

    def plain(x):
        return fo.dropout(x) * 2

    def seeding(x):
        fo.manual_seed(7)
        return plain(x + 0)

    x = np.ones(100_000, "f4")
    fo.manual_seed(7)
    want = [plain(x) for _ in range(4)]
    for function in (in_a_plan, fo.fuse(plain)):
        fo.manual_seed(7)
        fo.infer(plain, x)  # which draws nothing
        for each in want:
            assert_same_bits(function(x), each)
    fused = fo.fuse(seeding)
    for _ in range(4):
        assert_same_bits(fused(x), want[0])


def test_forked_children_draw_their_own_numbers_unless_seeded():
    script = """
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
        fo.manual_seed(0)
        fo.rand(4)
        for seed in (None, None, 1, 1):
            if not os.fork():
                if seed:
                    fo.manual_seed(seed)
                print(fo.rand(4).tobytes().hex(), flush=True)
                os._exit(0)
            os.wait()
        print(fo.rand(4).tobytes().hex())
    """
    first, second, seeded, again, parent = run_python(script).split()
    assert seeded == again
    assert len({first, second, seeded, parent}) == 4


@each_opinfo(SHAPED_LIKE_TORCH)
def test_samples(row, info):
    for _, values, keywords in samples(row, info, USUAL):
        want = torchs_answer(row, values, keywords, in_double=False)
        got = row.ours(*values, **keywords)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        is_off = not keywords.get("training", row.name != "rrelu")
        if is_off or keywords.get("p") in (0, 1):
            assert_close(got, want)


@each_opinfo(SHAPED_LIKE_TORCH, with_errors=True)
def test_error_inputs(row, info):
    check_errors(row, info, lambda values, _: row.name == "multinomial" and values[0].size > 2**24)


@pytest.mark.parametrize(
    ("name", "rank"),
    [
        *[("dropout", 2), ("dropout1d", 2), ("dropout1d", 3), ("dropout2d", 3), ("dropout2d", 4)],
        *[("dropout3d", 4), ("dropout3d", 5), ("feature_dropout", 3), ("alpha_dropout", 2)],
        ("feature_alpha_dropout", 4),
    ],
)
def test_dropouts_have_torchs_two_values_along_torchs_axes(name, rank):
    x = np.full((40, 30, 2, 2, 2)[:rank], 1.5, "f4")
    fo.manual_seed(0)
    torch.manual_seed(0)
    got, want = ROWS[name].ours(x, 0.4, True), torchs_answer(ROWS[name], [x, 0.4, True], {})
    assert_close(np.unique(got), np.unique(want))
    for axis in range(rank):
        assert np.ptp(got, axis).any() == np.ptp(want, axis).any()
    assert ROWS[name].ours(x, 0.4, False) is x


def test_dropout_in_place():
    fo.manual_seed(0)
    want = fo.dropout(X)
    for op in (fo.dropout_, lambda x: fo.dropout(x, inplace=True)):
        fo.manual_seed(0)
        x = X.copy()
        assert op(x) is x
        assert_same_bits(x, want)


@each_opinfo(POOLS)
def test_fractional_pools_place_torchs_windows(row, info):
    dims = int(row.name[-2])
    for dtype, values, keywords in samples(row, info, (dt.FLOAT32, dt.FLOAT64)):
        shifts = fo.rand(*values[0].shape[:2], dims, dtype=dtype, generator=fo.manual_seed(0))
        keywords["_random_samples"] = shifts
        assert_close(row.ours(*values, **keywords), torchs_answer(row, values, keywords, False), 0)


def test_fractional_pool_of_large_planes_with_nan_and_wild_samples():
    x, row = random("f4", 3, 200, 301), ROWS["fractional_max_pool2d"]
    x[x > 5], x[0, :20] = np.nan, -np.inf
    values = [x, (3, 2), (141, 213), None, True, abs(random("f4", 1, 3, 2)) % 1]
    assert_close(row.ours(*values), torchs_answer(row, values, {}, False), 0)
    values[-1] = np.array([[[np.nan, np.inf], [-1e30, 1e9], [-5, 7]]], "f4")
    pooled, indices = row.ours(*values)
    assert_same_bits(pooled, x[np.arange(3)[:, None, None], *np.divmod(indices, 301)])


@each_opinfo(LOW_RANK)
def test_low_rank_recovers_a_product_of_thin_factors(row, info):
    fo.manual_seed(0)
    for _, (a, b), keywords in samples(row, info, (dt.FLOAT64, dt.COMPLEX128)):
        matrix = a @ b.mT
        shifted = matrix if keywords.get("M") is None else matrix + keywords["M"]
        got, want = row.ours(shifted, **keywords), torchs_answer(row, [shifted], keywords)
        assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in want]
        products = [U * S[..., None, :] @ V.conj().mT for U, S, V in (got, want)]
        np.testing.assert_allclose(*products, atol=1e-9)
        np.testing.assert_allclose(got[1], want[1], atol=1e-9)


@pytest.mark.parametrize("shape", [(90, 40), (40, 90)])
def test_iterations_find_the_largest_singular_values(shape):
    U, _, Vh = np.linalg.svd(random("c16", *shape), False)
    values = 0.7 ** np.arange(40)
    found = fo.svd_lowrank(U * values @ Vh, 8, 6, generator=np.random.default_rng(0))[1]
    np.testing.assert_allclose(found[:3], values[:3], rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "args", "keywords", "error"),
    [
        ("celu", [X, 0], {}, ValueError),
        ("manual_seed", [2**64], {}, ValueError),
        ("rand", [2], {"dtype": int}, TypeError),
        ("randn", [-1], {}, ValueError),
        ("randint", [3, 3, (2,)], {}, ValueError),
        ("randint", [0, 3], {}, TypeError),
        ("randint", [257, (2,)], {"dtype": "u1"}, ValueError),
        ("randint", [4000, (2,)], {"dtype": "f2"}, ValueError),
        ("randperm", [-1], {}, ValueError),
        ("randperm", [129], {"dtype": "i1"}, ValueError),
        ("normal", [0, 1], {}, TypeError),
        ("normal", [X, X], {}, ValueError),
        ("bernoulli", [X], {}, ValueError),
        ("poisson", [np.array([1, np.nan])], {}, ValueError),
        ("binomial", [X, X.astype("f8")], {}, TypeError),
        ("dropout", [X, 1.5], {}, ValueError),
        ("dropout", [np.arange(3)], {}, TypeError),
        ("dropout1d", [X], {}, ValueError),
        ("feature_dropout", [X.ravel(), 0.5, True], {}, ValueError),
        ("fractional_max_pool2d", [X, 2], {}, ValueError),
        ("fractional_max_pool2d", [X, 2, 5], {}, ValueError),
        ("fractional_max_pool2d", [X, 2, 2], {"_random_samples": X[:2, :, 0, :2]}, ValueError),
        ("pca_lowrank", [X, 6], {}, ValueError),
        ("svd_lowrank", [X.ravel()], {}, ValueError),
    ],
)
def test_bad_arguments(name, args, keywords, error):
    with pytest.raises(error, match=name):
        getattr(fo, name)(*args, **keywords)


def test_a_refused_call_writes_nothing():
    for op in (fo.bernoulli, fo.poisson, lambda x, out: fo.normal(0, x, out=out)):
        out = np.full(2, 7.0)
        with pytest.raises(ValueError, match="every"):
            op(np.array([0.5, -1]), out=out)
        assert out.tolist() == [7, 7]
