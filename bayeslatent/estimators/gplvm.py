"""The Gaussian-process latent variable model as an estimator."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NoReturn, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayeslatent.data.blocks import reduce_rows
from bayeslatent.data.constants import Constants, varying_schema, varying_views
from bayeslatent.data.copies import is_original, originals
from bayeslatent.data.tables import listing
from bayeslatent.data.times import date_order
from bayeslatent.data.views import Schema, Views, is_mapping
from bayeslatent.estimators import cautions
from bayeslatent.estimators.base import ProbabilisticEstimator
from bayeslatent.estimators.checks import check_columns, check_dated_rows
from bayeslatent.estimators.gplvm_fit import with_nodes
from bayeslatent.estimators.gplvm_plan import Fitted, Plan, check_kernel, check_size
from bayeslatent.estimators.gplvm_starts import Start, automatic_starts
from bayeslatent.estimators.initial import initial_scores
from bayeslatent.inference.methods import Result
from bayeslatent.kernels.base import is_lengthscale
from bayeslatent.models.gplvm.columns import LEAST_NOISE, Units, group_columns
from bayeslatent.models.gplvm.model import PRIOR_TEXT, view_kernels
from bayeslatent.models.gplvm.objective import Objective, State, unpack
from bayeslatent.posterior import gplvm_mapping
from bayeslatent.posterior.gplvm_axes import relevance
from bayeslatent.posterior.gplvm_predictive import FittedRows, GPPredictive, TrainingPredictive
from bayeslatent.posterior.labelled import flat_draws
from bayeslatent.posterior.predictive import Predictive
from bayeslatent.posterior.serial import SERIAL_ROWS
from bayeslatent.settings import (
    MAP,
    SVI,
    Method,
    UnsuitableModelError,
    check_choice,
    check_count,
    method_settings,
)

_PREDICTIVE_DRAWS = 24  # after NUTS, each of which is a Gaussian process of its own
# A fit's mapping and units, which take a pass over all its rows. They are kept outside the
# estimator, so that predicting changes nothing that is saved or pickled.
_SOLVED: WeakKeyDictionary[GPLVM, tuple[gplvm_mapping.Mapping, Units]] = WeakKeyDictionary()


class GPLVM(ProbabilisticEstimator):
    """The Gaussian-process latent variable model: nonlinear PCA, or with several views CCA.

    Each feature is x_j = f_j(z) + mu_j + e, with scores z ~ N(0, I) and f_j a Gaussian process.
    Each view has its own kernel and one noise variance. Give views as a mapping, or as two tables
    X and y; a y with one axis is taken for a pipeline's target and ignored. Copies of a row
    count once.

    Parameters
    ----------
    n_components : int
        The size of z. SVI and NUTS switch off the dimensions that they do not need, so it may be
        generous. MAP needs fewer than there are features.
    kernel : name, Kernel or function, or a mapping from view names to these
        Every latent dimension gets its own lengthscale. A Kernel's values scale the priors.
        "linear" is dual probabilistic PCA. "rbf" and "linear" are the fastest under SVI.
    n_inducing : int, optional
        The number of inducing points, at most one a row. By default SVI takes 50, and MAP is exact.
    method : {"auto", "map", "svi", "nuts"}, or MAP, SVI or NUTS settings
        "auto" is SVI, the Bayesian GP-LVM, which takes minibatches beyond 10,000 rows. NUTS is
        exact and slow, and takes at most 500 rows.
    prior : "flat", optional
        By default weakly informative and scaled to the data. "flat" is maximum likelihood.
    init : {"auto", "pca", "cca", "kernel_pca"} or a fitted estimator
        Whose scores start the fit. "auto" races PCA against maps that unroll a manifold.
    standardize : bool
        Whether to scale each feature to unit variance first. Use it for features in different
        units. Results are in the data's units either way.
    random_state : int, Generator or None
    progress : bool, optional
        Whether work that takes over a second shows a bar. By default, in terminals and notebooks.

    Attributes
    ----------
    embedding_, embedding_std_ : (row, component) arrays
        The posterior means and standard deviations of the training rows' scores.
    relevance_ : (component,) array, or (view, component) for several views
        Inverse lengthscales. The dimensions are sorted by them, largest first.
    mean_, noise_variance_ : (feature,) arrays
    bound_ : float
        The variational bound given the hyperparameters, as GPy and GPflow report it. After MAP,
        the log likelihood given the scores too, or the sparse bound on it.
    elbo_, elbo_se_ : float
        A lower bound on the log evidence, with all parameters integrated out. NaN after MAP.
    log_evidence_, log_evidence_se_ : float
        NaN: the guide is too far from the posterior for importance or bridge sampling.
    posterior_ : xarray.Dataset
        Draws of the hyperparameters, and after NUTS of the aligned scores.
    method_ : str
    converged_ : bool
    cautions_ : tuple of str
        What looked like a mistake in the data, and the cure.
    report_ : bayeslatent.inference.Report

    References
    ----------
    Lawrence (2005). Probabilistic non-linear principal component analysis with Gaussian process
    latent variable models.

    Titsias and Lawrence (2010). Bayesian Gaussian process latent variable model.

    Examples
    --------
    >>> import numpy as np, bayeslatent as bl
    >>> t = np.linspace(-3, 3, 100)
    >>> noise = np.random.default_rng(0).normal(0, 0.05, (100, 3))
    >>> fit = bl.GPLVM(1).fit(np.column_stack([np.sin(t), np.cos(t), t]) + noise)
    >>> fit.embedding_.shape, fit.impute([[np.nan, np.nan, 2.0]]).round(1)
    ((100, 1), array([[ 0.9, -0.4,  2. ]]))
    """

    embedding_: np.ndarray
    embedding_std_: np.ndarray
    _original: np.ndarray | None = None  # of each row, if any is a copy
    _noise_floor: np.ndarray | float = LEAST_NOISE
    _loose_bound = True
    _left_out_of_summary = ("scores",)

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: Any = "rbf",
        n_inducing: int | None = None,
        method: str | Method = "auto",
        prior: str | None = None,
        init: Any = "auto",
        standardize: bool = False,
        random_state: Any = 0,
        progress: bool | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.n_inducing = n_inducing
        self.method = method
        self.prior = prior
        self.init = init
        self.standardize = standardize
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Fit to one table, to two tables X and y, or to a mapping of named views.

        Rows are observations and NaN is a missing cell. A y with one axis is ignored.
        """
        y = y if len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 2 else None
        # A refit that fails must not leave the old result beside the new number of views.
        if hasattr(self, "n_components_"):
            del self.n_components_
        _SOLVED.pop(self, None)
        self._several_views = y is not None or (is_mapping(X) and len(getattr(X, "mod", X)) > 1)
        return super().fit(X, y)

    def _infer(self, given: Views, constants: Constants, generator: np.random.Generator) -> Result:
        views = varying_views(given, constants)
        if len(views.tables) > 1 and (order := date_order(views.index)) is not None:
            check_dated_rows(views.values[order[:SERIAL_ROWS]], self._serial_cure)
        settings, k, sizes = self._settings(), int(self.n_components), views.schema.sizes
        original = originals(views.values)
        self._original = None if is_original(original).all() else original
        rows = self._fitted_rows(views.values)
        fitted_rows = rows.mask
        check_size((int(fitted_rows.sum()), sum(sizes)), k, self.n_inducing, settings)
        groups = np.arange(sum(sizes)) if self.standardize else np.repeat(range(len(sizes)), sizes)
        check_columns(views, reduce_rows(views.values, list_gaps=False), groups)
        if isinstance(settings, MAP) and k >= min(fitted_rows.sum(), sum(sizes)):
            raise UnsuitableModelError(
                f"n_components={k} is too many for MAP on n_samples={len(views.values)} and "
                f"n_features={sum(sizes)}: the scores could reproduce the data without noise. "
                "Ask for fewer than either, or use method='svi'."
            )
        objective = self._objective(views.values[fitted_rows], views.schema)
        for kernel in objective.kernels:
            check_kernel(kernel, k)
        cells = (views.values - objective.data.centre) / objective.data.scale
        plan = Plan(
            objective,
            cells[fitted_rows],
            k,
            self.n_inducing,
            generator,
            self.progress,
            may_restart=self.init == "auto",
        )
        fitted = plan.run(self._starts(given, views, cells, fitted_rows), settings)
        draws = self._keep(fitted, objective, views.schema)
        self.embedding_ = rows.expand(self.embedding_, np.zeros)
        self.embedding_std_ = rows.expand(self.embedding_std_, np.ones)
        if "scores" in draws:
            draws["scores"] = rows.expand(draws["scores"], generator.standard_normal)
        return Result(draws, fitted.stats, fitted.report)

    def _fitted_rows(self, values: np.ndarray) -> FittedRows:
        original = np.arange(len(values)) if self._original is None else self._original
        return FittedRows(~np.isnan(values).all(axis=1), original)

    @property
    def _n_copied_rows(self) -> int:
        return 0 if self._original is None else int((~is_original(self._original)).sum())

    def _settings(self) -> Method:
        if self.n_components == 0:
            raise UnsuitableModelError(
                "A GP-LVM needs n_components of at least 1. Without any it would be PPCA(0), or "
                "PCCA(0, noise='isotropic') for several views, which `compare` can put beside it."
            )
        if self.n_inducing is not None:
            check_count("n_inducing", self.n_inducing, 1)
        settings = method_settings(self.method)
        if self.prior is None:
            return settings or SVI()
        check_choice("prior", self.prior, ("flat",), " or None (Prior is for the linear models)")
        if not isinstance(settings, MAP | None):
            raise ValueError("prior='flat' is maximum likelihood, so it needs method='map'.")
        return settings or MAP()

    def _objective(self, values: np.ndarray, schema: Schema) -> Objective:
        kernel = self.kernel
        if isinstance(kernel, Mapping):
            kernel = {str(name): one for name, one in kernel.items()}
            if set(kernel) != set(schema.names):
                raise ValueError(
                    f"kernel must have the views as its keys: {listing(schema.names)}."
                )
            kernel = tuple(kernel[name] for name in schema.names)
        kernels = view_kernels(kernel, len(schema.names), int(self.n_components))
        data = group_columns(values, schema.sizes, self.standardize)
        return Objective(data, kernels, flat=self.prior is not None)

    def _starts(
        self, given: Views, views: Views, cells: np.ndarray, rows: np.ndarray
    ) -> Iterator[Start]:
        k = int(self.n_components)
        scaled = Views(cells, views.schema, views.index, views.tables, views.cells)
        scores = initial_scores(self.init, scaled if isinstance(self.init, str) else given, k)
        if scores is None:
            return automatic_starts(cells[rows], views.schema.slices, k)
        return iter([Start(scores[rows])])

    def _keep(self, fitted: Fitted, objective: Objective, schema: Schema) -> dict[str, np.ndarray]:
        """Set the attributes, and return the draws in the user's units."""
        data, state, views = (
            objective.data,
            fitted.state,
            unpack(objective.kernels, fitted.log_hyper),
        )
        draws, dimensions = {}, {}
        for view, values in zip(schema.names, views, strict=True):
            prefix = view.replace("/", "_") + ":" if len(views) > 1 else ""
            for name, value in ({"relevance": relevance(values)} | values).items():
                axis = (
                    "component" if name == "relevance" or is_lengthscale(name) else f"{name}_entry"
                )
                if name not in ("noise", "lengthscale"):
                    draws[prefix + name], dimensions[prefix + name] = (
                        value,
                        (axis,) * (value.ndim - 2),
                    )
        noise = np.stack([view["noise"] for view in views], axis=-1) + data.noise_floor
        draws["intercept"] = data.centre + data.scale * fitted.intercept
        draws["noise_variance"] = data.scale**2 * np.repeat(noise, schema.sizes, axis=-1)
        dimensions |= dict.fromkeys(("intercept", "noise_variance"), ("feature",))

        self._model = objective.kernels, bool(self.standardize), objective.flat
        self._noise_floor = data.noise_floor
        # In a memory order that a saved fit keeps, since the order decides how sums are rounded.
        self._state = tuple(None if part is None else np.array(part, order="A") for part in state)
        self.bound_ = float(fitted.bound)
        if fitted.report.method == "nuts":
            draws["scores"] = state.mean.reshape(*noise.shape[:2], *state.mean.shape[1:])
            dimensions["scores"] = ("row", "component")
            self.embedding_, self.embedding_std_ = state.mean.mean(axis=0), state.mean.std(axis=0)
        else:
            log_variance = -np.inf if state.log_variance is None else state.log_variance
            self.embedding_ = state.mean.copy()
            self.embedding_std_ = np.exp(log_variance / 2) * np.ones_like(state.mean)
        each = np.array([relevance(view) for view in unpack(objective.kernels, state.log_hyper)])
        each = each.mean(axis=1) if each.ndim == 3 else each
        self.relevance_ = each if len(views) > 1 else each[0]
        self._dimensions = dimensions
        return draws

    def _mixture(self, kind: type[GPPredictive], draws: slice | np.ndarray) -> GPPredictive:
        state, positions = State(*self._state), np.arange(self._n_draws)[draws]
        rows = self._fitted_rows(self._varying_values)
        if self.method_ == "nuts":
            objective = self._fitted_objective()
            states = [State(state.mean[i], None, None, state.log_hyper[i]) for i in positions]
            return kind(
                states, partial(gplvm_mapping.Mapping, objective), objective.data.units, rows
            )
        if self not in _SOLVED:
            objective = with_nodes(self._fitted_objective(), state, np.random.default_rng(0))
            _SOLVED[self] = gplvm_mapping.Mapping(objective, state), objective.data.units
        mapping, units = _SOLVED[self]
        return kind([state] * len(positions), lambda _: mapping, units, rows)

    def _fitted_objective(self) -> Objective:
        (kernels, standardize, flat), values = self._model, self._varying_values
        sizes = varying_schema(self.schema_, self._constants).sizes
        data = group_columns(values[self._fitted_rows(values).mask], sizes, standardize)
        floors = np.full(len(kernels), self._noise_floor)
        return Objective(data._replace(noise_floor=floors), kernels, flat=flat)

    def _predictive(self, draws: slice | np.ndarray) -> Predictive:
        return self._with_constants(self._mixture(TrainingPredictive, draws))

    def _thinned(self) -> Predictive:
        count = _PREDICTIVE_DRAWS if self.method_ == "nuts" else 1
        draws = np.linspace(0, self._n_draws - 1, count).astype(int)
        return self._with_constants(self._mixture(GPPredictive, draws))

    def _residuals(self) -> np.ndarray:
        """One view's rows may well follow its curve. Several that do so look related."""
        order = None if self._rows is None else date_order(pd.Index(self._rows))
        first = slice(SERIAL_ROWS) if order is None else order[:SERIAL_ROWS]
        values = self._varying_values[first]
        if self._several_views:
            return values
        mapping = self._mixture(TrainingPredictive, slice(1))
        return values - mapping.from_scores(self.embedding_[first], False).mean

    @property
    def _serial_cure(self) -> str:
        return (
            "For a time series, use a linear model with ar_order='auto'. If the rows are "
            "independent and only sorted, shuffle them and drop any dates."
        )

    def _cautions(self, varying: Views) -> Iterator[str]:
        yield from cautions.of_far_cells(varying)
        yield from cautions.of_identifiers(varying)
        yield from cautions.of_copies(varying, within_views=True)
        if not self.standardize:
            sizes = varying.schema.sizes
            yield from cautions.of_scales(varying, np.repeat(range(len(sizes)), sizes))

    def _describe(self) -> str:
        inducing = State(*self._state).inducing
        size = "exact" if inducing is None else f"{inducing.shape[1]} inducing points"
        copies = f", of which {self._n_copied_rows:,} are copies and count with their originals"
        return (
            f"GPLVM with {self.n_components_} component(s) and kernel {self.kernel!r} ({size}), "
            f"fitted to {len(self._values):,} rows{copies if self._n_copied_rows else ''}.\n"
            f"Prior: {self.prior or PRIOR_TEXT}."
        )

    def loo(self) -> NoReturn:
        """Not available: score held-out rows instead."""
        raise ValueError(
            "PSIS-LOO does not apply to a GP-LVM: each row has scores of its own, so reweighting "
            "the draws cannot leave it out. Use score on held-out rows, or cross_val_score."
        )

    @property
    def mean_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.schema_.listed(flat_draws(self.posterior_["intercept"]).mean(axis=0))

    @property
    def noise_variance_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.schema_.listed(flat_draws(self.posterior_["noise_variance"]).mean(axis=0))
