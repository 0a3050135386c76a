"""Fill a cache folder ahead of time, for some ops or for what a script or a model uses."""

import argparse
import difflib
import os
import stat
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from fastops._cli import models, warming
from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.registry import OPS
from fastops._jit import cache
from fastops._samples import original

_USAGE = "%(prog)s [OP ...] [--dtypes DTYPE ...] [--script FILE [ARG ...]] [--cache-dir DIR]"
_SECONDS_PER_LINE = 5
_FILES = ".py", ".pt2"
# As in torch. To NumPy, "float" and "int" have 64 bits.
_DTYPE_ALIASES = {"float": "float32", "int": "int32", "cfloat": "complex64"}


class _Failure(Exception):
    """Ends the command with this message."""


def _options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m fastops precompile", _USAGE, __doc__, add_help=False, allow_abbrev=False
    )
    parser.add_argument(
        "--dtypes", nargs="+", action="extend", metavar="DTYPE", help="default: float32"
    )
    parser.add_argument(
        "--cache-dir", metavar="DIR", help="default: FASTOPS_CACHE_DIR, or your cache folder"
    )
    return parser


def _parse(words: list[str]) -> tuple[list[str], list[DType], list[list[str]], Path]:
    """The ops, the dtypes, each script with its arguments, and the folder."""
    parser = _options()
    parser.add_argument("ops", nargs="*", metavar="OP", help="an op's name, or a .py or .pt2 file")
    parser.add_argument(
        "--script",
        metavar="FILE",
        help="run this with the ARGs; any after -- are passed as they are",
    )
    parser.add_argument("-h", "--help", action="help", help="show this message")

    end = words.index("--") if "--" in words else len(words)
    words, verbatim = words[:end], words[end + 1 :]
    cut = words.index("--script") + 2 if "--script" in words else len(words)
    given = parser.parse_intermixed_args(words[:cut])
    given, arguments = _options().parse_known_args(words[cut:], given)

    scripts = [[given.script, *arguments, *verbatim]] if given.script else []
    listed = [*given.ops, *(given.dtypes or ())]
    scripts += [[word, *verbatim] for word in listed if word.endswith(_FILES)]
    names, dtypes = _split(given.ops), _split(given.dtypes or ())
    if not names and not scripts:
        parser.error("name some ops or a script")
    for script, *_ in scripts:
        if not os.path.isfile(script):
            parser.error(f"no such script: {script}")
    if unknown := [_with_suggestion(name) for name in names if name not in OPS]:
        parser.error(f"no such op: {', '.join(unknown)}")
    try:
        known = [dt.canonical("--dtypes", _DTYPE_ALIASES.get(x, x)) for x in dtypes or ["float32"]]
    except TypeError as error:
        parser.error(str(error))
    if not (chosen := given.cache_dir or cache.directory()):
        parser.error("there is no home folder for the cache: give --cache-dir")
    folder = Path(chosen).expanduser().absolute()
    return [*dict.fromkeys(map(original, names))], [*dict.fromkeys(known)], scripts, folder


def _split(words: Iterable[str]) -> list[str]:
    return " ".join(word for word in words if not word.endswith(_FILES)).replace(",", " ").split()


def _with_suggestion(name: str) -> str:
    close = [known for known in OPS if known.endswith(f".{name}")]
    close += difflib.get_close_matches(name, list(OPS), 1)
    return f"{name} (did you mean {close[0]}?)" if close else name


def _kernels(folder: Path) -> set[str]:
    return {name for name in os.listdir(folder) if name.endswith(cache.KERNEL)}


