"""Sample calls that a view shares with its `_copy` form, or with its other spellings."""

from fastops._ops.samples import Call, Data, call


def matrix(d: Data) -> list[Call]:
    return [call(d.x)]


def squeezes(d: Data) -> list[Call]:
    return [call(d.x[None])]


def unsqueezes(d: Data) -> list[Call]:
    return [call(d.x, 0)]


def reshapes(d: Data) -> list[Call]:
    return [call(d.x, (d.n // 2, 2 * d.n))]


def broadcasts(d: Data) -> list[Call]:
    return [call(d.row, d.shape)]


def strides(d: Data) -> list[Call]:
    return [call(d.x, (d.n, d.n // 2), (d.n, 2))]


def swaps(d: Data) -> list[Call]:
    return [call(d.x, 0, 1)]


def permutations(d: Data) -> list[Call]:
    return [call(d.image(2, channels), (0, 2, 3, 1)) for channels in (16, 3)]


def selections(d: Data) -> list[Call]:
    return [call(d.x.reshape(2, -1), 0, 1), call(d.x, 1, 1)]


def slices(d: Data) -> list[Call]:
    return [call(d.x, dim, 1, d.n - 2) for dim in (1, 0)]


def splits(d: Data) -> list[Call]:
    return [call(d.x, d.n // 4, dim) for dim in (0, 1)]
