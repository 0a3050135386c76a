"""The Numba functions that all ops share, and compiling them when the package is built."""

import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from fastops._dispatch import call_cache
from fastops._interop import inner_loops, shared_loops, whole_calls
from fastops._interop.entry import forwarding, indexing, operators, ufuncs
from fastops._jit import cache, fingerprints, native, prebuilt
from fastops._kernels.fold import tasks as fold_tasks
from fastops._kernels.map import entry, planned, tiles
from fastops._kernels.map.ufuncs import run_and_clear_flags
from fastops._kernels.row import tasks as row_tasks
from fastops._kernels.scan import tasks as scan_tasks
from fastops._plan import grid, program
from fastops._runtime import freed_blocks, parallel, pool, recycler

# Those of a group share helpers, which a process compiles once.
GROUPS: Sequence[Sequence[native.Native]] = (
    (
        *(operators.apply_operator, ufuncs.call_ufunc, indexing.get_item, indexing.set_item),
        *(forwarding.call_method, forwarding.call_function),
    ),
    (
        *(entry.launch_natively, planned._lay_out, planned._run_block, tiles.run_block),
        *(call_cache._call, program._run_entry, grid._launch_grid, grid._call_with_recycler),
        *(recycler._malloc, recycler._calloc, recycler._realloc, recycler._free),
    ),
    (*shared_loops.NATIVE, *whole_calls.NATIVE, *freed_blocks.NATIVE, inner_loops._inner_loop),
    (
        *(fold_tasks.run_block, row_tasks.run_block, scan_tasks.run_block, run_and_clear_flags),
        *(pool.run_on_pool, pool.serve_forever, parallel.run_on_tbb),
    ),
)


def _compile(group: int) -> dict[str, bytes]:
    keys = {fingerprints.of_numba_function(function): function for function in GROUPS[group]}
    return {key: native.payload_of(x.__name__, key, lambda x=x: x) for key, x in keys.items()}  # type: ignore[misc]


def build(folder: Path) -> None:
    """Numba must have been told to compile for a generic CPU."""
    assert os.environ.get("NUMBA_CPU_NAME") == "generic"
    folder.mkdir(exist_ok=True)
    with ProcessPoolExecutor(min(len(GROUPS), os.cpu_count() or 1)) as processes:
        compiled = (x for each in processes.map(_compile, range(len(GROUPS))) for x in each.items())
        current = {prebuilt.save(folder, key, payload) for key, payload in compiled}
    for path in set(folder.glob(f"*{cache.KERNEL}")) - current:
        path.unlink()


if __name__ == "__main__":
    build(Path(prebuilt.__file__).with_name(prebuilt.FOLDER))
