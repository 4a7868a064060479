"""What each component is made of, and how much it matters."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayeslatent.classical.cca import CCA
from bayeslatent.data.views import read_like
from bayeslatent.estimators.gplvm import GPLVM
from bayeslatent.estimators.linear_results import LinearResults
from bayeslatent.plots.canvas import PROBABILITY, axes, check_component, check_fit, feature_sd
from bayeslatent.plots.colours import GREY, palette
from bayeslatent.plots.text import feature_names, legend, legend_height, name_ticks
from bayeslatent.posterior.labelled import flat_draws
from bayeslatent.posterior.summary import intervals


def loadings(
    fit: LinearResults,
    component: int = 0,
    n_features: int = 30,
    *,
    standardize: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One component's loadings, with 90% intervals and a colour for each view.

    Of more than `n_features`, it shows those most correlated with the component, in that order.
    `standardize` divides each by its feature's standard deviation. That is the default for several
    views, whose units seldom agree; one view's loadings are in its own units.
    """
    check_fit(fit, "loadings")
    standardize = len(fit.schema_.names) > 1 if standardize is None else standardize
    component, features = check_component(fit, component), fit.posterior_.indexes["feature"]
    table, title = fit.top_features(n_features, PROBABILITY).loc[component], ""
    if len(table) == len(features):
        table = table.loc[features]
    else:
        title = f"The {len(table)} leading features of {len(features):,}"
    ax, rows = axes(ax, 6.4, 1.5 + 0.19 * len(table)), np.arange(len(table))
    unit = feature_sd(fit)[features.get_indexer(table.index)] if standardize else 1
    (mean, low, high), names = _figures(table) / unit, fit.schema_.names
    views = fit.posterior_["view"].sel(feature=table.index.to_numpy()) if names[1:] else names[0]
    ax.axvline(0, color=GREY, linewidth=0.8)
    for view, colour in zip(names, palette(len(names)), strict=True):
        own = np.broadcast_to(views == view, rows.shape)
        ax.hlines(rows[own], low[own], high[own], color=colour)
        ax.plot(mean[own], rows[own], "o", markersize=4, color=colour)
    label = "Standardised loading" if standardize else "Loading"
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel=f"{label} on component {component}")
    ax.set_title(title, fontsize="medium")
    name_ticks(ax.yaxis, rows, feature_names(table.index, names), 40, fontsize="small")
    return ax


def canonical_correlations(
    fit: LinearResults, X: Any = None, y: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The canonical correlations with 90% intervals, and beside them those of classical CCA.

    Classical CCA takes the complete rows of X and y, by default the training data, and adjusts for
    neither covariates nor time. It is left out unless those rows outnumber the features.
    """
    check_fit(fit, "canonical_correlations")
    check_component(fit)
    if "canonical_correlation" not in fit.posterior_:
        raise ValueError(
            f"Canonical correlations need two views, and the fit has {len(fit.schema_.names)}. "
            "Draw its variance_explained instead."
        )
    if not fit.posterior_.sizes["canonical_pair"]:
        raise ValueError("The views share no component. Draw the fit's variance_explained instead.")
    given = X is not None or y is not None
    values = read_like(fit.schema_, X, y, model=type(fit).__name__).values if given else fit._values
    complete = values[~np.isnan(values).any(axis=1)]
    mean, low, high = _summarise(fit, "canonical_correlation")
    ax, pairs = axes(ax, 5.0), np.arange(len(mean))
    ax.vlines(pairs, low, high, color="C0")
    handles = ax.plot(pairs, mean, "o", markersize=5, color="C0", clip_on=False)
    names = ["MAP estimate" if fit.method_ == "map" else "posterior"]
    if len(complete) > complete.shape[1]:
        classical = CCA(None).fit({v: complete[:, at] for v, at in fit.schema_.slices.items()})
        found = classical.canonical_correlations_[: len(pairs)]
        handles += ax.plot(pairs[: len(found)] + 0.15, found, "D", markersize=5, color="C1")
        names += ["classical CCA" + f" of {len(complete):,} rows" * (len(complete) < len(values))]
    else:
        lack = "Too few complete rows" if len(values) else "Give X and y"
        ax.set_title(f"{lack} for classical CCA", fontsize="medium")
    ax.set(xticks=pairs, xlim=(-0.5, len(pairs) - 0.4), ylim=(0, 1.03))
    ax.set(xlabel="Canonical pair", ylabel="Canonical correlation")
    legend(ax, handles, names)
    return ax


def variance_explained(fit: LinearResults, *, ax: Axes | None = None) -> Axes:
    """Each component's share of each view's variance, with 90% intervals."""
    check_fit(fit, "variance_explained")
    check_component(fit)
    shares = 100 * _figures(fit.variance_explained("view", PROBABILITY))
    return _bars(ax, fit, shares, "Share of the view's variance (%)")


def relevance(fit: GPLVM | LinearResults, *, ax: Axes | None = None) -> Axes:
    """Each component's relevance to each view: near zero where it is switched off.

    For a GP-LVM that is `relevance_`. Under ARD it is the loadings' scale, with 90% intervals.
    """
    check_fit(fit, "relevance", (GPLVM, LinearResults), "GPLVM, or linear model with ARD")
    if isinstance(fit, GPLVM):
        mean = fit.relevance_.ravel()
        figures = np.vstack([mean, np.full((2, len(mean)), np.nan)])
        return _bars(ax, fit, figures, "Relevance (1 / lengthscale)")
    check_component(fit)
    if "relevance" not in fit.posterior_:
        raise ValueError(
            "The fit has no relevances. Refit with loading_prior='ard', or draw its "
            "variance_explained."
        )
    return _bars(ax, fit, _summarise(fit, "relevance"), "Relevance (scale of the loadings)")


def _figures(table: pd.DataFrame) -> np.ndarray:
    """The means, lower ends and upper ends in a table of `intervals`."""
    return table.iloc[:, [0, 2, 3]].to_numpy().T


def _summarise(fit: LinearResults, name: str) -> np.ndarray:
    draws = flat_draws(fit.posterior_[name])
    return _figures(intervals(draws, PROBABILITY, pd.RangeIndex(draws[0].size)))


def _bars(ax: Axes | None, fit: GPLVM | LinearResults, figures: np.ndarray, label: str) -> Axes:
    """For each component, a bar for each view. The `figures` run over views, then components."""
    names, components = fit.schema_.names, np.arange(fit.n_components_)
    ax = axes(ax, 6.0, 3.8 + legend_height(names))
    width, colours, handles = 0.8 / len(names), palette(len(names)), []
    for view, (mean, low, high) in enumerate(np.split(figures, len(names), axis=1)):
        places = components - 0.4 + width * (view + 0.5)
        handles.append(ax.bar(places, mean, width, color=colours[view]))
        ax.vlines(places, low, high, color="0.15", linewidth=1.2)
    ax.set(xticks=components[:: -(-len(components) // 20)], xlabel="Component", ylabel=label)
    if len(names) > 1:
        legend(ax, handles, names)
    return ax
