"""Ranking models by their evidence."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from bayeslatent.data.tables import listing
from bayeslatent.data.views import fingerprint
from bayeslatent.estimators.base import ProbabilisticEstimator
from bayeslatent.inference.progress import progress_bar
from bayeslatent.inference.runtime import in_threads
from bayeslatent.settings import SVI, UnsuitableModelError, method_settings

_TIE = 1.0  # nats: a smaller difference is no reason to prefer a model


def compare(fits: Mapping[Any, ProbabilisticEstimator], *, loo: bool = False) -> pd.DataFrame:
    """Rank models that were fitted to the same data by SVI or NUTS, best ELBO first.

    Parameters
    ----------
    fits : mapping from a name to a fitted model
    loo : bool
        Add the leave-one-out estimate of predictive accuracy, `elpd_loo`, and its error.

    Returns
    -------
    DataFrame
        Indexed by name, in nats: `elbo` and `log_evidence` with their Monte Carlo errors, and
        `delta`, the ELBO less the best. `decisive` says whether the best model clearly beats this
        row, or in the first row, all the others: both fits converged, and it leads in the ELBO and
        in the evidence by over 1 nat and over twice the error.

    Examples
    --------
    >>> import bayeslatent as bl
    >>> X, y = bl.datasets.make_views("diagonal").views
    >>> fits = {noise: bl.PCCA(noise=noise).fit(X, y) for noise in ("isotropic", "diagonal")}
    >>> list(bl.compare(fits).index)
    ['diagonal', 'isotropic']
    """
    _check_comparable(fits)
    names = sorted(fits, key=lambda name: -fits[name].elbo_)
    ranked = [fits[name] for name in names]
    beaten = [_beats(ranked[0], fit) for fit in ranked[1:]]
    table = pd.DataFrame(
        {
            "elbo": [fit.elbo_ for fit in ranked],
            "elbo_se": [fit.elbo_se_ for fit in ranked],
            "delta": [fit.elbo_ - ranked[0].elbo_ for fit in ranked],
            "log_evidence": [fit.log_evidence_ for fit in ranked],
            "log_evidence_se": [fit.log_evidence_se_ for fit in ranked],
            "decisive": [bool(beaten) and all(beaten), *beaten],
        },
        index=pd.Index(names, name="model", tupleize_cols=False),
    )
    if loo:
        estimates = [fit.loo() for fit in ranked]
        table[["elpd_loo", "elpd_loo_se"]] = [(found.elpd, found.se) for found in estimates]
    return table


def _check_comparable(fits: Any) -> None:
    if not isinstance(fits, Mapping) or not fits:
        raise ValueError("compare takes a mapping of names to fits, such as {'full': fit, ...}.")
    for name, fit in fits.items():
        if not isinstance(fit, ProbabilisticEstimator):
            raise ValueError(f"{name!r} is not a probabilistic model, so it has no evidence.")
        check_is_fitted(fit)
    if points := [name for name, fit in fits.items() if fit.method_ == "map"]:
        raise ValueError(
            f"{listing(points)} was fitted by MAP, which gives no ELBO: the height of a mode "
            "always favours the larger model. Fit with method='svi' or 'nuts'."
        )
    (first, reference), *others = fits.items()
    for name, fit in others:
        same = np.array_equal(fit._values, reference._values, equal_nan=True)
        if not same and fingerprint(fit._values) != fingerprint(reference._values):
            raise ValueError(
                f"{name!r} and {first!r} were fitted to different data, and an ELBO is a density "
                "of the data. Fit both to the same cells in the same units; standardize=True "
                "rescales the features without changing the data."
            )


def _beats(best: ProbabilisticEstimator, other: ProbabilisticEstimator) -> bool:
    # A loose bound may lie far below its model's evidence, so it can win but not lose.
    if getattr(other, "_loose_bound", False) or not (best.converged_ and other.converged_):
        return False
    leads = [(best.elbo_ - other.elbo_, np.hypot(best.elbo_se_, other.elbo_se_))]
    evidence = np.fmax(best.log_evidence_, best.elbo_) - other.log_evidence_
    leads.append((evidence, np.hypot(np.nan_to_num(best.log_evidence_se_), other.log_evidence_se_)))
    return all(lead > max(_TIE, 2 * error) for lead, error in leads)


@dataclass(frozen=True)
class Selection:
    """The outcome of `select`: `compare`'s table, and the chosen model with its arguments."""

    table: pd.DataFrame
    best: ProbabilisticEstimator
    best_params: dict[str, Any]


