"""A `Ref` makes the views that an ndarray does, and gives up no data."""

import numpy as np
import pytest

from fastops._plan import refs
from fastops._plan.storage import view_of


def random_view(rng, x):
    def part(n):
        bound = lambda: rng.choice([None, *range(-n - 1, n + 2)])  # noqa: E731
        options = [slice(None), slice(bound(), bound(), rng.choice([None, 2, -1]))]
        return rng.choice([*options, *range(-n, n)][: rng.integers(2, 5)])

    key = tuple(part(n) for n in x.shape[: rng.integers(x.ndim + 1)])
    order, (a, b) = rng.permutation(x.ndim).tolist(), rng.integers(-x.ndim, max(x.ndim, 1), 2)
    split = [k for n in x.shape for k in ((2, n // 2) if n % 2 == 0 else (n,))]
    choices = [
        lambda y: y[(*key, ..., None)],
        lambda y: y.transpose(order),
        lambda y: y.reshape(-1, copy=False),
        lambda y: y.reshape(split, copy=False),
        lambda y: y.reshape(-1, *y.shape[-1:], copy=False),
        lambda y: y.squeeze(),
        lambda y: y.real,
        lambda y: y.view(np.float32),
        lambda y: np.broadcast_to(y, (2, *y.shape)),
    ]
    if x.ndim > 1 and a % x.ndim != b % x.ndim:
        choices += [lambda y: np.moveaxis(y, a, b), lambda y: y.diagonal(int(a), a, b)]
    return rng.choice(choices)


@pytest.mark.parametrize("seed", range(4))
def test_chains_of_views(seed):
    rng = np.random.default_rng(seed)
    for _ in range(500):
        array = base = (np.arange(144) * (1 + 2j)).astype("c8").reshape(4, 6, 1, 6)
        ref = refs.argument(base)
        for _ in range(4):
            view = random_view(rng, array)
            try:
                array = view(array)
            except ValueError:
                with pytest.raises(ValueError):
                    view(ref)
                break
            ref = view(ref)
            np.testing.assert_array_equal(view_of(base, ref, ref.offset), array, strict=True)
            assert ref.flags[:2] == (array.flags.c_contiguous, array.flags.f_contiguous)


@pytest.mark.parametrize("read", [np.asarray, np.sum, bool, int, float, lambda x: x.item()])
def test_values_are_refused(read):
    with pytest.raises(refs.DependsOnData):
        read(refs.new((), np.dtype("i8")))
