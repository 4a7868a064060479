"""Choosing among an estimator's arguments."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayeslatent.comparison import TIE, compare
from bayeslatent.estimators.base import ProbabilisticEstimator
from bayeslatent.estimators.cautions import muted
from bayeslatent.estimators.lazy_checks import refuse_lazy
from bayeslatent.inference.progress import progress_bar
from bayeslatent.inference.runtime import in_threads
from bayeslatent.settings import SVI, UnsuitableModelError, check_choice, method_settings
from bayeslatent.validation import HIDE, cross_validate, uses_groups


@dataclass(frozen=True)
class Selection:
    """The outcome of `select`: `compare`'s table, and the chosen model with its arguments."""

    table: pd.DataFrame
    best: ProbabilisticEstimator
    best_params: dict[str, Any]


def select(
    estimator: ProbabilisticEstimator,
    X: Any,
    y: Any = None,
    *,
    grid: Mapping[str, Iterable[Any]],
    covariates: Any = None,
    groups: Any = None,
    by: str = "elbo",
) -> Selection:
    """Fit every combination of arguments by SVI, and choose among them by the ELBO.

    The choice is the model with the fewest parameters within 1 nat of the best, so it need not be
    the table's first row. Only that model is finished with the estimator's own method. A
    combination that the data cannot support is left out, with a warning that says why.

    Parameters
    ----------
    estimator : PCCA, PPCA, FactorAnalysis or GPLVM
    X, y, covariates, groups : as for `fit`
    grid : mapping from an argument's name to the values to try
    by : {"elbo", "cells", "views", "groups"}
        Any but "elbo" is what `cross_validate` hides. The table then has its figures, as columns
        that start with `cv_`, and the choice is the highest log density.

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
    check_choice("by", by, ("elbo", *HIDE))
    candidates = _combinations(grid)
    method = estimator.get_params()["method"]
    settings = method_settings(method)
    ranking = {"method": settings if isinstance(settings, SVI) else "svi"}

    if lazy := estimator._lazy(X, y):
        refuse_lazy({f"by={by!r}": by != "elbo"})
        X, y = lazy, None

    held_out: dict[str, pd.Series] = {}

    def fitted(model: ProbabilisticEstimator) -> ProbabilisticEstimator:
        # Groups that are only there to be held out, or for other candidates, are not the fit's.
        spare = (by == "groups" or "ar_order" in grid) and not uses_groups(model)
        known = {"covariates": covariates, "groups": None if spare else groups}
        with muted():
            return model.fit(X, y, **{key: own for key, own in known.items() if own is not None})

    def fit(name: str) -> ProbabilisticEstimator | UnsuitableModelError:
        try:
            model = fitted(clone(estimator).set_params(**candidates[name], **ranking))
            if by != "elbo":
                options = {"hide": by, "covariates": covariates, "groups": groups}
                with muted():
                    table = cross_validate(model, X, y, baselines=False, **options)
                held_out[name] = table.iloc[0]
            return model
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
    chosen = min(table.index[table["delta"] >= -TIE], key=lambda name: fits[name]._n_parameters)
    if held_out:
        for column, values in pd.DataFrame(held_out).T.items():
            table[f"cv_{column}"] = values
        table = table.sort_values("cv_log_density", ascending=False)
        chosen = table.index[0]
    best = fits[chosen].set_params(method=method)
    if not (isinstance(settings, SVI) or (settings is None and not best.report_.nuts_advised)):
        try:
            best = fitted(clone(best))
        except UnsuitableModelError as refusal:
            warnings.warn(f"The best model stays as SVI fitted it. {refusal}", stacklevel=2)
    best._warn_of_data()
    return Selection(table, best, candidates[chosen])


def _combinations(grid: Mapping[str, Iterable[Any]]) -> dict[str, dict[str, Any]]:
    """Each combination of the grid's values, under its name."""
    if "method" in grid:
        raise ValueError("select ranks by SVI, so the grid cannot hold 'method'.")
    if "lags" in grid:
        raise ValueError(
            "The grid cannot hold 'lags'. Offer them all to one fit, and read delays_."
        )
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