def select(
    estimator: ProbabilisticEstimator, X: Any, y: Any = None, *, grid: Mapping[str, Iterable[Any]]
) -> Selection:
    """Fit every combination of arguments by SVI, and choose among them by the ELBO.

    The choice is the model with the fewest parameters within 1 nat of the best, so it need not be
    the table's first row. Only that model is finished with the estimator's own method. A
    combination that the data cannot support is left out, with a warning that says why.

    Parameters
    ----------
    estimator : PCCA, PPCA, FactorAnalysis or GPLVM
    X, y : as for `fit`
    grid : mapping from an argument's name to the values to try

    Examples
    --------
    >>> import bayeslatent as bl
    >>> X, y = bl.datasets.make_views("diagonal").views
    >>> bl.select(bl.PCCA(noise="diagonal"), X, y, grid={"n_components": [1, 2]}).best_params
    {'n_components': 2}
    """
    if not isinstance(estimator, ProbabilisticEstimator):
        raise ValueError(f"select needs a probabilistic model, not {estimator!r}.")
    if estimator.get_params()["prior"] == "flat":
        raise ValueError("select ranks by the evidence, and under prior='flat' there is none.")
    candidates = _combinations(grid)
    method = estimator.get_params()["method"]
    settings = method_settings(method)
    ranking = {"method": settings if isinstance(settings, SVI) else "svi"}

    def fit(name: str) -> ProbabilisticEstimator | UnsuitableModelError:
        try:
            return clone(estimator).set_params(**candidates[name], **ranking).fit(X, y)
        except UnsuitableModelError as refusal:
            return refusal
        finally:
            bar.update()

    with progress_bar("select", len(candidates), show=estimator.get_params()["progress"]) as bar:
        outcomes = dict(zip(candidates, in_threads(fit, candidates), strict=True))
    fits = {name: fit for name, fit in outcomes.items() if isinstance(fit, ProbabilisticEstimator)}
    for name, refusal in outcomes.items():
        if isinstance(refusal, UnsuitableModelError):
            if not fits:
                raise refusal
            warnings.warn(f"Left out {name}. {refusal}", stacklevel=2)

    table = compare(fits)
    for position, argument in enumerate(grid):
        table.insert(position, argument, [candidates[name][argument] for name in table.index])
    chosen = min(table.index[table["delta"] >= -_TIE], key=lambda name: fits[name]._n_parameters)
    best = fits[chosen].set_params(method=method)
    if not (isinstance(settings, SVI) or (settings is None and not best.report_.nuts_advised)):
        try:
            best = clone(best).fit(X, y)
        except UnsuitableModelError as refusal:
            warnings.warn(f"The best model stays as SVI fitted it. {refusal}", stacklevel=2)
    return Selection(table, best, candidates[chosen])


def _combinations(grid: Mapping[str, Iterable[Any]]) -> dict[str, dict[str, Any]]:
    """Each combination of the grid's values, under its name."""
    if "method" in grid:
        raise ValueError("select ranks by SVI, so the grid cannot hold 'method'.")
    lists = {}
    for argument, values in grid.items():
        lists[argument] = [] if isinstance(values, str) or not np.iterable(values) else list(values)
        if not lists[argument]:
            raise ValueError(f"grid[{argument!r}] must be a list of values, not {values!r}.")
    if not lists:
        raise ValueError("The grid is empty. Give one such as {'n_components': range(4)}.")
    named: dict[str, dict[str, Any]] = {}
    for position, values in enumerate(product(*lists.values())):
        chosen = dict(zip(lists, values, strict=True))
        name = ", ".join(f"{argument}={value}" for argument, value in chosen.items())
        named[f"{name} ({position})" if name in named else name] = chosen
    return named
