"""The noise covariance Phi as a heat map."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from bayeslatent.estimators.linear_results import LinearResults
from bayeslatent.plots.canvas import axes, check_fit, feature_sd
from bayeslatent.plots.text import feature_names, name_ticks, plain

_MOST_CELLS = 50  # for a view, along a diagonal Phi
_MOST_NAMES = 30


def noise_covariance(
    fit: LinearResults, *, standardize: bool = False, ax: Axes | None = None
) -> Axes:
    """The posterior mean of Phi, with lines between the views.

    For features in different units, `standardize` divides each by its standard deviation. In a
    diagonal Phi, a view of over 50 features is drawn as the means of 50 runs of neighbours.
    """
    check_fit(fit, "noise_covariance")
    ax = axes(ax, 7.0, 5.8)
    _heat_maps([fit], [ax], _MOST_NAMES, standardize)
    return ax


def noise_structures(
    fits: Mapping[Any, LinearResults], *, standardize: bool = False, ax: Any = None
) -> np.ndarray:
    """Each named fit's `noise_covariance`, on one scale. It takes and returns an array of axes."""
    if not isinstance(fits, Mapping) or not fits:
        raise ValueError("noise_structures takes a mapping of names to fits: {'full': fit, ...}.")
    for fit in fits.values():
        check_fit(fit, "noise_structures")
    if ax is None:
        size = 2.5 * len(fits) + 1, 2.8
        ax = plt.subplots(1, len(fits), figsize=size, layout="compressed")[1]
    panels = np.atleast_1d(ax)
    if panels.size != len(fits):
        raise ValueError(f"ax has {panels.size} axes for {len(fits)} fits. Give one for each.")
    _heat_maps(list(fits.values()), list(panels.flat), 0, standardize)
    titles, properties = plain(fits, 28)
    for panel, title in zip(panels.flat, titles, strict=True):
        panel.set_title(title, fontsize="medium", **properties)
    return panels


def _heat_maps(
    fits: list[LinearResults], panels: list[Axes], most_names: int, standardize: bool
) -> None:
    maps = [_cells(fit, feature_sd(fit) if standardize else 1.0) for fit in fits]
    largest = max(np.abs(matrix).max() for matrix, _ in maps)
    scale = Normalize(-largest, largest)
    for fit, ax, (matrix, sizes) in zip(fits, panels, maps, strict=True):
        d = len(matrix)
        image = ax.imshow(matrix, cmap="RdBu_r", norm=scale, extent=(0, d, d, 0))
        _label(ax, fit, sizes, fit.posterior_.sizes["feature"] <= most_names)
    label = "Noise covariance" + ",\nstandardised" * standardize
    ax.figure.colorbar(image, ax=panels, label=label, shrink=0.8, pad=0.02)


def _cells(fit: LinearResults, unit: np.ndarray | float) -> tuple[np.ndarray, list[int]]:
    """The matrix to draw, and how many of its rows each view has."""
    sizes, names = [fit.posterior_.sizes["feature"]], fit.schema_.names
    if names[1:]:
        sizes = [(fit.posterior_["view"].values == view).sum() for view in names]
    if "noise_covariance" in fit.posterior_:
        covariance = fit.posterior_["noise_covariance"].values.mean(axis=(0, 1))
        return covariance / np.outer(unit, unit), sizes
    variances = fit.posterior_["noise_variance"].values.mean(axis=(0, 1))
    views = np.split(variances / unit**2, np.cumsum(sizes)[:-1])
    runs = [np.array_split(view, min(len(view), _MOST_CELLS)) for view in views]
    return np.diag([run.mean() for view in runs for run in view]), list(map(len, runs))


def _label(ax: Axes, fit: LinearResults, sizes: list[int], each_feature: bool) -> None:
    """Name the features, or else the views."""
    ends, views = np.cumsum(sizes), fit.schema_.names
    for border in ends[:-1].tolist():
        ax.axhline(border, color="0.3", linewidth=0.6)
        ax.axvline(border, color="0.3", linewidth=0.6)
    ax.spines[:].set_visible(True)
    features = fit.posterior_["feature"].values
    if each_feature:
        places, names = np.arange(len(features)) + 0.5, feature_names(features, views)
    elif views[1:]:
        places, names = ends - np.divide(sizes, 2), list(views)
    else:
        ax.set(xticks=[], yticks=[], xlabel=f"{len(features):,} features")
        return
    # About 24 characters fit across the narrowest panel.
    crowded = (
        max(len(name) for name in names) > 24 * np.diff(places).min(initial=ends[-1]) / ends[-1]
    )
    longest = 28 if each_feature else 12
    name_ticks(ax.xaxis, places, names, longest, fontsize="small", rotation=90 * crowded)
    name_ticks(ax.yaxis, places, names, longest, fontsize="small")
