"""PCCA, PPCA and factor analysis: three doors to the one linear model."""

from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayeslatent.data.blocks import reduce_rows
from bayeslatent.data.views import Views
from bayeslatent.estimators import checks
from bayeslatent.estimators.base import ProbabilisticEstimator
from bayeslatent.estimators.initial import initial_scores
from bayeslatent.estimators.linear_fit import LinearFit, numbers_a_draw
from bayeslatent.inference.methods import Result
from bayeslatent.inference.target import Density
from bayeslatent.memory import require_memory
from bayeslatent.models.linear import describe_prior
from bayeslatent.models.priors import scale_prior
from bayeslatent.models.starts import start_from_scores
from bayeslatent.models.structures import Structure, choose_structure
from bayeslatent.posterior.labelled import flat_draws
from bayeslatent.posterior.linear import noise_of
from bayeslatent.posterior.linear_predictive import LinearPredictive
from bayeslatent.settings import (
    MAP,
    Method,
    Prior,
    check_choice,
    method_settings,
    noise_structure,
    planned_draws,
)

_DIMENSIONS = {
    "canonical_correlation": ("canonical_pair",),
    "loadings": ("feature", "component"),
    "intercept": ("feature",),
    "noise_variance": ("feature",),
    "noise_covariance": ("feature", "other_feature"),
    "canonical_weights": ("feature", "canonical_pair"),
}


