"""Canonical variates among functions of each view, held back by a ridge and a roughness penalty.

When views follow one curve, every function of the position along it is almost perfectly correlated
between them, and a ridge alone picks whichever the kernels happen to favour. Penalising differences
between rows that are neighbours in all views at once puts the slowest function first, and along an
open curve that one is monotone.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.sparse import csgraph
from sklearn.neighbors import kneighbors_graph

from bayeslatent.classical.solvers import compact_root
from bayeslatent.classical.variates import pair_correlations, shared_directions
from bayeslatent.data.views import view_slices

_GRAPH_ROWS, _FOLDS, _LEAST_RIDGE = 1000, 5, 1e-6


class Problem(NamedTuple):
    bases: list[np.ndarray]  # each view's (row, function) values, of unit variance
    ridges: list[np.ndarray]  # each view's (function,) ridges
    places: np.ndarray  # (row, coordinate), where neighbours are sought
    smoothness: float


def automatic_ridge(shares: np.ndarray, n: int) -> float:
    """The least ridge that leaves one degree of freedom for six rows, and at most 100.

    `shares` are the kernel's eigenvalues over their sum.
    """

    def excess(log_ridge: float) -> float:
        return (shares / (shares + np.exp(log_ridge))).sum() - min(n / 6, 100)

    if excess(np.log(_LEAST_RIDGE)) <= 0:
        return _LEAST_RIDGE
    return float(np.exp(optimize.brentq(excess, np.log(_LEAST_RIDGE), 5.0)))


def smooth_directions(problem: Problem, k: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Cross-validated correlations, (k,), and each view's (function, k) weights from all rows."""
    # Dealing rows by their distance from the centre does not depend on the order they came in.
    order = np.argsort((problem.places**2).sum(axis=1), kind="stable")
    whole = _solve(problem, order, k)
    held_out = [np.empty((len(order), k)) for _ in problem.bases]
    for fold in range(min(_FOLDS, len(order))):
        test, train = order[fold::_FOLDS], np.delete(order, np.s_[fold::_FOLDS])
        found = _solve(problem, train, k)
        signs = np.where((np.vstack(found) * np.vstack(whole)).sum(axis=0) < 0, -1.0, 1.0)
        for variates, basis, weights in zip(held_out, problem.bases, found, strict=True):
            variates[test] = basis[test] @ weights * signs
    estimates = optimize.isotonic_regression(pair_correlations(held_out), increasing=False).x
    return np.maximum(estimates, 0.0), whole


def _solve(problem: Problem, rows: np.ndarray, k: int) -> list[np.ndarray]:
    stacked = np.hstack([basis[rows] for basis in problem.bases])
    stacked -= stacked.mean(axis=0)
    root = compact_root(stacked) / np.sqrt(max(len(rows) - 1, 1))
    spans = view_slices(tuple(basis.shape[1] for basis in problem.bases))
    penalties = [np.diag(np.sqrt(ridge)) for ridge in problem.ridges]

    nodes = rows[:: -(-len(rows) // _GRAPH_ROWS)]
    neighbours = max(min(16, len(nodes) // 10), len(nodes) // 25)
    if problem.smoothness and neighbours:
        edges = kneighbors_graph(problem.places[nodes], neighbours)
        # A row in a sparse tail has neighbours in both tails. One-sided edges count for little, so
        # that they tie such a row to the rest without closing the curve into a loop.
        edges = 0.1 * edges + 0.9 * edges.minimum(edges.T)
        # The quadratic form is about half the mean squared difference between neighbours.
        laplacian = csgraph.laplacian(edges + edges.T).tocsr() / (2 * edges.nnz)
        for view, basis in enumerate(problem.bases):
            values, vectors = linalg.eigh(basis[nodes].T @ (laplacian @ basis[nodes]))
            rough = (vectors * np.sqrt(problem.smoothness * np.maximum(values, 0.0))).T
            penalties[view] = np.vstack([penalties[view], rough])
    return shared_directions([root[:, span] for span in spans], penalties, k)[1]
