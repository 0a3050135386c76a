"""A fused function is still Python: its names, errors, side effects and source."""

import functools
import importlib
import inspect
import pickle
import subprocess
import sys
import tempfile
import textwrap
import traceback
import warnings

import numpy as np
import pandas as pd
import pytest
from fusing import check, eagerly, kernels_of, planned  # noqa: F401
from random_programs import loaded
from scipy.spatial.transform import Rotation
from support import assert_same_bits, random, run_python

import fastops as fo

A = random("f8", 20, 13)
SCALE = 2.0


def scaled(x, offset=0.0):
    return x * SCALE + offset


@fo.fuse
def doubled(x: np.ndarray, *, times: int = 2) -> np.ndarray:
    """The docstring."""
    return x * times + 0


@pytest.mark.usefixtures("eagerly")
class TestMeaning:
    def test_nothing_goes_stale(self, monkeypatch):
        options, offset, table = {"bias": 0.0}, 0, np.ones(13)

        def helper(x, k=1.0):
            return x * k

        def function(x, k=1.0):
            return scaled(helper(x), offset) * table + options["bias"] * k

        fused = fo.fuse(function)
        for step in range(1, 4):
            monkeypatch.setitem(globals(), "SCALE", float(step))
            table[:], options["bias"], offset = step, step / 4, step
            helper.__defaults__ = function.__defaults__ = (step * 3.0,)
            assert_same_bits(fused(A), function(A))
        helper.__code__ = (lambda x, k: x + k).__code__
        assert_same_bits(fused(A), function(A))
        function.__code__ = (lambda x, k: (helper, offset, options, table) and x - k).__code__
        assert_same_bits(fused(A), A - 9)

    def test_side_effects_come_in_order(self):
        class Counter:
            count = 0

            @property
            def next(self):
                self.count += 1
                return self.count

        def function(x):
            def bump():
                nonlocal k
                k += 1
                x[0] += 1
                return k

            k, counter = 1, Counter()
            y = x * k + bump() * x + k
            x *= counter.next
            return y + x * counter.next - counter.next

        check(function, A)

    def test_random_draws_are_new_on_each_call(self):
        turned = fo.fuse(lambda points: points @ Rotation.random().as_matrix() + np.random.rand())
        assert len({turned(np.eye(3)).tobytes() for _ in range(3)}) == 3

    def test_a_handler_sees_the_variables_and_writes_before_the_error(self):
        def function(x, y):
            step = 0
            try:
                x += 1
                step = x * 2
                x[1:] -= y
                step = None
            except ValueError:
                return step
            return x + 1

        for y in A[:3], A[1:], A[:3]:
            check(function, A, y)

    @pytest.mark.parametrize(
        ("function", "error"),
        [
            (lambda a, b: fo.remainder(a + 1, b * 2) + 1, ZeroDivisionError),
            (lambda a, b: a ** (b - 1), ValueError),
            (lambda a, b: fo.gather(a, 0, b + 8), IndexError),
            (lambda a, b: a.astype("u1") + (len(b) + 300), OverflowError),
            (lambda a, b: (a + 1, a[:3] + b, a)[0], ValueError),
            (lambda a, b: np.add(a, 0.5, out=a * 2), TypeError),
            (lambda a, b: np.add(a, 1, out=np.broadcast_to(b, 8)), ValueError),
            (lambda a, b: a * 2 + undefined, NameError),  # noqa: F821
        ],
    )
    def test_errors(self, function, error):
        with pytest.raises(error):
            fo.fuse(function)(np.arange(1, 9), np.zeros(8, int))

    def test_an_integer_is_checked_on_every_call(self):
        fused, x = fo.fuse(lambda x, k: x * 2 + k), np.ones(9, "u1")
        assert fused(x, 3)[0] == 5
        with pytest.raises(OverflowError):
            fused(x, 256)

    def test_tracebacks_have_the_plain_lines(self):
        def helper(x, y):
            z = x * 2
            return z + y

        def function(x, y):
            x = x + 1
            x = helper(x, y)
            return x * 3

        def lines(callee):
            with pytest.raises(ValueError, match="broadcast") as raised:
                callee(A, A[:3])
            return [
                (x.name, x.lineno)
                for x in traceback.extract_tb(raised.tb)
                if x.filename == __file__
            ]

        fused = fo.fuse(function)
        fused(A, A)
        assert lines(fused) == lines(function)

    def test_errstate(self):
        def function(x):
            with np.errstate(divide="raise"):
                return 1 / (x - x) + 1

        fused = fo.fuse(lambda x: np.log(x * 0) + 1)
        fused(A)
        with np.errstate(all="raise"), pytest.raises(FloatingPointError):
            fused(A)
        with pytest.raises(FloatingPointError):
            fo.fuse(function)(A)
        with warnings.catch_warnings(action="error"), np.errstate(all="ignore"):
            assert np.isnan(fo.fuse(lambda x: np.corrcoef(x * 0))(A)).all()

    def test_subclasses_keep_their_arithmetic(self):
        class Kilometres(np.ndarray):
            def __array_ufunc__(self, ufunc, method, *inputs):
                return ufunc(*(np.asarray(x) * 1000 if x is self else x for x in inputs))

        fused = fo.fuse(lambda a, b: a + b * 2)
        assert fused(np.ones(2), np.ones(2)).tolist() == [3, 3]
        assert fused(np.ones(2).view(Kilometres), np.ones(2)).tolist() == [1002, 1002]
        assert fused(np.ma.array([1, 2], mask=[0, 1]), np.ones(2)).tolist() == [3, None]
        assert type(fused(fo.asarray(A), A)) is fo.Array

    @pytest.mark.parametrize(
        "function",
        [
            lambda x: (x[:, 0].ravel(), x.ravel(), (x.T * 2).reshape(-1), (x.T * 2).copy()),
            lambda x: ((y := x + 1), y, y.T, x + 1, np.asarray(x), x.real, x.astype(float)),
            lambda x: (x.T.sum(0), (x.T + x.T)[1:], np.roll(x.T, 1, 0), np.pad(x.T, 1)),
            lambda x: (x.max() * 2, np.where(x.min() > 0, 1, 2.5), fo.sum(x), x.mean().real),
        ],
    )
    def test_results_have_the_plain_types_layouts_and_aliases(self, function):
        def aliases(results):
            every = [A, *results]
            return [(a is b, np.shares_memory(a, b)) for a in every for b in every]

        check(function, A)
        assert aliases(fo.fuse(function)(A)) == aliases(function(A))

    def test_variables_keep_their_objects_alive(self):
        def function(x):
            file = tempfile.NamedTemporaryFile(suffix=".npy")  # noqa: SIM115
            np.save(name := file.name, x * 2)
            first = np.load(name) + 1
            file = tempfile.NamedTemporaryFile(suffix=".npy")  # noqa: SIM115
            np.save(file.name, first)
            return np.load(file.name) * 3

        check(function, A)

    def test_an_array_can_be_resized(self):
        def function(x):
            grown = x[0] * 2
            grown.resize(20)
            return grown + 1

        check(function, A)

    def test_a_cached_property_is_computed_in_its_turn(self):
        class State:
            total = functools.cached_property(lambda self: self.u.sum())

        def function(state):
            state.u += 1
            return state.u / state.total

        fused, warm, fresh = fo.fuse(function), State(), State()
        warm.u, fresh.u = np.ones(4), np.ones(4)
        assert (warm.total, fused(warm)[0], fused(fresh)[0]) == (4, 0.5, 0.25)

    @pytest.mark.parametrize(
        ("first", "second"),
        [
            ("z.real > 0", "z.imag > 0"),
            ("np.roll(z.real, (1, 0), (0, 1)) > 0", "np.roll(z.real, (k, 0), (0, 1)) > 0"),
            ("z.real == z.real.max()", "z.real == z.real.min()"),
            ("z.real > 0", "z.real > 0"),
        ],
    )
    def test_masks_are_told_apart(self, first, second):
        source = f"def f(x, y, z, k):\n    x[{first}] = y[{second}] * 2"
        with loaded(source) as scope:
            check(scope["f"], A, A[::-1], A + 1j * A[::-1, ::-1], 2)

    def test_variables_that_text_may_name_exist(self):
        def queried(x, expression):
            limit = x.max() * 0.5  # noqa: F841
            return pd.DataFrame({"a": x[0]}).query(expression).size

        def listed(x):
            y = x * 2
            return sorted(locals())

        check(queried, A, "a < @limit")
        check(listed, A)

    def test_generators_private_names_and_super(self):
        class Base:
            def rows(self, x):
                yield x + 1

        class Derived(Base):
            __gain = 3

            @fo.fuse
            def rows(self, x):
                for row in super().rows(x):
                    sent = yield row * self.__gain + x
                    yield x * sent - 1

        rows = Derived().rows(A)
        assert_same_bits(next(rows), (A + 1) * 3 + A)
        assert_same_bits(rows.send(2), A * 2 - 1)

    def test_source_that_has_changed_is_not_used(self, tmp_path, monkeypatch):
        text = "def f(x):\n    for _ in range(2):\n        x = x * 2 + 1\n    return x\n"
        (path := tmp_path / "edited_later.py").write_text(text)
        monkeypatch.syspath_prepend(tmp_path)
        function = importlib.import_module("edited_later").f
        path.write_text(text.replace("+ 1", "+ 5"))
        check(function, A)
        assert not kernels_of(function, A)

    @pytest.mark.parametrize(
        "text",
        [
            "(z := x[1:, ::2] + 1) * np.exp(-z)",
            "fo.sum(x * x, dim=(0, 1)) > -x.max()",
            "~(x < 1)",
            "+x[1:-1, None] * x[:-2, 0].sum(keepdims=True)",
            "x[[2, 0, 1]] * 2",
        ],
    )
    def test_an_expression_needs_no_source(self, text):
        function = eval(f"lambda x: {text}")
        check(function, A)
        assert kernels_of(function, A)


