"""Choosing the order of an autoregression by its evidence."""

from dataclasses import replace

import numpy as np

from bayeslatent.classical.solvers import compact_root
from bayeslatent.data.blocks import JITTER
from bayeslatent.data.design import Design, Known
from bayeslatent.data.views import view_slices

_HIGHEST = 16
_ROWS_A_TERM = 4
_MOST_ROWS = 50_000


def choose_ar_order(values: np.ndarray, known: Known, design: Design, width: float) -> int:
    """The order with the most evidence, on the rows that the highest order offered can use.

    Each view counts alone, with its own covariance, so the choice does not depend on what the
    views share. `width` is the prior sd of a standardised coefficient.
    """
    first = known.order[:_MOST_ROWS]
    values, known = values[first], known.of_rows(first)
    views, sizes = view_slices(design.schema.sizes), np.array(design.schema.sizes)

    def whole_rows(order: int) -> np.ndarray:
        mask = replace(design, ar_order=order).modelled(values, known)
        return np.array([mask[:, view].all(axis=1) for view in views])

    least = whole_rows(1).sum(axis=1) / 2
    for highest in range(_HIGHEST, 0, -1):
        rows = whole_rows(highest)
        needed = _ROWS_A_TERM * (highest * sizes + known.covariates.shape[1])
        if (rows.sum(axis=1) >= np.maximum(least, needed)).all():
            break
    else:
        raise ValueError(
            f"ar_order='auto' needs {_ROWS_A_TERM} complete rows, each after a complete row, for "
            "each feature of a view. Reduce the features, as by PCA, or set ar_order yourself."
        )
    tall = replace(design, ar_order=highest)
    terms = tall.terms(values, known)[:, known.covariates.shape[1] :]
    evidence = np.zeros(highest + 1)
    for view, past, used in zip(views, view_slices(tall.own_terms), rows, strict=True):
        table = np.hstack([known.covariates[used], terms[used, past], values[used, view]])
        evidence += _log_evidences(table, view.stop - view.start, highest, width)
    return int(evidence.argmax())


def _log_evidences(table: np.ndarray, d: int, highest: int, width: float) -> list[float]:
    """Of the regression of the last `d` columns at each order, by Laplace's method."""
    n, table = len(table), table - table.mean(axis=0)
    sd = table.std(axis=0)
    root = compact_root(table / np.where(sd > 0, sd, 1))
    found = []
    for order in range(highest + 1):
        inputs = root[:, : root.shape[1] - d * (1 + highest - order)]
        slopes = np.linalg.lstsq(inputs, root[:, -d:], rcond=1e-7)[0]
        noise = np.linalg.svdvals(root[:, -d:] - inputs @ slopes) ** 2 / n + JITTER
        information = np.outer(np.linalg.svdvals(inputs) ** 2, 1 / noise)
        occam = np.log1p(width**2 * information).sum() + (slopes**2).sum() / width**2
        found.append(-(n * np.log(noise).sum() + occam) / 2)
    return found
