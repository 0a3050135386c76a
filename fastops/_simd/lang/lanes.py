"""`Lanes`, a SIMD vector under construction, and the operations that are single instructions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from llvmlite import ir

from fastops._core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, DType
from fastops._simd.lang import target, trace

Operand: TypeAlias = "Lanes | float"

_DIVISION_COST = 12


def llvm_type(dtype: DType, width: int = 1) -> Any:
    if dtype.kind == "f":
        element = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}[dtype.itemsize]
    else:
        element = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return element if width == 1 else ir.VectorType(element, width)


def _arithmetic(floats: str, signed: str, unsigned: str, bools: str = "", cost: int = 1) -> Any:
    """An operator and its reflection, from the LLVM instruction for each kind of dtype."""
    instructions = {"f": floats, "i": signed, "u": unsigned, "b": bools}

    def forward(left: Operand, right: Operand) -> Any:
        if not isinstance(right, Lanes | int | float | np.generic):
            return NotImplemented
        a, b = matched(left, right)
        if bools and (words := _words_of(a, b)):
            return Mask.of(
                Lanes(getattr(trace.emit(), bools)(*(x.ir for x in words)), words[0].dtype)
            )
        if not (instruction := instructions[a.dtype.kind]):
            raise TypeError(f"no {floats or signed} for {a.dtype}")
        return Lanes(getattr(trace.emit(cost), instruction)(a.ir, b.ir), a.dtype)

    return forward, lambda right, left: forward(left, right)


def _comparison(symbol: str) -> Any:
    def compare(left: Lanes, right: Operand) -> Lanes:
        a, b = matched(left, right)
        if words := _words_of(a, b):
            a, b = (x & 1 for x in words)
        builder = trace.emit()
        floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        method = {"f": floats, "i": builder.icmp_signed}.get(a.dtype.kind, builder.icmp_unsigned)
        value = method(symbol, a.ir, b.ir)
        return Mask(value, a.dtype.itemsize) if _needs_words(a) else Lanes(value, BOOL)

    return compare


_Binary: TypeAlias = "Callable[[Lanes, Operand], Lanes]"


class Lanes:
    """`width` values of one dtype: bool, an integer, float32 or float64. Width 1 is a scalar.

    Operands must share a dtype; Python numbers take it, and scalars spread to every lane.
    Integers wrap. `//` and `%` truncate as in C, and a zero divisor or an oversized shift is
    undefined. Nothing is reordered or fused: ask for `fma` by name.
    """

    __array_ufunc__ = None  # so that NumPy scalars defer to our reflected operators

    def __init__(self, value: Any, dtype: DType, uniform: bool = False) -> None:
        self.ir = value
        self.dtype = dtype
        self.width: int = value.type.count if isinstance(value.type, ir.VectorType) else 1
        self.uniform = uniform  # known to be the same in every lane throughout the loop
        self.fits_bfloat16 = False  # known to be float32 whose low 16 bits are zero

    def drawn_from(self, *sources: Lanes) -> Lanes:
        """Note that each lane is one of the sources', but for its sign. Returns these lanes."""
        self.fits_bfloat16 = all(source.fits_bfloat16 for source in sources)
        return self

    __add__: _Binary
    __radd__: _Binary
    __sub__: _Binary
    __rsub__: _Binary
    __mul__: _Binary
    __rmul__: _Binary
    __truediv__: _Binary
    __rtruediv__: _Binary
    __floordiv__: _Binary
    __mod__: _Binary
    __and__: _Binary
    __or__: _Binary
    __xor__: _Binary
    __lshift__: _Binary
    __rlshift__: _Binary
    __rshift__: _Binary
    __add__, __radd__ = _arithmetic("fadd", "add", "add", "or_")
    __sub__, __rsub__ = _arithmetic("fsub", "sub", "sub")
    __mul__, __rmul__ = _arithmetic("fmul", "mul", "mul", "and_")
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "", "", cost=_DIVISION_COST)
    __floordiv__, __rfloordiv__ = _arithmetic("", "sdiv", "udiv", cost=8 * _DIVISION_COST)
    __mod__, __rmod__ = _arithmetic("", "srem", "urem", cost=8 * _DIVISION_COST)
    __and__, __rand__ = _arithmetic("", "and_", "and_", "and_")
    __or__, __ror__ = _arithmetic("", "or_", "or_", "or_")
    __xor__, __rxor__ = _arithmetic("", "xor", "xor", "xor")
    __lshift__, __rlshift__ = _arithmetic("", "shl", "shl")
    __rshift__, __rrshift__ = _arithmetic("", "ashr", "lshr")

    __lt__: _Binary = _comparison("<")
    __le__: _Binary = _comparison("<=")
    __gt__: _Binary = _comparison(">")
    __ge__: _Binary = _comparison(">=")
    __eq__: _Binary = _comparison("==")  # type: ignore[assignment]
    __ne__: _Binary = _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> Lanes:
        if self.is_float:
            return Lanes(trace.emit().fneg(self.ir), self.dtype).drawn_from(self)
        return 0 - self

    def __invert__(self) -> Lanes:
        return self ^ (True if self.dtype == BOOL else -1)

    def __abs__(self) -> Lanes:
        if self.is_float:
            return intrinsic("fabs", self).drawn_from(self)
        return where(self < 0, -self, self) if self.dtype.kind == "i" else self

    def __bool__(self) -> NoReturn:
        raise TypeError("lanes have no truth value while tracing: use where() or patch()")

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def bits(self) -> Lanes:
        """The same bits as signed integers."""
        return self.view(np.dtype(f"i{self.dtype.itemsize}"))

    def like(self, value: float) -> Lanes:
        """A constant of this dtype and width."""
        return constant(value, self.dtype, self.width)

    def view(self, dtype: DType) -> Lanes:
        """The same bits as another dtype, in as many lanes as they fill."""
        width = self.width * self.dtype.itemsize // dtype.itemsize
        return Lanes(trace.emit(0).bitcast(self.ir, llvm_type(dtype, width)), dtype)

    def to(self, dtype: DType) -> Lanes:
        """Convert as C does. A float outside an integer dtype gives an unspecified value."""
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self != 0
        widens = self.dtype == BOOL or dtype.itemsize > self.dtype.itemsize
        if self.is_float:
            resize = "fpext" if widens else "fptrunc"
            instruction = {"f": resize, "i": "fptosi", "u": "fptoui"}[dtype.kind]
        elif dtype.kind == "f":
            instruction = "sitofp" if self.dtype.kind == "i" else "uitofp"
        else:
            instruction = ("sext" if self.dtype.kind == "i" else "zext") if widens else "trunc"
        value = getattr(trace.emit(), instruction)(self.ir, llvm_type(dtype, self.width))
        return Lanes(trace.freeze(value) if instruction.startswith("fpto") else value, dtype)

    def spread(self, width: int) -> Lanes:
        """A scalar in each of `width` lanes."""
        if width == self.width:
            return self
        if self.width != 1:
            raise TypeError(f"cannot mix {self.width} lanes with {width}")
        empty = ir.Constant(llvm_type(self.dtype, width), ir.Undefined)
        first = trace.emit(0).insert_element(empty, self.ir, constant(0, INT32).ir)
        copies = shuffle([0] * width, Lanes(first, self.dtype))
        return Lanes(copies.ir, self.dtype, self.uniform).drawn_from(self)

    def __getitem__(self, lane: int | slice) -> Lanes:
        return shuffle(range(self.width)[lane] if isinstance(lane, slice) else [lane], self)


