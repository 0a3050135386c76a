"""The losses against torch, in every layout and on both sides of their thresholds."""

import math
import tracemalloc

import numpy as np
import pytest
import torch
from catalogue import ROWS, Row
from opinfo import check_errors, check_samples, each_opinfo, torchs_answer
from support import assert_close, assert_same_bits, random, thread_count, unaligned_and_swapped

import fastops as fo
from fastops._kernels.nn.class_formulas import WINDOW
from fastops._kernels.nn.class_plans import FEW_CLASSES, FEW_SAMPLES, LONG_BLOCK

BCE = "binary_cross_entropy_with_logits"
ELEMENTWISE = ["mse_loss", "l1_loss", "soft_margin_loss", BCE]
OVER_CLASSES = ["nll_loss", "cross_entropy", "multi_margin_loss", "multilabel_margin_loss"]

pytestmark = pytest.mark.filterwarnings(  # torch's own
    "ignore:Using a target size", "ignore:size_average and reduce"
)


class WithoutCancelling(Row):
    """torch's float64 loss cancels for a very negative logit: by mpmath it is 100 steps off."""

    @property
    def torchs(self):
        def loss(x, target, weight=None, reduction="mean", pos_weight=None):
            if x.dtype != torch.float64:
                return Row(*self).torchs(x, target, weight, None, None, reduction, pos_weight)
            log_sigmoid = torch.nn.functional.logsigmoid
            positive = target * (1 if pos_weight is None else pos_weight)
            each = -(1 - target) * log_sigmoid(-x) - positive * log_sigmoid(x)
            each = each if weight is None else each * weight
            return each if reduction == "none" else getattr(each, reduction)()

        return loss


@each_opinfo(ELEMENTWISE + OVER_CLASSES)
def test_samples(row, info):
    check_samples(WithoutCancelling(*row) if row.name.endswith("with_logits") else row, info)


@each_opinfo(ELEMENTWISE + OVER_CLASSES, with_errors=True)
def test_error_inputs(row, info):
    check_errors(row, info)


def labels(classes, *shape):
    return np.random.default_rng(1).integers(0, classes, shape)


def shares(dtype, *shape):
    return np.random.default_rng(2).random(shape).astype(dtype)


def call(case, shape, dtype=np.float32):
    """The op's name, arguments and keywords."""
    x, classes = random(dtype, *shape), shape[1]
    target, weight = labels(classes, shape[0], *shape[2:]), shares(dtype, classes)
    if case == "multilabel":
        listed = labels(classes, *shape)
        listed[np.arange(classes) == target[:, None] % 7] = -1
        return "multilabel_margin_loss", [x, listed], {}
    p = shares(dtype, *shape)
    return {
        "mse": ("mse_loss", [x, p], {"weight": p}),
        "l1": ("l1_loss", [x, p], {}),
        "bce": (BCE, [x, p, p[0]], {"pos_weight": shares(dtype, shape[-1])}),
        "nll": ("nll_loss", [-abs(x), target, weight], {"ignore_index": 1}),
        "indices": ("cross_entropy", [x, target], {}),
        "smoothed": ("cross_entropy", [x, target, weight, None, 1], {"label_smoothing": 0.2}),
        "probabilities": ("cross_entropy", [x, p, weight], {"label_smoothing": 0.1}),
        "margin": ("multi_margin_loss", [x, target, 2, 0.7, weight], {}),
    }[case]


CASES = ["mse", "l1", "bce", "nll", "indices", "smoothed", "probabilities", "margin", "multilabel"]


def check(name, values, keywords, arranged=lambda x: x, reductions=("none", "mean")):
    for reduction in reductions:
        keywords = {**keywords, "reduction": reduction}
        ours = [arranged(x) if isinstance(x, np.ndarray) else x for x in values]
        got = ROWS[name].ours(*ours, **keywords)
        assert_close(got, torchs_answer(ROWS[name], values, keywords), ulp=4, floor=0.5)


@pytest.mark.parametrize("case", CASES)
def test_shapes(case):
    for shape in [(1, 2), (33, 3), (3001, 10), (70, FEW_CLASSES - 1), (70, FEW_CLASSES), (3, 64)]:
        check(*call(case, shape))
    check(*call(case, (FEW_SAMPLES - 1, 2 * WINDOW + 5)))


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "swapped": unaligned_and_swapped,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("case", ["bce", "nll", "smoothed", "probabilities", "multilabel"])
def test_layouts(case, layout):
    check(*call(case, (37, 67)), LAYOUTS[layout], ["mean"])
    if case != "multilabel":
        check(*call(case, (9, 5, 3, 19)), LAYOUTS[layout], ["none"])


