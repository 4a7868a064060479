"""Fits on a cluster of two worker processes: `python -m benchmarks.scale_out large|equal|kill`.

Times include compilation, and generating the rows. Peak memory is each process's own.
"""

import argparse
import os
import resource
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import bayeslatent as bl

WIDTH, NOISE = 40, 0.5
LOADINGS = np.random.default_rng(0).normal(size=(WIDTH, 2))


def chunk(n_rows: int, missing: float, block_id: tuple[int, int]) -> np.ndarray:
    rng = np.random.default_rng([1, block_id[0]])
    rows = rng.normal(0, NOISE, (n_rows, WIDTH))
    rows += rng.normal(size=(n_rows, 2)) @ LOADINGS.T
    if missing:
        rows[rng.random(rows.shape) < missing] = np.nan
    return rows


def generate(n_rows: int, chunk_rows: int, missing: float = 0.0) -> da.Array:
    chunks = (chunk_rows,) * (n_rows // chunk_rows), (WIDTH,)
    return da.map_blocks(chunk, chunk_rows, missing, chunks=chunks, meta=np.empty((0, 0)))


@contextmanager
def two_workers() -> Iterator[Client]:
    local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1.5GB"}
    # The scheduler serves its health pages even without a dashboard.
    quiet = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    # Dask's default has the allocator hand back every temporary array, and fault it in again.
    with dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **local, **quiet)
    with cluster, Client(cluster) as client:
        yield client


def usage() -> tuple[float, float]:
    """This process's peak memory in GB, and its CPU seconds."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, time.process_time()


def difference(fit: Any, other: Any) -> float:
    """The largest in the fitted covariance and mean."""
    pairs = (fit.get_covariance(), other.get_covariance()), (fit.mean_, other.mean_)
    return max(float(np.abs(ours - theirs).max()) for ours, theirs in pairs)


def large(client: Client, n_rows: int) -> None:
    rows, start = generate(n_rows, 250_000), time.perf_counter()
    fit = bl.PCCA(2, noise="diagonal").fit(rows[:, :20], rows[:, 20:])
    error = np.abs(fit.get_covariance() - LOADINGS @ LOADINGS.T - NOISE**2 * np.eye(WIDTH)).max()
    print(f"{n_rows:,} x {WIDTH}, {rows.nbytes / 1e9:.0f} GB: {time.perf_counter() - start:.0f} s")
    print(f"{fit.method_}, converged {fit.converged_}, largest error in the covariance {error:.1e}")
    for name, (peak, seconds) in ({"client and scheduler": usage()} | client.run(usage)).items():
        print(f"{name:<24} {peak:.2f} GB peak {seconds:6.0f} s CPU")


def equal(n_rows: int) -> None:
    complete = generate(n_rows, n_rows // 8)
    absent = (np.arange(n_rows) % 5 == 0)[:, None] & (np.arange(WIDTH) >= 20)
    cases = {
        "complete": complete,
        "absent views": da.where(absent, np.nan, complete),
        "10% scattered": generate(n_rows, n_rows // 8, missing=0.1),
    }
    for name, rows in cases.items():
        fits, seconds = [], []
        for own in rows, rows.compute():
            start = time.perf_counter()
            fits.append(bl.PCCA(2, noise="diagonal", method="map").fit(own[:, :20], own[:, 20:]))
            seconds.append(time.perf_counter() - start)
        print(
            f"{name:<14} differs by {difference(*fits):.1e}; "
            f"{seconds[0]:.1f} s on the cluster, then {seconds[1]:.1f} s in memory"
        )


def fit_and_kill(client: Client, model: Any, rows: da.Array) -> tuple[Any, int]:
    """Fit while one worker is killed mid-pass. Also the number of results that it took with it."""

    def results_held(dask_scheduler: Any) -> dict[str, int]:
        return {name: len(worker.has_what) for name, worker in dask_scheduler.workers.items()}

    processes = client.run(os.getpid)
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(model.fit, rows)
        while not fit.done():
            held = client.run_on_scheduler(results_held)
            if held[victim := max(held, key=held.get)] >= 4:
                os.kill(processes[victim], signal.SIGKILL)
                return fit.result(), held[victim]
            time.sleep(0.005)
        fit.result()
    raise RuntimeError("The pass ended before a worker could be killed. Use more rows.")


def kill(client: Client, n_rows: int) -> None:
    rows = generate(n_rows, n_rows // 40)
    disturbed, lost = fit_and_kill(client, bl.FactorAnalysis(2, method="map"), rows)
    calm = bl.FactorAnalysis(2, method="map").fit(rows)
    print(f"Killed a worker that held {lost} results: differs by {difference(disturbed, calm):.1e}")


def main() -> None:
    sizes = {"large": 50_000_000, "equal": 200_000, "kill": 2_000_000}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=sizes)
    parser.add_argument("--rows", type=int)
    arguments = parser.parse_args()
    n_rows = arguments.rows or sizes[arguments.case]
    with two_workers() as client:
        if arguments.case == "equal":
            equal(n_rows)
        else:
            (large if arguments.case == "large" else kill)(client, n_rows)


if __name__ == "__main__":
    main()
