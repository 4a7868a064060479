"""How finely each column was recorded, which limits how small its noise can be."""

import numpy as np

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
    return np.minimum(resolution(values) ** 2 / 12, variance / 3)


def resolution(values: np.ndarray) -> np.ndarray:
    """Each column's step: the median, over its cells, of the distance to the nearest other value.

    A value that occurs only once shows no rounding, and counts as a distance of 0.
    """
    n_rows = max(_MOST_CELLS // values.shape[1], _LEAST_ROWS)
    ordered = np.sort(values[:: -(-len(values) // n_rows)].T, axis=1)
    steps = np.zeros(len(ordered))
    for j in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)):
        levels, counts = np.unique(ordered[j, ~np.isnan(ordered[j])], return_counts=True)
        gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
        nearest = np.where(counts > 1, np.minimum(gaps[:-1], gaps[1:]), 0.0)
        steps[j] = np.median(np.repeat(nearest, counts))
    return steps
