"""The methods of a fitted probabilistic model, whatever the model is."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayeslatent.base import ViewEstimator
from bayeslatent.blas import serial_blas
from bayeslatent.data.chunks import Chunks
from bayeslatent.data.hashing import fingerprint, finish_hash
from bayeslatent.data.lazy import LazyData, LazyViews
from bayeslatent.data.tables import listing
from bayeslatent.data.views import Views, is_mapping, read_views
from bayeslatent.estimators.by_chunks import by_chunks
from bayeslatent.estimators.lazy_checks import IN_MEMORY
from bayeslatent.inference.methods import Draws, Result
from bayeslatent.posterior import export
from bayeslatent.posterior.labelled import SAMPLE, labelled
from bayeslatent.posterior.predictive import Predictive
from bayeslatent.posterior.serial import serial_correlation, serial_note
from bayeslatent.posterior.summary import Summary, summarise
from bayeslatent.settings import check_count

PREDICTIVE_DRAWS = 250


class ProbabilisticEstimator(ViewEstimator):
    """A subclass supplies `_infer`, `_predictive`, `_describe` and its posterior's dimensions."""

    n_components: int
    standardize: bool
    random_state: Any
    _dimensions: Mapping[str, tuple[str, ...]]
    _left_out_of_summary: tuple[str, ...] = ()
    _takes_design = False  # whether `_infer` takes covariates and groups
    # After a fit to lazy views, which keeps no rows: their number, their fingerprint and `_serial`.
    _unkept: tuple[int, str, tuple[float, str]] | None = None

    def _infer(self, views: Views, generator: np.random.Generator) -> Result:
        raise NotImplementedError

    def _predictive(self, draws: slice | np.ndarray) -> Predictive:
        """Of these positions among the draws, the chains laid end to end."""
        raise NotImplementedError

    def _describe(self) -> str:
        """The model and its prior, for the heading of `summary`."""
        raise NotImplementedError

    def _residuals(self) -> np.ndarray:
        """What the fit leaves of the first rows, with NaN for a cell that it did not model."""
        raise NotImplementedError

    def _check_lazy_fit(self, template: Views, covariates: Any, groups: Any) -> None:
        """Refuse, before any row is read, what cannot be fitted to lazy views."""
        self._check_lazy_rows(covariates, groups)

    def _check_lazy_rows(self, covariates: Any, groups: Any) -> None:
        """Refuse new lazy rows, unless each piece of them can be treated alone."""
        raise ValueError(
            f"{type(self).__name__} does not take Dask collections or large memory maps. Use "
            f"PCCA, PPCA or FactorAnalysis, or {IN_MEMORY}"
        )

    def fit(self, X: Any, y: Any = None, *, covariates: Any = None, groups: Any = None) -> Self:
        """Fit to one table, to two views X and y, or to a mapping of named views.

        Rows are observations and NaN is a missing cell. Views with row labels are matched by
        them, and a row that one of them lacks is a missing view. The linear models also read
        Dask collections and large memory maps in chunks, and match their rows by position.

        Parameters
        ----------
        covariates : table or vector, optional
            What else is known of each row, such as its age or batch. Numbers get a slope, and text
            or categories a mean for each level. Methods that take rows then need them too.
        groups : vector, optional
            Each row's trial or recording. `ar_order` and `lags` do not cross their borders.
        """
        check_count("n_components", self.n_components, 0)
        if self.standardize not in (True, False):
            raise ValueError(f"standardize must be True or False, not {self.standardize!r}.")
        if lazy := self._lazy(X, y):
            self._check_lazy_fit(lazy.template, covariates, groups)
        views = lazy.read() if lazy else read_views(X, y if self._several_views else None)
        with serial_blas():
            design = {"covariates": covariates, "groups": groups} if self._takes_design else {}
            result = self._infer(views, _generator(self.random_state), **design)
        self._remember(views)
        self.n_components_, self._named_views = int(self.n_components), is_mapping(X)
        self._named_views |= bool(lazy and lazy.chunks.named)
        tables = views.tables.items()
        self._vector_views = tuple(name for name, t in tables if t.is_vector)
        self._values, self._rows = views.values, export.row_labels(views.index)
        self.posterior_ = self._label_draws(result.draws)
        self._stats = labelled(result.stats, dict.fromkeys(result.stats, ()), views.schema)
        self._unkept = None
        if isinstance(views, LazyViews):
            self._forget_rows(views)
        self._description, report = self._describe() + _absences(views), result.report
        self.report_, self.method_, self.converged_ = report, report.method, report.converged
        self.elbo_, self.elbo_se_ = report.elbo, report.elbo_se
        self.log_evidence_, self.log_evidence_se_ = report.log_evidence, report.log_evidence_se
        if not report.converged:
            warnings.warn(f"{self!r}: {report}", ConvergenceWarning, stacklevel=2)
        return self

    def _lazy(self, X: Any, y: Any) -> LazyData | None:
        if isinstance(X, LazyData):
            return X
        chunks = Chunks.of(X, y if self._several_views else None)
        return None if chunks is None else LazyData(chunks)

    def _forget_rows(self, views: LazyViews) -> None:
        self._unkept = views.digest.n_rows, finish_hash(views.digest.hashes), self._serial()
        self._values, self._data_hash = self._values[:0].copy(), f"cells:{self._fingerprint}"

    @property
    def _fingerprint(self) -> str:
        return self._unkept[1] if self._unkept else fingerprint(self._values)

    @by_chunks
    @serial_blas()
    def transform(
        self,
        X: Any,
        y: Any = None,
        *,
        covariates: Any = None,
        groups: Any = None,
        return_std: bool = False,
    ) -> Any:
        """The (row, component) latent scores, given whatever is observed of each row.

        `transform(None, y)` uses the second view alone. With `return_std` the result is (mean,
        sd), and the sd includes the uncertainty of the parameters.
        """
        views = self._read_new(X, y)
        scores = self._given(views, covariates, groups).scores(views.values)
        mean, sd = (self._label_scores(part, views) for part in scores)
        return (mean, sd) if return_std else mean

    def fit_transform(self, X: Any, y: Any = None, **design: Any) -> Any:
        """Fit, then return `transform(X)`: y is left out, so that a pipeline does not leak it."""
        return self.fit(X, y, **design).transform(X, **design)

    @available_if(lambda self: self._several_views)
    @by_chunks
    @serial_blas()
    def predict(
        self,
        X: Any,
        *,
        target: str | None = None,
        covariates: Any = None,
        groups: Any = None,
        return_std: bool = False,
    ) -> Any:
        """One view from the others: by default the second, else the one named by `target`.

        X is the first view or a mapping of views; any values of the target in it are ignored.
        With `return_std` the result is (mean, sd), and the sd includes the noise.
        """
        views = self._read_new(X)
        names = views.schema.names
        if len(names) < 2:
            raise ValueError("predict needs a model of several views. Use impute for one.")
        absent = [name for name in names if name not in views.tables]
        default = absent[0] if len(absent) == 1 else names[1]
        target = default if target is None else str(target)
        if target not in names:
            raise ValueError(f"target must be one of the views {listing(names)}, not {target!r}.")
        if list(views.tables) == [target]:
            raise ValueError(
                f"Only view {target!r} was given, and it is the target. Pass the other views as "
                f"a mapping, such as {{{absent[0]!r}: table}}."
            )
        span = views.schema.slices[target]
        views.values[:, span] = np.nan
        cells = self._given(views, covariates, groups).cells(views.values)
        mean, sd = (part[:, span] for part in cells)
        if target in self._vector_views:
            mean, sd = mean[:, 0], sd[:, 0]
        return (mean, sd) if return_std else mean

    @by_chunks
    @serial_blas()
    def impute(
        self,
        X: Any,
        y: Any = None,
        *,
        covariates: Any = None,
        groups: Any = None,
        return_std: bool = False,
    ) -> Any:
        """The input, in its own type and under its labels, with the missing cells filled in.

        A pair gives a pair, and a mapping a mapping. With `return_std` the result is (mean, sd),
        each of that form; the sd includes the noise and is 0 for an observed cell.
        """
        views = self._read_new(X, y)

        def as_given(values: np.ndarray) -> Any:
            if is_mapping(X):
                return views.as_container(X, values)
            first, *others = (views.as_given(name, values) for name in views.schema.names[:2])
            return (first, *others) if others and y is not None else first

        mean, sd = self._given(views, covariates, groups).cells(views.values)
        return (as_given(mean), as_given(sd)) if return_std else as_given(mean)

    @by_chunks
    @serial_blas()
    def score_samples(
        self, X: Any, y: Any = None, *, covariates: Any = None, groups: Any = None
    ) -> np.ndarray:
        """The log predictive density of each row's observed cells."""
        views = self._read_new(X, y)
        scores = np.empty(len(views.values))
        for rows, densities in self._given(views, covariates, groups).log_densities(views.values):
            scores[rows] = logsumexp(densities, axis=0) - np.log(len(densities))
        return scores

    def score(self, X: Any, y: Any = None, *, covariates: Any = None, groups: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X, y, covariates=covariates, groups=groups).mean())

    @serial_blas()
    def inverse_transform(self, X: Any, *, return_std: bool = False) -> Any:
        """The data expected at the (row, component) scores X, as views like those given to fit.

        With `return_std` the result is (mean, sd), and the sd includes the noise.
        """
        scores = self._read_scores(X)
        mean, sd = self._thinned().from_scores(scores, return_std)
        return (self._split(mean), self._split(sd)) if return_std else self._split(mean)

    @serial_blas()
    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """New rows from the posterior predictive distribution, as views like those given to fit.

        Without a `random_state`, every call gives other rows.
        """
        check_is_fitted(self)
        check_count("n_samples", n_samples, 1)
        generator, predictive = _generator(random_state), self._thinned()
        draws = generator.integers(len(predictive), size=n_samples)
        return self._split(predictive.generate(draws, generator))

    @property
    def serial_correlation_(self) -> float:
        """Between consecutive rows' residuals, in the direction where it is highest."""
        return self._serial()[0]

    @serial_blas()
    def _serial(self) -> tuple[float, str]:
        """The serial correlation, and a note if it is strong and the user has not dealt with it."""
        check_is_fitted(self)
        if self._unkept:
            return self._unkept[2]
        correlation, strong = serial_correlation(self._residuals())
        unset = getattr(self, "ar_order", None) is None
        return correlation, serial_note(correlation) if strong and unset else ""

    def summary(self, probability: float = 0.9) -> Summary:
        """A DataFrame of the parameters with central intervals, headed by prior and diagnostics."""
        check_is_fitted(self)
        names = (name for name in self._dimensions if name not in self._left_out_of_summary)
        shown = self.posterior_[[name for name in names if name in self.posterior_]]
        heading = f"{self._description}\n{self.report_}\n{self._serial()[1]}".strip()
        return summarise(shown, probability, chains=self.method_ == "nuts", heading=heading)

    @serial_blas()
    def to_arviz(
        self, log_likelihood: bool = False, predictive: bool = False, scores: bool = False
    ) -> xr.DataTree:
        """The fit as a DataTree for ArviZ, with the data as the variable "x".

        Parameters
        ----------
        log_likelihood : bool
            Add each row's log likelihood under each draw, for `arviz.loo`.
        predictive : bool
            Add replicated data sets, for `arviz.plot_ppc_dist`: as many as fit in 80 MB, and at
            least 100.
        scores : bool
            Add a draw of each row's latent scores to each draw of the posterior.
        """
        check_is_fitted(self)
        generator = _generator(self.random_state)
        return self._export().tree(generator, log_likelihood, predictive, scores)

    @serial_blas()
    def loo(self) -> Any:
        """ArviZ's PSIS leave-one-out estimate over rows, corrected for the guide after SVI."""
        check_is_fitted(self)
        return self._export().loo()

    def _groups(self) -> dict[str, Any]:
        return self._export().groups()

    def _resolved(self) -> dict[str, Any]:
        sizes = {f"{axis}s": self.posterior_.sizes[axis] for axis in SAMPLE}
        return super()._resolved() | sizes | {"method": self.method_, "model": self._description}

    def _export(self) -> export.Export:
        data = self._values, self._modelled, self.schema_, self._rows
        return export.Export(self.posterior_, self._stats, self.method_, self._predictive, *data)

    @property
    def _n_parameters(self) -> int:
        """Orders the fits of one estimator from the simplest."""
        return self.n_components_

    @property
    def _n_draws(self) -> int:
        return self.posterior_.sizes["chain"] * self.posterior_.sizes["draw"]

    @property
    def _thinning(self) -> slice:
        return slice(None, None, -(-self._n_draws // PREDICTIVE_DRAWS))

    def _thinned(self) -> Predictive:
        return self._predictive(self._thinning)

    def _given(self, views: Views, covariates: Any, groups: Any) -> Predictive:
        """For new rows, with what else is known of them."""
        if covariates is not None or groups is not None:
            raise ValueError(f"{type(self).__name__} takes neither covariates nor groups.")
        return self._thinned()

    def _label_draws(self, draws: Draws) -> xr.Dataset:
        return labelled(draws, self._dimensions, self.schema_, self._rows)

    @property
    def _copies(self) -> Any:
        """Equal for fits that count each cell equally often."""
        return None

    def _log_likelihood_beyond(self, cells: np.ndarray) -> np.ndarray:
        """For each draw, the log likelihood of the modelled cells outside `cells`, given those."""
        raise ValueError(f"{type(self).__name__} cannot be compared with a fit that has ar_order.")

    def _modelled(self) -> np.ndarray:
        """The training cells that the ELBO is a density of."""
        return ~np.isnan(self._values)

    def _split(self, values: np.ndarray) -> Any:
        views = {name: values[:, span] for name, span in self.schema_.slices.items()}
        views |= {name: views[name][:, 0] for name in self._vector_views}
        if self._named_views:
            return views
        return tuple(views.values()) if len(views) > 1 else values

    def __sklearn_clone__(self) -> Self:
        # A fitted `init` is a starting value, which cloning would otherwise unfit.
        return super().__sklearn_clone__().set_params(init=self.get_params(deep=False)["init"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _absences(views: Views) -> str:
    """A line on the rows that matching by label did not find in every view, if there are any."""
    lacking = {name: len(views.values) - len(table.values) for name, table in views.tables.items()}
    counts = ", ".join(f"{count:,} from {name!r}" for name, count in lacking.items() if count)
    return f"\nRows absent after matching by label: {counts}." if counts else ""


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)
