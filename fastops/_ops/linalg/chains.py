"""The product of a chain of matrices."""

import itertools
from collections.abc import Sequence

from fastops._core import dtypes as dt
from fastops._ops.define import Ref, operator
from fastops._ops.linalg.contractions import product_dtype
from fastops._ops.linalg.products import matmul
from fastops._ops.samples import call


def _best_splits(sides: Sequence[int]) -> dict[tuple[int, int], int]:
    """For the matrices from each start to each stop, where their last product should cut them.

    Matrix k has `sides[k]` rows and `sides[k + 1]` columns.
    """
    costs, splits = {(k, k + 1): 0 for k in range(len(sides) - 1)}, {}
    for length in range(2, len(sides)):
        for start, stop in enumerate(range(length, len(sides))):
            area = sides[start] * sides[stop]
            costs[start, stop], splits[start, stop] = min(
                (costs[start, cut] + costs[cut, stop] + area * sides[cut], cut)
                for cut in range(start + 1, stop)
            )
    return splits


@operator(
    name="linalg.multi_dot",
    aten="linalg_multi_dot linalg_multi_dot.out",
    samples=lambda d: [call([d.x, d.y, d(d.n, d.n // 4)]), call([d.row, d.x, d.y, d.row])],
)
def multi_dot(tensors: Sequence[Ref]) -> Ref:
    """The product of two or more matrices, in the order that takes the fewest multiplications.

    The first and the last may be vectors, as in `matmul`.
    """
    name, shapes = "linalg.multi_dot", [x.shape for x in tensors]
    if len(tensors) < 2:
        raise ValueError(f"{name}: expected at least 2 arrays, got {len(tensors)}")
    if (dtype := product_dtype(name, [dt.canonical(name, x.dtype) for x in tensors])) == dt.BOOL:
        raise TypeError(f"{name}: not defined for {dtype}")
    first, *middle, last = tensors
    chain = [
        first[None] if first.ndim == 1 else first,
        *middle,
        last[:, None] if last.ndim == 1 else last,
    ]
    if any(x.ndim != 2 for x in chain):
        raise ValueError(f"{name}: expected matrices, or vectors at the ends, got shapes {shapes}")
    if any(a.shape[1] != b.shape[0] for a, b in itertools.pairwise(chain)):
        raise ValueError(f"{name}: shapes {shapes} cannot be multiplied")
    splits = _best_splits([*map(len, chain), chain[-1].shape[1]])

    def multiplied(start: int, stop: int) -> Ref:
        if stop == start + 1:
            return chain[start]
        return matmul(multiplied(start, cut := splits[start, stop]), multiplied(cut, stop))

    return multiplied(0, len(chain)).reshape(first.shape[:-1] + last.shape[1:])
