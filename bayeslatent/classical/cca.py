"""Canonical correlation analysis."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, special
from sklearn.utils.validation import check_is_fitted

from bayeslatent.classical.base import centre
from bayeslatent.classical.partial import Partial, partial_out
from bayeslatent.classical.solvers import column_signs, compact_root
from bayeslatent.classical.variates import (
    Canonical,
    check_pairs,
    correlate,
    per_view,
    shared_directions,
)
from bayeslatent.data.covariates import read_covariates
from bayeslatent.data.views import Views

# What a regression leaves of a feature below this share of the explained part is its own error.
_REGRESSION_ERROR = 1e-10


class CCA(Partial, Canonical):
    """Canonical correlation analysis of two or more views, solved directly.

    Constant, duplicated and collinear columns are allowed: each view is reduced to the directions
    in which it varies. Use `PCCA` for missing values or uncertainty.

    Parameters
    ----------
    n_components : int or None, default 2
        The number of canonical pairs, at most the smallest rank of a view. None takes them all.
    ridge : float, or one for each view, default 0
        Added to the diagonal of each view's correlation matrix, so it has no units. It is needed
        when two views have as many independent features between them as there are rows.

    Attributes
    ----------
    canonical_correlations_ : ndarray of shape (pair,)
        In descending order. A ridge shrinks them below the correlations of the training variates.
        With more than two views, each is an average over the pairs of views.
    canonical_weights_ : ndarray of shape (feature, pair)
        The views' features stacked in order. They turn centred data into variates of unit variance
        (divisor n - 1).
    loadings_ : ndarray of shape (feature, pair)
        Structure loadings: the correlation of each feature with its own view's variate.
    mean_ : ndarray of shape (feature,)
    coefficients_ : ndarray of shape (feature, term)
        The least-squares effects of the covariates, whose labels are `covariates_.terms`.
    ranks_ : tuple of int
        The number of independent directions in each view.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> fit = CCA(2).fit(*load_linnerud(return_X_y=True))
    >>> fit.canonical_correlations_.round(3)
    array([0.796, 0.201])
    >>> fit.wilks_test()["p_value"].round(4).tolist()
    [0.0635, 0.9491, 0.7748]
    """

    def __init__(self, n_components: int | None = 2, *, ridge: Any = 0.0) -> None:
        self.n_components = n_components
        self.ridge = ridge

    def fit(self, X: Any, y: Any = None, *, covariates: Any = None) -> Self:
        """Fit to the views `X` and `y`, or to a mapping of named views.

        With `covariates`, numeric or categorical, this is partial CCA: the correlations, weights
        and loadings are those of the residuals from a regression of each feature on them.
        """
        views = self._read_training(X, y)
        self.covariates_, design = read_covariates(covariates, views)
        ridges, n = np.array(per_view(self.ridge, "ridge", views.schema)), len(views.values)
        if ridges.dtype.kind not in "iuf" or not np.all((ridges >= 0) & np.isfinite(ridges)):
            raise ValueError(f"ridge must be a finite number, zero or more, not {self.ridge!r}.")
        mean = centre(views.values)
        coefficients, self._term_means = partial_out(views.values, design)
        root, bases = reduce_views(views, mean, design, coefficients)

        spans = views.schema.slices
        ranks = {view: basis.shape[1] for view, basis in bases.items()}
        _require_enough_rows(ranks, ridges, n, design.shape[1])
        k = check_pairs(self.n_components, ranks)

        reduced = [root[:, spans[view]] @ basis for view, basis in bases.items()]
        penalties = [r**0.5 * np.eye(rank) for r, rank in zip(ridges, ranks.values(), strict=True)]
        correlations, directions = shared_directions(reduced, penalties, k)
        weights, loadings = [], []
        for view, own, direction in zip(spans, reduced, directions, strict=True):
            weights.append(bases[view] @ direction)
            varies = bases[view].any(axis=1)
            loadings.append(correlate(root[:, spans[view]] * varies, own @ direction))
        signs = column_signs(np.vstack(loadings))

        self.canonical_correlations_ = correlations[:k]
        self.canonical_weights_ = views.schema.listed(np.vstack(weights) * signs)
        self.loadings_ = views.schema.listed(np.vstack(loadings) * signs)
        self.mean_, self.ranks_ = views.schema.listed(mean), tuple(ranks.values())
        self.coefficients_ = views.schema.listed(coefficients)
        self._testable = correlations if len(spans) == 2 and not ridges.any() else None
        self.n_components_, self.n_samples_ = k, n
        return self

    def wilks_test(self) -> pd.DataFrame:
        """For every pair, test that its correlation and all later ones are zero.

        The columns are `correlation`, `wilks_lambda`, Rao's approximate `F` with `df1` and `df2`,
        and `p_value`. The test assumes independent Gaussian rows; `permutation_test` does not.
        Each term of the covariates costs one row's degrees of freedom.
        """
        check_is_fitted(self)
        if self._testable is None:
            raise ValueError(
                "Wilks' test holds for two views without a ridge. Otherwise use `score` on "
                "held-out rows, or permutation_test."
            )
        correlations = self._testable
        p, q = (rank - np.arange(len(correlations)) for rank in self.ranks_)
        wilks = np.cumprod((1 - correlations**2)[::-1])[::-1]
        df1 = p * q
        power = np.sqrt(np.where(df1 > 2, (df1**2 - 4) / np.maximum(p**2 + q**2 - 5, 1), 1))
        n = self.n_samples_ - len(self.covariates_.terms)
        df2 = power * (n - 1.5 - sum(self.ranks_) / 2) - df1 / 2 + 1
        with np.errstate(divide="ignore"):
            statistic = (wilks ** (-1 / power) - 1) * df2 / df1
        columns = {"correlation": correlations, "wilks_lambda": wilks, "F": statistic}
        columns |= {"df1": df1, "df2": df2, "p_value": special.fdtrc(df1, df2, statistic)}
        return pd.DataFrame(columns).rename_axis("canonical_pair")

    def _variates(self, view: str, values: np.ndarray) -> np.ndarray:
        span = self.schema_.slices[view]
        mean, weights = map(self.schema_.stacked, (self.mean_, self.canonical_weights_))
        return (values - mean[span]) @ weights[span]


def reduce_views(
    views: Views, mean: np.ndarray, design: np.ndarray, coefficients: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """After `partial_out`: a root of the residuals' covariance, and each view's principal axes."""
    divisor = np.sqrt(len(design) - 1)
    root = compact_root(views.values) / divisor
    explained = np.abs(coefficients) @ np.linalg.norm(design, axis=0) / divisor
    bases = {}
    for view, span in views.schema.slices.items():
        precision = views.tables[view].precision
        removed = np.hypot(mean[span], explained[span] * max(1, _REGRESSION_ERROR / precision))
        bases[view] = _varying_directions(root[:, span], removed, precision)
    return root, bases


def _varying_directions(root: np.ndarray, removed: np.ndarray, precision: float) -> np.ndarray:
    """(feature, rank) weights of the standardised view's principal axes that exceed rounding.

    A cell is rounded in proportion to its size, so a large mean or effect that was `removed` raises
    the floor under the variance of every direction that uses its column.
    """
    spread = np.linalg.norm(root, axis=0)
    rounding = precision * np.hypot(removed, spread)
    scale = np.where(spread > 2 * rounding, spread, np.inf)
    _, values, axes = linalg.svd(root / scale, full_matrices=False)
    directions = axes.T / scale[:, None]
    floor = 2 * np.linalg.norm(directions * rounding[:, None], axis=0)
    return directions[:, values > floor + 1e-13 * values[0]]


def _require_enough_rows(ranks: dict[str, int], ridges: np.ndarray, n: int, n_terms: int) -> None:
    """Residuals lie in n - 1 - n_terms dimensions, where two that are too large must overlap."""
    bare = [view for view, ridge in zip(ranks, ridges, strict=True) if ridge == 0]
    widest = sorted(bare, key=ranks.__getitem__, reverse=True)[:2]
    total = sum(ranks[view] for view in widest)
    if total + (len(widest) == 1) >= n - n_terms:
        counts = " and ".join(f"{ranks[view]} in view {view!r}" for view in widest)
        counts += f"; terms of the covariates: {n_terms}" * bool(n_terms)
        raise ValueError(
            f"There are too many features for {n} rows (independent features: {counts}). With more "
            "features than rows, canonical correlations are 1 whatever the data. Set a ridge, as "
            "in CCA(ridge=1.0), or use PCCA(noise='diagonal')."
        )
