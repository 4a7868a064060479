"""Every public call of the linear models on a tiny, a usual and two ten times larger inputs.

python -m benchmarks.calls [times | compilations | busy]
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from time import perf_counter

import jax.monitoring
import pandas as pd

import bayeslatent as bl

SIZES = {
    "tiny": (40, (4, 3)),
    "usual": (1000, (30, 20)),
    "10 x rows": (10_000, (30, 20)),
    "10 x features": (1000, (300, 200)),
}


def seconds(call):
    start = perf_counter()
    call()
    return perf_counter() - start


def views(n_rows, sizes, seed=0, noise="diagonal", missing=0.05):
    options = {"n_samples": n_rows, "view_sizes": sizes, "missing": missing, "random_state": seed}
    return bl.datasets.make_views(noise, **options).views


def calls(n_rows, sizes, path):
    (X, y), other = (views(n_rows, sizes, seed) for seed in (1, 2))
    fit = bl.PCCA(2, noise="diagonal", method="svi")
    return {
        "first fit": lambda: fit.fit(*other),
        "refit": lambda: fit.fit(X, y),
        "transform": lambda: fit.transform(X, y, return_std=True),
        "predict": lambda: fit.predict(X, return_std=True),
        "impute": lambda: fit.impute(X, y, return_std=True),
        "score_samples": lambda: fit.score_samples(X, y),
        "summary": fit.summary,
        "variance_explained": fit.variance_explained,
        "to_arviz": fit.to_arviz,
        "loo": fit.loo,
        "select of 2": lambda: bl.select(fit, X, y, grid={"n_components": [1, 2]}),
        "save": lambda: fit.save(path),
        "load": lambda: bl.load(path),
        "plots.loadings": lambda: bl.plots.loadings(fit).figure.savefig(path.with_suffix(".png")),
        "plots.scores": lambda: bl.plots.scores(fit, X, y).figure.savefig(path.with_suffix(".png")),
    }


def times():
    warnings.filterwarnings("ignore", "Estimated shape parameter")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fit.nc"
        for call in calls(20, (2, 2), path).values():  # so that imports are left out
            call()
        table = {
            label: {name: seconds(call) for name, call in calls(*size, path).items()}
            for label, size in SIZES.items()
        }
    print(pd.DataFrame(table).round(2))
    code = "import time; t = time.time(); import bayeslatent; print('import', time.time() - t)"
    subprocess.run([sys.executable, "-c", code], check=True)


def compilations():
    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    for noise in ("diagonal", "full"):
        for size, method in enumerate(("map", "svi", "nuts"), start=5):
            counts = []
            for seed in (0, 1):
                events.clear()
                data = views(300, (size, 4), seed, noise, missing=0)
                bl.PCCA(1, noise=noise, method=method).fit(*data)
                counts.append(sum("backend_compile" in name for name in events))
            print(f"{noise} {method}: {counts[0]} in the first fit, {counts[1]} in a refit")


def busy():
    """Refits beside a process that keeps one core busy."""
    for method, data in ("svi", views(2000, (30, 20))), ("nuts", views(500, (10, 8), missing=0)):
        refit = partial(bl.PCCA(2, noise="diagonal", method=method).fit(*data).fit, *data)
        quiet = min(seconds(refit) for _ in range(3))
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            loaded = max(seconds(refit) for _ in range(3))
            other.kill()
        print(f"{method}: {quiet:.2f} s, and {loaded / quiet:.1f} times that with a core busy")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["times", "compilations", "busy"], nargs="+")
    for study in parser.parse_args().study:
        globals()[study]()
