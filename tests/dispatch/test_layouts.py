"""The engine on every layout, on both sides of each threshold, and on overlapping memory."""

import tracemalloc

import numpy as np
import pytest
from support import LAYOUTS, assert_same_bits, random, run_python, thread_count

import fastops as fo
from fastops._kernels.map import tiles
from fastops._runtime import recycler
from fastops._simd.tuning import STREAMED_BYTES

ONE_OF_EACH_SIZE = ["u1", "f2", "f4", "f8", "c16"]


EDGES = [1, 8, 16, 32, tiles.SHORT_ROW, tiles.WORTH_ALIGNING, tiles.STAGED_TILE]
SHAPES = [
    *((edge + offset,) for edge in EDGES for offset in (-1, 0, 1)),
    *((35, cols) for cols in (1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 63, 64, 65, 700)),
    *((rows, 90) for rows in (2, 5, 7, 15, 16, 17)),
    *((3000, 3), (3, 3000), (2, 0, 3), (5, 2, 3), (7, 33, 2, 9), (301, 523)),
]


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_of_input_and_output(layout, dtype):
    for shape in SHAPES:
        a, b = random(dtype, *shape), random(dtype, *shape, seed=1)
        assert_same_bits(fo.sub(LAYOUTS[layout](a), b), a - b)
        assert_same_bits(fo.sub(b, LAYOUTS[layout](a)), b - a)
        out = LAYOUTS[layout](np.zeros_like(a))
        fo.sub(a, b, out=out)
        assert_same_bits(out.astype(dtype), a - b)


def random_view(rng, shape, dtype):
    steps, order = rng.choice([1, 1, 1, 2, -1, 3], len(shape)), rng.permutation(len(shape))
    extents = (np.array(shape, int) * abs(steps))[order]
    base = random(dtype, *extents, seed=rng.integers(99)).transpose(np.argsort(order))
    return base[(..., *(slice(None, None, step) for step in steps))]


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_random_views_and_broadcasts(threads):
    rng = np.random.default_rng(threads)
    with thread_count(threads):
        for _ in range(150):
            shape = rng.choice([1, 2, 3, 5, 17, 70, 300], rng.integers(0, 5))
            while shape.prod() > 200_000:
                shape = shape[1:]
            dtype = rng.choice(ONE_OF_EACH_SIZE)
            a = random_view(rng, shape, dtype)
            narrow = np.where(rng.random(len(shape)) < 0.4, 1, shape)
            b = random_view(rng, narrow[rng.integers(len(shape) + 1) :], dtype)
            out = random_view(rng, shape, dtype) if rng.random() < 0.5 else None
            assert_same_bits(fo.sub(b, a, out=out), np.asarray(np.subtract(b, a)))


def test_sizes_around_the_thresholds_for_threads_recycling_and_streaming():
    ladder = [int(1.5**power) for power in range(15, 33)]
    edges = [
        size // 4 + offset for size in (recycler.SMALLEST, STREAMED_BYTES) for offset in (-1, 0, 1)
    ]
    x = random("f4", max(edges) + 1)
    for size in ladder + edges:
        assert np.array_equal(fo.add(x[:size], x[1 : size + 1]), x[:size] + x[1 : size + 1])
    for out in (LAYOUTS["unaligned"](x), np.zeros(x.size + 1, "f4")[1:], np.zeros(x.size, "c8")):
        assert np.array_equal(fo.neg(x, out=out), -x)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c16"])
def test_an_operand_that_is_constant_along_long_rows(dtype):
    for rows, cols in [(1, 64), (2000, 64), (33, 65), (5, 777), (3, 4097), (300, 2050)]:
        x, column, row = (random(dtype, *shape) for shape in [(rows, cols), (rows, 1), (cols,)])
        for a, b in [(x, column), (column, row), (column[::-1], x[:, ::-1]), (x, column[0])]:
            assert_same_bits(fo.sub(a, b), a - b)
        out = np.empty_like(x)
        assert_same_bits(fo.sub(np.asfortranarray(x), column, out=out), x - column)