class TestPacing:
    def test_a_small_stretch_is_compiled_only_once_it_has_run_often(self):
        fused = fo.fuse(lambda x: ((x * 2 + 1) * x - 3) / (x + 5) * x - x)
        with planned() as plans:
            for _ in range(100):
                fused(A)
            assert not plans
            for _ in range(5000):
                fused(A)
        assert len(plans) == 1

    def test_a_large_call_after_many_small_ones_is_fused_at_once(self):
        fused = fo.fuse(lambda x: np.sin(x) + 1)
        with planned() as plans:
            for _ in range(3000):
                fused(A[0])
            assert not plans
            fused(np.ones(1 << 19))
        assert len(plans) == 1

    def test_passing_shapes_get_no_plans(self):
        def function(x):
            return x * 2 + x / 3, (x * x).sum()

        x, pointwise = np.arange(300_000.0), fo.fuse(lambda x: x * 2 + x / 3)
        with planned() as plans:
            for length in range(len(x), 200_000, -2000):
                assert_same_bits(fo.fuse(function)(x[:length])[0], want := function(x[:length])[0])
                assert_same_bits(pointwise(x[:length]), want)
        assert len(plans) == 2


def test_one_kernel_for_any_size_keeps_each_shape_s_meaning():
    def function(x, p):
        return (x * 2 + 1) ** p

    fused, x = fo.fuse(function), np.ones(300_000)
    for p in np.ones(1), np.arange(len(x)) % 3.0:
        assert_same_bits(fused(x, p), function(x, p))


