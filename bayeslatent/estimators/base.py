"""Fitting a probabilistic model and reporting its posterior, whatever the model is."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayeslatent.blas import serial_blas
from bayeslatent.data.constants import Constants, find_constants
from bayeslatent.data.views import Views, is_mapping
from bayeslatent.estimators.cautions import rows_to_inspect, warn_of
from bayeslatent.estimators.new_rows import NewRows, as_generator
from bayeslatent.inference.methods import Draws, Result
from bayeslatent.posterior import export
from bayeslatent.posterior.constants import WithConstants, widen_draws
from bayeslatent.posterior.labelled import SAMPLE, labelled
from bayeslatent.posterior.predictive import Predictive
from bayeslatent.posterior.summary import Summary, summarise
from bayeslatent.settings import UnsuitableModelError, check_count

PREDICTIVE_DRAWS = 250


class ProbabilisticEstimator(NewRows):
    """A subclass supplies `_dimensions`, and the methods that are left unimplemented."""

    n_components: int
    standardize: bool
    random_state: Any
    _dimensions: Mapping[str, tuple[str, ...]]
    _left_out_of_summary: tuple[str, ...] = ()
    _takes_design = False  # whether `_infer` takes covariates and groups

    cautions_: tuple[str, ...] = ()

    def _infer(self, views: Views, constants: Constants, generator: np.random.Generator) -> Result:
        """The draws are over the features that are not among the `constants`."""
        raise NotImplementedError

    def _predictive(self, draws: slice | np.ndarray) -> Predictive:
        """Of these positions among the draws, the chains laid end to end."""
        raise NotImplementedError

    def _describe(self) -> str:
        """The model and its prior, for the heading of `summary`."""
        raise NotImplementedError

    def _cautions(self, varying: Views) -> Iterator[str]:
        """What looks like a mistake in the views that have just been fitted."""
        raise NotImplementedError

    def _find_constants(self, views: Views) -> Constants:
        return find_constants(views)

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
        views = self._read_training(X, y, covariates, groups)
        with serial_blas():
            constants = self._find_constants(views)
            design = {"covariates": covariates, "groups": groups} if self._takes_design else {}
            try:
                result = self._infer(views, constants, as_generator(self.random_state), **design)
            except UnsuitableModelError as refusal:
                if constants.mask.any():
                    refusal.add_note(
                        f"That leaves out {constants.mask.sum():,} constant column(s)."
                    )
                raise
            self._keep_result(result, views, constants)
            self._keep_rows(views, is_mapping(X))
            self.cautions_ = tuple(self._cautions(rows_to_inspect(views, constants)))
        notes = _absences(views), _constant_columns(views, constants)
        self._description = "\n".join([self._describe(), *filter(None, notes)])
        if not self.converged_:
            warnings.warn(f"{self!r}: {self.report_}", ConvergenceWarning, stacklevel=2)
        self._warn_of_data()
        return self

    def _keep_result(self, result: Result, views: Views, constants: Constants) -> None:
        self._remember(views)
        self.n_components_, self._rows = int(self.n_components), export.row_labels(views.index)
        self._constant = tuple(constants) if constants.mask.any() else None
        self.posterior_ = self._label_draws(result.draws)
        self._stats = labelled(result.stats, dict.fromkeys(result.stats, ()), views.schema)
        report = result.report
        self.report_, self.method_, self.converged_ = report, report.method, report.converged
        self.elbo_, self.elbo_se_ = report.elbo, report.elbo_se
        self.log_evidence_, self.log_evidence_se_ = report.log_evidence, report.log_evidence_se

    def _warn_of_data(self) -> None:
        """Serial correlation in one view couples nothing, so there `summary` alone notes it."""
        serial = self._serial()[1] if len(self.schema_.names) > 1 and self._serial_cure else ""
        warn_of(filter(None, [*self.cautions_, serial]), stacklevel=3)

    def summary(self, probability: float = 0.9) -> Summary:
        """A DataFrame of the parameters with central intervals, headed by prior and diagnostics."""
        check_is_fitted(self)
        names = (name for name in self._dimensions if name not in self._left_out_of_summary)
        shown = self.posterior_[[name for name in names if name in self.posterior_]]
        lines = self._description, str(self.report_), *self.cautions_, self._serial()[1]
        heading = "\n".join(filter(None, lines))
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
        generator = as_generator(self.random_state)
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

    def _with_constants(self, varying: Predictive) -> Predictive:
        return varying if self._constant is None else WithConstants(varying, self._constants)

    def _label_draws(self, draws: Draws) -> xr.Dataset:
        draws = widen_draws(draws, self._dimensions, self._constants)
        return labelled(draws, self._dimensions, self.schema_, self._rows)

    @property
    def _copies(self) -> Any:
        """Equal for fits that count each cell equally often."""
        return None

    @property
    def _n_copied_rows(self) -> int:
        """The copies of other rows, if the model counts them once."""
        return 0

    def _log_likelihood_beyond(self, cells: np.ndarray) -> np.ndarray:
        """For each draw, the log likelihood of the modelled cells outside `cells`, given those."""
        raise ValueError(f"{type(self).__name__} cannot be compared with a fit that has ar_order.")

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
    return f"Rows absent after matching by label: {counts}." if counts else ""


def _constant_columns(views: Views, constants: Constants) -> str:
    if not constants.mask.any():
        return ""
    return (
        f"{constants.mask.sum():,} constant column(s) have no loadings, and are imputed by their "
        f"value: {views.schema.describe(constants.mask)}."
    )
