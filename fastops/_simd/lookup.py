"""Tables that live in registers."""

from collections.abc import Sequence

from llvmlite import ir

from fastops._dtypes import FLOAT32
from fastops._simd import trace
from fastops._simd.lanes import Lanes, concatenate, llvm_type, shuffle

_LANES = 16  # float32 values in an AVX-512 register
_PERMUTE = "llvm.x86.avx512.vpermi2var.ps.512"


def lookup(table: Sequence[float], index: Lanes) -> Lanes:
    """table[index % 32], for 32 float32 values and int32 indices. Needs AVX-512."""
    if index.width < _LANES:
        repeated = shuffle([lane % index.width for lane in range(_LANES)], index)
        return lookup(table, repeated)[: index.width]
    low, high = (_vector(half).ir for half in (table[:_LANES], table[_LANES:]))
    parts = [index[start : start + _LANES].ir for start in range(0, index.width, _LANES)]
    return concatenate(
        [Lanes(trace.call(_PERMUTE, low.type, [low, part, high]), FLOAT32) for part in parts]
    )


def _vector(values: Sequence[float]) -> Lanes:
    return Lanes(ir.Constant(llvm_type(FLOAT32, len(values)), list(values)), FLOAT32)
