"""What the plots share: new axes, colours, intervals, and checks of what they are given."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from bayeslatent.estimators.linear_results import LinearResults
from bayeslatent.settings import check_count

PROBABILITY = 0.9  # of every interval and ellipse
_MOST_INTERVALS = 100  # among scattered points: more would hide them
GREY = "0.6"


def axes(ax: Axes | None, width: float = 6.0, height: float = 4.0) -> Axes:
    """The user's axes as they are, or those of a new figure of so many inches."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def dots(count: int) -> dict[str, Any]:
    """The style of a scatter of so many points."""
    size, alpha = np.clip(6000 / count, 1, 16), np.clip(30 / count**0.5, 0.25, 0.9)
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": count > 5000, "zorder": 2}


def some(count: int, most: int = _MOST_INTERVALS) -> np.ndarray:
    """At most so many of `count` positions, in a random order that never changes."""
    return np.random.default_rng(0).permutation(count)[:most]


def side_by_side(views: Any) -> np.ndarray:
    """A table, or a pair or a mapping of them, as one (row, feature) array."""
    views = tuple(views.values()) if isinstance(views, Mapping) else views
    tables = views if isinstance(views, tuple) else (views,)
    return np.column_stack([np.asarray(table, dtype=float) for table in tables])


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
