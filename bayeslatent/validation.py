"""How well a model predicts cells that were hidden from it, beside simple baselines."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from bayeslatent.classical.baselines import column_means, ridge
from bayeslatent.data.constants import find_constants
from bayeslatent.data.copies import is_original, originals
from bayeslatent.data.covariates import match_column, read_covariates, split_columns
from bayeslatent.data.series import read_groups
from bayeslatent.data.times import date_order
from bayeslatent.data.views import Views, read_views
from bayeslatent.estimators.cautions import muted
from bayeslatent.estimators.gplvm import GPLVM
from bayeslatent.settings import check_choice, check_count

HIDE = ("cells", "views", "groups")


@dataclass(frozen=True)
class _Fold:
    """One fit: the rows that it sees, and (row, feature) masks that are each predicted in turn."""

    training: np.ndarray
    hidden: list[np.ndarray]


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    hide: str = "cells",
    view: str | None = None,
    covariates: Any = None,
    groups: Any = None,
    n_folds: int = 5,
    probability: float = 0.9,
    baselines: bool = True,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Refit a probabilistic estimator with part of the data hidden, and score its predictions.

    Copies of a row lose the same cells, so that none is predicted from itself. Constant columns
    are not scored.

    Parameters
    ----------
    hide : "cells", "views" or "groups"
        What a fold lacks: scattered cells; one view in some rows, which stay in the fit; or all the
        rows of some groups. In those rows each view is then predicted from the others, or if there
        is one view, scattered cells from the rest.
    view : str, optional
        Hide and score only this view. By default each view in turn.
    covariates, groups : optional
        As for `fit`, which gets the covariates if it takes any, and the groups if it has lags.
    probability : float
        Of the central normal intervals whose coverage is reported.
    baselines : bool
        Whether to add the rows "column mean" and "ridge" to the row "model".
    random_state
        The same seed hides the same cells of the same views from any estimator.

    Returns
    -------
    DataFrame
        Over the hidden cells, in the data's units: `rmse`; `q2`, one minus the squared error over
        the squared deviation from the column means; `log_density` per cell, under a normal with
        the predicted mean and sd, with `log_density_se`; and `coverage`.
    """
    if not hasattr(estimator, "impute"):
        raise ValueError(
            f"{type(estimator).__name__} cannot predict hidden cells. Use a probabilistic "
            "estimator, such as PPCA or PCCA."
        )
    check_choice("hide", hide, HIDE)
    check_count("n_folds", n_folds, 2)
    if not 0 < probability < 1:
        raise ValueError(f"probability must lie between 0 and 1, not {probability!r}.")
    if hide == "groups" and groups is None:
        raise ValueError("hide='groups' needs groups, with a label for each row.")
    views = read_views(X, y if _takes_as_view(estimator, y) else None)
    if view is not None:
        check_choice("view", view := str(view), views.schema.names)
    values, codes = views.values, read_groups(groups, views)
    design = read_covariates(covariates, views)[1]
    known = _known(estimator, views, covariates, None if groups is None else codes)
    spans = [span for name, span in views.schema.slices.items() if view in (None, name)]

    names = ["model", "column mean", "ridge"] if baselines else ["model"]
    # For each method and row: the sums of squared errors, of cells covered and of log densities.
    sums, scored = np.zeros((len(names), 3, len(values))), np.zeros(values.shape, bool)
    width = ndtri(0.5 + probability / 2)
    original, generator = originals(values), np.random.default_rng(random_state)
    folds = _folds(hide, views, spans, codes, original, n_folds, generator)
    column_sd = column_means(values, np.ones(len(values), bool))[1]
    varying = ~find_constants(views).mask
    for number, fold in enumerate(folds):
        rows = fold.training
        seen = np.where(np.any(fold.hidden, axis=0), np.nan, values)
        with muted() if number else nullcontext():
            fit = clone(estimator).fit(_frames(seen, views, rows), **_of_rows(known, rows))
        # Where the fold hid all of a column's variation, no method has any spread to offer.
        flattened = np.fmax.reduce(seen[rows]) == np.fmin.reduce(seen[rows])
        for hidden in fold.hidden:
            shown, hidden = np.where(hidden, np.nan, values), hidden & varying
            scored |= hidden
            # Without lags the rows are independent, so those that lose nothing add nothing.
            asked = ~rows if hide == "groups" else hidden.any(axis=1) | uses_groups(estimator)
            predictions = [_predict(fit, views, shown, asked, known)]
            if baselines:
                targets = [span for span in spans if hidden[:, span].any()]
                predictions += [column_means(shown, rows), ridge(shown, rows, design, targets)]
            for method, (mean, sd) in enumerate(predictions):
                errors, sd = (values - mean)[hidden], np.where(flattened, column_sd, sd)[hidden]
                log_density = -0.5 * ((errors / sd) ** 2 + np.log(2 * np.pi * sd**2))
                cells = errors**2, np.abs(errors) <= width * sd, log_density
                sums[method] += [
                    np.bincount(hidden.nonzero()[0], own, len(values)) for own in cells
                ]

    units = codes if hide == "groups" else original
    spread = np.sum((values - np.nanmean(values, axis=0))[scored] ** 2)
    table = [_measures(own, np.count_nonzero(scored, axis=1), units, spread) for own in sums]
    return pd.DataFrame(table, index=pd.Index(names, name="method"))


def _takes_as_view(estimator: Any, y: Any) -> bool:
    return len(np.shape(y)) == 2 if isinstance(estimator, GPLVM) else hasattr(estimator, "predict")


