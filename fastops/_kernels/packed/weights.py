"""Packing a model's matrices once, where other products pack `b` on every call."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from numpy import ndarray

from fastops._kernels.packed import panels
from fastops._plan.refs import Ref, as_ref
from fastops._plan.storage import view_of
from fastops._runtime.capi import address_of


class Weights:
    """Constants that outlive many plans. `release` is called as more of them has been packed."""

    def __init__(self, constants: Iterable[Any], release: Callable[[], None]) -> None:
        self._constants, self._release = {id(x): x for x in constants}, release
        self._packed: dict[Any, ndarray] = {}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """By the products that are planned meanwhile."""
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)

    def has(self, b: Any) -> bool:
        """Whether `b` is one matrix of ours that can be packed, perhaps repeated over a batch."""
        is_ours = (
            type(b) is Ref and b.buffer.data is not None and id(b.buffer.data) in self._constants
        )
        if not (is_ours and b.size and panels.can_pack(b.dtype, b.shape[-1])):
            return False
        *batch, rows, cols = zip(b.shape, b.strides, strict=True)
        is_dense = all(n == 1 or step for n, step in (rows, cols))
        return is_dense and all(n == 1 or not step for n, step in batch)

    def packed(self, b: Any) -> Ref:
        matrix = view_of(b.buffer.data, b[(0,) * (b.ndim - 2)], b.offset)
        key = address_of(matrix), matrix.dtype, matrix.shape, matrix.strides
        if key not in self._packed:
            self._packed[key] = panels.pack(matrix.T[None], self._release)
        return as_ref(self._packed[key])


_ACTIVE = ContextVar[Weights | None]("weights", default=None)
active_weights = _ACTIVE.get
