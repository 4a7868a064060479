"""From a linear estimator's arguments and data to its posterior."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayeslatent.data.blocks import Observations, reduce_rows
from bayeslatent.data.design import Known
from bayeslatent.data.lazy import LazyViews
from bayeslatent.data.outliers import without_outliers
from bayeslatent.data.terms import term_mask
from bayeslatent.data.views import Views
from bayeslatent.estimators import checks
from bayeslatent.estimators.absent_views import better_by_ridge
from bayeslatent.estimators.initial import initial_scores
from bayeslatent.estimators.linear_arguments import LinearArguments
from bayeslatent.estimators.linear_fit import LinearFit, numbers_a_draw
from bayeslatent.estimators.streamed import reduce_lazy
from bayeslatent.inference.methods import Draws, Result
from bayeslatent.inference.runtime import in_threads
from bayeslatent.memory import require_memory
from bayeslatent.models.priors import scale_prior
from bayeslatent.models.starts import Estimate, start_from_scores
from bayeslatent.models.structures import Structure
from bayeslatent.posterior.labelled import labelled
from bayeslatent.posterior.linear import DIMENSIONS, split_coefficients
from bayeslatent.posterior.serial import SERIAL_ROWS
from bayeslatent.settings import Prior, noise_structure, planned_draws


class LinearEstimator(LinearArguments):
    """x = W z + mu + B'c + e, with z ~ N(0, I) and e ~ N(0, Phi). `PCCA` has the interface."""

    _dimensions = DIMENSIONS
    _left_out_of_summary = ("noise_covariance", "ar_coefficients")
    _takes_design = True

    def _infer(
        self,
        views: Views,
        generator: np.random.Generator,
        covariates: Any = None,
        groups: Any = None,
    ) -> Result:
        settings, prior = self._resolve()
        design, known = self._read_design(views, covariates, groups, prior or Prior())
        values = design.for_likelihood(views.values, known.groups)
        seen = replace(views, values=values, schema=design.features)
        terms = design.terms(views.values, known)
        options, structure = self._options(design), self._structure(design)
        size = numbers_a_draw(options["noise"], structure) + terms.shape[1] * values.shape[1]
        require_memory(
            (3 * planned_draws(settings, size) + 100) * size,
            f"A fit of {values.shape[1]:,} features with {options['noise']} noise",
            "Use noise='diagonal'." if options["noise"] == "full" else "Use method='map'.",
        )
        checks.check_time(views, seen, design)
        applies = term_mask(terms.shape[1], seen.schema.sizes, design.own_terms)
        reduce = partial(reduce_rows, covariates=terms, applies=applies, list_gaps=False)
        kind: Callable[..., LinearFit] = LinearFit
        if isinstance(views, LazyViews):
            data, seen, kind = reduce_lazy(views, settings, options)
        else:
            data = reduce(values)
        self._check_data(seen, data, applies, structure, prior)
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
        estimate, steps = fit.find_estimate(self._start(fit, views, rows, terms), settings)

        jobs: list[Any] = [fit.prepare(estimate, steps, settings, bool(self.rotation), generator)]
        plain_rows = seen.values is views.values
        if estimate.relevance is not None and len(views.tables) > 1 and plain_rows:
            jobs.append(lambda: better_by_ridge(fit, estimate, rows, known.covariates))
        result, *checked = in_threads(lambda job: job(), jobs)
        regressed = checked[0] if checked else ()
        self._design, self._known, self._regressed = design, (*known,), regressed
        self._term_centre, self._fewest_rows = data.terms.centre, float(data.n_observed.min())
        self._unit = scaled.scale if self.standardize else np.ones(values.shape[1])
        return result._replace(draws=split_coefficients(result.draws, design))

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
        checks.check_prior_labels(prior or Prior(), seen)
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
        residuals = (
            rows - data.centre - np.nan_to_num(terms - data.terms.centre) @ data.terms.slopes
        )
        return start_from_scores(scores, residuals, fit.structure, fit.prior, data)

    def _label_draws(self, draws: Draws) -> xr.Dataset:
        dataset = labelled(draws, self._dimensions, self._design.features)
        labels = {
            "covariate": list(self._design.covariates.terms),
            "lag": 1 + np.arange(self._design.ar_order),
            "source": list(self.schema_.names),
        }
        return dataset.assign_coords(
            {axis: labels[axis] for axis in labels if axis in dataset.dims}
        )

    def _residuals(self) -> np.ndarray:
        whole = self._predictive(self._thinning)
        known = Known(*(part[:SERIAL_ROWS] for part in self._known))
        first = replace(whole, draws=whole.draws.mean_draw(), known=known)
        return first.residuals(self._values[:SERIAL_ROWS])

    @property
    def _copies(self) -> Any:
        return self._design.lags if self._design.has_lags else None

    def _log_likelihood_beyond(self, cells: np.ndarray) -> np.ndarray:
        own = self._modelled()
        rows, whole = (own != cells).any(axis=1), self._predictive(self._thinning)
        mixture, total = whole.draws.given(whole.terms(self._values)[rows]), np.zeros(len(whole))
        for sign, mask in (1, own), (-1, cells):
            for _, densities in mixture.log_densities(np.where(mask, self._values, np.nan)[rows]):
                total += sign * densities.sum(axis=1)
        return total

    def _modelled(self) -> np.ndarray:
        return self._design.modelled(self._values, self._known[1])