def uses_groups(estimator: Any) -> bool:
    return any(getattr(estimator, name, None) is not None for name in ("ar_order", "lags"))


def _known(estimator: Any, views: Views, covariates: Any, groups: Any) -> dict[str, Any]:
    """The keywords that the estimator uses, in the order of the matched rows and without labels."""
    known = {}
    if covariates is not None and has_fit_parameter(estimator, "covariates"):
        columns = split_columns(covariates, "covariates").items()
        known["covariates"] = {
            name: match_column(column, views, name).array for name, column in columns
        }
    if groups is not None and uses_groups(estimator):
        known["groups"] = groups
    return known


def _of_rows(known: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    return {
        name: {key: column[rows] for key, column in own.items()}
        if name == "covariates"
        else own[rows]
        for name, own in known.items()
    }


def _frames(values: np.ndarray, views: Views, rows: np.ndarray) -> dict[str, Any]:
    """Some rows as views, matched by position. They keep their dates, if they have any."""
    schema = views.schema
    frames = {
        name: pd.DataFrame(values[rows, span], columns=columns)
        for (name, span), columns in zip(schema.slices.items(), schema.columns, strict=True)
    }
    if views.index is None or date_order(views.index) is None:
        return frames
    if views.index.is_unique:
        return {name: frame.set_axis(views.index[rows]) for name, frame in frames.items()}
    # Labels that repeat match nothing, so one view carries them for all.
    dated = frames[first := schema.names[0]].set_axis(views.index[rows])
    return {name: frame.to_numpy() for name, frame in frames.items()} | {first: dated}


def _predict(
    fit: Any, views: Views, shown: np.ndarray, asked: np.ndarray, known: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's mean and sd, in the rows `asked`."""
    mean, sd = np.full((2, *shown.shape), np.nan)
    found = fit.impute(_frames(shown, views, asked), return_std=True, **_of_rows(known, asked))
    mean[asked], sd[asked] = (np.hstack(list(own.values())) for own in found)
    return mean, sd


def _measures(
    sums: np.ndarray, counts: np.ndarray, units: np.ndarray, spread: float
) -> dict[str, float]:
    """A row of the table. The standard error takes the rows or groups in `units` as independent."""
    total = counts.sum()
    square, coverage, density = sums.sum(axis=1) / total
    deviations = np.bincount(units, sums[2] - density * counts)
    n_units = np.count_nonzero(np.bincount(units, counts))
    return {
        "rmse": np.sqrt(square),
        "q2": 1 - square * total / spread,
        "log_density": density,
        "log_density_se": np.sqrt(deviations @ deviations * n_units / (n_units - 1)) / total,
        "coverage": coverage,
    }


def _folds(
    hide: str,
    views: Views,
    spans: list[slice],
    groups: np.ndarray,
    original: np.ndarray,
    n_folds: int,
    generator: np.random.Generator,
) -> Iterator[_Fold]:
    """Folds that between them hide every observed cell in `spans` that can be predicted, once."""
    observed, several = ~np.isnan(views.values), len(views.schema.names) > 1
    if hide == "views" and not several:
        raise ValueError("hide='views' needs several views. For one, use hide='cells'.")
    distinct = is_original(original)

    def deal_with_copies(eligible: np.ndarray) -> np.ndarray:
        return _deal(eligible & distinct[:, None], n_folds, generator)[original]

    if (scarce := observed[distinct].sum(axis=0) < 4).any():
        raise ValueError(
            f"There are fewer than 4 observed cells in {views.schema.describe(scarce)}, which is "
            "too few to hide any. Drop the column."
        )
    by_view = [np.zeros_like(observed) for _ in spans]
    for cells, span in zip(by_view, spans, strict=True):
        cells[:, span] = observed[:, span]

    if hide == "views" or (hide == "groups" and several):
        # A row that has no other view would have nothing to be predicted from.
        parts = [own & (observed & ~own).any(axis=1, keepdims=True) for own in by_view]
        if max(part[distinct].any(axis=1).sum() for part in parts) < 2:
            raise ValueError("Fewer than 2 rows have both the hidden view and another one.")
    else:
        dealt = deal_with_copies(np.any(by_view, axis=0))
        parts = [dealt == k for k in range(n_folds)]

    if hide == "groups":
        n_groups = int(groups.max()) + 1
        check_count("n_folds", n_folds, 2, n_groups, f"there are {n_groups} group(s)")
        fold_of = _deal(np.ones((n_groups, 1), bool), n_folds, generator)[groups]
        for k in range(n_folds):
            if hidden := [mask for part in parts if (mask := part & (fold_of == k)).any()]:
                # A held-out row's copies in other groups leave the fit too.
                yield _Fold(~np.isin(original, original[fold_of[:, 0] == k]), hidden)
        return
    for part in parts:
        masks = [part]
        if hide == "views":
            fold_of = deal_with_copies(part.any(axis=1, keepdims=True))
            masks = [part & (fold_of == k) for k in range(n_folds)]
        yield from (_Fold(np.ones(len(observed), bool), [mask]) for mask in masks if mask.any())


def _deal(eligible: np.ndarray, n_folds: int, generator: np.random.Generator) -> np.ndarray:
    """A fold for each eligible cell, dealt evenly within each column, and -1 for the others."""
    ranks = np.where(eligible, generator.random(eligible.shape), 1).argsort(axis=0).argsort(axis=0)
    first = generator.integers(n_folds, size=eligible.shape[1])
    return np.where(eligible, (ranks + first) % n_folds, -1)
