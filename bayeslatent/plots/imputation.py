"""Imputed values against the true ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from bayeslatent.plots.canvas import MOST_INTERVALS, PROBABILITY, axes, dots, side_by_side, some
from bayeslatent.plots.colours import GREY


def imputed(
    truth: Any,
    mean: Any,
    sd: Any = None,
    *,
    hidden: Any = None,
    standardize: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The imputed cells against their true values, headed by the RMSE and the intervals' coverage.

    Parameters
    ----------
    truth, mean, sd : tables, or pairs or mappings of them
        The data before cells were hidden, and what `impute` or `predict` returned. With `sd`, up
        to 100 cells show their 90% intervals.
    hidden : boolean tables like them, optional
        The cells to draw. By default those with a positive `sd`, or without one, those where `mean`
        differs from `truth`.
    standardize : bool
        Measure each feature from its mean in `truth`, in its standard deviations there. Without
        it, differences between the features' means can make any imputation look good.
    """
    true, guess = side_by_side(truth), _like(truth, mean, "mean")
    spread = None if sd is None else _like(truth, sd, "sd")
    if hidden is None:
        chosen = guess != true if spread is None else spread > 0
    else:
        chosen = _like(truth, hidden, "hidden") > 0
    chosen &= np.isfinite(true) & np.isfinite(guess)
    if not chosen.any():
        raise ValueError(
            "No imputed cell has a true value. Give the data from before its cells were hidden as "
            "truth, and the result of impute as mean."
        )
    if standardize:
        columns = pd.DataFrame(true)
        centre, unit = columns.mean().to_numpy(), columns.std().to_numpy()
        unit = np.where(unit > 0, unit, 1)
        true, guess = (true - centre) / unit, (guess - centre) / unit
        spread = None if spread is None else spread / unit
    ax, true, guess = axes(ax, 5.0, 5.0), true[chosen], guess[chosen]
    ax.axline((true[0], true[0]), slope=1, color=GREY, linewidth=0.8)
    ax.scatter(true, guess, color="C0", **dots(len(true)))
    title = f"{len(true):,} cells, RMSE {np.sqrt(np.mean((guess - true) ** 2)):.3g}"
    if spread is not None:
        reach, few = ndtri((1 + PROBABILITY) / 2) * spread[chosen], some(len(true), MOST_INTERVALS)
        low, high = (guess - reach)[few], (guess + reach)[few]
        ax.vlines(true[few], low, high, color="C0", alpha=0.3, linewidth=0.8)
        title += f"; {PROBABILITY:.0%} intervals cover {np.mean(abs(guess - true) <= reach):.0%}"
    value = "value, standardised" if standardize else "value"
    ax.set(xlabel=f"True {value}", ylabel=f"Imputed {value}")
    ax.set_title(title, fontsize="medium")
    return ax


def _like(truth: Any, other: Any, name: str) -> np.ndarray:
    values, shape = side_by_side(_in_order(truth, other)), side_by_side(truth).shape
    if values.shape != shape:
        raise ValueError(
            f"{name} has shape {values.shape} and truth has {shape}. Give both for the same cells."
        )
    return values


def _in_order(truth: Any, other: Any) -> Any:
    """With its views, rows and columns in the truth's order, where they have the same labels."""
    if isinstance(truth, Mapping) and isinstance(other, Mapping) and set(truth) == set(other):
        return {view: _in_order(truth[view], other[view]) for view in truth}
    if isinstance(truth, tuple) and isinstance(other, tuple) and len(truth) == len(other):
        return tuple(map(_in_order, truth, other, strict=True))
    if isinstance(truth, pd.DataFrame | pd.Series) and isinstance(other, type(truth)):
        for axis, (wanted, own) in enumerate(zip(truth.axes, other.axes, strict=True)):
            if own.is_unique and len(own) == len(wanted) and wanted.isin(own).all():
                other = other.reindex(wanted, axis=axis)
    return other
