"""The kernel family on many rows: `python -m benchmarks.large gplvm|nystrom`.

Times include compilation. Peak memory is the whole process's so far, the data included.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import bayeslatent as bl

NOISE = 0.1


def surface(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Random smooth functions of two normal scores, without noise and with it."""
    rng = np.random.default_rng(0)
    angles = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, n_features))
    clean = np.sin(angles + rng.uniform(0, 2 * np.pi, n_features))
    return clean, clean + rng.normal(0, NOISE, clean.shape)


def measure(label: str, work: Callable[[], Any]) -> Any:
    wall, processor = time.perf_counter(), time.process_time()
    result = work()
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    print(f"{label:<32} {wall:7.1f} s wall {processor:7.1f} s CPU {peak:6.2f} GB peak", flush=True)
    return result


def rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def gplvm(n_rows: int = 100_000, missing: float = 0.0) -> None:
    clean, x = surface(n_rows + 1000, 50)
    clean, x, new = clean[:n_rows], x[:n_rows], x[n_rows:]
    rng = np.random.default_rng(1)
    x[rng.random(x.shape) < missing] = np.nan
    fit = measure(f"fit {n_rows:,} x 50", lambda: bl.GPLVM().fit(x))
    drawn = measure("inverse_transform, all rows", lambda: fit.inverse_transform(fit.embedding_))
    hidden = rng.random(new.shape) < 0.3
    gappy = np.where(hidden, np.nan, new)
    mean, sd = measure("impute 1,000 new rows", lambda: fit.impute(gappy, return_std=True))
    measure("summary and to_arviz", lambda: (fit.summary(), fit.to_arviz()))
    print(fit.report_)
    print(f"bound: {fit.bound_ / np.isfinite(x).sum():.4f} nats a cell")
    print(f"noise sd: {fit.noise_variance_[0] ** 0.5:.4f}, and in truth {NOISE}")
    print(f"RMSE against the surface without noise: {rmse(drawn - clean):.4f}")
    errors, sd = (mean - new)[hidden], sd[hidden]
    covered = np.mean(abs(errors) < 1.645 * sd)
    print(f"hidden cells of new rows: RMSE {rmse(errors):.4f}, 90% intervals cover {covered:.1%}")


def nystrom(n_rows: int = 1_000_000) -> None:
    x = surface(n_rows, 20)[1]
    model = bl.KernelPCA(5, n_landmarks=1000)
    measure(f"fit {n_rows:,} x 20", lambda: model.fit(x))
    scores = measure("transform, all rows", lambda: model.transform(x))
    measure("inverse_transform, 1,000 rows", lambda: model.inverse_transform(scores[:1000]))
    exact, some = bl.KernelPCA(5).fit_transform(x[:5000]), scores[:5000]
    least = bl.CCA(5).fit(exact, some).canonical_correlations_[-1]
    print(f"least canonical correlation with the exact scores of 5,000 rows: {least:.5f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("study", choices=["gplvm", "nystrom"])
    parser.add_argument("--rows", type=int, dest="n_rows")
    parser.add_argument("--missing", type=float, help="gplvm: the share of cells to leave out")
    options = vars(parser.parse_args())
    {"gplvm": gplvm, "nystrom": nystrom}[options.pop("study")](**options)
