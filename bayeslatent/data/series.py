"""Rows in groups and in time: trials or recordings, and lags that stay inside them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslatent.data.covariates import match_column, split_columns
from bayeslatent.data.tables import listing
from bayeslatent.data.views import Views


def read_groups(source: Any, views: Views) -> np.ndarray:
    """Each row's group as 0, 1, 2 and so on, in order of appearance. None is a single group."""
    if source is None:
        return np.zeros(len(views.values), dtype=np.intp)
    columns = split_columns(source, "groups")
    if len(columns) != 1:
        raise ValueError(
            f"groups must be one label for each row, but has {len(columns)} columns. Combine them, "
            "as with frame.groupby(columns).ngroup()."
        )
    return pd.factorize(match_column(columns.popitem()[1], views, "groups"))[0]


def time_order(groups: np.ndarray, steps: np.ndarray | None) -> np.ndarray:
    """The rows group by group, and within a group by their `steps`, or else as they stand."""
    return np.argsort(groups, kind="stable") if steps is None else np.lexsort((steps, groups))


def shifted(
    values: np.ndarray, lag: int, groups: np.ndarray, steps: np.ndarray | None = None
) -> np.ndarray:
    """Give each row the one `lag` steps earlier in its group, or NaN where there is none.

    `steps` are the rows' places in time, and no lag crosses a jump in them. Without them a group's
    rows are in time order, but need not be adjacent. A negative lag looks ahead.

    >>> shifted(np.arange(5.0), 1, np.array([0, 1, 0, 1, 1]))
    array([nan, nan,  0.,  1.,  3.])
    """
    order = time_order(groups, steps)
    later = order[abs(lag) :]
    earlier = order[: len(later)]
    inside = groups[later] == groups[earlier]
    if steps is not None:
        inside &= steps[later] - steps[earlier] == abs(lag)
    to, origin = (later, earlier) if lag > 0 else (earlier, later)
    result = np.full(values.shape, np.nan)
    result[to[inside]] = values[origin[inside]]
    return result


def from_epochs(*epochs: Any, channels: Any = None) -> tuple[Any, ...]:
    """Lay epoched recordings out as one row for each time of each trial.

    Parameters
    ----------
    *epochs : arrays of shape (trial, channel, time), or one sequence or mapping of them
        One for each view. Trials of unequal length go in a list of (channel, time) arrays.
    channels : list of str, optional
        Column names: one list for all views, or a sequence or mapping with a list for each.

    Returns
    -------
    *views, groups
        Each view as a (row, channel) array, or as a DataFrame if it has `channels`; a mapping gives
        one dictionary of them. `groups` is each row's trial.

    Examples
    --------
    >>> X, y, groups = from_epochs(np.ones((2, 4, 3)), np.ones((2, 5, 3)))
    >>> X.shape, y.shape, groups
    ((6, 4), (6, 5), array([0, 0, 0, 1, 1, 1]))
    """
    given = epochs[0] if len(epochs) == 1 else epochs
    if isinstance(given, Mapping):
        views = dict(given)
    else:
        several = isinstance(given, list | tuple) and (len(epochs) != 1 or _depth(given) > 3)
        views = dict(enumerate(given if several else [given]))
    if not views:
        raise ValueError("No epochs were given: pass at least one (trial, channel, time) array.")
    trials = {name: _trials(name, view) for name, view in views.items()}
    first, *others = trials
    lengths = {name: [len(trial) for trial in own] for name, own in trials.items()}
    if unlike := [name for name in others if lengths[name] != lengths[first]]:
        raise ValueError(
            f"The epochs of view {listing(unlike)} differ from those of view {listing([first])} "
            "in their trials or times. Each view must be (trial, channel, time), cut alike."
        )
    names = _channels_by_view(channels, list(views))
    rows = {name: _named(name, np.vstack(own), names.get(name)) for name, own in trials.items()}
    groups = np.repeat(np.arange(len(lengths[first])), lengths[first])
    return (rows, groups) if isinstance(given, Mapping) else (*rows.values(), groups)


def _depth(nested: Any) -> int:
    """The number of axes, also of lists whose items differ in shape."""
    return 1 + _depth(nested[0]) if isinstance(nested, list | tuple) and nested else np.ndim(nested)


def _trials(name: Any, view: Any) -> list[np.ndarray]:
    """Each trial as (time, channel), with NaN for masked cells."""
    if _depth(view) != 3 or len({len(trial) for trial in view}) != 1:
        raise ValueError(
            f"The epochs of view {str(name)!r} must be a (trial, channel, time) array, or a list "
            "of (channel, time) arrays with the same channels."
        )
    return [np.ma.filled(np.ma.asarray(trial, dtype=np.float64), np.nan).T for trial in view]


def _channels_by_view(channels: Any, views: list[Any]) -> dict[Any, Any]:
    if isinstance(channels, Mapping):
        if set(channels) <= set(views):
            return dict(channels)
    elif _depth(channels) < 2:
        return dict.fromkeys(views, channels)
    elif len(channels) == len(views):
        return dict(zip(views, channels, strict=True))
    raise ValueError(f"channels must be one list, or one for each of the views {listing(views)}.")


def _named(name: Any, rows: np.ndarray, channels: Any) -> Any:
    if channels is None:
        return rows
    if np.shape(channels) != rows.shape[1:]:
        raise ValueError(
            f"View {str(name)!r} has {rows.shape[1]} channels on its second axis, but "
            f"{np.size(channels)} name(s). Give one for each channel."
        )
    return pd.DataFrame(rows, columns=channels)
