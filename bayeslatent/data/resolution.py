"""How finely each column was recorded, which limits how small its noise can be."""

import numpy as np

HIGHEST_FLOOR = 1 / 3  # of a column's variance
FEW_CELLS = 5  # spare cells, below which a column says little of its own variance

_MOST_CELLS = 2**18  # that are looked at,
_LEAST_ROWS = 1000  # unless that would be fewer rows than this


def noise_floor(values: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The least noise variance of each column of (row, feature) values, given its `variance`.

    Rounding to steps of h leaves an error of variance h^2 / 12, which no component can explain.
    That is a third of the variance of an even 0/1 column, and no column's floor is a larger share.

    >>> values = np.array([[0, 0.13], [1, 0.58], [1, 0.31], [0, 0.97]])
    >>> 12 * noise_floor(values, values.var(axis=0))
    array([1., 0.])
    """
    return np.minimum(resolution(values) ** 2 / 12, HIGHEST_FLOOR * variance)


def resolution(values: np.ndarray) -> np.ndarray:
    """Each column's step: the median, over its cells, of the distance to the nearest other value.

    A value that occurs only once shows no rounding, and counts as a distance of 0.
    """
    n_rows = max(_MOST_CELLS // values.shape[1], _LEAST_ROWS)
    ordered = np.sort(values[:: -(-len(values) // n_rows)].T, axis=1)
    has_ties = (ordered[:, 1:] == ordered[:, :-1]).any(axis=1)
    steps = np.zeros(len(ordered))
    steps[has_ties] = _median_gap(ordered[has_ties])
    return steps


def _median_gap(ordered: np.ndarray) -> np.ndarray:
    """Of (feature, row) values that are sorted, with the missing ones last."""
    before = np.pad(ordered[:, :-1], ((0, 0), (1, 0)), constant_values=np.nan)
    after = np.pad(ordered[:, 1:], ((0, 0), (0, 1)), constant_values=np.nan)
    lower = np.maximum.accumulate(np.where(before < ordered, before, -np.inf), axis=1)
    higher = np.minimum.accumulate(np.where(after > ordered, after, np.inf)[:, ::-1], axis=1)
    gaps = np.minimum(ordered - lower, higher[:, ::-1] - ordered)
    gaps[(before != ordered) & (after != ordered) & ~np.isnan(ordered)] = 0
    middle = (~np.isnan(ordered)).sum(axis=1) // 2
    return np.sort(gaps, axis=1)[np.arange(len(gaps)), middle]
