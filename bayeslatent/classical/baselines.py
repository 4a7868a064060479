"""Simple predictions of hidden cells, for a model to beat.

Each takes the (row, feature) cells that are shown, with NaN for the rest, and a mask of the rows
that it may learn from. It returns a mean and a standard deviation for every cell.
"""

from collections.abc import Iterator

import numpy as np

from bayeslatent.classical.solvers import compact_root
from bayeslatent.data.copies import originals

# Multiples of the mean of the standardised predictors' squared singular values.
_PENALTIES = np.logspace(-4, 3, 15)
_TINY = 1e-12


def column_means(shown: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation."""
    _, mean, scale = _standardise(shown, training)
    return np.broadcast_to(mean, shown.shape), np.broadcast_to(scale, shown.shape)


def ridge(
    shown: np.ndarray, training: np.ndarray, design: np.ndarray, targets: list[slice]
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regressions for the views in the columns `targets`, on standardised features.

    A cell is regressed on the rest of its row and of `design`; where the row shows nothing of the
    view, on the other views alone. Cells that are not shown count as their column's mean. Each
    view's penalty and each column's standard deviation come from the leave-one-row-out errors of
    the cells that are shown. A row is left out together with its copies.
    """
    table = np.hstack([shown, design])
    original = originals(table)
    mean, sd = np.full((2, *shown.shape), np.nan)
    for span in targets:
        seen = ~np.isnan(shown[:, span])
        present = seen.any(axis=1)
        rows = training & present
        z, centre, scale = _standardise(table, rows)
        for wanted, regress in (present, _from_other_columns), (~present, _from_other_views):
            if not seen[wanted].all():
                candidates = regress(z, _times_learnt(original, rows), span)
                predicted, error = _best(candidates, z[rows, span], seen[rows], rows)
                mean[wanted, span] = centre[span] + scale[span] * predicted[wanted]
                sd[wanted, span] = scale[span] * error
    return mean, sd


def ridge_from_other_views(
    shown: np.ndarray, design: np.ndarray, span: slice
) -> tuple[np.ndarray, np.ndarray]:
    """The view in the columns `span` from the others. No row learns from itself or its copies."""
    seen = ~np.isnan(shown[:, span])
    rows = seen.any(axis=1)
    table = np.hstack([shown, design])
    z, centre, scale = _standardise(table, rows)
    candidates = _from_other_views(z, _times_learnt(originals(table), rows), span)
    predicted, error = _best(candidates, z[rows, span], seen[rows], rows)
    return centre[span] + scale[span] * predicted, np.broadcast_to(scale[span] * error, seen.shape)


def _times_learnt(original: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How often each of the `rows` occurs among them, copies included, and 0 for the others."""
    return np.where(rows, np.bincount(original, rows)[original], 0)


def _standardise(table: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table scaled by its `rows`, with 0 for a missing cell; the means; the scales."""
    counts = (~np.isnan(table[rows])).sum(axis=0)
    mean = np.nansum(table[rows], axis=0) / np.maximum(counts, 1)
    centred = np.nan_to_num(table - mean)
    scale = np.sqrt((centred[rows] ** 2).sum(axis=0) / np.maximum(counts - 1, 1))
    varies = scale > _TINY * np.abs(mean)
    return centred / np.where(varies, scale, np.inf), mean, np.maximum(scale, _TINY**10)


def _best(
    candidates: Iterator[np.ndarray], target: np.ndarray, seen: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The candidate that best predicts the `seen` cells of its `rows`, and its columns' errors."""
    counts = np.maximum(seen.sum(axis=0), 1)
    # Means in place of a share of a target's cells shrink its coefficients by that share.
    rescaled = (predicted * (len(seen) / counts) for predicted in candidates)
    scored = ((own, ((own[rows] - target) ** 2 * seen).sum(axis=0)) for own in rescaled)
    predicted, squares = min(scored, key=lambda item: item[1].sum())
    return predicted, np.sqrt(np.maximum(squares / counts, _TINY))


def _spectrum(z: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The squared singular values of `z[rows]`, its axes, and the penalties to try."""
    root = compact_root(z[rows]) if z.size else z[:0]
    _, values, axes = np.linalg.svd(root, full_matrices=False)
    return values**2, axes, _PENALTIES * max(values @ values / max(len(values), 1), 1)


def _from_other_views(z: np.ndarray, times: np.ndarray, span: slice) -> Iterator[np.ndarray]:
    """For each penalty, the columns `span` predicted from the rest, leaving out each own row.

    `times` is from `_times_learnt`. Leaving out c equal rows multiplies the leverage by c.
    """
    rows = times > 0
    target, predictors = z[:, span], np.delete(z, span, axis=1)
    squares, axes, penalties = _spectrum(predictors, rows)
    scores = predictors @ axes.T
    cross = scores[rows].T @ target[rows]
    for penalty in penalties:
        shrunk = scores / (squares + penalty)
        leverage = times * ((shrunk * scores).sum(axis=1) + 1 / rows.sum())
        yield target - (target - shrunk @ cross) / (1 - leverage[:, None])


def _from_other_columns(z: np.ndarray, times: np.ndarray, span: slice) -> Iterator[np.ndarray]:
    """The same, with each column in `span` predicted from all columns but itself.

    With P the inverse of the penalised scatter matrix, column j's residual is (z P)_j / P_jj, and
    leaving a row out changes P by a matrix of rank one.
    """
    rows = times > 0
    squares, axes, penalties = _spectrum(z, rows)
    target, scores, own = z[:, span], z @ axes.T, axes[:, span]
    for penalty in penalties:
        kept = squares / (squares + penalty)
        residual, diagonal = target - (scores * kept) @ own, 1 - kept @ own**2  # times the penalty
        leverage = scores**2 @ (1 / (squares + penalty)) + 1 / rows.sum()
        change = residual**2 / penalty - diagonal * leverage[:, None]
        yield target - residual / (diagonal + times[:, None] * change)
