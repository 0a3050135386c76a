"""The named tuples that ops return. A meta fills them with `Ref`s, and a caller gets ndarrays."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

_Array = TypeVar("_Array")


class ValuesAndIndices(NamedTuple, Generic[_Array]):
    values: _Array
    indices: _Array


class Frexp(NamedTuple, Generic[_Array]):
    mantissa: _Array
    exponent: _Array


class MinAndMax(NamedTuple, Generic[_Array]):
    min: _Array
    max: _Array


class Histogram(NamedTuple, Generic[_Array]):
    hist: _Array
    bin_edges: _Array


class JointHistogram(NamedTuple, Generic[_Array]):
    hist: _Array
    bin_edges: tuple[_Array, ...]


class QR(NamedTuple, Generic[_Array]):
    Q: _Array
    R: _Array


class InverseAndInfo(NamedTuple, Generic[_Array]):
    inverse: _Array
    info: _Array


class CholeskyAndInfo(NamedTuple, Generic[_Array]):
    L: _Array
    info: _Array


class ResultAndInfo(NamedTuple, Generic[_Array]):
    result: _Array
    info: _Array


class LUAndPivots(NamedTuple, Generic[_Array]):
    LU: _Array
    pivots: _Array


class LUPivotsAndInfo(NamedTuple, Generic[_Array]):
    LU: _Array
    pivots: _Array
    info: _Array


class PLU(NamedTuple, Generic[_Array]):
    P: _Array
    L: _Array
    U: _Array


class LDAndPivots(NamedTuple, Generic[_Array]):
    LD: _Array
    pivots: _Array


class LDPivotsAndInfo(NamedTuple, Generic[_Array]):
    LD: _Array
    pivots: _Array
    info: _Array


class Reflectors(NamedTuple, Generic[_Array]):
    a: _Array
    tau: _Array


class LstsqResult(NamedTuple, Generic[_Array]):
    solution: _Array
    residuals: _Array
    rank: _Array
    singular_values: _Array


class SignAndLogabsdet(NamedTuple, Generic[_Array]):
    sign: _Array
    logabsdet: _Array


class EigResult(NamedTuple, Generic[_Array]):
    eigenvalues: _Array
    eigenvectors: _Array


class SVDResult(NamedTuple, Generic[_Array]):
    U: _Array
    S: _Array
    Vh: _Array


def each_result(function: Callable[..., Any], *results: Any) -> Any:
    """`map` over what ops returned: a lone array each, or tuples of one type, which is kept."""
    if not isinstance(results[0], tuple):
        return function(*results)
    return getattr(results[0], "_make", tuple)(map(function, *results))
