"""`python -m fastops precompile`, and the sample calls that it runs."""

import contextlib
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from catalogue import ROWS
from support import ROOT, run_python

import fastops as fo
from fastops._core.registry import OPS
from fastops._samples import calls

SCRIPT = """
import multiprocessing
import sys

import numpy as np

import fastops as fo


@fo.fuse
def scaled(x, gain):
    y = fo.tanh(x) * gain + 1
    return y / fo.sum(y, -1, keepdim=True)


def child():
    fo.floor(np.ones(5))


if __name__ == "__main__":
    assert sys.argv[1:] == ["word", "--flag", "--dtypes"]
    scaled(np.ones((5, 300), np.float32), 0.5)
    process = multiprocessing.get_context("spawn").Process(target=child)
    process.start()
    process.join()
"""

WITHOUT_A_COMPILER = """
import sys

import numba.core.compiler
import numpy as np
import pytest

import fastops as fo

sys.dont_write_bytecode = True
sys.path.append({home!r})
from app import scaled


def refuse(*args, **kwargs):
    raise AssertionError("compiling")


numba.core.compiler.compile_extra = numba.core.compiler.compile_ir = refuse


def check(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4)


for shape in (3, 7), (77, 130), (1500, 1001), (200_000, 3):
    x = np.random.default_rng(0).random(shape, np.float32)
    for view in x, x.T, x[::-1, ::2]:
        check(fo.mul(view, view[0]), view * view[0])
        check(fo.mul(view, 0.3), view * 0.3)
        check(fo.mul_(view.copy(), 1000), view * 1000)
        check(fo.mul(view, view, out=np.empty_like(view)), view * view)
        for dim in None, 0, 1:
            check(fo.sum(view, dim), view.sum(dim, np.float64))
        check(fo.floor(view.astype(np.float64) * 9), np.floor(view.astype(np.float64) * 9))
for shape in (2, 200), (2000, 777):
    x = np.random.default_rng(0).random(shape, np.float32)
    y = np.tanh(x) * 3.0 + 1
    check(scaled(x, 3.0), y / y.sum(-1, keepdims=True))

with pytest.raises(AssertionError, match="compiling"):
    fo.ceil(x)
print("done")
"""


def precompile(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "fastops", "precompile", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        capture_output=True,
        text=True,
        check=False,
        umask=0o077,
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder, and the two runs that filled it with settings that need little of the runtime."""
    home = tmp_path_factory.mktemp("precompile")
    (script := home / "app.py").write_text(SCRIPT)
    folder, settings = home / "kernels", {"NUMBA_NUM_THREADS": "1", "FASTOPS_RECYCLE_MB": "0"}
    fo.floor(np.ones(5))  # now it is in the usual cache, and must still reach the folder
    runs = [
        precompile(*words, **settings)
        for words in (
            ["--script", script, "word", "--flag", "--cache-dir", folder, "--", "--dtypes"],
            ["multiply,sum", "gcd", "--dtypes", "float32", "--cache-dir", folder],
        )
    ]
    for run in runs:
        assert run.returncode == 0, run.stderr
    return folder, runs


def listing(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.glob("*.kernel")}


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_a_new_process_compiles_nothing(built, layer):
    folder, _ = built
    source, before = WITHOUT_A_COMPILER.format(home=str(folder.parent)), listing(folder)
    settings = {"NUMBA_NUM_THREADS": 3, "NUMBA_THREADING_LAYER": layer}
    folder.chmod(0o555)
    try:
        assert run_python(source, FASTOPS_CACHE_DIR=folder, **settings) == "done"
    finally:
        folder.chmod(0o755)
    assert listing(folder) == before


def test_reports(built):
    folder, (_, by_names) = built
    sizes = [path.stat().st_size for path in folder.glob("*.kernel")]
    assert re.search(rf"{len(sizes)} kernels \(\d+ new\), {sum(sizes):,} bytes", by_names.stdout)
    assert "skipped gcd in float32" in by_names.stdout
    assert "[2/4] mul in float32" in by_names.stderr
    assert "\r" not in by_names.stderr


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_other_users_can_read_the_folder(built):
    folder, _ = built
    assert folder.stat().st_mode & 0o077 == 0o055
    assert {path.stat().st_mode & 0o077 for path in folder.glob("*.*")} == {0o044}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "name some ops or a script"),
        ("exp sofmax", "no such op: sofmax (did you mean softmax?)"),
        ("exp --dtypes float32,flot64", "'flot64' is not a dtype"),
        ("{home}/absent.py", "no such script"),
        ("{home}/failing.py", "failing.py failed with status 3"),
        ("exp --cache-dir {home}/failing.py/kernels", "cannot write to"),
        ("gcd", "none of these ops takes any of these dtypes"),
    ],
)
def test_errors(built, words, message):
    folder, _ = built
    (folder.parent / "failing.py").write_text("raise SystemExit(3)")
    words = [word.format(home=folder.parent) for word in words.split()]
    run = precompile(*words, FASTOPS_CACHE_DIR=str(folder))
    assert run.returncode != 0
    assert message in run.stderr
    assert "Traceback" not in run.stderr


def for_torch(value):
    if isinstance(value, list | tuple):
        return type(value)(map(for_torch, value))
    if isinstance(value, np.dtype):
        return getattr(torch, value.name)
    return torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value


def describe(row, args, kwargs):
    try:
        fo.infer(row.ours, *args, **kwargs)
    except ValueError as error:
        if "depends on" not in str(error):
            raise
        row.ours(*args, **kwargs)


@pytest.mark.filterwarnings("ignore::UserWarning")  # torch's advice
@pytest.mark.parametrize("name", [name for name in ROWS if name in OPS])
def test_every_op_has_calls_that_torch_takes_too(name):
    row = ROWS[name]
    for dtype in ("float32", "int64", "complex64"):
        with contextlib.suppress(TypeError):
            describe(row, *next(calls(name, dtype, 100)))
            break
    for args, kwargs in calls(name, dtype, 100):
        describe(row, args, kwargs)
        if row.reference != "-":
            row.torchs(*for_torch(args), **{key: for_torch(x) for key, x in kwargs.items()})
