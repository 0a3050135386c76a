"""A reduction of a whole array in parts, so that a mosaic before it need not be made."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from fastops._core import dtypes as dt
from fastops._graph.nodes import Folding, Node
from fastops._kernels.fold import reduction
from fastops._plan.refs import Ref
from fastops._plan.steps import step
from fastops._simd.folds.basic import Fold, Max, Mean, Min, Sum
from fastops._simd.lang.lanes import Lanes

_OF_PARTS: dict[type[Fold], type[Fold]] = {Sum: Sum, Mean: Sum, Max: Max, Min: Min}


def can_merge(node: Node) -> bool:
    work = node.work
    if not (isinstance(work, Folding) and work.fold in _OF_PARTS and len(work.results) == 1):
        return False
    return len(work.axes) == len(node.domain) and node.dtype in dt.ORDERED - dt.HALF


def partial(node: Node) -> Node:
    """The reduction of one part. Floats stay wide until the parts are merged."""
    work: Any = node.work
    dtype = dt.FLOAT64 if node.dtype in dt.FLOATING else node.dtype
    work = work._replace(fold=_OF_PARTS[work.fold], results=(dtype,), keepdim=False)
    return dataclasses.replace(node, shape=(), dtype=dtype, ref=None, work=work)


def _divided(x: Lanes, settings: Sequence[Lanes]) -> Lanes:
    return x / settings[0]


def merge(node: Node, parts: Ref) -> None:
    """Leave the step that gives the node's value from those of its parts."""
    work: Any = node.work
    dtypes = reduction.Dtypes((parts.dtype,), (node.dtype,))
    formula = _divided if work.fold is Mean else None
    kernel = reduction.Reduction(work.name, _OF_PARTS[work.fold], lambda *_: dtypes, formula)
    count = float(math.prod(node.domain))
    plan = reduction.Folding(kernel, dtypes, parts.shape, (0,), False, (count,))
    step(plan, (node.ref.reshape(()),), parts)
