"""Looking into `fuse`."""

import contextlib
import copy
import io
from unittest import mock

import numpy as np
import pytest
from support import assert_close

import fastops as fo
from fastops._core.trees import leaves
from fastops._fusion import pacing, stretches
from fastops._fusion.loops import entering, sites
from fastops._fusion.twins import twins


@contextlib.contextmanager
def compiling_everything():
    """Within this, a stretch is compiled on its first run, however small. Gives the plans made."""
    with (
        mock.patch.multiple(stretches, ENTRY_COST=-1e8, _LEFT_TO_LOOPS=0),
        mock.patch.object(pacing.ledger, "balance", pacing.ledger.balance),
        mock.patch.dict(twins._twins, clear=True),
        planned() as plans,
    ):
        yield plans


@contextlib.contextmanager
def compiling_loops():
    """Within this, a loop is compiled before its first trip. Gives the header of each entry."""
    entries, run = [], entering.Variant.run

    def spy(*arguments):
        outcome = run(*arguments)
        entries.append(outcome.header)
        return outcome

    with (
        mock.patch.multiple(sites, COMPILE_AFTER=-np.inf, ENTRY_COST=-1e6),
        mock.patch.object(pacing.ledger, "balance", pacing.ledger.balance),
        mock.patch.object(entering.Variant, "run", spy),
        mock.patch.object(entering, "ERRORS", ()),
        mock.patch.dict(twins._twins, clear=True),
    ):
        yield entries


@pytest.fixture
def eagerly(caplog):
    with compiling_everything(), caplog.at_level("INFO", "fastops"):
        yield
    assert not [x for x in caplog.get_records("call") if x.exc_info], "a stretch did not compile"


@contextlib.contextmanager
def planned():
    """A list that gains each plan which a stretch makes."""
    plans, make = [], stretches.Stretch._plan

    def spy(*arguments):
        plans.append(make(*arguments))
        return plans[-1]

    with mock.patch.object(stretches.Stretch, "_plan", spy):
        yield plans


def kernels_of(function, *arguments):
    """What `explain` says of each kernel."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        fo.fuse(function).explain(*arguments)
    return [x.partition("|   ")[2] for x in printed.getvalue().splitlines() if "|   " in x]


def check(function, *arguments, ulp=32, floor=4):
    """Compare the results and the final arguments with those of the plain function."""
    ours, theirs = (
        leaves((each(*given), given))
        for each in (fo.fuse(function), function)
        for given in [copy.deepcopy(arguments)]
    )
    for got, want in zip(ours, theirs, strict=True):
        assert type(got) is type(want)
        if isinstance(want, np.ndarray | np.generic):
            assert np.shape(got) == want.shape and (want.size < 2 or got.strides == want.strides)
            assert_close(np.asarray(got), np.asarray(want), ulp, floor=floor)
        else:
            assert got == want
