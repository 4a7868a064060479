"""Checking on held-out rows whether the components can be trusted to predict a whole view.

In wide data every component that is on in a view is read off almost exactly from it. If the view's
noise is in truth correlated, it reads off the wrong values, and the prediction of an absent view
can be worse than its mean.
"""

import numpy as np

from bayeslatent.classical.baselines import ridge_from_other_views
from bayeslatent.data.blocks import reduce_rows
from bayeslatent.data.copies import is_original, originals
from bayeslatent.data.views import view_slices
from bayeslatent.estimators.linear_fit import LinearFit
from bayeslatent.models.ard_start import settle_relevance, without_faint_loadings
from bayeslatent.models.starts import Estimate
from bayeslatent.posterior.linear_predictive import LinearPredictive

_FOLDS = 3
_LEAST_ROWS = 8  # held out for a view
_MOST_ROWS = 2000
_STEPS = 12  # of EM, in which the estimate forgets what is held out


def better_by_ridge(
    fit: LinearFit, estimate: Estimate, values: np.ndarray, covariates: np.ndarray
) -> tuple[int, ...]:
    """The views that ridge regression predicts better than the model, by two standard errors."""
    views, generator = view_slices(fit.structure.view_sizes), np.random.default_rng(0)
    some = generator.permutation(len(values))[:_MOST_ROWS]
    some = some[is_original(originals(values[some]))]  # a copy would give a hidden view away
    values, covariates = values[some], covariates[some]
    present = np.array([~np.isnan(values[:, view]).all(axis=1) for view in views])
    # Each row that has several views loses one of them in one fold, taking the views in turn.
    usable, fold = present.sum(axis=0) > 1, np.arange(len(values)) % _FOLDS
    lost, counts = np.full(len(values), -1), np.zeros(len(views))
    for row in np.flatnonzero(usable):
        lost[row] = np.where(present[:, row], counts, np.inf).argmin()
        counts[lost[row]] += 1
    fold[usable] = generator.permutation(usable.sum()) % _FOLDS
    hidden = lost[:, None] == np.repeat(range(len(views)), fit.structure.view_sizes)
    if counts.max() < _LEAST_ROWS:
        return ()

    predicted = np.full(values.shape, np.nan)
    for rows in (fold == turn for turn in range(_FOLDS)):
        shown = np.where(hidden & rows[:, None], np.nan, values)
        data = reduce_rows(shown, covariates, list_gaps=False)
        if not data.n_observed.all():
            continue
        given = fit.structure, fit.prior, data, covariates.shape[1], _STEPS
        refit = without_faint_loadings(
            settle_relevance(estimate, *given)[0], fit.structure.view_sizes
        )
        single = LinearPredictive(*(part[None] for part in refit[:4]))  # type: ignore[index]
        terms = covariates[rows] - data.terms.centre
        predicted[rows] = single.given(terms).cells(shown[rows]).mean

    chosen = []
    for v, view in enumerate(views):
        if counts[v] >= _LEAST_ROWS:
            rows, ridge = lost == v, ridge_from_other_views(values, covariates, view)[0]
            ours, theirs = ((own - values[:, view])[rows] for own in (predicted[:, view], ridge))
            gains = np.nansum((ours**2 - theirs**2) / fit.prior.scale[view] ** 2, axis=1)
            if gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(len(gains)):
                chosen.append(v)
    return tuple(chosen)