class _Progress:
    """A line for each stage. A terminal sees it count; a log gets another now and then."""

    def __init__(self, folder: Path, stages: int) -> None:
        self._folder, self._stages, self._stage = folder, stages, 0

    def follow(self, label: str, steps: Iterable[object], shares_output: bool = False) -> None:
        self._stage += 1
        heading = f"[{self._stage}/{self._stages}] {label}"
        live = sys.stderr.isatty() and not shares_output
        before, count = _kernels(self._folder), 0
        start = shown = time.monotonic()
        self._show(heading, live)
        for _ in steps:
            if time.monotonic() - shown > (0.2 if live else _SECONDS_PER_LINE):
                shown, previous = time.monotonic(), count
                count = len(_kernels(self._folder) - before)
                if count != previous:
                    self._show(f"{heading}: {count} new so far", live)
        count, seconds = len(_kernels(self._folder) - before), time.monotonic() - start
        self._show(f"{heading}: {count} new in {seconds:.1f} s" + "\n" * live, live)

    def _show(self, text: str, live: bool) -> None:
        sys.stderr.write(f"\r\x1b[K{text}" if live else f"{text}\n")
        sys.stderr.flush()


def _running(script: list[str]) -> Iterable[None]:
    """In a process of its own, so that nothing that we have loaded hides what it needs."""
    python = [sys.executable, *["-m", models.__name__] * script[0].endswith(".pt2")]
    with subprocess.Popen([*python, os.path.abspath(script[0]), *script[1:]]) as process:
        while process.returncode is None:
            try:
                process.wait(0.5)
            except subprocess.TimeoutExpired:
                yield
    if process.returncode:
        raise _Failure(f"{script[0]} failed with status {process.returncode}")


def _make_folder(folder: Path) -> None:
    for path in (*reversed(folder.parents), folder):
        if not path.exists():
            path.mkdir(exist_ok=True)
            path.chmod(0o755)
    (folder / cache.PRECOMPILED).write_text("fastops never deletes kernels from this folder.\n")


def _share(folder: Path) -> None:
    """Let anyone read, whatever the umask: a container often runs as another user."""
    files = [*folder.glob(f"*{cache.KERNEL}"), *folder.glob(f"*{cache.INDEX}")]
    for path, bits in [(folder, 0o555), *((path, 0o444) for path in files)]:
        if (mode := stat.S_IMODE(path.stat().st_mode)) & bits != bits:
            path.chmod(mode | bits)


def _fill(folder: Path, names: list[str], dtypes: list[DType], scripts: list[list[str]]) -> None:
    pairs = [(name, dtype) for name in names for dtype in dtypes]
    progress, skipped = _Progress(folder, len(scripts) + 1 + len(pairs)), []

    def uses(name: str, dtype: DType) -> Iterable[None]:
        try:
            yield from warming.uses(name, dtype)
        except warming.NoSuchKernelError as reason:
            skipped.append(f"skipped {name} in {dtype.name} ({reason})")

    for script in scripts:
        progress.follow(script[0], _running(script), shares_output=True)
    progress.follow("shared runtime", (step() for step in warming.runtime()))
    for name, dtype in pairs:
        progress.follow(f"{name} in {dtype.name}", uses(name, dtype))
    for line in skipped:
        print(line)
    if len(skipped) == len(pairs) and not scripts:
        raise _Failure("none of these ops takes any of these dtypes")


def run(words: list[str]) -> int:
    names, dtypes, scripts, folder = _parse(words)
    os.environ[cache.RECORDING] = str(folder)
    try:
        _make_folder(folder)
        before = _kernels(folder)
        try:
            _fill(folder, names, dtypes, scripts)
        finally:
            _share(folder)
    except OSError as error:
        print(f"precompile: cannot write to {folder}: {error.strerror}", file=sys.stderr)
        return 1
    except _Failure as failure:
        print(f"precompile: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nprecompile: interrupted; run it again to go on from here", file=sys.stderr)
        return 130
    kernels = _kernels(folder)
    size = sum((folder / name).stat().st_size for name in kernels)
    print(f"{folder}: {len(kernels)} kernels ({len(kernels - before)} new), {size:,} bytes")
    if closed := [path for path in folder.parents if not path.stat().st_mode & stat.S_IXOTH]:
        print(f"note: other users cannot enter {closed[-1]}", file=sys.stderr)
    return 0
