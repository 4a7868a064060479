"""Canonical variates among functions of each view, held back by a ridge and a roughness penalty.

When views follow one curve, every function of the position along it is almost perfectly correlated
between them, and a ridge alone picks whichever the kernels happen to favour. Penalising differences
between rows that are neighbours in all views at once puts the slowest function first, and along an
open curve that one is monotone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.sparse import csgraph
from sklearn.neighbors import kneighbors_graph

from bayeslatent.classical.solvers import compact_root
from bayeslatent.classical.variates import pair_correlations, shared_directions
from bayeslatent.data.copies import is_original
from bayeslatent.data.views import view_slices

_GRAPH_ROWS, _FOLDS, _LEAST_RIDGE = 1000, 5, 1e-6
# What a stiffer fit must gain in correlation. Among near-perfect ones the gain is only a harmonic.
_MARGIN = 0.01


class Problem(NamedTuple):
    bases: list[np.ndarray]  # each view's (row, function) values, of unit variance
    shares: list[np.ndarray]  # each view's (function,) kernel eigenvalues, over their sum
    places: np.ndarray  # (row, coordinate), where neighbours are sought
    original: np.ndarray  # (row,), the position of the row that each is a copy of, or its own
    smoothness: float


class Solution(NamedTuple):
    correlations: np.ndarray  # (pair,), cross-validated
    weights: list[np.ndarray]  # each view's (function, pair), from all rows
    ridges: tuple[float, ...]


def smooth_directions(problem: Problem, ridges: list[float | None], k: int) -> Solution:
    """The `k` leading pairs. Cross-validation chooses the ridges that are None."""
    n, distinct = len(problem.places), np.flatnonzero(is_original(problem.original))
    trials = dict.fromkeys(
        tuple(
            ridge or _ridge_leaving(min(len(distinct) / 6, 100) / stiffness, shares)
            for ridge, shares in zip(ridges, problem.shares, strict=True)
        )
        for stiffness in (1, 3, 9)
    )
    # Dealing rows by their distance from the centre does not depend on the order they came in.
    order = np.argsort((problem.places**2).sum(axis=1), kind="stable")
    fold_of = np.empty(n, dtype=int)
    fold_of[order[np.isin(order, distinct)]] = np.arange(len(distinct)) % _FOLDS
    dealt = fold_of[problem.original[order]]
    whole = _solver(problem, order, k)
    folds = [
        (order[dealt == fold], _solver(problem, order[dealt != fold], k)) for fold in range(_FOLDS)
    ]

    def validate(trial: tuple[float, ...]) -> Solution:
        weights = whole(trial)
        held_out = [np.empty((n, k)) for _ in problem.bases]
        for rows, solve in folds:
            found = solve(trial)
            signs = np.where((np.vstack(found) * np.vstack(weights)).sum(axis=0) < 0, -1.0, 1.0)
            for variates, basis, own in zip(held_out, problem.bases, found, strict=True):
                variates[rows] = basis[rows] @ own * signs
        return Solution(pair_correlations(held_out), weights, trial)

    first, *stiffer = trials
    best = validate(first)
    for trial in stiffer:
        target = best.correlations[0] + _MARGIN
        if target < 1 and (other := validate(trial)).correlations[0] > target:
            best = other
    ordered = optimize.isotonic_regression(best.correlations, increasing=False).x
    return best._replace(correlations=np.maximum(ordered, 0.0))


def _ridge_leaving(degrees_of_freedom: float, shares: np.ndarray) -> float:
    def excess(log_ridge: float) -> float:
        return (shares / (shares + np.exp(log_ridge))).sum() - degrees_of_freedom

    if excess(np.log(_LEAST_RIDGE)) <= 0:
        return _LEAST_RIDGE
    return float(np.exp(optimize.brentq(excess, np.log(_LEAST_RIDGE), 5.0)))


def _solver(
    problem: Problem, rows: np.ndarray, k: int
) -> Callable[[tuple[float, ...]], list[np.ndarray]]:
    """The function from ridges to each view's weights, fitted to these rows."""
    stacked = np.hstack([basis[rows] for basis in problem.bases])
    stacked -= stacked.mean(axis=0)
    root = compact_root(stacked) / np.sqrt(len(rows) - 1)
    roots = [root[:, span] for span in view_slices(tuple(map(len, problem.shares)))]
    nodes = rows[is_original(problem.original)[rows]]
    roughness = _roughness(problem, nodes[:: -(-len(nodes) // _GRAPH_ROWS)])

    def solve(ridges: tuple[float, ...]) -> list[np.ndarray]:
        penalties = [
            np.vstack([np.diag(np.sqrt(ridge / shares)), rough])
            for ridge, shares, rough in zip(ridges, problem.shares, roughness, strict=True)
        ]
        return shared_directions(roots, penalties, k)[1]

    return solve


def _roughness(problem: Problem, nodes: np.ndarray) -> list[np.ndarray]:
    """For each view, the root of the penalty on differences between neighbouring `nodes`."""
    neighbours = max(min(16, len(nodes) // 10), len(nodes) // 25)
    if not (problem.smoothness and neighbours):
        return [basis[:0] for basis in problem.bases]
    edges = kneighbors_graph(problem.places[nodes], neighbours)
    # A row in a sparse tail has neighbours in both tails. One-sided edges count for little, so that
    # they tie such a row to the rest without closing the curve into a loop.
    edges = 0.1 * edges + 0.9 * edges.minimum(edges.T)
    # The quadratic form is about half the mean squared difference between neighbours.
    laplacian = csgraph.laplacian(edges + edges.T).tocsr() / (2 * edges.nnz)
    forms = (linalg.eigh(basis[nodes].T @ (laplacian @ basis[nodes])) for basis in problem.bases)
    return [(axes * np.sqrt(problem.smoothness * values.clip(0))).T for values, axes in forms]
