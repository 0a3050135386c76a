"""Run gelu, softmax and a variance over a Dask array ten times the workers' memory limit."""

import argparse
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastops as fo

WORKERS, THREADS, COLUMNS, BLOCK_ROWS = 2, 2, 1024, 4096


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker-gb", type=float, default=0.75, help="each worker's memory limit")
    limit = int(parser.parse_args().worker_gb * 1e9)
    rows = 10 * WORKERS * limit // (4 * COLUMNS)
    x = da.random.default_rng(0).random((rows, COLUMNS), np.float32, chunks=(BLOCK_ROWS, COLUMNS))
    variances, means = fo.var_mean(fo.softmax(fo.gelu(x), 1), 0)

    options = {"memory_limit": limit, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=THREADS, **options) as cluster,
        Client(cluster),
    ):
        start = time.perf_counter()
        variances, means = da.compute(variances, means)
        seconds = time.perf_counter() - start
    print(f"{x.nbytes / 1e9:.1f} GB on {WORKERS} workers of {limit / 1e9} GB: {seconds:.1f} s")
    print(f"the column means add up to {means.sum():.6f}, the variances to {variances.sum():.2e}")


if __name__ == "__main__":
    main()