@pytest.mark.parametrize("case", ["smoothed", "margin", "multilabel"])
@pytest.mark.parametrize("dtype", [np.float64, fo.bfloat16])
def test_many_classes_in_other_dtypes(case, dtype):
    name, values, keywords = call(case, (20, 301), dtype)
    doubles = [x.astype("f8") if getattr(x, "dtype", None) == dtype else x for x in values]
    want = torchs_answer(ROWS[name], doubles, keywords).astype(dtype)
    assert_close(ROWS[name].ours(*values, **keywords), want, ulp=8)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("shape", [(30011, 10), (1001, 300)])
def test_threads_change_no_bits(case, shape):
    name, values, keywords = call(case, shape)
    results = []
    for count in (1, 2, 7):
        with thread_count(count):
            results.append(ROWS[name].ours(*values, **keywords))
        assert_same_bits(results[-1], results[0])
    assert_close(results[0], torchs_answer(ROWS[name], values, keywords), ulp=2)


@pytest.mark.parametrize("case", ["smoothed", "probabilities", "margin", "multilabel"])
def test_pieces_of_classes(case):
    test_threads_change_no_bits(case, (2, LONG_BLOCK + 37))


@pytest.mark.parametrize("shape", [(1, LONG_BLOCK - 1), (1, LONG_BLOCK)], ids=str)
def test_the_shortest_sample_that_is_cut(shape):
    test_threads_change_no_bits("smoothed", shape)