class LinearEstimator(ProbabilisticEstimator):
    """x = W z + mu + e, with z ~ N(0, I) and e ~ N(0, Phi). `PCCA` documents the interface."""

    noise: str
    _dimensions = _DIMENSIONS
    _left_out_of_summary = ("noise_covariance",)

    def __init__(
        self,
        n_components: int = 2,
        *,
        method: str | Method = "auto",
        prior: Prior | str | None = None,
        loading_prior: str = "normal",
        init: Any = "auto",
        standardize: bool = False,
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.prior = prior
        self.loading_prior = loading_prior
        self.init = init
        self.standardize = standardize
        self.random_state = random_state
        self.progress = progress

    def _infer(self, views: Views, generator: np.random.Generator) -> Result:
        noise, k = noise_structure(self.noise), int(self.n_components)
        settings, prior = self._resolve()
        structure = choose_structure(noise, views.schema.sizes, k)
        require_memory(
            (3 * planned_draws(settings) + 100) * numbers_a_draw(noise, structure),
            f"A fit of {views.values.shape[1]:,} features with {noise} noise",
            "Use noise='diagonal'." if noise == "full" else "Use method='map', or fewer draws.",
        )
        data = reduce_rows(views.values)
        alone = np.arange(len(data.n_observed))
        checks.check_columns(views, data, alone if self.standardize else structure.groups)
        checks.check_rows_for_components(data, k)
        checks.check_prior_labels(prior or Prior(), views)
        if noise == "full":
            checks.check_rows_for_full_noise(views, k)
            if prior is None and k:
                checks.check_cells_for_flat_full_noise(views, data)

        scaled = scale_prior(prior or Prior(), structure.groups, data, self.standardize)
        scores, start = initial_scores(self.init, views, k), None
        if scores is not None:
            start = start_from_scores(scores, views.values, structure, scaled, data)
        density: Density = "likelihood" if prior is None else "mode"
        fit = LinearFit(noise, structure, scaled, data, density, self.progress)
        return fit.run(start, settings, generator)

    def _resolve(self) -> tuple[Method | None, Prior | None]:
        """The method's settings, None for "auto", and the prior, None for a flat one."""
        check_choice("loading_prior", self.loading_prior, ("normal",))
        settings = method_settings(self.method)
        if self.prior is None or isinstance(self.prior, Prior):
            return settings, self.prior or Prior()
        check_choice("prior", self.prior, ("flat",), ", None or a Prior")
        if not isinstance(settings, MAP | None):
            raise ValueError(
                "prior='flat' is maximum likelihood, which has no posterior to approximate or "
                "sample. Use method='map', or the default prior."
            )
        return settings or MAP(), None

    def _predictive(self, draws: slice | np.ndarray) -> LinearPredictive:
        parts = self.posterior_["intercept"], self.posterior_["loadings"], noise_of(self.posterior_)
        return LinearPredictive(*(flat_draws(part)[draws] for part in parts))

    def _describe(self) -> str:
        prior = self._resolve()[1]
        words = "flat" if prior is None else describe_prior(prior, self._structure())
        return (
            f"{type(self).__name__} with {self.n_components_} component(s) and "
            f"{noise_structure(self.noise).replace('_', ' ')} noise, fitted to "
            f"{len(self._values):,} rows.\nPrior: {words}."
        )

    @property
    def _n_parameters(self) -> int:
        return self._structure().n_parameters

    def _structure(self) -> Structure:
        return choose_structure(self.noise, self.schema_.sizes, self.n_components_)

    def _mean(self, name: str) -> np.ndarray:
        check_is_fitted(self)
        if name not in self.posterior_:
            raise AttributeError("Canonical correlations and weights need exactly two views.")
        return flat_draws(self.posterior_[name]).mean(axis=0)

    @property
    def loadings_(self) -> np.ndarray:
        return self._mean("loadings")

    @property
    def components_(self) -> np.ndarray:
        return self.loadings_.T

    @property
    def mean_(self) -> np.ndarray:
        return self._mean("intercept")

    @property
    def noise_variance_(self) -> np.ndarray:
        return self._mean("noise_variance")

    def get_noise_covariance(self) -> np.ndarray:
        """The (feature, feature) posterior mean of Phi."""
        check_is_fitted(self)
        if "noise_covariance" in self.posterior_:
            return self._mean("noise_covariance")
        return np.diag(self.noise_variance_)

    def get_covariance(self) -> np.ndarray:
        """The (feature, feature) posterior mean of W W' + Phi."""
        noise = self.get_noise_covariance()
        side_by_side = np.hstack(list(flat_draws(self.posterior_["loadings"])))
        return side_by_side @ side_by_side.T / self._n_draws + noise


class PCCA(LinearEstimator):
    """Probabilistic canonical correlation analysis of two or more views.

    Each view is x_v = W_v z + mu_v + e_v, with shared scores z ~ N(0, I) and its own noise
    e_v ~ N(0, Phi_v). The features of all views are stacked in order.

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
    loading_prior : {"normal"}
    init : {"auto", "pca", "cca", "kernel_pca"} or a fitted estimator
        Whose scores start the search for the mode. "auto" tries several eigen-solutions. Two
        complete views with full noise need no search: SVI and NUTS always start from their CCA.
    standardize : bool
        Whether the isotropic structures hold after scaling each feature to unit variance. The
        other structures do not depend on scale. Results are in the data's units either way.
    random_state : int, Generator or None
    progress : bool, optional
        Whether work that takes over a second shows a bar. By default, in terminals and notebooks.

    Attributes
    ----------
    loadings_ : (feature, component) array
        The posterior mean of W, on axes that diagonalise W' Phi^-1 W, strongest first.
    components_ : (component, feature) array
    mean_, noise_variance_ : (feature,) arrays
    canonical_correlations_ : (pair,) array
        For two views, under any noise structure.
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
        init: Any = "auto",
        standardize: bool = False,
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.noise = noise
        super().__init__(
            n_components,
            method=method,
            prior=prior,
            loading_prior=loading_prior,
            init=init,
            standardize=standardize,
            random_state=random_state,
            progress=progress,
        )

    @property
    def canonical_correlations_(self) -> np.ndarray:
        return self._mean("canonical_correlation")

    @property
    def canonical_weights_(self) -> np.ndarray:
        return self._mean("canonical_weights")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


class PPCA(LinearEstimator):
    """Probabilistic PCA: one view, whose features share one noise variance.

    It takes the parameters of `PCCA`, less `noise`, and has its attributes, less the canonical
    ones. Prefer `FactorAnalysis`, or `standardize=True`, for features in different units.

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

    It takes the parameters of `PCCA`, less `noise`, and has its attributes, less the canonical
    ones. Its results do not depend on the features' units.

    Examples
    --------
    >>> import bayeslatent as bl
    >>> (X,) = bl.datasets.make_views("diagonal", view_sizes=(6,)).views
    >>> bl.FactorAnalysis(2).fit(X).loadings_.shape
    (6, 2)
    """

    noise = "diagonal"
