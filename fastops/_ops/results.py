"""The named tuples that ops return. A meta fills them with `Ref`s, and a caller gets ndarrays."""

from typing import Generic, NamedTuple, TypeVar

_Array = TypeVar("_Array")


class ValuesAndIndices(NamedTuple, Generic[_Array]):
    values: _Array
    indices: _Array


class QR(NamedTuple, Generic[_Array]):
    Q: _Array
    R: _Array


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
