"""Views that look coupled because of a batch or of time, and a signal that arrives late.

python -m benchmarks.designs [batch | series | delay]
"""

import argparse
from collections import Counter

import numpy as np

import bayeslatent as bl
from benchmarks.calibration import inside

COMPONENTS = {"n_components": [0, 1, 2]}


def with_batches(n_components, seed, n_rows=300):
    """Two views, each row's batch, and the (feature, batch) effects beside the first batch's."""
    truth = bl.datasets.make_views(n_samples=n_rows, n_components=n_components, random_state=seed)
    generator = np.random.default_rng([seed, 1])
    batch, effects = generator.integers(3, size=n_rows), generator.standard_normal((3, 18))
    X, y = np.split(truth.complete + effects[batch], [10], axis=1)
    return X, y, np.array(list("ABC"))[batch], (effects[1:] - effects[0]).T


def batch():
    for k in (0, 1):
        chosen, unadjusted, covered = Counter(), Counter(), []
        for seed in range(40):
            X, y, labels, effects = with_batches(k, seed)
            best = bl.select(bl.PCCA(), X, y, grid=COMPONENTS, covariates=labels).best
            chosen[best.n_components] += 1
            covered.append(inside(best.posterior_["coefficients"].values, effects).mean())
            if k == 0:
                plain = bl.select(bl.PCCA(method="svi"), X, y, grid=COMPONENTS)
                unadjusted[plain.best.n_components] += 1
        print(f"true k {k}: {chosen}, covered {np.mean(covered):.3f}; unadjusted {unadjusted}")


def series():
    for shared, order in (0.0, "auto"), (0.5, "auto"), (0.0, None):
        chosen, orders, decisive = Counter(), Counter(), 0
        for seed in range(40):
            views = bl.datasets.make_autocorrelated(shared, random_state=seed).views
            found = bl.select(bl.PCCA(ar_order=order, method="svi"), *views, grid=COMPONENTS)
            chosen[found.best.n_components] += 1
            orders[found.best.ar_order_] += 1
            decisive += found.table["decisive"].any()
        print(f"shared {shared}, ar_order {order}: k {chosen}, order {orders}, decisive {decisive}")


def delay():
    for seed in range(5):
        eeg = bl.datasets.make_eeg(0.2, delay=25, random_state=seed)
        fit = bl.PCCA(1, lags=30).fit(*eeg.views)
        correlation = np.corrcoef(fit.transform(*eeg.views)[:, 0], eeg.signal)[0, 1]
        print(f"delay {fit.delays_[1, 0]}, correlation {abs(correlation):.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["batch", "series", "delay"], nargs="+")
    for study in parser.parse_args().study:
        globals()[study]()