def test_result_keeps_the_memory_order_of_its_inputs():
    x = random("f4", 4, 5, 6).transpose(2, 0, 1)
    assert fo.exp(x).strides == fo.add(np.ones(5, "f4"), x).strides == x.strides
    assert fo.exp(np.asfortranarray(x)[::-1]).flags.f_contiguous
    assert fo.add(np.ones((3, 1)), np.ones(4)).flags.c_contiguous
    assert fo.to_copy(x, memory_format="contiguous_format").flags.c_contiguous


def test_sixty_four_dimensions():
    x = random("f4", 2, 3, 4).reshape(2, *[1] * 30, 3, *[1] * 31, 4)
    assert_same_bits(fo.add(x.T, x.T[:1]), x.T + x.T[:1])


def test_read_only_memory_map(tmp_path):
    np.save(tmp_path / "x.npy", x := random("f4", 1000))
    result = fo.neg(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert type(result) is np.ndarray
    assert_same_bits(result, -x)


def test_over_two_billion_elements():
    x = np.zeros(2**31 + 70, np.uint8)
    x[-3] = 5
    fo.add_(x, 1)
    assert x[-4:].tolist() == [1, 6, 1, 1]
    assert np.count_nonzero(x) == x.size


OVERLAPS = {
    "shifted up": lambda x: (x[:-1], x[1:]),
    "shifted down": lambda x: (x[1:], x[:-1]),
    "reversed": lambda x: (x[::-1], x),
    "transposed": lambda x: (x.T, x),
    "own row": lambda x: (x[1], x),
    "own element": lambda x: (x[0, 0, ...], x),
    "interleaved": lambda x: (x[:, ::2], x[:, 1::2]),
    "narrower dtype": lambda x: (x.view("f4")[:, : len(x)], x),
}


@pytest.mark.parametrize("side", [6, 600])
@pytest.mark.parametrize("overlap", OVERLAPS)
def test_overlap_gives_the_result_of_separate_memory(overlap, side):
    for _ in range(2):  # the second call finds a plan
        source, out = OVERLAPS[overlap](random("f4", side, side).astype("f8"))
        want = out + source
        assert_same_bits(fo.add_(out, source), want)


def test_broadcast_mixed_and_strided_calls_into_out_make_no_temporary():
    a, b = np.ones((3000, 4000), "u1")[:, ::2], np.ones(2000, ">f4")
    image = np.ones((3000, 2000, 2), "f8")
    calls = [
        lambda: fo.mul(a, b, out=image[..., 0]),
        lambda: fo.exp(image[..., 0], out=image[..., 1]),
    ]
    for call in calls:
        call()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100_000


def test_memory_is_recycled_only_once_nothing_uses_it():
    x = np.ones(recycler.SMALLEST + 8, "u1")
    kept = fo.add(x, 1)[5:]
    others = [fo.add(x, 2) for _ in range(40)]
    assert (kept == 2).all()
    assert len({other.ctypes.data for other in others}) == 40
    address = others.pop().ctypes.data
    again = fo.add(x, 3)
    assert again.ctypes.data == address
    assert address % 64 == x.ctypes.data % 64
    again.resize(3 * x.size, refcheck=False)
    assert (again[: x.size] == 4).all()
    assert np._core.multiarray.get_handler_name() == "default_allocator"


def test_a_failed_allocation_leaves_numpys_allocator_in_force():
    assert np._core.multiarray.get_handler_name(fo.empty(1 << 20)) == "fastops_recycler"
    with pytest.raises(MemoryError):
        fo.empty(1 << 58)
    assert np._core.multiarray.get_handler_name() == "default_allocator"


def test_recycling_can_be_switched_off():
    script = """
        x = fo.empty(1 << 20)
        print(*map(np._core.multiarray.get_handler_name, [x, fo.neg(x)]))
    """
    assert run_python(script, FASTOPS_RECYCLE_MB=0) == "default_allocator default_allocator"
