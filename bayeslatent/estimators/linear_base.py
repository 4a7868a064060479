"""From a linear estimator's arguments and data to its posterior."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayeslatent.data.blocks import Observations, reduce_rows
from bayeslatent.data.constants import Constants, varying_views
from bayeslatent.data.design import Known
from bayeslatent.data.lazy import LazyViews
from bayeslatent.data.outliers import without_outliers
from bayeslatent.data.terms import term_mask
from bayeslatent.data.views import Views
from bayeslatent.estimators import cautions, checks
from bayeslatent.estimators.absent_views import better_by_ridge
from bayeslatent.estimators.initial import initial_scores
from bayeslatent.estimators.linear_arguments import LinearArguments
from bayeslatent.estimators.linear_fit import LinearFit, numbers_a_draw
from bayeslatent.estimators.score_check import judged_by_scores
from bayeslatent.estimators.streamed import reduce_lazy
from bayeslatent.inference.methods import Draws, Result
from bayeslatent.inference.runtime import in_threads
from bayeslatent.memory import require_memory
from bayeslatent.models.priors import for_varying_features, scale_prior
from bayeslatent.models.starts import Estimate, start_from_scores
from bayeslatent.models.structures import Structure
from bayeslatent.posterior.constants import widen_draws
from bayeslatent.posterior.labelled import labelled
from bayeslatent.posterior.linear import DIMENSIONS, split_coefficients
from bayeslatent.posterior.serial import SERIAL_ROWS
from bayeslatent.settings import FullNoiseError, Method, Prior, noise_structure, planned_draws


class LinearEstimator(LinearArguments):
    """x = W z + mu + B'c + e, with z ~ N(0, I) and e ~ N(0, Phi). `PCCA` has the interface."""

    _dimensions = DIMENSIONS
    _left_out_of_summary = ("noise_covariance", "ar_coefficients")
    _takes_design = True

    def _infer(
        self,
        given: Views,
        constants: Constants,
        generator: np.random.Generator,
        covariates: Any = None,
        groups: Any = None,
    ) -> Result:
        settings, prior = self._resolve()
        views = varying_views(given, constants)
        design, known = self._read_design(views, covariates, groups, prior or Prior())
        whole_design = replace(design, schema=given.schema)
        constant_features = constants.at(whole_design.sources)
        checks.check_prior_labels(prior or Prior(), whole_design.features)
        prior = prior and for_varying_features(prior, constant_features.mask)
        values = design.for_likelihood(views.values, known)
        seen = replace(views, values=values, schema=design.features)
        terms = design.terms(views.values, known)
        options, structure = self._options(design), self._structure(design)
        _check_memory(options["noise"], structure, terms.shape[1], settings)
        checks.check_time(views, seen, design)
        applies = term_mask(terms.shape[1], seen.schema.sizes, design.own_terms)
        reduce = partial(reduce_rows, covariates=terms, applies=applies, list_gaps=False)
        kind: Callable[..., LinearFit] = LinearFit
        if isinstance(views, LazyViews):
            data, seen, kind = reduce_lazy(views, settings, options)
        else:
            data = reduce(values)
        self._check_data(seen, data, applies, structure, prior)
        if known.steps is not None and len(views.tables) > 1 and self.lags is None:
            self._check_dated_rows(values, terms, known, data)
        rows, typical = seen.values, data
        if self.likelihood == "student_t":
            rows = without_outliers(values, terms)
            typical = reduce(rows)
            data = reduce(values, separate=True)._replace(variance=typical.variance)
        scaled = scale_prior(prior or Prior(), structure, typical, self.standardize)
        if prior is None:  # the floor is part of the prior
            scaled = scaled._replace(noise_floor=np.zeros_like(scaled.noise_floor))
        density: Any = "likelihood" if prior is None else "mode"
        fit = kind(options, structure, scaled, data, typical, density, self.progress)
        estimate, steps = fit.find_estimate(self._start(fit, given, rows, terms), settings)

        unit = scaled.scale if self.standardize else np.ones(values.shape[1])
        jobs: list[Any] = [
            fit.prepare(estimate, steps, settings, bool(self.rotation), unit, generator)
        ]
        plain_rows = seen.values is views.values
        if estimate.relevance is not None and len(views.tables) > 1 and plain_rows:
            jobs.append(lambda: better_by_ridge(fit, estimate, rows, known.covariates))
        result, *checked = in_threads(lambda job: job(), jobs)
        regressed = checked[0] if checked else ()
        self._design, self._known, self._regressed = whole_design, (*known,), regressed
        self._term_centre, self._fewest_rows = data.terms.centre, float(data.n_observed.min())
        self._unit = constant_features.insert(unit, np.inf)
        if self.likelihood == "gaussian" and not isinstance(views, LazyViews):
            result = judged_by_scores(result, values, terms - data.terms.centre)
        return result._replace(draws=split_coefficients(result.draws, design))

    def _check_dated_rows(
        self, values: np.ndarray, terms: np.ndarray, known: Known, data: Observations
    ) -> None:
        if self.ar_order is None:
            first = known.order[:SERIAL_ROWS]
            checks.check_dated_rows(data.residuals(values[first], terms[first]), self._serial_cure)

    def _check_data(
        self,
        seen: Views,
        data: Observations,
        applies: np.ndarray,
        structure: Structure,
        prior: Prior | None,
    ) -> None:
        k = structure.n_components
        alone = np.arange(len(data.n_observed))
        checks.check_columns(seen, data, alone if self.standardize else structure.groups)
        checks.check_rows_for_components(data, k, applies)
        if noise_structure(self.noise) == "full":
            checks.check_rows_for_full_noise(seen, k, applies)
            checks.check_pairs_for_full_noise(seen)
            if prior is None and k:
                checks.check_cells_for_flat_full_noise(seen, data)

    def _start(
        self, fit: LinearFit, views: Views, rows: np.ndarray, terms: np.ndarray
    ) -> Estimate | None:
        scores = initial_scores(self.init, views, fit.structure.n_components)
        if scores is None:
            return None
        data = fit.typical
        return start_from_scores(
            scores, data.residuals(rows, terms), fit.structure, fit.prior, data
        )

    def _label_draws(self, draws: Draws) -> xr.Dataset:
        draws = widen_draws(draws, self._dimensions, self._constant_features)
        dataset = labelled(draws, self._dimensions, self._design.features)
        labels = {
            "covariate": list(self._design.covariates.terms),
            "lag": 1 + np.arange(self._design.ar_order),
            "source": list(self.schema_.names),
        }
        return dataset.assign_coords(
            {axis: labels[axis] for axis in labels if axis in dataset.dims}
        )

    def _cautions(self, varying: Views) -> Iterator[str]:
        noise, structure = noise_structure(self.noise), self._structure(self._varying_design)
        if self.likelihood == "gaussian":
            yield from cautions.of_far_cells(varying)
        yield from cautions.of_identifiers(varying)
        yield from cautions.of_copies(varying, within_views=noise != "full")
        if not self.standardize:
            groups = structure.groups[self._varying_design.originals]
            yield from cautions.of_scales(varying, groups)
        if self.prior == "flat" and noise != "full":
            mode = self._designed(slice(1), None).draws
            features = self._varying_design.features
            yield from cautions.of_heywood_cases(features, mode.loadings[0], mode.noise[0])
            if noise == "diagonal" and not self.matched:
                yield from cautions.of_too_many_factors(*mode.loadings[0].shape)

    def _residuals(self) -> np.ndarray:
        known = Known(*self._known)
        first, whole = known.order[:SERIAL_ROWS], self._designed(self._thinning, None)
        at_mean = replace(whole, draws=whole.draws.mean_draw(), known=known.of_rows(first))
        return at_mean.innovations(self._constants.drop(self._values[first]))

    @property
    def _copies(self) -> Any:
        return self._design.lags if self._design.has_lags else None

    def _log_likelihood_beyond(self, cells: np.ndarray) -> np.ndarray:
        own, values = self._modelled(), self._varying_values
        rows = (own != cells).any(axis=1)
        whole = self._designed(self._thinning, Known(*self._known))
        mixture, total = whole.draws.given(whole.terms(values)[rows]), np.zeros(len(whole))
        for sign, mask in (1, own), (-1, cells):
            for _, densities in mixture.log_densities(np.where(mask, values, np.nan)[rows]):
                total += sign * densities.sum(axis=1)
        return total

    def _modelled(self) -> np.ndarray:
        return self._varying_design.modelled(self._varying_values, Known(*self._known))


def _check_memory(noise: str, structure: Structure, n_terms: int, settings: Method | None) -> None:
    n_features = sum(structure.view_sizes)
    size = numbers_a_draw(noise, structure) + n_terms * n_features
    n_floats = (3 * planned_draws(settings, size) + 100) * size
    request = f"A fit of {n_features:,} features with {noise} noise"
    if noise == "full":
        require_memory(n_floats, request, "Use noise='diagonal'.", FullNoiseError)
    else:
        require_memory(n_floats, request, "Use method='map'.")
