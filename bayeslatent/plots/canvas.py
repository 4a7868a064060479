"""What the plots share: new axes, intervals, units, and checks of what they are given."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from bayeslatent.data.sources import refuse_large_dask
from bayeslatent.data.tables import plain_cells
from bayeslatent.estimators.linear_results import LinearResults
from bayeslatent.settings import check_count

PROBABILITY = 0.9  # of every interval and ellipse
MOST_INTERVALS = 100  # among scattered points: more would hide them


def axes(ax: Axes | None, width: float = 6.0, height: float = 4.0) -> Axes:
    """The user's axes as they are, or those of a new figure of so many inches."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="compressed")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def dots(count: int) -> dict[str, Any]:
    """The style of a scatter of so many points."""
    size, alpha = np.clip(6000 / count, 1, 16), np.clip(30 / count**0.5, 0.25, 0.9)
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": count > 5000, "zorder": 2}


def some(count: int, most: int) -> np.ndarray:
    """At most so many of `count` positions, in a random order that never changes."""
    return np.random.default_rng(0).permutation(count)[:most]


def side_by_side(views: Any) -> np.ndarray:
    """A table, or a pair or a mapping of them, as one (row, feature) array."""
    if not isinstance(views, Mapping):
        views = dict(enumerate(views if isinstance(views, tuple) else (views,)))
    for name, table in views.items():
        refuse_large_dask(table, name)
    return np.column_stack([np.asarray(plain_cells(table), float) for table in views.values()])


def feature_sd(fit: LinearResults) -> np.ndarray:
    """The root of the diagonal of W W' + Phi, without forming the matrix; 1 for a constant."""
    squares = np.square(fit.posterior_["loadings"].values).sum(axis=-1)
    variance = (squares + fit.posterior_["noise_variance"].values).mean(axis=(0, 1))
    return np.sqrt(np.where(variance > 0, variance, 1))


def check_fit(
    fit: Any, plot: str, kind: Any = LinearResults, needs: str = "PCCA, PPCA or FactorAnalysis"
) -> None:
    if not isinstance(fit, kind):
        raise ValueError(f"{plot} needs a fitted {needs}, not a {type(fit).__name__}.")
    check_is_fitted(fit)


def check_component(fit: Any, component: Any = 0) -> int:
    if not (k := fit.n_components_):
        raise ValueError("The fit has no component to draw. Refit with n_components of 1 or more.")
    return check_count("component", component, 0, k - 1, f"the fit has {k}, counted from 0")
