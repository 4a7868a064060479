"""What a fitted linear model says about its loadings and its rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayeslatent.blas import serial_blas
from bayeslatent.data.constants import Constants
from bayeslatent.data.covariates import Covariates
from bayeslatent.data.design import Design, Known
from bayeslatent.data.lazy import LazyViews
from bayeslatent.data.views import Views
from bayeslatent.estimators.base import PREDICTIVE_DRAWS, ProbabilisticEstimator
from bayeslatent.estimators.by_chunks import by_chunks
from bayeslatent.estimators.known import read_known
from bayeslatent.estimators.lazy_checks import refuse_lazy
from bayeslatent.posterior.activity import active_components, component_kinds
from bayeslatent.posterior.designed import DesignedPredictive, delays
from bayeslatent.posterior.labelled import flat_draws
from bayeslatent.posterior.linear import predictive_of
from bayeslatent.posterior.predictive import Predictive
from bayeslatent.posterior.variance import Variances


class LinearResults(ProbabilisticEstimator):
    """The fitted half of `LinearEstimator`."""

    _design: Design
    _known: tuple[Any, ...]  # the training rows' `Known`
    _term_centre: np.ndarray
    _unit: np.ndarray  # (feature,): in which variances are added up; infinite for a constant
    _regressed: tuple[int, ...]
    _fewest_rows: float  # in which a feature was observed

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

    @property
    def coefficients_(self) -> np.ndarray:
        return self._mean("coefficients", "a fit with covariates")

    @property
    def covariates_(self) -> Covariates:
        check_is_fitted(self)
        return self._design.covariates

    @property
    def ar_order_(self) -> int:
        check_is_fitted(self)
        return self._design.ar_order

    @property
    def active_components_(self) -> np.ndarray:
        check_is_fitted(self)
        loadings = flat_draws(self.posterior_["loadings"])
        noise = flat_draws(self.posterior_["noise_variance"])
        return active_components(loadings, noise, self._design.features.sizes, self._unit)

    @property
    def component_kinds_(self) -> tuple[str, ...]:
        active, loadings = self.active_components_, flat_draws(self.posterior_["loadings"])
        return component_kinds(loadings, active, self._design.features.sizes)

    @property
    def regressed_views_(self) -> tuple[str, ...]:
        check_is_fitted(self)
        return tuple(self.schema_.names[view] for view in self._regressed)

    @property
    def delays_(self) -> np.ndarray:
        check_is_fitted(self)
        if not self._design.has_lags:
            raise AttributeError("delays_ needs a fit with lags.")
        with serial_blas():
            found = delays(self._designed(self._thinning, None).draws, self._varying_design)
        return np.quantile(found, 0.5, axis=0, method="lower")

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
        side_by_side = self._design.features.listed(side_by_side)
        return side_by_side @ side_by_side.T / self._n_draws + noise

    @serial_blas()
    def variance_explained(self, by: str = "view", probability: float = 0.9) -> pd.DataFrame:
        """The components' shares of the variance in W W' + Phi, with central intervals.

        Parameters
        ----------
        by : {"view", "component", "feature"}
            A row for each view and component, as a share of that view; for each component, as
            the mean of those shares, weighted by the views' widths; or for each feature, with all
            components together.
        """
        return self._variances().explained(by, probability)

    @serial_blas()
    def top_features(self, n_features: int = 10, probability: float = 0.9) -> pd.DataFrame:
        """Each component's leading features: their loadings, with central intervals.

        They are ranked by the size of `correlation`, the feature's with the component, so that
        units do not count.
        """
        return self._variances().top_features(n_features, probability)

    def dependency_score(self, probability: float = 0.9) -> pd.Series:
        """tr(W W') / tr(Phi), as in R's dmt package, with a central interval."""
        check_is_fitted(self)
        if "noise_covariance" in self.posterior_:
            raise ValueError(
                "The dependency score is not identified under full noise, where W and Phi can "
                "trade variance freely. Use canonical_correlations_, or another noise structure."
            )
        return self._variances().dependency_score(probability)

    @by_chunks
    @serial_blas()
    def outlier_scores(
        self, X: Any, y: Any = None, *, covariates: Any = None, groups: Any = None
    ) -> np.ndarray:
        """Each row's squared Mahalanobis distance for each observed cell: near 1 if it is typical.

        It is NaN for a row with no modelled cell. Fit with `likelihood="student_t"`, or outliers
        will hide by stretching the covariance.
        """
        views = self._read_new(X, y)
        designed = self._designed(self._thinning, self._read_known(views, covariates, groups))
        return designed.distances(self._constants.drop(views.values))

    def _check_lazy_rows(self, covariates: Any, groups: Any) -> None:
        design = self._design
        in_time = design.uses_time or groups is not None
        refuse_lazy(
            {
                "covariates": covariates is not None or design.covariates.names,
                "ar_order, lags and groups": in_time,
            }
        )

    def _forget_rows(self, views: LazyViews) -> None:
        super()._forget_rows(views)
        self._known = self._known[0][:0].copy(), self._known[1][:0].copy()

    def _mean(self, name: str, needs: str = "") -> np.ndarray:
        check_is_fitted(self)
        if name not in self.posterior_:
            raise AttributeError(f"There is no {name!r} in the posterior: it needs {needs}.")
        mean = flat_draws(self.posterior_[name]).mean(axis=0)
        for axis, dimension in enumerate(self.posterior_[name].dims[2:]):
            if dimension in ("feature", "other_feature"):
                mean = self._design.features.listed(mean, axis)
        return mean

    def _variances(self) -> Variances:
        check_is_fitted(self)
        return Variances(self.posterior_, self._design.features, self._unit)

    @property
    def _varying_design(self) -> Design:
        return self._design.without(self._constants)

    @property
    def _constant_features(self) -> Constants:
        """Shifted copies of a constant column are constant too."""
        return self._constants.at(self._design.sources)

    def _predictive(self, draws: slice | np.ndarray) -> Predictive:
        return self._with_constants(self._designed(draws, Known(*self._known)))

    @property
    def _thinning(self) -> slice:
        """Enough draws that their mean's error is under 1% of a prediction's sd."""
        d, k = self.posterior_["loadings"].shape[2:]
        inputs = 1 + len(self._term_centre) + (d if "noise_covariance" in self.posterior_ else k)
        wanted = int(np.clip(2e4 * inputs / self._fewest_rows, 32, PREDICTIVE_DRAWS))
        return slice(None, None, -(-self._n_draws // wanted))

    def _thinned(self) -> Predictive:
        return self._with_constants(self._designed(self._thinning, None))

    def _given(self, views: Views, covariates: Any, groups: Any) -> Predictive:
        known = self._read_known(views, covariates, groups)
        return self._with_constants(self._designed(self._thinning, known))

    def _read_known(self, views: Views, covariates: Any, groups: Any) -> Known:
        design = self._design
        terms, in_time = design.covariates.encode(covariates, views), design.uses_time
        return read_known(views, terms, groups, in_time, design.time_step)[0]

    def _designed(self, draws: slice | np.ndarray, known: Known | None) -> DesignedPredictive:
        """Of the columns that vary."""
        design = self._varying_design
        mixture = predictive_of(self.posterior_, design, draws, self._constant_features)
        training = self._varying_values, Known(*self._known)
        parts = design, self._term_centre, training, self._regressed
        return DesignedPredictive(mixture, *parts, known)
