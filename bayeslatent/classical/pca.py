"""Principal component analysis."""

from typing import Any, Self

import numpy as np

from bayeslatent.classical.base import Classical, centre, spread
from bayeslatent.classical.solvers import principal_axes
from bayeslatent.settings import check_count

_LARGEST = 1e145  # the squares of up to 1e17 such values have a finite sum


class PCA(Classical):
    """Principal component analysis, with scikit-learn's attribute names, scaling and signs.

    Use `PPCA` for missing values or uncertainty.

    Parameters
    ----------
    n_components : int or None, default 2
        At most the number of rows and the number of features. None takes the smaller of them.
    standardize : bool, default False
        Divide each feature by its standard deviation first.
    whiten : bool, default False
        Scale the scores to unit variance. A component without variance scores zero.

    Attributes
    ----------
    components_ : ndarray of shape (component, feature)
        Orthonormal axes, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (component,)
        Variances divide by n - 1.
    noise_variance_ : float
        The mean variance of the components left out.
    mean_, scale_ : ndarray of shape (feature,)
        `scale_` is 1 unless `standardize` is set.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> PCA(2).fit(load_iris().data).explained_variance_ratio_.round(3)
    array([0.925, 0.053])
    """

    def __init__(
        self, n_components: int | None = 2, *, standardize: bool = False, whiten: bool = False
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.whiten = whiten

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes of a table, or of a mapping of views side by side. `y` is ignored."""
        views = self._read_training(X)
        values = views.schema.listed(views.values, axis=1)
        n, d = values.shape
        most = min(n, d)
        asked = most if self.n_components is None else self.n_components
        k = check_count("n_components", asked, 0, most, f"the data has {n} rows and {d} feature(s)")

        if (huge := np.maximum(values.max(axis=0), -values.min(axis=0)) > _LARGEST).any():
            columns = self.schema_.describe(self.schema_.stacked(huge))
            raise ValueError(f"The values in {columns} are too large. Rescale them.")

        self.mean_, self.scale_ = centre(values), np.ones(d)
        if self.standardize:
            self.scale_ = spread(values, self.mean_)
            values /= self.scale_
        self.singular_values_, axes = principal_axes(values, k)
        self.components_ = axes.T
        self.explained_variance_ = self.singular_values_**2 / (n - 1)
        total = float(np.vdot(values, values)) / (n - 1)
        self.explained_variance_ratio_ = self.explained_variance_ / (total or 1.0)
        left_out = max(total - float(self.explained_variance_.sum()), 0.0)
        self.noise_variance_ = left_out / (most - k) if k < most else 0.0
        self.n_components_, self.n_samples_ = k, n
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The (row, component) scores."""
        views = self._read_new(X)
        values = views.schema.listed(views.values, axis=1)
        scores = (values - self.mean_) / self.scale_ @ self.components_.T
        if self.whiten:
            scores /= np.where(self.explained_variance_ > 0, self.explained_variance_**0.5, np.inf)
        return scores

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The (row, feature) points, in the data's units, that have the scores `X`."""
        scores = self._read_scores(X)
        if self.whiten:
            scores = scores * self.explained_variance_**0.5
        return scores @ self.components_ * self.scale_ + self.mean_