class Mask(Lanes):
    """Bools on a CPU without mask registers, where each fills a lane of the size that was compared.

    LLVM's bools have no size. It packs and unpacks them around every `&` and across branches, at
    times bit by bit. So they are combined as `words`: integers of all ones or zeros.
    """

    def __init__(self, value: Any, itemsize: int, words: Lanes | None = None) -> None:
        super().__init__(value, BOOL)
        self.itemsize, self.words = itemsize, words

    @staticmethod
    def of(words: Lanes) -> Mask:
        return Mask(signbit(words).ir, words.dtype.itemsize, words)

    def __invert__(self) -> Lanes:
        if self.words is not None:
            return Mask.of(~self.words)
        return Mask(trace.emit().xor(self.ir, self.like(True).ir), self.itemsize)

    def like(self, value: float) -> Lanes:
        return Mask(constant(value, BOOL, self.width).ir, self.itemsize)

    def to(self, dtype: DType) -> Lanes:
        if self.words is None or dtype == BOOL:
            return super().to(dtype)
        return (
            where(self, constant(1, dtype), 0) if dtype.kind == "f" else (self.words & 1).to(dtype)
        )


def _needs_words(x: Lanes) -> bool:
    return x.width > 1 and not target.has_avx512()


def _as_words(mask: Lanes, itemsize: int) -> Lanes:
    dtype = np.dtype(f"i{itemsize}")
    if isinstance(mask, Mask) and mask.words is not None:
        return mask.words.to(dtype)
    words = Lanes(trace.emit(0).sext(mask.ir, llvm_type(dtype, mask.width)), dtype)
    is_computed = isinstance(mask, Mask) and not isinstance(mask.ir, trace.Literal)
    return opaque(words) if is_computed else words  # or LLVM would turn them back into bools


