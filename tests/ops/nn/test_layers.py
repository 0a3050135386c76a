"""The layers and losses that are built on other kernels, and `ctc_loss`."""

import copy
import itertools
import math

import numpy as np
import pytest
from catalogue import ROWS
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from placement import fenced
from support import assert_close, assert_same_bits, random, thread_count, to_torch

import fastops as fo
from fastops._core import dtypes as dt
from fastops._ops.samples import call
from fastops._samples import calls

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # torch's
NAMES = """
    affine_grid bilinear binary_cross_entropy channel_shuffle conv_transpose3d
    cosine_embedding_loss cosine_similarity ctc_loss gaussian_nll_loss hinge_embedding_loss
    huber_loss instance_norm kl_div local_response_norm lp_pool1d lp_pool2d lp_pool3d
    margin_ranking_loss max_unpool1d max_unpool2d max_unpool3d multi_head_attention_forward
    multilabel_soft_margin_loss pairwise_distance pixel_shuffle pixel_unshuffle poisson_nll_loss
    smooth_l1_loss triplet_margin_loss triplet_margin_with_distance_loss
""".split()
# Sums of hundreds of products of op_db's numbers, which reach 9, cancel at about this size.
FLOORS = {"bilinear": 1000, "conv_transpose3d": 1000}
X, IMAGE = random("f4", 5, 6), random("f4", 2, 4, 7, 6)


def check(name, args, kwargs, ulp=16, floor=1.0):
    want = torchs_answer(ROWS[name], list(args), kwargs)
    assert_close(ROWS[name].ours(*args, **kwargs), want, ulp, floor)


def for_numpy(function):
    return lambda *arrays: (
        function(*to_torch(arrays)).numpy()
        if isinstance(arrays[0], np.ndarray)
        else function(*arrays)
    )


@each_opinfo([x for x in NAMES if x != "multi_head_attention_forward"])
def test_op_db(row, info):
    for _, args, kwargs in samples(row, info, usual=[dt.FLOAT32]):
        if kwargs.get("distance_function"):
            kwargs["distance_function"] = for_numpy(kwargs["distance_function"])
        check(row.name, args, kwargs, floor=FLOORS.get(row.name, 4))


@each_opinfo(NAMES, with_errors=True)
def test_op_db_errors(row, info):
    check_errors(row, info)


@pytest.mark.parametrize("name", [x for x in NAMES if x != "conv_transpose3d"])
def test_large_calls_in_float64(name):
    args, kwargs = next(calls(name, "f8", 50_000))
    check(name, args, kwargs, ulp=64, floor=16)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *[("lp_pool2d", call(abs(IMAGE), p, (3, 2), 2, True)) for p in (1.5, -2)],
        *[("lp_pool2d", call(IMAGE, p, 2)) for p in (1, 3, math.inf, -math.inf)],
        *[("affine_grid", call(random("f4", 2, 2, 3), (2, 1, 1, 5), x)) for x in (False, True)],
        ("affine_grid", call(random("f4", 2, 3, 4), (2, 1, 3, 4, 5), True)),
        ("local_response_norm", call(IMAGE.swapaxes(1, 3), 4, 0.5)),
        ("local_response_norm", call(IMAGE[0].astype("f2"), 9, 0.5)),
        ("pairwise_distance", call(random("c8", 5, 6), X)),
        ("margin_ranking_loss", call(*random("i8", 3, 7), 0.5)),
        ("triplet_margin_loss", call(*random("f2", 3, 5, 40), swap=True)),
        ("cosine_similarity", call(X * 1e30, X[:1] * -1e30)),
        ("cosine_similarity", call(X * 0, X)),
        ("binary_cross_entropy", call(*np.float32([[0, 0, 1, 1], [0, 1, 0, 1]]), reduction="none")),
        ("kl_div", call(X, np.maximum(X, 0), reduction="batchmean")),
        ("huber_loss", call(X, X[::-1], "mean", 2.0, abs(X))),
        ("smooth_l1_loss", call(X, X[::-1], beta=0.0)),
        ("gaussian_nll_loss", call(X, X[0], 0.5, True)),
    ],
)
def test_what_op_db_lacks(name, arguments):
    check(name, *arguments)


def test_losses_keep_their_settings_when_fused():
    def losses(x, y):
        return (
            fo.huber_loss(x * 2, y, delta=0.5),
            fo.smooth_l1_loss(x * 2, y, reduction="none", beta=3.0),
            fo.kl_div(x - 9, abs(y), reduction="batchmean"),
            fo.cosine_similarity(x * 2, y),
            fo.pairwise_distance(x * 2, y, eps=0.25),
        )

    fused, arrays = fo.fuse(losses), random("f4", 2, 400, 500)
    for _ in range(3):
        assert_close(fused(*arrays), losses(*arrays), 4, 1)


def test_instance_norm_moves_the_running_moments():
    ours = list(abs(random("f4", 2, 4)))
    theirs = to_torch(copy.deepcopy(ours))
    for _ in range(2):
        fo.instance_norm(IMAGE, *ours, momentum=0.25)
        ROWS["instance_norm"].torchs(to_torch(IMAGE), *theirs, momentum=0.25)
    assert_close(ours, [x.numpy() for x in theirs], 8, 1)


