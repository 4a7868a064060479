"""Canonical variates of what a regression on covariates leaves of each view."""

from typing import Any

import numpy as np
from scipy import linalg

from bayeslatent.classical.base import centre
from bayeslatent.data.covariates import Covariates
from bayeslatent.data.views import Views, is_mapping


def partial_out(centred: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Leave the residuals of a regression on `design`, and centre that, both in place.

    Returns the (feature, term) coefficients and the terms' means.
    """
    means = centre(design)
    if not design.size:
        return np.empty((centred.shape[1], 0)), means
    basis, triangle = linalg.qr(design, mode="economic")
    explained = basis.T @ centred
    centred -= basis @ explained
    return linalg.solve_triangular(triangle, explained).T, means


class Partial:
    """Adds `covariates` to the methods of a `Canonical` estimator. Like `_Variates`, it is kept
    apart from scikit-learn's classes."""

    covariates_ = Covariates()  # for a file that was saved without the attribute

    def transform(self: Any, X: Any, y: Any = None, *, covariates: Any = None) -> Any:
        """The (row, pair) variates of each view that is given, net of the fit's covariates.

        One view gives one array, `X` with `y` a pair, and a mapping of views a dictionary.
        """
        return self._transform(self._residuals(X, y, covariates), is_mapping(X))

    def fit_transform(self: Any, X: Any, y: Any = None, *, covariates: Any = None) -> Any:
        """Fit, and return `transform(X)`, so that a pipeline passes nothing of `y` on."""
        return self.fit(X, y, covariates=covariates).transform(X, covariates=covariates)

    def score(self: Any, X: Any, y: Any = None, *, covariates: Any = None) -> float:
        """The correlation of the variates on these rows, averaged over pairs and pairs of views."""
        return self._score(self._residuals(X, y, covariates))

    def _residuals(self: Any, X: Any, y: Any, covariates: Any) -> Views:
        views = self._read_new(X, y)
        design = self.covariates_.encode(covariates, views)
        if design.size:
            coefficients = views.schema.stacked(self.coefficients_)
            views.values[:] -= (design - self._term_means) @ coefficients.T
        return views