def _words_of(*masks: Lanes) -> list[Lanes]:
    """Words of one size, or none unless some of the lanes are a `Mask`."""
    sizes = [mask.itemsize for mask in masks if isinstance(mask, Mask)]
    return [_as_words(mask, min(sizes)) for mask in masks] if sizes else []


def carried(x: Lanes, like: Lanes) -> Lanes:
    """`x` in the form in which lanes `like` these cross a branch. `received` undoes it."""
    if like.dtype != BOOL or not _needs_words(like):
        return x
    usual = 1 << min(max(2 * target.register_bytes() // like.width, 1), 8).bit_length() - 1
    return _as_words(x, like.itemsize if isinstance(like, Mask) else usual)


def received(x: Lanes, like: Lanes) -> Lanes:
    return x if x.dtype == like.dtype else Mask.of(x)


def constant(value: float, dtype: DType, width: int = 1) -> Lanes:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            text = f"0x{int(np.float64(dtype.type(value)).view(np.uint64)):016X}"
    else:
        text = str(operator.index(value) % (2 if dtype == BOOL else 256**dtype.itemsize))  # type: ignore[arg-type]
    text = text if width == 1 else f"splat ({llvm_type(dtype)} {text})"
    lanes = Lanes(trace.Literal(llvm_type(dtype, width), text), dtype, uniform=True)
    lanes.fits_bfloat16 = dtype == FLOAT32 and value == 0
    return lanes


def matched(*operands: Operand) -> list[Lanes]:
    """The operands with one dtype and width."""
    lanes = [operand for operand in operands if isinstance(operand, Lanes)]
    if len({operand.dtype for operand in lanes}) != 1:
        raise TypeError(f"expected lanes of one dtype, got {[str(x.dtype) for x in lanes]}")
    widest = max(lanes, key=lambda operand: operand.width)
    return [x.spread(widest.width) if isinstance(x, Lanes) else widest.like(x) for x in operands]


def intrinsic(name: str, *operands: Operand, cost: float = 1) -> Lanes:
    """The LLVM intrinsic `llvm.<name>`, whose operands and result share a type."""
    lanes = matched(*operands)
    kind = lanes[0].ir.type
    value = trace.call(f"llvm.{name}.{trace.mangled(kind)}", kind, [x.ir for x in lanes], cost)
    return Lanes(value, lanes[0].dtype)


def opaque(x: Lanes) -> Lanes:
    """The same lanes, of whose origin LLVM knows nothing. It takes no instruction."""
    count, spare_bytes = divmod(x.width * x.dtype.itemsize, FLOAT32.itemsize)
    if spare_bytes or x.dtype == BOOL:  # a mask has no bytes of its own
        return x
    kind = x.ir.type if x.is_float else llvm_type(FLOAT32, count)
    name, builder = f"llvm.arithmetic.fence.{trace.mangled(kind)}", trace.emit(0)
    fenced = trace.call(name, kind, [builder.bitcast(x.ir, kind)], 0)
    return Lanes(builder.bitcast(fenced, x.ir.type), x.dtype)


def where(mask: Lanes, yes: Operand, no: Operand) -> Lanes:
    """Choose by lane. Both sides are computed; at least one must be `Lanes`."""
    a, b = matched(yes, no)
    width = max(mask.width, a.width)
    if a.dtype == BOOL and any(isinstance(x, Mask) for x in (mask, a, b)):
        return (mask & a) | (~mask & b)
    if isinstance(mask, Mask) and mask.words is not None:
        mask = signbit(_as_words(mask, a.dtype.itemsize))
    chosen = trace.emit().select(*(x.spread(width).ir for x in (mask, a, b)))
    return Lanes(chosen, a.dtype).drawn_from(a, b)


def sqrt(x: Lanes) -> Lanes:
    return intrinsic("sqrt", x, cost=_DIVISION_COST)


def floor(x: Lanes) -> Lanes:
    return intrinsic("floor", x)


def ceil(x: Lanes) -> Lanes:
    return intrinsic("ceil", x)


def trunc(x: Lanes) -> Lanes:
    return intrinsic("trunc", x)


def rint(x: Lanes) -> Lanes:
    """The nearest integer, ties to even."""
    return intrinsic("rint", x)


def copysign(magnitude: Operand, sign: Lanes) -> Lanes:
    magnitude, sign = matched(magnitude, sign)
    return intrinsic("copysign", magnitude, sign).drawn_from(magnitude)


def signbit(x: Lanes) -> Lanes:
    return x.bits < 0


def isnan(x: Lanes) -> Lanes:
    return x != x


def isinf(x: Lanes) -> Lanes:
    return abs(x) == np.inf


def isfinite(x: Lanes) -> Lanes:
    return abs(x) < np.inf


def at_least(x: Lanes, bound: Operand) -> Lanes:
    """The larger of the two, or `x` if either is NaN. One instruction on x86."""
    return where(x < bound, bound, x)


def at_most(x: Lanes, bound: Operand) -> Lanes:
    """The smaller of the two, or `x` if either is NaN."""
    return where(x > bound, bound, x)


def clamp(x: Lanes, low: Operand, high: Operand) -> Lanes:
    return at_most(at_least(x, low), high)


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The larger of the two, or NaN if either is."""
    return where(isnan(b), b, at_least(a, b)) if a.is_float else at_least(a, b)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    return where(isnan(b), b, at_most(a, b)) if a.is_float else at_most(a, b)


def by_precision(x: Lanes, single: Any, double: Any) -> Any:
    """`single` for float32 lanes and `double` for float64."""
    return {FLOAT32: single, FLOAT64: double}[x.dtype]


def shuffle(order: Sequence[int], a: Lanes, b: Lanes | None = None) -> Lanes:
    """The lanes at these positions of `a` followed by `b`, which has the same width."""
    if words := _words_of(a, a if b is None else b):
        moved = shuffle(order, *words)
        return Mask.of(moved) if moved.width > 1 else signbit(moved)
    builder = trace.emit()
    if len(order) == 1:
        source = a if b is None or order[0] < a.width else b
        if source.width == 1:
            return source
        position = constant(order[0] % a.width, INT32).ir
        return Lanes(builder.extract_element(source.ir, position), a.dtype)
    sources = [a.ir, (a if b is None else b).ir]
    if a.width == 1:  # LLVM shuffles vectors only
        sources = [builder.bitcast(scalar, ir.VectorType(scalar.type, 1)) for scalar in sources]
    positions = ir.Constant(llvm_type(INT32, len(order)), list(order))
    return Lanes(builder.shuffle_vector(sources[0], sources[1], positions), a.dtype)


def concatenate(parts: Sequence[Lanes]) -> Lanes:
    """Join a power of two of vectors of one width."""
    if len(parts) == 1:
        return parts[0]
    low, high = concatenate(parts[: len(parts) // 2]), concatenate(parts[len(parts) // 2 :])
    return shuffle(range(2 * low.width), low, high)


def across_lanes(combine: Callable[[Lanes, Lanes], Lanes], x: Lanes) -> Lanes:
    """Combine the halves of `x` until one lane is left."""
    while half := x.width // 2:
        x = combine(x[:half], x[half:])
    return x


def lane_numbers(dtype: DType, width: int) -> Lanes:
    """0, 1, 2, ..."""
    if width == 1:
        return constant(0, dtype)
    return Lanes(ir.Constant(llvm_type(dtype, width), list(range(width))), dtype)


def any_lane(mask: Lanes) -> Lanes:
    """A scalar bool: whether the mask holds in some lane."""
    if mask.width == 1:
        return mask
    name = f"llvm.vector.reduce.or.{trace.mangled(mask.ir.type)}"
    return Lanes(trace.call(name, llvm_type(BOOL), [mask.ir]), BOOL)
