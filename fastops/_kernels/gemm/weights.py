"""Packing a model's weights once, where other products pack `b` on every call."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.strided import copy_into
from fastops._plan.refs import Ref, as_ref
from fastops._plan.storage import view_of
from fastops._runtime.capi import address_of
from fastops._simd.lang.memory import CACHE_LINE

_SLAB_BYTES = 8 << 20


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
        """Whether `b` is one matrix of ours, perhaps repeated over a batch."""
        is_ours = (
            type(b) is Ref and b.buffer.data is not None and id(b.buffer.data) in self._constants
        )
        if not (is_ours and b.dtype in (dt.FLOAT32, dt.FLOAT64) and b.size):
            return False
        *batch, rows, cols = zip(b.shape, b.strides, strict=True)
        is_dense = all(n == 1 or step for n, step in (rows, cols))
        return is_dense and all(n == 1 or not step for n, step in batch)

    def packed(self, b: Any, panel: int) -> Ref:
        """As (panels, depth, panel), with zeros after the last column."""
        matrix = view_of(b.buffer.data, b[(0,) * (b.ndim - 2)], b.offset)
        key = address_of(matrix), matrix.dtype, matrix.shape, matrix.strides, panel
        if key not in self._packed:
            self._packed[key] = self._pack(matrix, panel)
        return as_ref(self._packed[key])

    def _pack(self, matrix: ndarray, panel: int) -> ndarray:
        (depth, cols), panel_bytes = matrix.shape, len(matrix) * panel * matrix.itemsize
        memory = np.zeros(ceil_div(cols, panel) * panel_bytes + CACHE_LINE, np.uint8)
        start = -address_of(memory) % CACHE_LINE
        packed = ndarray((ceil_div(cols, panel), depth, panel), matrix.dtype, memory, start)
        whole, together = cols // panel, ceil_div(_SLAB_BYTES, panel_bytes)
        panels = matrix[:, : whole * panel].reshape(depth, whole, panel).swapaxes(0, 1)
        copy_into(packed[whole:, :, : cols % panel], matrix[None, :, whole * panel :])
        for first in range(0, whole, together):
            copy_into(packed[:whole][first : first + together], panels[first : first + together])
            self._release()
        return packed


_ACTIVE = ContextVar[Weights | None]("weights", default=None)
active_weights = _ACTIVE.get
