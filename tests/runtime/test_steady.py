"""New shapes soon stop needing new kernels.

A child process plans the calls with a compiler that only counts, since the addresses that it makes
up stay in the caches of kernels.
"""

import json
import random
import subprocess
import sys

import numpy as np

import fastops as fo
from fastops._jit import native
from fastops._plan import refs, steps

WARM_UP, SHAPES = 40, 300
PROMPTS = 1, 2, 3, 4, 5, 8, 17, 64, 65  # one of each class of lengths
rng = random.Random(0)


def new(*shape, dtype="f4"):
    return refs.new(shape, np.dtype(dtype))


def size(most=512):
    return int(most ** rng.random())


def image(channels, most):
    return new(1, channels, rng.randint(8, most), rng.randint(8, most))


def transformer(n):
    def heads(length):
        return new(1, length, 12, 64).transpose(0, 2, 1, 3)

    x = fo.embedding(new(1, n, dtype="i8"), new(50257, 768))
    fo.linear(fo.layer_norm(x, (768,), new(768), new(768)), new(2304, 768), new(2304))
    fo.addmm(new(768), new(n, 3072), new(3072, 768))
    for queries in (heads(n), heads(1)):
        fo.scaled_dot_product_attention(queries, heads(n), heads(n), is_causal=True)
        fo.matmul(fo.softmax(fo.matmul(queries, heads(n).swapaxes(2, 3)), -1), heads(n))
    fo.cat([heads(n), heads(1)], 2)
    fo.topk(new(n, 50257), 50)


def transforms():
    for transform, dtype in (("fft", "c8"), ("ifft", "c8"), ("rfft", "f4"), ("irfft", "c8")):
        getattr(fo.fft, transform)(new(32, rng.randint(16, 2000), dtype=dtype))


def convolutions():
    fo.conv2d(image(3, 700), new(64, 3, 7, 7), new(64), 2, 3)
    fo.conv2d(image(64, 100), new(64, 64, 3, 3), new(64), 1, 1)
    fo.conv2d(image(64, 100), new(64, 1, 3, 3), new(64), 1, 1, 1, 64)


# A call on random shapes, and the most kernels that it may need after the warm-up.
FAMILIES = {
    "fft": (transforms, 0),
    "convolution": (convolutions, 1),
    "pooling": (lambda: fo.max_pool2d(image(64, 200), 3, 2, 1), 2),
    "resizing": (lambda: fo.interpolate(image(3, 700), (224, 224), mode="bilinear"), 1),
    "tiny products": (lambda: fo.bmm(new(99, 8, n := rng.randint(5, 16)), new(99, n, n)), 0),
    "softmax": (lambda: fo.softmax(new(size(), size(4096)), -1), 1),
    "sum": (lambda: fo.sum(new(size(), size()), rng.randint(0, 1)), 1),
    "index": (lambda: fo.index_select(new(size(), size()), 0, new(size(), dtype="i8")), 4),
    "sort": (lambda: fo.sort(new(size(), size(8192))), 1),
    "solve": (lambda: fo.linalg.solve(new(64, n := size(40), n), new(64, n, 1)), 1),
}


def late_kernels():
    fo.sum(np.ones(3))  # the way from a call to its plan has to be real
    kernels = []

    def count(call, *arguments):
        before = len(kernels)
        with steps.recording() as items:
            call(*arguments)
        list(steps.planned_actions(items))
        return len(kernels) - before

    native.compile_once = lambda *key: kernels.append(key) or len(kernels)
    assert sum(count(transformer, n) for n in PROMPTS) > 0
    late = {"transformer": sum(count(transformer, n) for n in range(1, 513))}
    for name, (call, _) in FAMILIES.items():
        late[name] = sum([count(call) for _ in range(SHAPES)][WARM_UP:])
    return late


def test_new_shapes_soon_need_no_new_kernels():
    child = subprocess.run([sys.executable, __file__], stdout=subprocess.PIPE, check=True)
    most = {"transformer": 0} | {name: limit for name, (_, limit) in FAMILIES.items()}
    assert not {name: n for name, n in json.loads(child.stdout).items() if n > most[name]}


if __name__ == "__main__":
    print(json.dumps(late_kernels()))
