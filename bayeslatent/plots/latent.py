"""The latent space: scores, the features' directions in it, and a GP-LVM's map of it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from sklearn.utils import gen_batches

from bayeslatent.classical.kernel_pca import KernelPCA
from bayeslatent.classical.pca import PCA
from bayeslatent.data.views import Views
from bayeslatent.estimators.base import ProbabilisticEstimator
from bayeslatent.estimators.gplvm import GPLVM
from bayeslatent.estimators.linear_results import LinearResults
from bayeslatent.plots.canvas import axes, check_fit, side_by_side
from bayeslatent.plots.colours import GREY, key_height
from bayeslatent.plots.rows import chosen_components, draw_rows, match_labels
from bayeslatent.plots.text import feature_names, plain
from bayeslatent.posterior.export import row_labels
from bayeslatent.settings import check_count

_GRID = 50  # points along each axis of a map
_CELLS_A_CHUNK = 2**20
_SHADES = LinearSegmentedColormap.from_list("uncertainty", ["white", "0.55"])


def scores(
    fit: ProbabilisticEstimator | PCA | KernelPCA,
    X: Any,
    y: Any = None,
    *,
    labels: Any = None,
    components: Any = (0, 1),
    covariates: Any = None,
    groups: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows' scores, up to 100 of them with a 90% ellipse from their standard deviations.

    Parameters
    ----------
    X, y, covariates, groups : as for `transform`
    labels : vector, optional
        Colours the rows. A Series is matched by its index. Over 10 different numbers get a scale.
    components : one or two integers
        One is drawn against the row's position, with intervals.
    """
    kinds = ProbabilisticEstimator, PCA, KernelPCA
    check_fit(fit, "scores", kinds, "probabilistic model, PCA or KernelPCA")
    chosen, matched = chosen_components(fit, components), match_labels(labels, fit._read_new(X, y))
    if isinstance(fit, ProbabilisticEstimator):
        found = fit.transform(X, y, covariates=covariates, groups=groups, return_std=True)
        mean, sd = map(np.asarray, found)
    else:
        mean, sd = np.asarray(fit.transform(X)), None
    ax = axes(ax, 6.0, 4.8 + key_height(matched))
    draw_rows(ax, mean, sd, matched, chosen)
    return ax


