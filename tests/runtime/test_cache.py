"""The kernel cache, its index, and the runtime that comes prebuilt."""

import io
import logging
import math
import os
import shutil
import sys
import textwrap
import time

import pytest
from support import ROOT, output_of, run_python, start_python

from fastops._cli.runtime import GROUPS
from fastops._jit import cache, fingerprints, progress, toolchain
from fastops._kernels.map import entry
from fastops._runtime import recycler

KERNELS = """
    import numpy as np, fastops as fo
    from numba.core import event
    x = np.arange(1.0, 68)
    with event.install_recorder("numba:run_pass") as compiles:
        for ours, numpys in [(fo.add, np.add), (fo.mul, np.multiply), (fo.sub, np.subtract)]:
            assert (ours(x, x[::-1]) == numpys(x, x[::-1])).all()
    print("compiled" if compiles.buffer else "loaded")
"""


@pytest.fixture(scope="module")
def raced_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    racers = [start_python(KERNELS, FASTOPS_CACHE_DIR=cache) for _ in range(3)]
    assert "compiled" in [output_of(racer) for racer in racers]
    return cache


def test_a_raced_cache_is_whole(raced_cache):
    assert run_python(KERNELS, FASTOPS_CACHE_DIR=raced_cache) == "loaded"
    assert {path.suffix for path in raced_cache.iterdir()} == {".kernel", ".index"}


