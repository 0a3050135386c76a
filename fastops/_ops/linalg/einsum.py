"""Einstein's summation notation.

An axis gets a label: the code of its letter, or under an ellipsis its place from the end, -1, -2...
"""

import collections
import functools
import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._kernels.gemm import contraction
from fastops._kernels.gemm.contraction import Labels, Shape
from fastops._ops.define import Out, Ref, Tensor, operator, planned
from fastops._ops.linalg.contractions import contract, product_dtype
from fastops._ops.reduce.totals import total_dtype
from fastops._ops.samples import Call, Data, call
from fastops._plan.operands import as_int, container_library

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


def _spelled(sublist: Any) -> str:
    if not isinstance(sublist, list | tuple):
        raise TypeError(f"einsum: expected a list of subscripts, got {type(sublist).__name__}")

    def letter(subscript: Any) -> str:
        if not 0 <= (number := as_int("einsum", "a subscript", subscript)) < len(_LETTERS):
            raise ValueError(f"einsum: subscript {number} is not in range({len(_LETTERS)})")
        return _LETTERS[number]

    return "".join("..." if x is Ellipsis else letter(x) for x in sublist)


def _equation_and_operands(args: tuple[Any, ...]) -> tuple[str, Sequence[Any]]:
    if len(args) < 2:
        raise ValueError("einsum: give an equation and operands, or operands and their subscripts")
    if isinstance(args[0], str):
        listed = len(args) == 2 and isinstance(args[1], list | tuple)
        # With one term in the equation, a list of numbers can only be the operand itself.
        if listed and ("," in args[0] or (len(args[1]) == 1 and hasattr(args[1][0], "shape"))):
            return args[0], args[1]
        return args[0], args[1:]
    equation = ",".join(map(_spelled, args[1::2]))
    return equation + (f"->{_spelled(args[-1])}" if len(args) % 2 else ""), args[:-1:2]


def _split(term: str) -> tuple[Labels, bool, Labels]:
    """The letters before an ellipsis, whether there is one, and those after it."""
    if not (match := _TERM.fullmatch(term)):
        raise ValueError(f"einsum: subscripts must be letters and at most one '...', got {term!r}")
    return tuple(map(ord, match[1])), bool(match[2]), tuple(map(ord, match[3]))


def _input_labels(term: str, shape: Shape) -> Labels:
    before, ellipsis, after = _split(term)
    covered = len(shape) - len(before) - len(after)
    if covered < 0 or (covered and not ellipsis):
        raise ValueError(f"einsum: subscripts {term!r} do not fit an operand of shape {shape}")
    labels = (*before, *range(-covered, 0), *after)
    if len(set(zip(labels, shape, strict=True))) > len(set(labels)):
        raise ValueError(f"einsum: a repeated subscript of {term!r} has two lengths in {shape}")
    return labels


def _output_labels(term: str | None, counts: collections.Counter[int]) -> Labels:
    broadcast = sorted(label for label in counts if label < 0)
    if term is None:
        return *broadcast, *sorted(x for x, count in counts.items() if x > 0 and count == 1)
    before, ellipsis, after = _split(term)
    labels = (*before, *(broadcast if ellipsis else ()), *after)
    for label in labels:
        if label not in counts or labels.count(label) > 1:
            fault = "is repeated" if label in counts else "is in no operand"
            raise ValueError(f"einsum: the output's subscript {chr(label)!r} {fault}")
    return labels


def _check_lengths(terms: Sequence[Labels], shapes: Sequence[Shape]) -> None:
    lengths: dict[int, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, length in zip(term, shape, strict=True):
            if length != 1 and lengths.setdefault(label, length) != length:
                spelled = chr(label) if label > 0 else "..."
                raise ValueError(
                    f"einsum: subscript {spelled!r} has the lengths {lengths[label]} and {length}"
                )


@planned("einsum")
def _einsum(equation: str, arrays: Sequence[Ref]) -> Ref:
    shapes = tuple(x.shape for x in arrays)
    inputs, arrow, result = equation.replace(" ", "").partition("->")
    if (count := inputs.count(",") + 1) != len(shapes):
        raise ValueError(f"einsum: {equation!r} is for {count} operands, got {len(shapes)}")
    terms = tuple(map(_input_labels, inputs.split(","), shapes))
    counts = collections.Counter(label for term in terms for label in term)
    output = _output_labels(result if arrow else None, counts)
    _check_lengths(terms, shapes)
    plan = contraction.plan(terms, shapes, output)

    # torch's dtypes are those of its steps: `sum` widens integers and `mul` promotes.
    dtypes = [dt.canonical("einsum", x.dtype) for x in arrays]
    dtype = functools.reduce(functools.partial(dt.promote, "einsum"), dtypes)
    if any(x.summed for x in plan.openings) or (count == 1 and len(output) < len(counts)):
        dtype = total_dtype(dtype, None)
    elif any(pairing.summed for pairing in plan.pairings):
        dtype = product_dtype("einsum", dtypes)
    return contract(plan, arrays, dtype)


def _unlabelled(value: Any) -> Any:
    if (library := container_library(value)) == "dask":
        raise TypeError("einsum: would have to load the whole Dask array; call compute() first")
    if library == "xarray":
        return _unlabelled(value.data)
    return np.asarray(value) if library else value


def _samples(d: Data) -> list[Call]:
    return [call(f"ij,{x}", d.x, d.y) for x in ("jk->ik", "kj->ik", "ij->i", "ij->", "ij->ij")]


@operator(may_return_input=True, samples=_samples)  # a view of a lone operand, if nothing is summed
def einsum(*args: Any, out: Out = None) -> Tensor:
    """Sum products over the axes that an equation names: `einsum("ij,jk->ik", a, b)`.

    Without "->", the result has the letters that occur once, in order. "..." stands for axes that
    broadcast. Axes may be numbered instead: `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    >>> a = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> fo.einsum("ij,j->i", a, [1.0, 10.0])
    array([21., 43.])
    """
    equation, values = _equation_and_operands(args)
    arrays = [x if type(x) is np.ndarray else _unlabelled(x) for x in values]
    return _einsum(equation, arrays, out=out)
