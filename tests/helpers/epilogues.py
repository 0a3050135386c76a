"""Giving the step of a product or a convolution an epilogue, as `fuse` does."""

import numpy as np

from fastops._kernels.common.epilogues import HasEpilogue
from fastops._ops.define import Ref, planned
from fastops._plan import steps
from fastops._plan.refs import new
from fastops._simd.lang.flow import patch
from fastops._simd.lang.target import pair_width


def bent(x):
    """Exact on small integers, and wrong if it is applied twice or to part of a sum."""
    assert x.width == pair_width(x.dtype)
    return patch(x + 1, x < 0, lambda: x * 0.5)


def bent_array(x):
    return np.where(x < 0, x * 0.5, x + 1)


def extended(call, addends, activation, order=None):
    """The step of `call()` after it takes each addend and then the activation, or None."""
    with steps.recording() as recorded:
        result = call()
    (step,) = recorded
    wanted = [(np.broadcast_to(x, result.shape), None) for x in addends if x is not None]
    for more in [*wanted, (None, activation)]:
        assert isinstance(step.plan, HasEpilogue)
        step = step.plan.with_epilogue(step, new(result.shape, result.dtype, order), *more)
        if step is None:
            break
    return step


def with_epilogue(op, operands, addends=(), activation=None, order=None):
    """Run `op` on two or three operands. `order` lists the result's axes from the outermost."""

    @planned("with_epilogue")
    def run(a: Ref, b: Ref, c: Ref | None, first: Ref | None, second: Ref | None) -> Ref:
        given = (a, b, c)[: len(operands)]
        step = extended(lambda: op(*given), (first, second), activation, order)
        assert all(isinstance(x, steps.Launch) for x in steps.planned_actions([step]))
        return steps.step(step.plan, step.results, *step.arguments, into=step.into)

    return run(*(*operands, None)[:3], *(*addends, None, None)[:2])


def integers(*shape, dtype=np.float32, seed=0):
    """Small ones, whose sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)
