"""The accuracy of CCA on nearly collinear columns, beside that of statsmodels.

python -m benchmarks.classical
"""

import numpy as np
from scipy.stats import ortho_group

from benchmarks.peers.environments import OURS
from benchmarks.peers.timing import Side, run
from benchmarks.workloads import workload_d

CONDITIONS = 10.0 ** np.arange(0, 11, 2)


def correlations(side, datasets):
    return np.array([answer["spectrum"] for answer in run(side, datasets).answers])


def main():
    """Mixing a view's columns leaves the true correlations as they were."""
    views = workload_d(0, n_rows=5000).views
    left, right = ortho_group.rvs(64, size=2, random_state=0)
    mixings = (left * np.geomspace(1, 1 / condition, 64) @ right for condition in CONDITIONS)
    mixed = [views | {"a": views["a"] @ mixing} for mixing in mixings]
    ours = correlations(Side(OURS, "ours_classical.cca", {"components": None}), mixed)
    peer = Side("statsmodels", "stats_models.cca", {"components": None, "tolerance": 0})
    truth, *theirs = correlations(peer, [views, *mixed])
    print(f"Largest error in a correlation\n{'mixing':>8}{'bayeslatent':>13}{'statsmodels':>13}")
    for condition, *found in zip(CONDITIONS, ours, theirs, strict=True):
        print(f"{condition:8.0e}", *(f"{np.abs(own - truth).max():12.0e}" for own in found))


if __name__ == "__main__":
    main()