def test_methods(capsys):
    class Model:
        @fo.fuse
        def scaled(self, x):
            """Twice."""
            return x * 2

        @fo.fuse
        @staticmethod
        def halved(x):
            return x / 2

        @fo.fuse
        async def later(self):
            pass

    model = Model()
    assert (model.scaled(3), model.halved(3), model.scaled.__doc__) == (6, 1.5, "Twice.")
    assert model.scaled == model.scaled and list(inspect.signature(model.scaled).parameters) == [
        "x"
    ]
    assert inspect.iscoroutinefunction(Model.later)
    model.scaled.explain(A)
    assert "return x * 2" in capsys.readouterr().out


def test_it_keeps_the_signature_and_pickles():
    assert inspect.signature(doubled) == inspect.signature(doubled.plain)
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "The docstring.")
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert_same_bits(pickle.loads(pickle.dumps(fo.fuse(scaled)))(A), scaled(A))


WORKERS = """
    import multiprocessing, joblib, numpy as np, fastops as fo

    @fo.fuse
    def total(x, depth=1):
        if depth:
            return total(x, 0)
        return (x * 2 + 1).sum()

    def is_fused(function):
        function(np.zeros(3))
        return function._twin[0] is not function.plain
"""


def test_a_script_sends_it_to_workers(tmp_path):
    main = """
    if __name__ == "__main__":
        print(joblib.Parallel(2)([joblib.delayed(is_fused)(total)]))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.map(total, [np.zeros(4)])[0])
    """
    (script := tmp_path / "script.py").write_text(textwrap.dedent(WORKERS + main))
    assert subprocess.check_output([sys.executable, script], text=True).split() == ["[True]", "4.0"]


def test_a_notebook_fuses_it_and_sends_it_to_workers(tmp_path):
    last = "print(is_fused(total), joblib.Parallel(2)([joblib.delayed(is_fused)(total)]))"
    script = f"""
        import os
        os.environ["IPYTHONDIR"] = {str(tmp_path)!r}
        from IPython.core.interactiveshell import InteractiveShell
        for cell in {textwrap.dedent(WORKERS)!r}, {last!r}:
            InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
    """
    assert run_python(script) == "True [True]"
