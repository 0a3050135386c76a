"""What `fuse` knows of views, over the catalogue."""

import itertools

import numpy as np
from calls import calls_of
from catalogue import ROWS
from test_infer import for_each_op, outcome, unless_shaped_by_data

from fastops._core.registry import OPS, OpKind
from fastops._fusion import trees
from fastops._fusion.examples import describe, placeholder
from fastops._fusion.graph import Call


@for_each_op
def test_descriptions_show_which_results_are_views(name):
    """Or a fused function could return memory that it goes on to reuse."""
    by_data = "narrow", "equal", "allclose"  # by a 0-d start, and answers that are no arrays
    succeeded = 0
    for args, kwargs in calls_of(name)[:8]:
        given = [x for x in trees.flatten((args, kwargs))[0] if isinstance(x, np.ndarray)]
        stand_ins = {id(x): placeholder(x.shape, x.dtype) for x in given}
        leaves, outline = trees.flatten((args, kwargs))
        listed = tuple(id(x) if id(x) in stand_ins else trees.Static(x) for x in leaves)
        call = Call(name, None, outline, listed, (), ROWS[name].ours, OPS[name].kind is OpKind.VIEW)
        real = outcome(ROWS[name].ours, *args, **kwargs)
        if isinstance(real, Exception):
            continue
        succeeded += 1
        with unless_shaped_by_data(name, *by_data):
            described = describe(call, stand_ins.__getitem__).result
            pairs = zip(*(trees.flatten(x)[0] for x in (real, described)), strict=True)
            for (result, description), x in itertools.product(pairs, given):
                shows = np.may_share_memory(description, stand_ins[id(x)])
                assert shows or not np.shares_memory(result, x)
    assert succeeded
