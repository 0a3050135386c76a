"""Operators and ufuncs on single numbers: Python's by Python's rules, and the rest by NumPy's."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.calls.pointwise import UFUNCS
from fastops._fusion.calls.powers import known_power
from fastops._fusion.errors import Unsupported
from fastops._fusion.loops.machine import require
from fastops._fusion.loops.values import NUMBERS, PYTHON_NUMBERS, Scalar, Value, dtype_of, word
from fastops._interop.ufunc_formulas import plain_formula
from fastops._interop.ufunc_routes import EXACT_EXPONENTS, route_of
from fastops._kernels.map.loops import Input, apply
from fastops._ops.pointwise import power
from fastops._simd.lang import trace
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, leaves, repeat_while, when
from fastops._simd.lang.lanes import Lanes, isfinite, sqrt, trunc, where

_COMPARISONS = {UFUNCS[x]: x for x in (operator.lt, operator.le, operator.gt, operator.ge)}
_COMPARISONS |= {np.equal: operator.eq, np.not_equal: operator.ne}
_ALSO_COMPLEX = np.negative, np.positive, np.conjugate, np.equal, np.not_equal
_DIVISIONS = operator.truediv, operator.floordiv, operator.mod
_CHECKED = {operator.add: "sadd", operator.sub: "ssub", operator.mul: "smul"}


def require_finite(x: Number) -> None:
    for part in leaves(x):
        require(isfinite(part))


def cast(value: Value, dtype: DType) -> Number:
    """A number as an element. One that does not fit is left to Python, which may raise."""
    source = dtype_of(value)
    if type(value) is not Scalar or (source.kind == "c" and dtype.kind != "c"):
        raise Unsupported("it takes an array or a complex number for a real one")
    x = value.number
    if dtype in dt.INTEGER and not np.can_cast(source, dtype):
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        if x.is_float:
            require((trunc(x) >= low) & (trunc(x) < high + 1))
        else:
            own = np.iinfo(source)
            require((x >= max(low, own.min)) & (x <= min(high, own.max)))
    return convert(x.to(dt.FLOAT64) if value.type is int and dtype in dt.INEXACT else x, dtype)


def exact_float(value: Scalar) -> Lanes:
    """Python divides and compares an int without rounding it first."""
    if dtype_of(value) in dt.INTEGER:
        x = cast(value, dt.INT64)
        require((x >= -(2**53)) & (x <= 2**53))
    return cast(value, dt.FLOAT64)


def index_of(value: Value) -> Lanes:
    if type(value) is not Scalar or dtype_of(value) not in dt.INTEGER:
        raise Unsupported("it has an index or a size that is no integer")
    return cast(value, dt.INT64)


def truth(value: Value) -> Lanes:
    if type(value) is not Scalar:
        raise Unsupported("it tests what is no number")
    return convert(value.number, dt.BOOL)


def sample_of(value: Value) -> Any:
    """Something of the same type and rank, to learn from Python or NumPy what a call gives."""
    dtype = dtype_of(value)
    if type(value) is not Scalar:
        return np.ones([1] * len(value.shape), dtype)
    return value.type(1) if value.literal is None else value.literal


def type_from(function: Callable[..., Any], *given: Any, **named: Any) -> type:
    """That of the result, or of its elements."""
    try:
        with np.errstate(all="ignore"):
            result = function(*given, **named)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise Unsupported(f"it raises {type(error).__name__}") from None
    found = result.dtype.type if type(result) is np.ndarray else type(result)
    if found not in NUMBERS:
        raise Unsupported(f"it makes a {found.__name__}")
    return found


class Call(NamedTuple):
    """A ufunc, made ready for some operands. Their scalars have been converted."""

    type: type
    operands: list[Value]
    formula: Callable[..., Number]


def prepared(spelling: Any, ufunc: np.ufunc, given: Sequence[Value]) -> Call:
    result = type_from(spelling, *map(sample_of, given))
    if not (route := route_of(ufunc)):
        raise Unsupported(f"no kernel has {ufunc.__name__}")
    weak = [x.type if x.type in (int, float, complex) else dtype_of(x) for x in given]
    *dtypes, rounded = ufunc.resolve_dtypes((*weak, None))
    are_integers = [dtype_of(x) in dt.INTEGER for x in given]
    if ufunc in _COMPARISONS and all(are_integers):  # NumPy compares an int that does not fit
        dtypes = [dt.UINT64 if dt.UINT64 in map(dtype_of, given) else dt.INT64] * 2
        if any(type(x) is not Scalar and not np.can_cast(dtype_of(x), dtypes[0]) for x in given):
            raise Unsupported("it compares signed and unsigned arrays")
    elif all(are_integers) and weak.count(int) == 1 and len(given) == 2:
        cast(given[weak.index(int)], dtype_of(given[1 - weak.index(int)]))
    dtype = dtypes[0]
    takes = dtype in route.takes or (dtype in dt.COMPLEX and ufunc in (*_ALSO_COMPLEX, np.power))
    if len(set(dtypes)) > 1 or not takes or dtype in dt.HALF or rounded != NUMBERS[result]:
        raise Unsupported(f"no kernel has {ufunc.__name__} of {dtype}")
    formula = (
        _power(spelling, dtype, *given) if ufunc is np.power else plain_formula(route, rounded)
    )
    operands = [Scalar(dtype.type, cast(x, dtype)) if type(x) is Scalar else x for x in given]
    inputs = [Input(dtype_of(x), dtype, False) for x in operands]
    return Call(result, operands, lambda *x: convert(apply(formula, inputs, x), rounded))


def _power(spelling: Any, dtype: DType, base: Value, exponent: Value) -> Callable[..., Number]:
    known = exponent.literal if type(exponent) is Scalar else None
    if dtype in dt.INTEGRAL:
        require(index_of(exponent) >= 0)
    elif dtype in dt.COMPLEX and not (type(known) is int and 2 <= known <= 4):
        raise Unsupported("no kernel has this power of a complex number")
    is_pow = spelling is operator.pow and type(base) is Scalar  # C's; the ufunc's root is `sqrt`
    if known == 0.5 and is_pow:
        return lambda x, _: where(x == -np.inf, np.inf, sqrt(x) + 0)
    if known is not None:
        return known_power(known)
    is_single = type(exponent) is Scalar and not is_pow
    return power.by_value(EXACT_EXPONENTS) if is_single else power.general_power.formula


def applied(spelling: Any, ufunc: np.ufunc, *given: Scalar) -> Scalar:
    """`spelling` is the ufunc itself, or the operator that stands for it."""
    result = type_from(spelling, *map(sample_of, given))
    if result in PYTHON_NUMBERS:
        return Scalar(result, _as_python(spelling, result, given))
    _, operands, formula = prepared(spelling, ufunc, given)
    numbers = [x.number for x in operands]
    if ufunc in (np.floor_divide, np.remainder) and NUMBERS[result].kind == "i":
        return Scalar(result, _divided(*numbers)[ufunc is np.remainder])
    return Scalar(result, formula(*numbers))


def _as_python(spelling: Any, result: type, given: Sequence[Scalar]) -> Number:
    """Python raises where NumPy gives inf or NaN, so any such result of a risky call is its own."""
    ufunc, kinds = UFUNCS[spelling], {dtype_of(x).kind for x in given}
    if result is complex and "c" not in kinds:
        raise Unsupported("it takes a root of a negative number")
    if spelling in _DIVISIONS:
        require(given[1].number != 0)
    if kinds <= {"b", "i"} and result is not float:
        found = _on_ints(spelling, *(cast(x, dt.INT64) for x in given))
        return found.to(NUMBERS[result])
    if ufunc in _COMPARISONS or (spelling is operator.truediv and kinds <= {"b", "i"}):
        given = [Scalar(float, exact_float(x)) if x.type is int else x for x in given]
    wide = np.complex128 if "c" in kinds else np.float64
    first, *others = given
    _, operands, formula = prepared(
        operator.pow if ufunc is np.power else ufunc,
        ufunc,
        [Scalar(wide, cast(first, NUMBERS[wide])), *others],
    )
    found = formula(*(x.number for x in operands))
    if spelling is operator.pow or (result is not bool and "c" in kinds):
        require_finite(found)
    return found


def _on_ints(spelling: Any, a: Lanes, b: Any = None) -> Lanes:
    if spelling in _CHECKED:
        return _checked(spelling, a, b)
    match spelling:
        case operator.neg:
            return _checked(operator.sub, word(0), a)
        case operator.pos:
            return a
        case operator.abs:
            return where(a < 0, _checked(operator.sub, word(0), a), a)
        case operator.floordiv | operator.mod:
            return _divided(a, b)[spelling is operator.mod]
        case operator.pow:
            return _raised(a, b)
        case operator.lshift | operator.rshift:
            require((b >= 0) & (b < 64))
            if spelling is operator.lshift:
                require((a << b) >> b == a)
    return spelling(a) if b is None else spelling(a, b)


def _checked(spelling: Any, a: Lanes, b: Lanes) -> Lanes:
    kind = ir.LiteralStructType([a.ir.type, ir.IntType(1)])
    pair = trace.call(f"llvm.{_CHECKED[spelling]}.with.overflow.i64", kind, [a.ir, b.ir])
    require(~Lanes(trace.emit().extract_value(pair, 1), dt.BOOL))
    return Lanes(trace.emit().extract_value(pair, 0), dt.INT64)


def _divided(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """`divmod` of signed integers."""
    require((b != 0) & ((b != -1) | (a != int(np.iinfo(a.dtype).min))))
    quotient, left = a // b, a % b
    is_short = (left != 0) & (left ^ b < 0)
    return quotient - is_short.to(a.dtype), where(is_short, left + b, left)


def _raised(base: Lanes, exponent: Lanes) -> Lanes:
    require(exponent >= 0)
    result, square, rest = Variable(word(1)), Variable(base), Variable(exponent)
    with repeat_while(lambda: rest.value > 0):
        with when(rest.value & 1 != 0):
            result.value = _checked(operator.mul, result.value, square.value)
        rest.value >>= 1
        with when(rest.value > 0):
            square.value = _checked(operator.mul, square.value, square.value)
    return result.value
