"""Random shapes, strides, dtypes, overlaps and special values, compared with torch.

Every input and `out` lies against a guard page, first at its start and then at its end, so a stray
read or write kills the process. `-s --hypothesis-verbosity=verbose` then shows the call.

FASTOPS_LONG_RUN=n makes n calls of many more ops, in all of their dtypes. FASTOPS_SEED varies them.
"""

import contextlib
import inspect
import zlib

import numpy as np
import pytest
from catalogue import ROWS
from hypothesis import HealthCheck, given, note, reject, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers
from placement import fenced_memory, layouts
from random_calls import Draw, recipes
from support import (
    CONTRACT_ERRORS,
    LONG_RUN,
    SEED,
    assert_close,
    thread_count,
    to_numpy,
    to_torch,
    widened,
)

from fastops._core import dtypes as dt

RECIPES = recipes(every=LONG_RUN)


@pytest.fixture(autouse=True)
def draws_depend_on_the_seed_alone(monkeypatch):
    """Hypothesis also draws the literals of whichever of our modules are loaded."""
    monkeypatch.setattr(providers, "is_local_module_file", lambda _: False, raising=False)


def map_arrays(function, value):
    if isinstance(value, list | tuple):
        return [map_arrays(function, item) for item in value]
    return function(value) if isinstance(value, np.ndarray) else value


def arrays_in(value):
    found = []
    map_arrays(found.append, value)
    return found


def expected(name, args, kwargs, in_double):
    """torch's results in its dtypes, but computed in double precision and rounded once."""
    reference = ROWS[name].torchs
    results = arrays_in(to_numpy(reference(*to_torch(args), **kwargs)))
    if not in_double or len({x.dtype for x in arrays_in(args) if x.dtype in dt.INEXACT}) != 1:
        return results
    exact = arrays_in(to_numpy(reference(*to_torch(widened(args)), **kwargs)))
    with np.errstate(over="ignore"):
        return [x.astype(like.dtype) for x, like in zip(exact, results, strict=True)]


def draw_target(data, name, results):
    """None, or what `out` is to the first input and its layout."""
    if "out" not in inspect.signature(ROWS[name].ours).parameters or len(results) != 1:
        return None
    kind = data.draw(st.sampled_from([None, "apart", "overlapping", "the same"]), label="out")
    if kind is None:
        return None
    layout = data.draw(layouts(results[0].ndim, broadcasts=False), label="out's layout")
    if kind != "apart":
        shift = data.draw(st.sampled_from([0, 1, 3, 64]), label="shift") * results[0].itemsize
        layout = layout._replace(margin=layout.margin + shift)
    return kind, layout


def run_placed(name, args, kwargs, input_layouts, target, like, at_end):
    """The results of a call in fenced memory, where it must change nothing but `out`."""
    kind, out_layout = target or (None, None)
    out_size = out_layout.size(like) if target else 0
    memories, inputs = [], []

    def place(x):
        layout = input_layouts[len(inputs)]
        shared = not inputs and kind != "apart"
        memories.append(fenced_memory(max(layout.size(x), out_size * shared)))
        inputs.append(layout.view(x, memories[-1], at_end))
        inputs[-1][...] = x
        return inputs[-1]

    args, out = map_arrays(place, args), None
    alike = (inputs[0].shape, inputs[0].dtype) == (like.shape, like.dtype)
    if kind == "the same" and alike and all(input_layouts[0].steps):
        out = inputs[0]
    elif kind == "apart":
        memories.append(fenced_memory(out_size))
        out = out_layout.view(like, memories[-1], at_end)
    elif kind:
        out = out_layout.view(like, memories[0], at_end)

    before = [memory.copy() for memory in memories]
    if out is None:
        results = arrays_in(ROWS[name].ours(*args, **kwargs))
        results = [x.astype(like.dtype) if x is inputs[0] else x for x in results]  # any byte order
    else:
        old = out.copy()
        assert ROWS[name].ours(*args, **kwargs, out=out) is out
        results = [out.astype(like.dtype)]
        out[...] = old
    assert all(map(np.array_equal, memories, before)), "wrote outside of `out`"
    return results


def dtypes_of(name, recipe):
    """The short run gives each op one dtype, since every other one would be another compile."""
    if LONG_RUN:
        return recipe.dtypes
    return [recipe.dtypes[(zlib.crc32(name.encode()) + SEED) % len(recipe.dtypes)]]


@pytest.mark.parametrize(("name", "recipe"), RECIPES, ids=[name for name, _ in RECIPES])
def test_agrees_with_torch(name, recipe):
    @seed(zlib.crc32(name.encode()) + SEED)
    @settings(
        max_examples=LONG_RUN or 25,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(st.data(), st.sampled_from(dtypes_of(name, recipe)), st.sampled_from([2, 1, 7]))
    def check(data, dtype, threads):
        def build(draw):
            return recipe.build(Draw(draw, name, dtype, recipe.specials))

        args, kwargs = data.draw(st.composite(build)(), label="call")
        choices = [layouts(x.ndim, recipe.broadcasts) for x in arrays_in(args)]
        chosen = [data.draw(each, label="layout") for each in choices]
        pending = iter(chosen)
        args = map_arrays(lambda x: next(pending).representable(x), args)
        try:
            want = expected(name, args, kwargs, recipe.in_double)
        except RuntimeError as refusal:  # mostly of a dtype, which we may take or refuse
            note(f"torch: {refusal}")
            with contextlib.suppress(*CONTRACT_ERRORS):
                ROWS[name].ours(*args, **kwargs)
            reject()
        target = draw_target(data, name, want)
        floor = recipe.floor(args[0]) if callable(recipe.floor) else recipe.floor
        for at_end in (False, True):
            with thread_count(threads):
                got = run_placed(name, args, kwargs, chosen, target, want[0], at_end)
            assert_close(got, want, recipe.ulp, floor)

    check()