def ctc_call(frames, lengths):
    log_probs = fo.log_softmax(random("f4", max(frames), len(frames), 4), -1)
    targets = np.random.default_rng(0).integers(0, 3, (len(frames), max(lengths)))
    return log_probs, targets, np.array(frames), np.array(lengths), 3


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_loss_with_repeats_and_with_empty_and_impossible_targets(zero_infinity):
    args = ctc_call([300, 40, 40, 40, 0, 0, 5, 9, 300], [100, 7, 8, 16, 0, 1, 9, 9, 0])
    options = {"reduction": "none", "zero_infinity": zero_infinity}
    check("ctc_loss", args, options, ulp=2)
    with thread_count(1):
        want = fo.ctc_loss(*args, **options)
    joined = np.concatenate([row[:n] for row, n in zip(args[1], args[3], strict=True)])
    for log_probs in (*fenced(args[0]), np.asfortranarray(args[0])):
        assert_same_bits(fo.ctc_loss(log_probs, fenced(joined)[1], *args[2:], **options), want)
    assert_same_bits(fo.ctc_loss(args[0][:, 0], joined[:100], 300, 100, 3, **options), want[0, ...])


def attention_call(batch=(3,), separate=False, biased=False, zeros=False, **options):
    seeds = itertools.count()

    def new(*shape):
        return random("f4", *shape, seed=next(seeds)) / 8

    sizes = (8, 5, 7) if separate else (8, 8, 8)
    inputs = [new(length, *batch, size) for length, size in zip((4, 6, 6), sizes, strict=True)]
    if separate:
        options |= {f"{x}_proj_weight": new(8, n) for x, n in zip("qkv", sizes, strict=True)}
    appended = (new(1, 1, 8), new(1, 1, 8)) if biased else (None, None)
    args = *inputs, 8, 2, new(24, 8), new(24), *appended, zeros, 0.0, new(8, 8), new(8)
    return list(args), {"use_separate_proj_weight": separate, **options}


HIDDEN = ~np.tri(4, 6, dtype=bool)


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"separate": True, "average_attn_weights": False},
        {"batch": (), "key_padding_mask": HIDDEN[2], "attn_mask": np.stack([HIDDEN] * 2)},
        {"biased": True, "zeros": True, "key_padding_mask": HIDDEN[1:], "attn_mask": HIDDEN},
        {"attn_mask": HIDDEN, "is_causal": True},
        {"attn_mask": random("f4", 6, 4, 6)},
        {"static_k": random("f4", 6, 5, 4), "static_v": random("f4", 6, 5, 4, seed=1)},
    ],
)
def test_multi_head_attention(options, need_weights):
    check(
        "multi_head_attention_forward",
        *attention_call(**options, need_weights=need_weights),
        floor=4,
    )


@each_opinfo(["multi_head_attention_forward"])
def test_multi_head_attention_on_op_db(row, info):
    for _, args, kwargs in samples(row, info, usual=[dt.FLOAT64]):
        args[10] = 0.0  # dropout has torch's distribution, not its bits
        check(row.name, args, kwargs, ulp=256, floor=100)


def test_attention_dropout_drops_weights_in_training_only():
    args, options = attention_call(batch=(50,), average_attn_weights=False)
    plain = fo.multi_head_attention_forward(*args, **options)
    args[10] = 0.25
    assert_close(fo.multi_head_attention_forward(*args, training=False, **options), plain, 0)
    _, weights = fo.multi_head_attention_forward(
        *args, **options, generator=np.random.default_rng(0)
    )
    assert 0.2 < (weights == 0).mean() < 0.3
    assert_close(weights[weights != 0], plain[1][weights != 0] / 0.75)


CTC = ctc_call([4, 4], [2, 2])[:4]


@pytest.mark.parametrize(
    ("name", "args", "error", "message"),
    [
        ("binary_cross_entropy", (X[0] * 0 + 2, X[0] * 0), ValueError, "input must lie"),
        ("binary_cross_entropy", (X[0] * 0, X[0] * np.nan), ValueError, "target must lie"),
        ("gaussian_nll_loss", (X, X, X), ValueError, "negative"),
        ("ctc_loss", (CTC[0], CTC[1] + 4, *CTC[2:]), IndexError, "out of range"),
        ("ctc_loss", (*CTC[:2], [4, 5], [2, 2]), ValueError, "input_lengths"),
        ("ctc_loss", (*CTC[:3], [2, -1]), ValueError, "target_lengths"),
        ("ctc_loss", (CTC[0], CTC[1][0], *CTC[2:]), ValueError, "add up"),
        ("ctc_loss", (*CTC, 4), ValueError, "blank"),
        ("max_unpool1d", (X, np.full(X.shape, 12), 2), IndexError, "12"),
        ("max_unpool1d", (X, np.full(X.shape, 0), 2, 2, 0, [14]), ValueError, "output_size"),
        ("lp_pool2d", (IMAGE, 0, 2), ValueError, "norm_type"),
        ("pixel_shuffle", (IMAGE, 3), ValueError, "divide"),
        ("pixel_unshuffle", (IMAGE, 2), ValueError, "divide"),
        ("affine_grid", (X, (1, 1, 2, 2)), ValueError, "theta"),
        ("bilinear", (X, X, IMAGE[0]), ValueError, "input1"),
    ],
)
def test_bad_input(name, args, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        ROWS[name].ours(*args)


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("scales", [(2.0**449, 1), (1, 2.0**1000), (2.0**520, 2.0**990)])
def test_cosines_of_huge_float64(dim, scales):
    a, b = np.random.default_rng(0).standard_normal((2, 50, 70))
    want = (a * b).sum(dim) / np.sqrt((a * a).sum(dim) * (b * b).sum(dim))
    got = fo.cosine_similarity(a * scales[0], b * scales[1], dim)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-15)