def test_a_damaged_cache_heals(raced_cache, tmp_path):
    paths = sorted(shutil.copytree(raced_cache, tmp_path / "cache").iterdir())
    contents = [path.read_bytes() for path in paths]
    for index, (path, content) in enumerate(zip(paths, contents, strict=True)):
        damage = [content[: len(content) // 2], b"", contents[index - 1], content[:-9] + b"x" * 9]
        path.write_bytes(damage[index % len(damage)])
    assert run_python(KERNELS, FASTOPS_CACHE_DIR=tmp_path / "cache") == "compiled"
    assert run_python(KERNELS, FASTOPS_CACHE_DIR=tmp_path / "cache") == "loaded"


def test_an_edited_formula_is_not_served_from_the_cache(raced_cache, tmp_path):
    package = shutil.copytree(ROOT / "fastops", tmp_path / "fastops")
    source = package / "_ops" / "pointwise" / "arithmetic.py"
    source.write_text(source.read_text().replace("return input * other", "return input - other"))
    script = f"""
        import sys; sys.path.insert(0, {str(tmp_path)!r})
        import fastops, numpy
        print(fastops.mul(numpy.full(1, 5.0), numpy.full(1, 3.0)))
    """
    assert (
        run_python(script, FASTOPS_CACHE_DIR=shutil.copytree(raced_cache, tmp_path / "c")) == "[2.]"
    )


def test_an_edit_under_a_running_process_leaves_no_wrong_index(tmp_path):
    package = shutil.copytree(ROOT / "fastops", tmp_path / "fastops")
    source = package / "_ops" / "pointwise" / "hyperbolic.py"
    text, start = source.read_text(), f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
    edit = "\nfrom fastops._simd.math import hyperbolic\nhyperbolic.tanh = lambda x: x + 7\n"
    script = start + "import fastops as fo\nfo.neg([1.0])\n{}\nprint(fo.tanh([0.0]))"
    editing = script.format(f"open({str(source)!r}, 'a').write({edit!r})")
    assert run_python(editing, FASTOPS_CACHE_DIR=tmp_path / "cache") == "[7.]"
    source.write_text(text)
    assert run_python(script.format(""), FASTOPS_CACHE_DIR=tmp_path / "cache") == "[0.]"


def test_an_unwritable_cache(tmp_path):
    (tmp_path / "file").touch()  # a folder under a file is unwritable even for root
    assert run_python(KERNELS, FASTOPS_CACHE_DIR=tmp_path / "file" / "cache") == "compiled"


def test_a_kernel_that_is_gone_from_under_its_index(raced_cache, tmp_path):
    folder = shutil.copytree(raced_cache, tmp_path / "cache")
    for path in folder.glob("*.kernel"):
        path.unlink()
    assert run_python(KERNELS, FASTOPS_CACHE_DIR=folder) == "compiled"


def test_a_warm_start_neither_traces_nor_imports_numba():
    script = """
        import sys
        from fastops._simd.lang import kernel
        {}
        x = np.ones((64, 3, 20, 20), "f4")
        y = fo.softmax(fo.gelu(fo.linear(fo.conv2d(x, x[:4, :, :3, :3]), x[0, 0, :, :18])), -1)
        print(fo.sum(fo.max_pool2d(y, 2)), fo.cumsum(y, 0).shape, fo.asarray(x).sum(0).shape)
        print("numba" in sys.modules)
    """
    first = run_python(script.format(""))
    assert run_python(script.format("kernel._traced = None")) == first.replace("True", "False")


def test_the_runtime_has_the_same_keys_on_every_cpu():
    script = """
        from fastops._cli.runtime import GROUPS, fingerprints
        print([fingerprints.of_numba_function(x) for group in GROUPS for x in group])
    """
    here = [fingerprints.of_numba_function(x) for group in GROUPS for x in group]
    assert run_python(script, NUMBA_CPU_NAME="generic", PYTHONHASHSEED=1) == str(here)
    assert len(set(here)) == len(here)


def test_a_numba_function_s_key_covers_what_it_reaches(monkeypatch):
    keys = [fingerprints.of_numba_function(entry.launch_natively)]
    monkeypatch.setattr(recycler, "SMALLEST", 1)
    keys.append(fingerprints.of_numba_function(entry.launch_natively))
    monkeypatch.setattr(recycler, "_LINE", 128)
    keys.append(fingerprints.of_numba_function(entry.launch_natively))
    assert len(set(keys)) == 3


def test_sources_newer_than_the_process_vouch_for_nothing(tmp_path, monkeypatch):
    (tmp_path / "task.py").write_text("WORDS = 3")
    monkeypatch.setattr(fingerprints, "_PACKAGE", tmp_path)
    monkeypatch.setattr(fingerprints, "_IMPORT_TIME", math.inf)
    assert fingerprints._source_digest.__wrapped__()
    monkeypatch.setattr(fingerprints, "_IMPORT_TIME", 0)
    assert fingerprints._source_digest.__wrapped__() is None


@pytest.mark.parametrize(
    "settings", [{}, {"NUMBA_CPU_NAME": "generic"}, {"NUMBA_CPU_FEATURES": "+sse2,-avx"}]
)
def test_we_see_the_cpu_as_numba_does(settings):
    script = "import fastops; print(fastops._jit.toolchain.description())"
    alone = run_python(script, **settings)
    assert alone == run_python(f"import numba; {script}", **settings)
    assert (alone == toolchain.description()) == (not settings)


@pytest.mark.parametrize("with_source", [True, False])
def test_a_zip_or_a_frozen_program_finds_its_kernels(tmp_path, with_source):
    package = shutil.copytree(ROOT / "fastops", tmp_path / "lib" / "fastops")
    if not with_source:
        run_python(
            f"import compileall; compileall.compile_dir({str(package)!r}, quiet=1, legacy=True)"
        )
        for path in package.rglob("*.py"):
            path.unlink()
    archive = shutil.make_archive(tmp_path / "lib", "zip", tmp_path / "lib")
    script = f"import sys; sys.path.insert(0, {archive!r})\n" + textwrap.dedent(KERNELS)
    runs = [run_python(script, FASTOPS_CACHE_DIR=tmp_path / "cache") for _ in range(2)]
    assert runs == ["compiled", "loaded"]


@pytest.fixture
def small_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTOPS_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("FASTOPS_CACHE_MB", "1")
    return tmp_path


def fill(folder, keys):
    """Each older than the next, and all of them older than any use."""
    for key in keys:
        before = set(folder.iterdir())
        cache.save(str(key), bytes(50_000))
        for path in set(folder.iterdir()) - before:
            os.utime(path, (1e6 + key, 1e6 + key))


def test_the_cache_drops_what_was_used_longest_ago(small_cache):
    foreign = [small_cache / name for name in ("notes.txt", "0" * 64 + ".kernel")]
    for path in foreign:
        path.write_text("mine")
        os.utime(path, (1, 1))
    fill(small_cache, range(10))
    assert cache.load("0")
    fill(small_cache, range(10, 60))
    assert sum(path.stat().st_size for path in small_cache.iterdir()) <= 1 << 20
    assert cache.load("0") and cache.load("59") and not cache.load("1")
    assert all(path.exists() for path in foreign)


def test_a_precompiled_folder_is_never_pruned(small_cache):
    (small_cache / cache.PRECOMPILED).touch()
    fill(small_cache, range(40))
    assert all(cache.load(str(key)) for key in range(40))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compile_says_so_on_a_terminal_alone(monkeypatch, caplog, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    with caplog.at_level(logging.INFO, "fastops"), progress.reported("a kernel"):
        time.sleep(0.05)
        while is_terminal and not stream.getvalue().endswith("\n"):
            time.sleep(0.01)
    assert stream.getvalue().count("\n") == is_terminal
    assert "compiled a kernel" in caplog.text
