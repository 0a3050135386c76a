"""Loads and stores of any dtype, at any alignment and in either byte order."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from fastops._core.dtypes import BOOL, COMPLEX, HALF, INT32, INT64, UINT8, UINT16, DType, real_dtype
from fastops._simd.lang import target, trace
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.convert import convert, from_half_bits, to_half_bits
from fastops._simd.lang.flow import choose
from fastops._simd.lang.lanes import (
    Lanes,
    concatenate,
    constant,
    intrinsic,
    lane_numbers,
    llvm_type,
    shuffle,
)

CACHE_LINE = 64


@dataclasses.dataclass(frozen=True)
class Pointer:
    """The address of elements of a storage dtype. Adding to it counts elements."""

    ir: Any
    dtype: DType

    @staticmethod
    def at(address: Lanes, dtype: DType) -> Pointer:
        return Pointer(trace.emit(0).inttoptr(address.ir, llvm_type(UINT8).as_pointer()), dtype)

    @staticmethod
    def on_stack(dtype: DType, count: int) -> Pointer:
        builder = trace.emit(0)
        with builder.goto_block(builder.function.entry_basic_block):
            builder.position_at_start(builder.block)
            memory = builder.alloca(llvm_type(UINT8), count * dtype.itemsize)
        memory.align = 64
        return Pointer(memory, dtype)

    @property
    def address(self) -> Lanes:
        return Lanes(trace.emit(0).ptrtoint(self.ir, llvm_type(INT64)), INT64)

    def __add__(self, elements: Lanes | int) -> Pointer:
        return self.plus_bytes(elements * self.dtype.itemsize)

    def plus_bytes(self, offset: Lanes | int) -> Pointer:
        offset = offset if isinstance(offset, Lanes) else constant(offset, INT64)
        return Pointer(trace.emit(0).gep(self.ir, [offset.ir]), self.dtype)

    def __getitem__(self, index: Lanes | int) -> Number:
        return (self + index).load()

    def __setitem__(self, index: Lanes | int, value: Number) -> None:
        (self + index).store(value)

    def load(self, width: int = 1) -> Number:
        """`width` elements, in the dtype that they compute in."""
        raw = self._cells.load_raw(width * self._cells_per_element)
        return self._decode(raw)

    def load_unchanging(self) -> Number:
        """An element that nothing writes while the kernel runs, so loops need not reload it."""
        raw = self._cells.load_raw(self._cells_per_element)
        raw.ir.set_metadata("invariant.load", trace.emit(0).module.add_metadata([]))
        return self._decode(raw)

    def load_some(self, count: Lanes, width: int) -> Number:
        """Up to `width` of the `count` > 0 elements here. Spare lanes repeat the first."""
        if width == 1:
            return self.load()
        cells, each = self._cells, self._cells_per_element
        raw = choose(
            count >= width,
            lambda: cells.load_raw(width * each),
            lambda: cells._load_first(count * each, cells.load_raw(each), width),
            likely=True,
        )
        return self._decode(raw)

    def store(self, value: Number) -> None:
        """Convert to the storage dtype and write."""
        self._cells.store_raw(self._encode(value))

    def store_some(self, count: Lanes, value: Number, stream: Lanes | None = None) -> None:
        """Write at most `count` lanes.

        If `stream` holds, whole vectors bypass the cache. They must then be aligned to their size
        or to a cache line, and `finish_streaming` must follow.
        """
        if value.width == 1:
            return self.store(value)
        cells, raw = self._cells, self._encode(value)
        stream = constant(False, BOOL) if stream is None else stream
        choose(
            count >= value.width,
            lambda: choose(stream, lambda: cells._stream(raw), lambda: cells.store_raw(raw)),
            lambda: cells._store_first(count * self._cells_per_element, raw),
            likely=True,
        )

    def compare_and_swap(self, expected: Lanes, value: Lanes) -> Lanes:
        """Atomically write an integer, if `expected` is here. Returns whether it was."""
        builder = trace.emit()
        outcome = builder.cmpxchg(self._to(value.ir.type), expected.ir, value.ir, "monotonic")
        return Lanes(builder.extract_value(outcome, 1), BOOL)

    def _stream(self, raw: Lanes) -> None:
        builder, alignment = trace.emit(), min(raw.width * raw.dtype.itemsize, CACHE_LINE)
        store = builder.store(raw.ir, self._to(raw.ir.type), align=alignment)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))
        # Without a barrier, LLVM merges this with a plain store in another branch.
        builder.fence("seq_cst", "singlethread")

    def _load_first(self, count: Lanes, filler: Lanes, repeats: int) -> Lanes:
        padding = shuffle(list(range(filler.width)) * repeats, filler)
        kind = padding.ir.type
        if target.has_masked_memory(self.dtype.itemsize):
            arguments = [self._to(kind), _ONE.ir, _first_lanes(count, padding.width).ir, padding.ir]
            name = f"llvm.masked.load.{trace.mangled(kind)}.p0"
            return Lanes(trace.call(name, kind, arguments), self.dtype)
        buffer = Pointer.on_stack(self.dtype, padding.width)
        buffer.store_raw(padding)
        _copy_few(buffer, self, count, padding.width)
        return buffer.load_raw(padding.width)

    def _store_first(self, count: Lanes, raw: Lanes) -> None:
        kind = raw.ir.type
        if target.has_fast_masked_stores(self.dtype.itemsize):
            arguments = [raw.ir, self._to(kind), _ONE.ir, _first_lanes(count, raw.width).ir]
            trace.call(f"llvm.masked.store.{trace.mangled(kind)}.p0", ir.VoidType(), arguments)
        else:
            buffer = Pointer.on_stack(self.dtype, raw.width)
            buffer.store_raw(raw)
            _copy_few(self, buffer, count, raw.width)

    def load_raw(self, width: int) -> Lanes:
        """A plain load, for dtypes that `Lanes` hold as they are stored."""
        return Lanes(trace.emit().load(self._to(llvm_type(self.dtype, width)), align=1), self.dtype)

    def store_raw(self, value: Lanes) -> None:
        trace.emit().store(value.ir, self._to(value.ir.type), align=1)

    def prefetch(self, count: int = 1) -> None:
        """Start reading `count` elements into the cache. The address need not be valid."""
        hints = [constant(hint, INT32).ir for hint in (0, 3, 1)]  # read, keep, data
        for line in range(0, count * self.dtype.itemsize, CACHE_LINE):
            trace.call("llvm.prefetch.p0", ir.VoidType(), [self.plus_bytes(line).ir, *hints], 0)

    def _to(self, kind: Any) -> Any:
        return trace.emit(0).bitcast(self.ir, kind.as_pointer())

    @property
    def _native(self) -> DType:
        return self.dtype if self.dtype.isnative else self.dtype.newbyteorder()

    @property
    def _cells_per_element(self) -> int:
        return 2 if self._native in COMPLEX else 1

    @property
    def _cells(self) -> Pointer:
        """The same memory as the machine words that it is loaded in."""
        native = self._native
        cell = UINT8 if native == BOOL else UINT16 if native in HALF else real_dtype(native)
        return Pointer(self.ir, cell)

    def _swapped(self, raw: Lanes) -> Lanes:
        return raw if self.dtype.isnative else intrinsic("bswap", raw.bits).view(raw.dtype)

    def _decode(self, raw: Lanes) -> Number:
        raw, dtype = self._swapped(raw), self._native
        if dtype in COMPLEX:
            return Complex(raw[0::2], raw[1::2])
        return from_half_bits(raw, dtype) if dtype in HALF else raw.to(dtype)

    def _encode(self, value: Number) -> Lanes:
        dtype = self._native
        if dtype in HALF:
            raw = to_half_bits(value.real if isinstance(value, Complex) else value, dtype)
        elif dtype in COMPLEX:
            width = value.width
            order = [lane + part for lane in range(width) for part in (0, width)]
            raw = shuffle(order, *convert(value, dtype))
        else:
            raw = convert(value, dtype).to(self._cells.dtype)
        return self._swapped(raw)


_ONE = constant(1, INT32)


def finish_streaming() -> None:
    """Make streamed stores visible to other threads."""
    trace.emit().fence("seq_cst")


def _first_lanes(count: Lanes, width: int) -> Lanes:
    dtype = UINT8 if target.has_avx512() else INT32  # AVX2's masks are as wide as the data
    return lane_numbers(dtype, width) < count.to(dtype)


def _copy_few(to: Pointer, source: Pointer, count: Lanes, limit: int) -> None:
    """Fewer than `limit` elements, as two pieces that may overlap."""
    size = 1 << (limit - 1).bit_length() >> 1

    def copy_ends() -> None:
        for start in (0, count - size)[: 1 + (size > 1)]:
            (to + start).store_raw((source + start).load_raw(size))

    if size:
        choose(count >= size, copy_ends, lambda: _copy_few(to, source, count, size))


def table(values: Sequence[float], dtype: DType) -> Pointer:
    """A read-only array in the kernel's code."""
    module = trace.emit(0).module
    content = np.array(values, dtype).tobytes()
    name = f"table.{hashlib.sha256(content).hexdigest()[:16]}"
    if name not in module.globals:
        data = ir.Constant(ir.ArrayType(llvm_type(UINT8), len(content)), bytearray(content))
        variable = ir.GlobalVariable(module, data.type, name)
        variable.initializer, variable.align = data, 64
        variable.global_constant, variable.linkage = True, "private"
    return Pointer(module.globals[name].bitcast(llvm_type(UINT8).as_pointer()), dtype)


def gather(base: Pointer, index: Lanes) -> Lanes:
    """`base[index]` in each lane, by scalar loads. Every index must be in bounds."""
    return concatenate([base[index[lane].to(INT64)] for lane in range(index.width)])