def test_pieces_of_classes_across_samples():
    x, target = random("f4", LONG_BLOCK // 32 + 5, 41).T, labels(99, 41)
    x[:, 1000:5000] = -np.inf  # whole pieces
    want = torchs_answer(ROWS["cross_entropy"], (x.astype("f8"), target), {"reduction": "none"})
    results = []
    for count in (1, 7):
        with thread_count(count):
            results.append(fo.cross_entropy(x, target, reduction="none"))
    assert_same_bits(*results)
    assert_close(results[0], want.astype("f4"), ulp=2)


@pytest.mark.parametrize("case", CASES)
def test_no_temporaries(case):
    name, values, keywords = call(case, (100_000, 10))
    ROWS[name].ours(*values, **keywords)
    tracemalloc.start()
    ROWS[name].ours(*values, **keywords)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values[0].nbytes / 20


@pytest.mark.parametrize("classes", [5, 100])
def test_cross_entropy_survives_masks_and_offsets(classes):
    x = np.full((3, classes), -np.inf, np.float32)
    x[:, 1:3] = [[0, 0], [1e30, 1e30], [-1e7, -1e7 - 16]]
    want = np.array([math.log(2), math.log(2), math.log1p(math.exp(-16))], np.float32)
    target = np.ones(3, np.int64)
    assert_close(fo.cross_entropy(x, target, reduction="none"), want)
    assert_close(fo.cross_entropy(x, np.eye(classes, dtype="f4")[target], reduction="none"), want)
    x[0, 0], x[1, 4], target[2] = np.nan, np.inf, 0
    np.testing.assert_array_equal(
        fo.cross_entropy(x, target, reduction="none"), [np.nan, np.nan, np.inf]
    )


def test_logistic_losses_keep_their_tails():
    x = np.array([-np.inf, -200, -40, 40, 200, np.inf, np.nan], np.float32)
    tail = math.exp(-40)
    want = np.array([np.inf, 200, 40, tail, 0, 0, np.nan], np.float32)
    assert_close(fo.soft_margin_loss(x, np.ones_like(x), reduction="none"), want)
    assert_close(getattr(fo, BCE)(x, np.ones_like(x), reduction="none"), want)
    assert_close(getattr(fo, BCE)(-x, np.zeros_like(x), reduction="none"), want)


@pytest.mark.parametrize("name", OVER_CLASSES)
@pytest.mark.parametrize("classes", [10, 100])
@pytest.mark.parametrize("stray", [-2, 100, 2**32, -(2**63)])
def test_a_class_out_of_range(name, classes, stray):
    x = random(np.float32, 2001, classes)
    target = labels(classes, *x.shape[: 1 + ("multilabel" in name)])
    target.flat[-1] = stray
    with pytest.raises(IndexError, match=f"{name}: target {stray} .* {classes} classes"):
        ROWS[name].ours(x, target)


@pytest.mark.parametrize(("reduction", "shape"), [("none", (3,)), ("mean", ())])
def test_a_class_out_of_range_leaves_out_unwritten(reduction, shape):
    x, out = random(np.float32, 3, 10), np.full(shape, 7, np.float32)
    for _ in range(2):
        with pytest.raises(IndexError, match="target 10"):
            fo.cross_entropy(x, np.array([0, 1, 10]), reduction=reduction, out=out)
        assert (out == 7).all()


def test_nothing_to_average():
    x, ignored = random(np.float32, 3, 4), np.full(3, -100)
    for loss in (fo.nll_loss, fo.cross_entropy):
        for values in [(x, ignored), (x[:0], ignored[:0]), (x[:, :0], ignored)]:
            assert np.isnan(loss(*values))
            assert loss(*values, reduction="sum") == 0
        with pytest.raises(IndexError, match="0 classes"):
            loss(x[:, :0], np.zeros(3, np.int64))


def test_any_integers_are_class_indices():
    x, target = random(np.float32, 40, 7), labels(7, 40)
    for dtype in (np.uint8, np.int32, np.uint64):
        assert_same_bits(fo.nll_loss(x, target.astype(dtype)), fo.nll_loss(x, target))
    with pytest.raises(IndexError, match=str(2**64 - 100)):
        fo.nll_loss(x, np.full(40, 2**64 - 100, np.uint64))


def test_integer_weights_for_probabilities():
    check("cross_entropy", [random("f4", 5, 3), shares("f4", 5, 3), np.arange(3)], {})


def test_l1_of_unsigned_integers_does_not_wrap():
    a, b = np.array([[1, 250], [255, 3]], np.uint8)
    assert_same_bits(fo.l1_loss(a, b, reduction="sum"), np.array(254 + 247))


@pytest.mark.parametrize("name", ELEMENTWISE + OVER_CLASSES)
def test_legacy_arguments_arrays_and_lists(name):
    x = random(np.float64, 3, 4)
    target = (
        shares("f8", 3, 4) if name in ELEMENTWISE else labels(4, *x.shape[: 1 + ("lab" in name)])
    )
    for keywords in ({"size_average": False}, {"reduce": False}, {"reduce": True}):
        want = torchs_answer(ROWS[name], [x, target], {**keywords, "reduction": "sum"})
        got = ROWS[name].ours(fo.asarray(x), target.tolist(), **keywords, reduction="sum")
        assert type(got) is fo.Array
        assert_close(np.asarray(got), want, floor=1)


X, T = np.zeros((3, 4), np.float32), np.zeros(3, np.int64)


@pytest.mark.parametrize(
    ("error", "name", "values", "keywords"),
    [
        (ValueError, "mse_loss", (X, X), {"reduction": "max"}),
        (ValueError, "mse_loss", (X, X.T), {}),
        (TypeError, "mse_loss", (X, X, X), {}),
        (ValueError, "mse_loss", (X, X), {"weight": X[0]}),
        (TypeError, "mse_loss", (T, T), {}),
        (TypeError, "l1_loss", (T, T), {}),
        (TypeError, "l1_loss", (X, None), {}),
        (ValueError, "soft_margin_loss", (X[0], X), {}),
        (ValueError, BCE, (X, X[0]), {}),
        (ValueError, BCE, (X, X), {"pos_weight": X[None]}),
        (TypeError, BCE, (X, X > 0), {}),
        (TypeError, "nll_loss", (X, X[:, 0]), {}),
        (TypeError, "nll_loss", (X.astype(object), T), {}),
        (TypeError, "nll_loss", (X, T, np.ones(4)), {}),
        (ValueError, "nll_loss", (X, T[:2]), {}),
        (ValueError, "nll_loss", (X, T, X[0, :3]), {}),
        (ValueError, "nll_loss", (1.0, 0), {}),
        (ValueError, "nll_loss", (X, T), {"ignore_index": 2**63}),
        (ValueError, "multi_margin_loss", (X, T), {"margin": 10**400}),
        (ValueError, "cross_entropy", (X, T), {"label_smoothing": 1.5}),
        (ValueError, "cross_entropy", (X, X), {"ignore_index": 0}),
        (TypeError, "cross_entropy", (X, X.astype(int)), {}),
    ],
)
def test_bad_arguments(error, name, values, keywords):
    with pytest.raises(error, match=name):
        ROWS[name].ours(*values, **keywords)
