"""Seeded random programs, fused against plain.

FASTOPS_LONG_RUN=n runs n programs of NumPy, and more of our ops. FASTOPS_SEED varies them.
"""

import random

import numpy as np
import pytest
from fusing import compiling_everything
from random_programs import check_program, loaded
from support import LAYOUTS, LONG_RUN, SEED, thread_count

import fastops as fo

FIRST = SEED * 10**6
BATCH = 500 if LONG_RUN else 20

# Each is smooth and tame on tame values, so that a different rounding stays a small difference.
MAPS = [
    "{0} + {1}",
    "{0} - 2 * {1}",
    "{0} * fo.tanh({1})",
    "{0} / (1 + {1} * {1})",
    "{0} * s + (1 - s)",
    "{0} * {0}.shape[-1] / ({0}.shape[-1] + 1)",
    "abs({0}) ** s",
    "np.sin({0})",
    "np.where({2} > 0, {0}, {1})",
    "np.maximum({0}, 0.25)",
    "({0} * 1.0).astype(np.float64)",
    "fo.add(fo.mul({0}, 1.0), {1}, alpha=s)",
    "fo.sigmoid({0})",
    "fo.gelu(fo.mul({0}, 0.5))",
    "fo.clamp({0}, -1, s)",
    "fo.div({0}, 3)",
    "fo.lt({2}, 1) * {0}",
]
FOLDS = [
    "{0} - {0}.mean(-1, keepdims=True)",
    "{0} * fo.rsqrt(fo.mean(fo.mul({0}, {0}) + 0.5, -1, True))",
    "{0} / (1 + np.std({0} * 1.0, axis=0))",
    "{0} - fo.amax({0}, 0)",
    "{0} + ({1} * 0.001).sum()",
    "fo.logsumexp(fo.mul({0}, 1.0), -1, True)",
    "fo.softmax(fo.mul({0}, s), -1)",
]
STEPS = [
    "fo.cumsum({0}, -1) / 64",
    "fo.flip({0}, (0,))",
    "{0}[..., ::-1]",
    "{0}.T.T",
    "fo.sort({0}, -1).values",
    "np.sort({0}, axis=0)",
    "{0} + fo.masked_select({2}, {2} > 0).sum() / 1000",
]
DTYPES = ["f4", "f4", "f4", "f8", "i2"]
PATTERNS = [(0, 1), (0, 1), (0, 1), (1,), (0, None)]  # which of a matrix's sizes an input has
TEMPLATES = MAPS + FOLDS + STEPS
OP_PROGRAMS = 8  # which have every template between them


def op_program(rng, seed):
    templates = TEMPLATES[seed % OP_PROGRAMS :: OP_PROGRAMS]
    templates += rng.choices(MAPS, k=rng.randint(0, 5) if LONG_RUN else 0)
    names, lines = ["a", "b", "c"], []
    for number, template in enumerate(rng.sample(templates, len(templates))):
        operands = names[-1], rng.choice(names), rng.choice("abc")
        lines.append(f"v{number} = {template.format(*operands)}")
        names.append(f"v{number}")
    results = [names[-1], *rng.choices(names, k=rng.randint(0, 2))]
    return "\n    ".join(["def f(a, b, c, s):", *lines, f"return {', '.join(results)},\n"])


def check_op_program(plain, source, rng, data):
    fused = fo.fuse(plain)
    kinds = [(rng.choice(DTYPES), rng.choice(PATTERNS)) for _ in "abc"]
    tall = rng.choice([(3, 5), (70, 131), (257, 66), (9, 5000), (3000, 7)])
    layouts = [rng.choice([np.copy, np.copy, *LAYOUTS.values()]) for _ in "abc"]
    for sizes in tall, (tall[0] + 3, tall[1] + 2):
        shapes = ([1 if axis is None else sizes[axis] for axis in axes] for _, axes in kinds)
        arrays = [
            layout((2 * data.standard_normal(shape)).astype(dtype))
            for shape, (dtype, _), layout in zip(shapes, kinds, layouts, strict=True)
        ]
        s = rng.uniform(0.6, 1.4)
        want, got = plain(*arrays, s), fused(*arrays, s)
        with thread_count(7):
            again = fused(*arrays, s)
        for x, y, z in zip(got, want, again, strict=True):
            assert (type(x), x.shape, x.dtype) == (type(y), y.shape, y.dtype), source
            size = np.abs(y).max() + 1
            np.testing.assert_allclose(x, y, rtol=0, atol=2e-4 * size, err_msg=source)
            np.testing.assert_array_equal(x, z, err_msg=source)
        for x, y in zip(got, want, strict=True):
            assert [np.shares_memory(x, z) for z in got] == [np.shares_memory(y, z) for z in want]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + OP_PROGRAMS + LONG_RUN // 1000))
def test_a_program_of_our_ops(seed):
    rng = random.Random(seed)
    source = op_program(rng, seed)
    with compiling_everything() as plans, loaded(source) as scope:
        check_op_program(scope["f"], source, rng, np.random.default_rng(seed))
    assert plans, source


@pytest.mark.parametrize("first", range(FIRST, FIRST + (LONG_RUN or 60), BATCH))
def test_programs_of_numpy(first):
    ran_kernels = [check_program(seed) for seed in range(first, first + BATCH)]
    assert sum(ran_kernels) >= 0.8 * BATCH


def test_a_fused_masked_fill_checks_its_value():
    fused = fo.fuse(lambda x, value: fo.masked_fill(x + 1, x > 1, value))
    for dtype, value in [("i1", np.int64(300)), ("f2", -1e9)]:
        with compiling_everything(), pytest.raises(ValueError, match="masked_fill"):
            fused(np.arange(4, dtype=dtype), value)


def test_a_numpy_integer_is_a_dim_for_a_fused_max():
    fused = fo.fuse(lambda x, dim: fo.max(x, dim=dim))
    for dim in (0, 1):
        with compiling_everything():
            assert fused(np.ones((2, 3)), np.int64(dim)).indices.shape == (3 - dim,)
