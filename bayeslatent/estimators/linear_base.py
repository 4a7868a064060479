"""From a linear estimator's arguments and data to its posterior."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayeslatent.data.blocks import Observations, reduce_rows
from bayeslatent.data.covariates import read_covariates
from bayeslatent.data.design import Design, Known, read_lags
from bayeslatent.data.lazy import LazyViews
from bayeslatent.data.outliers import without_outliers
from bayeslatent.data.series import read_groups
from bayeslatent.data.terms import term_mask
from bayeslatent.data.views import Views
from bayeslatent.estimators import checks
from bayeslatent.estimators.absent_views import better_by_ridge
from bayeslatent.estimators.initial import initial_scores
from bayeslatent.estimators.lazy_checks import check_streamed, refuse_lazy
from bayeslatent.estimators.linear_fit import LinearFit, numbers_a_draw
from bayeslatent.estimators.linear_results import LinearResults
from bayeslatent.estimators.streamed import StreamedFit
from bayeslatent.inference.methods import Draws, Result
from bayeslatent.inference.runtime import in_threads
from bayeslatent.memory import require_memory
from bayeslatent.models.ar_order import choose_ar_order
from bayeslatent.models.linear import describe_prior
from bayeslatent.models.options import check_options, choose_structure
from bayeslatent.models.priors import scale_prior
from bayeslatent.models.starts import Estimate, start_from_scores
from bayeslatent.models.structures import Structure
from bayeslatent.posterior.labelled import labelled
from bayeslatent.posterior.linear import DIMENSIONS, split_coefficients
from bayeslatent.posterior.serial import SERIAL_ROWS
from bayeslatent.settings import (
    LIKELIHOODS,
    MAP,
    Method,
    Prior,
    check_choice,
    check_count,
    method_settings,
    noise_structure,
    planned_draws,
)


class LinearEstimator(LinearResults):
    """x = W z + mu + B'c + e, with z ~ N(0, I) and e ~ N(0, Phi). `PCCA` has the interface."""

    noise: str
    matched: bool | str = False
    lags: Any = None
    _dimensions = DIMENSIONS
    _left_out_of_summary = ("noise_covariance", "ar_coefficients")
    _takes_design = True

    def __init__(
        self,
        n_components: int = 2,
        *,
        method: str | Method = "auto",
        prior: Prior | str | None = None,
        loading_prior: str = "normal",
        nonnegative: bool = False,
        rotation: str | None = None,
        likelihood: str = "gaussian",
        ar_order: int | str | None = None,
        init: Any = "auto",
        standardize: bool = False,
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.prior = prior
        self.loading_prior = loading_prior
        self.nonnegative = nonnegative
        self.rotation = rotation
        self.likelihood = likelihood
        self.ar_order = ar_order
        self.init = init
        self.standardize = standardize
        self.random_state = random_state
        self.progress = progress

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
        seen, terms = (
            replace(views, values=values, schema=design.features),
            design.terms(views.values, known),
        )
        options, structure = self._options(design), self._structure(design)
        size = numbers_a_draw(options["noise"], structure) + terms.shape[1] * values.shape[1]
        require_memory(
            (3 * planned_draws(settings, size) + 100) * size,
            f"A fit of {values.shape[1]:,} features with {options['noise']} noise",
            "Use noise='diagonal'." if options["noise"] == "full" else "Use method='map'.",
        )
        checks.check_time(views, seen, design)
        streamed = views if isinstance(views, LazyViews) and not views.digest.exact else None
        if streamed:
            check_streamed(streamed, settings, options)
        data, typical, rows = self._reduce(seen, terms, design, structure, prior)
        scaled = scale_prior(prior or Prior(), structure.ties, typical, self.standardize)
        density: Any = "likelihood" if prior is None else "mode"
        given = options, structure, scaled, data, typical, density, self.progress
        fit = StreamedFit(*given, streamed) if streamed else LinearFit(*given)
        estimate, steps = fit.find_estimate(self._start(fit, views, rows, terms), settings)

        jobs: list[Any] = [fit.prepare(estimate, steps, settings, bool(self.rotation), generator)]
        plain_rows = seen.values is views.values and not isinstance(views, LazyViews)
        if estimate.relevance is not None and len(views.tables) > 1 and plain_rows:
            jobs.append(lambda: better_by_ridge(fit, estimate, rows, known.covariates))
        result, *checked = in_threads(lambda job: job(), jobs)
        regressed = checked[0] if checked else ()
        self._design, self._known, self._regressed = design, (*known,), regressed
        self._term_centre, self._fewest_rows = data.terms.centre, float(data.n_observed.min())
        self._unit = scaled.scale if self.standardize else np.ones(values.shape[1])
        return result._replace(draws=split_coefficients(result.draws, design))

    def _check_lazy_fit(self, template: Views, covariates: Any, groups: Any) -> None:
        prior = self._resolve()[1]
        refuse_lazy(
            {
                "likelihood='student_t'": self.likelihood == "student_t",
                "ar_order": self.ar_order,
                "lags": self.lags is not None,
                "covariates": covariates is not None,
                "groups": groups is not None,
                "an init other than 'auto'": self.init != "auto",
            }
        )
        self._structure(self._read_design(template, None, None, prior or Prior())[0])

    def _resolve(self) -> tuple[Method | None, Prior | None]:
        """The method's settings, None for "auto", and the prior, None for a flat one."""
        check_choice("likelihood", self.likelihood, LIKELIHOODS)
        settings, flat = method_settings(self.method), not isinstance(self.prior, Prior | None)
        if flat:
            check_choice("prior", self.prior, ("flat",), ", None or a Prior")
        check_options(**self.get_params(deep=False) | {"noise": noise_structure(self.noise)})
        if not flat:
            return settings, self.prior or Prior()  # type: ignore[return-value]
        if not isinstance(settings, MAP | None):
            raise ValueError(
                "prior='flat' is maximum likelihood, which has no posterior to approximate or "
                "sample. Use method='map', or the default prior."
            )
        return settings or MAP(), None

    def _read_design(
        self, views: Views, covariates: Any, groups: Any, prior: Prior
    ) -> tuple[Design, Known]:
        if groups is not None and self.ar_order is None and self.lags is None:
            raise ValueError(
                "groups only keeps ar_order and lags from crossing a border, and neither is set. "
                "To give each group its own mean, pass the labels as text in covariates."
            )
        coding, matrix = read_covariates(covariates, views)
        known, n_rows = Known(matrix, read_groups(groups, views)), len(views.values)
        design = Design(views.schema, coding, 0, read_lags(self.lags, views.schema, n_rows))
        if self.ar_order or self.lags is not None:
            checks.check_time_order(views)
        if self.matched:
            checks.check_matched_columns(views.schema)
        if isinstance(self.ar_order, str):
            check_choice("ar_order", self.ar_order, ("auto",), ", None or a whole number")
            order = choose_ar_order(views.values, known, design, prior.coefficient_scale)
        else:
            order = 0 if self.ar_order is None else self.ar_order
            check_count("ar_order", order, 0, n_rows // 2, f"there are {n_rows} rows")
        return replace(design, ar_order=int(order)), known

    def _reduce(
        self, seen: Views, terms: np.ndarray, design: Design, structure: Structure, prior: Any
    ) -> tuple[Observations, Observations, np.ndarray]:
        """The checked data for the likelihood and for the starts, and the rows of the latter."""
        rows = seen.values
        k, applies = (
            structure.n_components,
            term_mask(terms.shape[1], seen.schema.sizes, design.own_terms),
        )
        if isinstance(seen, LazyViews):
            data = typical = seen.digest.observations()
            seen = replace(seen, values=seen.digest.outline())
        else:
            data = typical = reduce_rows(seen.values, terms, applies=applies)
        alone = np.arange(len(data.n_observed))
        checks.check_columns(seen, data, alone if self.standardize else structure.groups)
        checks.check_rows_for_components(data, k, applies)
        checks.check_prior_labels(prior or Prior(), seen)
        if noise_structure(self.noise) == "full":
            checks.check_rows_for_full_noise(seen, k, applies)
            checks.check_pairs_for_full_noise(seen)
            if prior is None and k:
                checks.check_cells_for_flat_full_noise(seen, data)
        if self.likelihood == "student_t":
            rows = without_outliers(rows, terms)
            typical = reduce_rows(rows, terms, applies=applies)
            data = reduce_rows(seen.values, terms, applies=applies, separate=True)
            data = data._replace(variance=typical.variance)
        return data, typical, rows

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

    def _options(self, design: Design) -> dict[str, Any]:
        """The arguments of `linear_model` that choose the model."""
        return {
            "noise": noise_structure(self.noise),
            "view_sizes": design.features.sizes,
            "n_components": int(self.n_components),
            "loading_prior": self.loading_prior,
            "matched": self.matched if isinstance(self.matched, str) else bool(self.matched),
            "nonnegative": bool(self.nonnegative),
            "likelihood": self.likelihood,
            "own_terms": design.own_terms,
        }

    def _structure(self, design: Design) -> Structure:
        options = self._options(design)
        del options["likelihood"], options["own_terms"]
        return choose_structure(**options)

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
    def _loose_bound(self) -> bool:
        """A Gaussian guide loses about 0.2 nats on each loading that keeps its Cauchy prior."""
        return self.loading_prior == "sparse"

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

    def _describe(self) -> str:
        prior, design, heavy = self._resolve()[1], self._design, self.likelihood == "student_t"
        words = "flat"
        if prior is not None:
            terms = bool(len(self._term_centre))
            words = describe_prior(prior, self._structure(design), terms=terms, heavy=heavy)
        parts = [f"{self.n_components_} component(s)", f"{self.noise.replace('_', ' ')} noise"]
        parts += ["Student-t rows"] * heavy + ["varimax axes"] * bool(self.rotation)
        parts += [f"the covariates {', '.join(design.covariates.names)}"] * bool(
            design.covariates.names
        )
        parts += [f"autoregressive order {design.ar_order}"] * bool(design.ar_order)
        parts += ["shifted copies"] * design.has_lags
        n_rows = self._unkept[0] if self._unkept else self._modelled().any(axis=1).sum()
        lines = [
            f"{type(self).__name__} with {', '.join(parts[:-1])} and {parts[-1]}, fitted to "
            f"{n_rows:,} rows.",
            f"Prior: {words}.",
        ]
        if self.loading_prior != "normal" and self.n_components_:
            counts = np.bincount(np.minimum(self.active_components_.sum(axis=0), 2), minlength=3)
            on = (
                f"{counts[2]} shared, {counts[1]} private"
                if self._several_views
                else f"{counts[1]} on"
            )
            lines.append(f"Components: {on}, {counts[0]} off.")
        if self._regressed:
            lines.append(
                f"Where {' or '.join(map(repr, self.regressed_views_))} is wholly absent, ridge "
                "regression predicts it, which did better than the components on held-out rows."
            )
        return "\n".join(lines)

    @property
    def _n_parameters(self) -> int:
        own = np.dot(self._design.own_terms, self.schema_.sizes) if self.ar_order_ else 0
        return self._structure(self._design).n_parameters + int(own)
