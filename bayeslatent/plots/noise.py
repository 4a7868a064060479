"""The noise covariance Phi as a heat map."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from bayeslatent.estimators.linear_results import LinearResults
from bayeslatent.plots.canvas import axes, check_fit
from bayeslatent.plots.text import name_ticks, plain

_MOST_CELLS = 100  # along a diagonal Phi
_MOST_NAMES = 30


def noise_covariance(fit: LinearResults, *, ax: Axes | None = None) -> Axes:
    """The posterior mean of Phi, with lines between the views.

    A diagonal Phi of over 100 features is drawn as the means of 100 runs of neighbours.
    """
    check_fit(fit, "noise_covariance")
    ax = axes(ax, 6.4, 5.2)
    _heat_maps([fit], [ax], _MOST_NAMES)
    return ax


def noise_structures(fits: Mapping[Any, LinearResults], *, ax: Any = None) -> np.ndarray:
    """The Phi of each named fit, on one colour scale. It takes and returns an array of axes."""
    if not isinstance(fits, Mapping) or not fits:
        raise ValueError("noise_structures takes a mapping of names to fits: {'full': fit, ...}.")
    for fit in fits.values():
        check_fit(fit, "noise_structures")
    if ax is None:
        size = 2.5 * len(fits) + 1, 2.8
        ax = plt.subplots(1, len(fits), figsize=size, layout="constrained")[1]
    panels = np.atleast_1d(ax)
    if panels.size != len(fits):
        raise ValueError(f"ax has {panels.size} axes for {len(fits)} fits. Give one for each.")
    _heat_maps(list(fits.values()), list(panels.flat), 0)
    titles, properties = plain(fits, 28)
    for panel, title in zip(panels.flat, titles, strict=True):
        panel.set_title(title, fontsize="medium", **properties)
    return panels


def _heat_maps(fits: list[LinearResults], panels: list[Axes], most_names: int) -> None:
    matrices = [_matrix(fit) for fit in fits]
    largest = max(np.abs(matrix).max() for matrix in matrices)
    scale = Normalize(-largest, largest)
    for fit, ax, matrix in zip(fits, panels, matrices, strict=True):
        d = fit.posterior_.sizes["feature"]
        image = ax.imshow(matrix, cmap="RdBu_r", norm=scale, extent=(0, d, d, 0))
        _label(ax, fit, d <= most_names)
    ax.figure.colorbar(image, ax=panels, label="Noise covariance", shrink=0.8, pad=0.02)


def _matrix(fit: LinearResults) -> np.ndarray:
    if "noise_covariance" in fit.posterior_:
        return fit.get_noise_covariance()
    variances = fit.noise_variance_
    runs = np.array_split(variances, min(len(variances), _MOST_CELLS))
    return np.diag([run.mean() for run in runs])


def _label(ax: Axes, fit: LinearResults, each_feature: bool) -> None:
    """Name the features, or else the views."""
    features, several = fit.posterior_["feature"].values, "view" in fit.posterior_.coords
    sizes = [(fit.posterior_["view"].values == v).sum() for v in fit.schema_.names if several]
    ends = np.cumsum(sizes)
    for border in ends[:-1]:
        ax.axhline(border, color="0.3", linewidth=0.6)
        ax.axvline(border, color="0.3", linewidth=0.6)
    ax.spines[:].set_visible(True)
    if each_feature:
        places = np.arange(len(features)) + 0.5
        name_ticks(ax.xaxis, places, features, 20, fontsize="small", rotation=90)
        name_ticks(ax.yaxis, places, features, 20, fontsize="small")
    elif several:
        places, names = ends - np.divide(sizes, 2), fit.schema_.names
        name_ticks(ax.xaxis, places, names, 12)
        name_ticks(ax.yaxis, places, names, 12, rotation=90, va="center")
    else:
        ax.set_xlabel("Feature")
