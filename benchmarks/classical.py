"""Time CCA against statsmodels and kernel PCA against scikit-learn, and compare their answers.

Needs statsmodels. On an otherwise idle machine: python benchmarks/classical.py [--threads 1]
"""

import argparse
from collections.abc import Callable
from time import perf_counter

import numpy as np
from scipy.stats import ortho_group
from sklearn import decomposition
from statsmodels.multivariate.cancorr import CanCorr
from threadpoolctl import threadpool_limits

from bayeslatent import CCA, KernelPCA


def race(title: str, fits: dict[str, Callable[[], np.ndarray]], refits: int) -> None:
    """Run the fits in turn, so that all meet the same noise. The first is ours."""
    seconds: dict[str, list[float]] = {name: [] for name in fits}
    answers = {}
    for _ in range(1 + refits):
        for name, fit in fits.items():
            start = perf_counter()
            answers[name] = fit()
            seconds[name].append(perf_counter() - start)
    times = {name: np.array([own[0], np.median(own[1:])]) for name, own in seconds.items()}
    ours = next(iter(fits))
    print(f"\n{title}\n{'':22}{'first s':>9}{'refit s':>9}{'/ ours':>14}{'rel. diff':>11}")
    for name, (first, refit) in times.items():
        ratios = "{:.1f}, {:.1f}".format(*times[name] / times[ours])
        difference = np.abs(answers[name] / answers[ours] - 1).max()
        print(f"{name:22}{first:9.3f}{refit:9.3f}{ratios:>14}{difference:11.0e}")


def two_views(n: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n, 5))
    return [z @ rng.normal(size=(5, d)) + rng.normal(size=(n, d)) for d in (64, 16)]


def time_cca(refits: int) -> None:
    x, y = two_views(100_000)
    fits = {
        "bayeslatent": lambda: CCA(5).fit(x, y).canonical_correlations_,
        "statsmodels": lambda: CanCorr(y, x).cancorr[:5],
    }
    race("CCA, 100,000 x (64 + 16), 5 pairs", fits, refits)


def time_kernel_pca(refits: int) -> None:
    x = np.random.default_rng(0).normal(size=(5000, 20))
    peer = decomposition.KernelPCA(5, kernel="rbf", eigen_solver="arpack", random_state=0)
    fits = {
        "bayeslatent": lambda: KernelPCA(5).fit(x).eigenvalues_,
        "scikit-learn, ARPACK": lambda: peer.fit(x).eigenvalues_,
    }
    race("Kernel PCA, RBF, 5000 x 20, 5 components", fits, refits)


def collinear_accuracy() -> None:
    """Mixing a view's columns leaves the true correlations as they were."""
    x, y = two_views(5000)
    truth = CanCorr(y, x).cancorr
    left, right = ortho_group.rvs(64, size=2, random_state=0)
    print(f"\nLargest error in a correlation\n{'mixing':>8}{'bayeslatent':>13}{'statsmodels':>13}")
    for condition in 10.0 ** np.arange(0, 11, 2):
        mixed = x @ (left * np.geomspace(1, 1 / condition, 64) @ right)
        ours = np.abs(CCA(None).fit(mixed, y).canonical_correlations_ - truth).max()
        theirs = np.abs(CanCorr(y, mixed, tolerance=0).cancorr - truth).max()
        print(f"{condition:8.0e}{ours:13.0e}{theirs:13.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="BLAS threads for both sides")
    parser.add_argument("--refits", type=int, default=5)
    options = parser.parse_args()
    with threadpool_limits(options.threads):
        time_cca(options.refits)
        time_kernel_pca(options.refits)
        collinear_accuracy()
