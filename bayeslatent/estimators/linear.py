"""PCCA, PPCA and factor analysis: three doors to the one linear model."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from bayeslatent.estimators.linear_base import LinearEstimator
from bayeslatent.settings import Method, Prior


class PCCA(LinearEstimator):
    """Probabilistic canonical correlation analysis of two or more views.

    Each view is x_v = W_v z + mu_v + e_v, with shared scores z ~ N(0, I) and its own noise
    e_v ~ N(0, Phi_v), plus a regression on any covariates given to `fit`. The features of all views
    are stacked in order.

    Parameters
    ----------
    n_components : int
        The size of z; 0 shares nothing. At most the narrower view's width for two views with full
        noise, and otherwise less than the number of features.
    noise : {"full", "diagonal", "isotropic", "identical_isotropic"}
        Phi has a covariance matrix for each view, a variance for each feature, one for each view,
        or one for all. Only "full" is CCA: under the others, z also explains structure within a
        view. Use "diagonal" where there are more features than rows.
    method : {"auto", "map", "svi", "nuts"}, or MAP, SVI or NUTS settings
        "auto" runs SVI, and goes on to NUTS where SVI's intervals cannot be trusted and NUTS is
        affordable.
    prior : Prior or "flat", optional
        By default weakly informative and scaled to the data. "flat" is maximum likelihood.
    loading_prior : {"normal", "ard", "sparse"}
        "ard" gives each component a relevance to each view, so that it can be shared, private or
        off: ask for more components than you expect. "sparse" also shrinks single loadings.
        Neither takes full noise.
    matched : bool or "soft"
        Whether two views, whose features correspond, have the same loadings, or nearly the same.
    nonnegative : bool
        Whether all loadings are positive.
    rotation : "varimax", optional
        Report the loadings and scores on the axes where few loadings are large.
    likelihood : {"gaussian", "student_t"}
        "student_t" gives outlying rows little weight. W W' + Phi is then the scale matrix.
    ar_order : int or "auto", optional
        For a time series: regress each view on so many of its own earlier rows, so that z is what
        the views share beyond their pasts. 0 declares that the rows are independent. A date index
        gives the order of the rows, and a gap in it is a break.
    lags : int, sequence of int, or a mapping from a view to either, optional
        For a time series: add a copy of the view for each delay, in rows, by which it may trail
        the others. A number L means -L to L. Without a mapping it is for all views but the first.
    init : {"auto", "pca", "cca", "kernel_pca"} or a fitted estimator
        Whose scores start the search for the mode. "auto" tries several eigen-solutions. Two
        complete views with full noise need no search: SVI and NUTS always start from their CCA.
    standardize : bool
        Whether isotropic noise, matched loadings and shares of variance refer to features scaled
        to unit variance. Nothing else depends on scale, and results are in the data's units.
    random_state : int, Generator or None
    progress : bool, optional
        Whether work that takes over a second shows a bar. By default, in terminals and notebooks.

    Attributes
    ----------
    loadings_ : (feature, component) array
        The posterior mean of W, on axes that diagonalise W' Phi^-1 W, strongest first.
    components_ : (component, feature) array
    mean_, noise_variance_ : (feature,) arrays
    coefficients_ : (feature, term) array
        The effects of the covariates, whose columns `covariates_.terms` names. `mean_` holds at
        their average.
    active_components_ : (view, component) boolean array
        Where a component has over 1% of a view's variance.
    component_kinds_ : tuple of str
        For each component, "shared" or "private" ("active" with one view); "weak" if it is active
        nowhere but not zero; or "pruned".
    regressed_views_ : tuple of str
        Under ARD, the views that `predict` and `impute` get from ridge regression where they are
        wholly absent, because that did better than the components on held-out rows.
    ar_order_ : int
    delays_ : (view, component) array
        With `lags`: the rows by which each view trails the component.
    serial_correlation_ : float
        Between consecutive rows, less their covariates and past, where it is highest.
    cautions_ : tuple of str
        What looked like a mistake in the data, and the cure.
    canonical_correlations_ : (pair,) array
        For two views, under any noise structure. Under ARD, one for each shared component.
    canonical_weights_ : (feature, pair) array
        Each view's rows give a variate of variance 1.
    posterior_ : xarray.Dataset
        Aligned draws over chain, draw, feature, component and canonical_pair.
    method_ : str
    converged_ : bool
    report_ : bayeslatent.inference.Report
        The diagnostics behind `converged_`.
    elbo_, elbo_se_, log_evidence_, log_evidence_se_ : float
        In nats for the whole data set, with all parameters integrated out. NaN after MAP.

    References
    ----------
    Bach and Jordan (2005). A probabilistic interpretation of canonical correlation analysis.

    Examples
    --------
    >>> import bayeslatent as bl
    >>> X, y = bl.datasets.make_views("full", n_samples=300).views
    >>> fit = bl.PCCA(2).fit(X, y)
    >>> fit.predict(X).shape, fit.canonical_correlations_.shape
    ((300, 8), (2,))
    """

    _several_views = True

    def __init__(
        self,
        n_components: int = 2,
        *,
        noise: str = "full",
        method: str | Method = "auto",
        prior: Prior | str | None = None,
        loading_prior: str = "normal",
        matched: bool | str = False,
        nonnegative: bool = False,
        rotation: str | None = None,
        likelihood: str = "gaussian",
        ar_order: int | str | None = None,
        lags: Any = None,
        init: Any = "auto",
        standardize: bool = False,
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.noise = noise
        self.matched = matched
        self.lags = lags
        super().__init__(
            n_components,
            method=method,
            prior=prior,
            loading_prior=loading_prior,
            nonnegative=nonnegative,
            rotation=rotation,
            likelihood=likelihood,
            ar_order=ar_order,
            init=init,
            standardize=standardize,
            random_state=random_state,
            progress=progress,
        )

    @property
    def canonical_correlations_(self) -> np.ndarray:
        return self._mean("canonical_correlation", "exactly two views")

    @property
    def canonical_weights_(self) -> np.ndarray:
        return self._mean("canonical_weights", "exactly two views")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


class PPCA(LinearEstimator):
    """Probabilistic PCA: one view, whose features share one noise variance.

    It takes the parameters of `PCCA`, less `noise`, `matched` and `lags`, and has its attributes
    for one view. Prefer `FactorAnalysis`, or `standardize=True`, for features in different units.

    References
    ----------
    Tipping and Bishop (1999). Probabilistic principal component analysis.

    Examples
    --------
    >>> import bayeslatent as bl
    >>> (X,) = bl.datasets.make_views("identical_isotropic", view_sizes=(6,), missing=0.1).views
    >>> filled, sd = bl.PPCA(2).fit(X).impute(X, return_std=True)
    """

    noise = "identical_isotropic"


class FactorAnalysis(LinearEstimator):
    """Factor analysis: one view, with a noise variance for each feature.

    It takes the parameters of `PCCA`, less `noise`, `matched` and `lags`, and has its attributes
    for one view. Its results do not depend on the features' units.

    Examples
    --------
    >>> import bayeslatent as bl
    >>> (X,) = bl.datasets.make_views("diagonal", view_sizes=(6,)).views
    >>> bl.FactorAnalysis(2).fit(X).loadings_.shape
    (6, 2)
    """

    noise = "diagonal"
