"""The arguments of a linear estimator, and the model that they choose."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslatent.data.constants import Constants
from bayeslatent.data.covariates import read_covariates
from bayeslatent.data.design import Design, Known, read_lags
from bayeslatent.data.views import Views
from bayeslatent.estimators import checks
from bayeslatent.estimators.known import read_known
from bayeslatent.estimators.lazy_checks import refuse_lazy
from bayeslatent.estimators.linear_results import LinearResults
from bayeslatent.models.ar_order import choose_ar_order
from bayeslatent.models.linear import describe_prior
from bayeslatent.models.options import check_options, choose_structure
from bayeslatent.models.structures import Structure
from bayeslatent.posterior.activity import describe_components
from bayeslatent.settings import (
    LIKELIHOODS,
    MAP,
    Method,
    Prior,
    check_choice,
    check_count,
    method_settings,
    noise_structure,
)


class LinearArguments(LinearResults):
    """Checks the arguments, and turns them into a design, a structure and a description."""

    noise: str
    matched: bool | str = False
    lags: Any = None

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

    def _find_constants(self, views: Views) -> Constants:
        constants, sizes = super()._find_constants(views), views.schema.sizes
        if self.matched and sizes == (sizes[0], sizes[0]):
            # A column whose partner varies has the partner's loadings, so it stays in the model.
            return constants.only(np.roll(constants.mask, sizes[0]))
        return constants

    @property
    def _serial_cure(self) -> str:
        if self.ar_order is not None:
            return ""
        in_time = "set ar_order='auto'" if self.lags is None else "whiten each view, as by np.diff"
        return (
            f"For a time series, {in_time}. For rows sorted by class or batch, pass that as "
            "covariates. To accept the rows as independent, set ar_order=0."
        )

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
        in_time, n_rows = bool(self.ar_order) or self.lags is not None, len(views.values)
        known, time_step = read_known(views, matrix, groups, in_time)
        lags = read_lags(self.lags, views.schema, n_rows)
        design = Design(views.schema, coding, 0, lags, time_step)
        if self.matched:
            checks.check_matched_columns(views.schema)
        if isinstance(self.ar_order, str):
            check_choice("ar_order", self.ar_order, ("auto",), ", None or a whole number")
            order = choose_ar_order(views.values, known, design, prior.coefficient_scale)
        else:
            order = 0 if self.ar_order is None else self.ar_order
            check_count("ar_order", order, 0, n_rows // 2, f"there are {n_rows} rows")
        return replace(design, ar_order=int(order)), known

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

    @property
    def _loose_bound(self) -> bool:
        """A Gaussian guide loses about 0.2 nats on each loading that keeps its Cauchy prior."""
        return self.loading_prior == "sparse"

    def _describe(self) -> str:
        prior, design, heavy = (
            self._resolve()[1],
            self._varying_design,
            self.likelihood == "student_t",
        )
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
        lines = [
            f"{type(self).__name__} with {', '.join(parts[:-1])} and {parts[-1]}, fitted to "
            f"{self._n_rows:,} rows.",
            f"Prior: {words}.",
        ]
        if self.loading_prior != "normal" and self.n_components_:
            lines.append(describe_components(self.component_kinds_, len(self.schema_.names) > 1))
        if self._regressed:
            lines.append(
                f"Where {' or '.join(map(repr, self.regressed_views_))} is wholly absent, ridge "
                "regression predicts it, which did better than the components on held-out rows."
            )
        return "\n".join(lines)

    @property
    def _n_parameters(self) -> int:
        design = self._varying_design
        own = np.dot(design.own_terms, design.schema.sizes) if design.ar_order else 0
        return self._structure(design).n_parameters + int(own)
