"""Rows as points in the latent space, with their uncertainty and their labels' colours."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import EllipseCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D
from scipy.special import ndtri

from bayeslatent.data.views import Views, locate
from bayeslatent.plots.canvas import PROBABILITY, check_component, dots, some
from bayeslatent.plots.text import legend, plain

_MOST_LEVELS = 10
_UNNAMED = "0.8"  # lighter than the grey among the usual colours
_CROWD = 2000  # rows: beyond it the ellipses are fewer, and black to stand out


def chosen_components(fit: Any, components: Any) -> list[int]:
    """One or two. The usual pair gives way to the only component of a fit that has one."""
    chosen = list(components) if np.iterable(components) else [components]
    if len(chosen) not in (1, 2) or len(set(chosen)) < len(chosen):
        raise ValueError(f"components must be one component or two different ones, not {chosen}.")
    chosen = [0] if chosen == [0, 1] and fit.n_components_ == 1 else chosen
    return [check_component(fit, component) for component in chosen]


def match_labels(labels: Any, views: Views) -> pd.Series | None:
    """A label for each row of the views: by the index of a Series, and otherwise by position."""
    if labels is None:
        return None
    if np.ndim(labels) != 1:
        raise ValueError("labels must be a vector with a value for each row, such as one column.")
    index = labels.index if isinstance(labels, pd.Series) else None
    return pd.Series(labels).iloc[locate(views, index, len(labels), "labels")]


def draw_rows(
    ax: Axes, mean: np.ndarray, sd: np.ndarray | None, labels: pd.Series | None, chosen: list[int]
) -> None:
    """Two components against each other, or one against the row's position."""
    n, names = len(mean), [f"Component {component}" for component in chosen]
    points = mean[:, chosen] if chosen[1:] else np.column_stack([np.arange(n), mean[:, chosen]])
    colours = np.repeat(to_rgba_array("C0"), n, axis=0) if labels is None else _colours(ax, labels)
    # In a random order, so that the last group does not cover the others.
    order, few = some(n, n), some(n, 20) if n > _CROWD else some(n)
    ax.scatter(points[order, 0], points[order, 1], c=colours[order], **dots(n))
    outlines = "black" if n > _CROWD else colours[few]
    faint: dict[str, Any] = {"alpha": 0.3, "linewidth": 0.7, "zorder": 2}
    if sd is not None and chosen[1:]:
        widths, heights = 2 * np.sqrt(-2 * np.log(1 - PROBABILITY)) * sd[few][:, chosen].T
        ellipses = EllipseCollection(
            widths, heights, 0, units="xy", offsets=points[few], offset_transform=ax.transData
        )
        ellipses.set(facecolor="none", edgecolor=outlines, **faint)
        ax.add_collection(ellipses, autolim=False)
        reach = np.column_stack([widths, heights]) / 2
        ax.update_datalim(np.vstack([points[few] - reach, points[few] + reach]))
    elif sd is not None:
        (rows, middle), reach = points[few].T, ndtri((1 + PROBABILITY) / 2) * sd[few, chosen[0]]
        ax.vlines(rows, middle - reach, middle + reach, color=outlines, **faint)
    ax.set(xlabel=names[0] if chosen[1:] else "Row", ylabel=names[-1])


def _colours(ax: Axes, labels: pd.Series) -> np.ndarray:
    """Each row's colour. It adds their key: a colour bar for many numbers, else a legend."""
    if pd.api.types.is_numeric_dtype(labels) and labels.nunique() > _MOST_LEVELS:
        values = np.ma.masked_invalid(labels.to_numpy(dtype=float, na_value=np.nan))
        shades = colormaps["viridis"].with_extremes(bad=_UNNAMED)
        scale = ScalarMappable(Normalize(values.min(), values.max()), shades)
        (name,), properties = plain(["" if labels.name is None else labels.name])
        ax.figure.colorbar(scale, ax=ax).set_label(name, **properties)
        return scale.to_rgba(values)
    codes, levels = pd.factorize(labels, sort=True)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    palette = to_rgba_array([*(f"C{place}" for place in range(len(kept))), _UNNAMED])
    places, names = pd.Index(kept).get_indexer(codes), list(levels[kept])
    if (places < 0).any():
        names.append("(other)" if len(kept) < len(levels) else "(no label)")
    handles = [Line2D([], [], marker="o", linestyle="", color=c) for c in palette[: len(names)]]
    legend(ax, handles, names)
    return palette[places]