def biplot(
    fit: LinearResults,
    X: Any,
    y: Any = None,
    *,
    labels: Any = None,
    components: Any = (0, 1),
    covariates: Any = None,
    groups: Any = None,
    n_features: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """`scores`, with an arrow for each of the `n_features` that the components explain best.

    An arrow is the feature's correlation with each component, on the scale at the top and right.
    """
    check_fit(fit, "biplot")
    check_count("n_features", n_features, 1)
    chosen = chosen_components(fit, components)
    matched = match_labels(labels, fit._read_new(X, y))
    mean, sd = fit.transform(X, y, covariates=covariates, groups=groups, return_std=True)
    ax = axes(ax, 9.0, 5.0 + key_height(matched))
    draw_rows(ax, np.asarray(mean), np.asarray(sd), matched, chosen)
    every = fit.top_features(fit.posterior_.sizes["feature"])["correlation"].unstack("component")
    leading = every.loc[(every[chosen] ** 2).sum(axis=1).nlargest(n_features).index, chosen]
    reach = np.abs(ax.get_ylim() + (ax.get_xlim() if chosen[1:] else ())).max()
    unit = 0.85 * reach  # the length of a correlation of 1
    tips = unit * leading.to_numpy()
    tails = np.zeros((len(tips), 2))
    scale = (lambda score: score / unit), (lambda correlation: correlation * unit)
    ax.secondary_yaxis("right", functions=scale).set_ylabel("Correlation of a feature")
    ax.set_ylim(-reach, reach)
    if chosen[1:]:
        ax.set(xlim=(-2.3 * unit, 2.3 * unit), aspect="equal")
        ax.secondary_xaxis("top", functions=scale).set_ticks([-1, -0.5, 0, 0.5, 1])
    else:
        tails[:, 0] = np.linspace(*ax.get_xlim(), len(tips) + 2)[1:-1]
        tips = np.column_stack([tails[:, 0], tips])
    in_data: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
    ax.quiver(*tails.T, *(tips - tails).T, color="0.15", width=0.004, zorder=3, **in_data)
    names = feature_names(leading.index, fit.schema_.names)
    (_name_at_sides if chosen[1:] else _name_along)(ax, names, tips)
    return ax


def latent_map(
    fit: GPLVM, labels: Any = None, *, components: Any = (0, 1), ax: Axes | None = None
) -> Axes:
    """A GP-LVM's embedding, over grey that darkens where its predictions are less certain.

    The shade is the predictive sd over the noise's, as a root mean square over the features, with
    any other components at 0. `labels` and `components` are as in `scores`.
    """
    check_fit(fit, "latent_map", GPLVM, "GPLVM")
    chosen, rows = chosen_components(fit, components), fit._rows
    index = None if rows is None else pd.Index(rows)
    if isinstance(labels, pd.Series) and index is not None:
        # A fit does not keep the name of its index, so that of the labels speaks for both.
        index = index.rename(labels.index.name)
        labels = labels.set_axis(pd.Index(row_labels(labels.index), name=index.name))
    training = Views(fit.embedding_, fit.schema_, index, {}, {})
    matched = match_labels(labels, training)
    ax = axes(ax, 6.6, 4.8 + key_height(matched))
    draw_rows(ax, fit.embedding_, fit.embedding_std_, matched, chosen)
    limits = ax.get_xlim(), ax.get_ylim()
    edges = [np.linspace(*ends, _GRID + 1) for ends in limits[-len(chosen) :]]
    grid = np.zeros((_GRID ** len(chosen), fit.n_components_))
    middles = np.meshgrid(*((edge[1:] + edge[:-1]) / 2 for edge in edges))
    grid[:, chosen] = np.column_stack([middle.ravel() for middle in middles])
    image = ax.imshow(
        _uncertainty(fit, grid).reshape(_GRID, -1),
        cmap=_SHADES,
        vmin=1,
        extent=(*limits[0], *limits[1]),
        origin="lower",
        aspect="auto",
        interpolation="bilinear",
    )
    ax.figure.colorbar(image, ax=ax, label="Predictive sd / noise sd")
    return ax


def _uncertainty(fit: GPLVM, grid: np.ndarray) -> np.ndarray:
    noise, squares = fit.posterior_["noise_variance"].values.mean(axis=(0, 1)), np.empty(len(grid))
    noisy = noise > 0
    for part in gen_batches(len(grid), -(-_CELLS_A_CHUNK // len(noise))):
        sd = side_by_side(fit.inverse_transform(grid[part], return_std=True)[1])
        squares[part] = (sd[:, noisy] ** 2 / noise[noisy]).mean(axis=1)
    return np.sqrt(squares)


def _name_at_sides(ax: Axes, names: list[str], tips: np.ndarray) -> None:
    """Arrows often coincide, so their names are spread down the two sides, with lines to them."""
    (texts, properties), (bottom, top) = plain(names, 28), ax.get_ylim()
    line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5}
    for right in (False, True):
        own = np.flatnonzero((tips[:, 0] >= 0) == right)
        own = own[np.argsort(tips[own, 1])]
        steps = min(0.055, 0.9 / max(len(own), 1)) * np.arange(len(own))
        # Less their steps, the heights must not fall: that keeps each a step above the last.
        wanted = (tips[own, 1] - bottom) / (top - bottom) - steps
        level = (np.maximum.accumulate(wanted) + np.minimum.accumulate(wanted[::-1])[::-1]) / 2
        heights = np.clip(level, 0.03, 0.97 - steps.max(initial=0)) + steps
        for feature, height in zip(own, heights, strict=True):
            ax.annotate(
                texts[feature],
                tips[feature],
                (0.99 if right else 0.01, height),
                textcoords="axes fraction",
                ha="right" if right else "left",
                va="center",
                fontsize="small",
                arrowprops=line | {"relpos": (0 if right else 1, 0.5)},
                **properties,
            )


def _name_along(ax: Axes, names: list[str], tips: np.ndarray) -> None:
    texts, properties = plain(names, 28)
    properties |= {"rotation": 90, "ha": "right", "va": "center", "fontsize": "small"}
    properties["bbox"] = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
    for text, (place, height) in zip(texts, tips, strict=True):
        ax.annotate(text, (place, height / 2), (-4, 0), textcoords="offset points", **properties)
