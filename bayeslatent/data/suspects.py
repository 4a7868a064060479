"""Finding cells and columns that look like mistakes, in (row, feature) values with NaN for gaps.

Each search screens a few rows first, and reads a whole column only if that leaves it in doubt.
"""

from itertools import compress, pairwise

import numpy as np

_SCREENED_ROWS = 200
_MOST_PAIRED = 400  # columns, up to which every pair is looked at
_LEAST_CELLS = 20  # in fewer, chance makes all of these patterns
_FAR, _VERY_FAR = 3.0, 10.0  # times the distance of the next cell
_EQUAL = 1e-5  # standard deviations, which allows for single precision
_UNEVEN = 100.0  # a ratio of standard deviations


def far_cells(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of cells that stand apart and hold a quarter of their column's variance.

    >>> values = np.random.default_rng(0).normal(size=(50, 2))
    >>> values[7, 1] = -999
    >>> far_cells(values)
    (array([7]), array([1]))
    """
    some = np.sort(_screened(values), axis=0)
    counts = (~np.isnan(some)).sum(axis=0)
    low, middle, high = (some[counts * quarter // 4, range(len(counts))] for quarter in (1, 2, 3))
    reach = np.fmax(np.fmax.reduce(values) - middle, middle - np.fmin.reduce(values))
    in_doubt = np.flatnonzero(~(reach <= 10 * np.minimum(high - middle, middle - low)))
    cells = [(row, j) for j in in_doubt for row in _far_rows(values[:, j], _FAR)]
    if len(found := sorted({j for _, j in cells})) <= values.shape[1] / 10:
        # Among many columns of real measurements, a few have a wild value.
        cells = [(row, j) for j in found for row in _far_rows(values[:, j], _VERY_FAR)]
    rows, columns = np.array(cells, dtype=np.intp).reshape(-1, 2).T
    return rows, columns


def _far_rows(column: np.ndarray, factor: float) -> np.ndarray:
    rows = np.flatnonzero(~np.isnan(column))
    if len(rows) < _LEAST_CELLS:
        return rows[:0]
    distances = np.abs(column[rows] - np.median(column[rows]))
    ordered = np.sort(distances)[::-1]
    # The farther half, each beside the next. A lone level among zeros is no outlier.
    outer, inner = ordered[: len(rows) // 2], ordered[1 : len(rows) // 2 + 1]
    jumps = outer[(outer > factor * inner) & (inner > 0) & (outer > 10 * np.median(distances))]
    if not len(jumps):
        return rows[:0]
    far = distances >= jumps[0]
    # Many far cells of different values are a cluster, and not slips or a code.
    few = far.mean() <= 0.05 or np.ptp(column[rows[far]]) == 0
    weighty = (distances[far] ** 2).sum() > (distances**2).sum() / 4
    return rows[far] if few and weighty else rows[:0]


def identifiers(values: np.ndarray) -> list[int]:
    """The columns of distinct whole numbers that rise row by row, or crowd their range."""
    if len(values) < _LEAST_CELLS:
        return []
    first = values[:_LEAST_CELLS]
    whole = ~(np.abs(first - np.round(first)) > 0).any(axis=0)
    distinct = ~(np.diff(np.sort(first, axis=0), axis=0) == 0).any(axis=0)
    return [int(j) for j in np.flatnonzero(whole & distinct) if _is_identifier(values[:, j])]


def _is_identifier(column: np.ndarray) -> bool:
    cells = column[~np.isnan(column)]
    if (
        len(cells) < _LEAST_CELLS
        or (cells != np.round(cells)).any()
        or len(np.unique(cells)) < len(cells)
    ):
        return False
    # By chance, n draws from under n^2 / 10 numbers are all distinct less than 1 time in 100.
    return bool((np.diff(cells) > 0).all() or np.ptp(cells) < len(cells) ** 2 / 10)


def copied_columns(values: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of an earlier and a later column that are equal but for origin, unit and sign."""
    some = _standardised(_screened(values))
    screen = _correlated_pairs if some.shape[1] <= _MOST_PAIRED else _equal_neighbours
    return sorted(pair for pair in screen(some) if _are_copies(values[:, pair]))


def _correlated_pairs(rows: np.ndarray) -> list[tuple[int, int]]:
    """Those with a correlation of 1 or -1 over the rows that have both."""
    observed, cells = (~np.isnan(rows)).astype(float), np.nan_to_num(rows)
    counts, sums = observed.T @ observed, cells.T @ observed
    covariances = counts * (cells.T @ cells) - sums * sums.T
    variances = counts * ((cells**2).T @ observed) - sums**2
    perfect = (covariances**2 > (1 - _EQUAL) * variances * variances.T) & (counts >= _LEAST_CELLS)
    return [(a, b) for a, b in np.argwhere(np.triu(perfect, 1)).tolist()]


def _equal_neighbours(rows: np.ndarray) -> list[tuple[int, int]]:
    """Copies with the same gaps lie side by side, once sorted by their size along any direction."""
    direction = np.random.default_rng(0).standard_normal(len(rows))
    sizes = np.abs(direction @ np.nan_to_num(rows))
    order = np.argsort(sizes, kind="stable")
    close = np.diff(sizes[order]) < _EQUAL
    return [(min(pair), max(pair)) for pair in compress(pairwise(order.tolist()), close)]


def _are_copies(pair: np.ndarray) -> bool:
    pair = pair[~np.isnan(pair).any(axis=1)]
    # Columns that seldom leave one value, such as rare mutations, agree by chance.
    if not len(pair) or (pair[:, 0] != np.median(pair[:, 0])).sum() < _LEAST_CELLS:
        return False
    a, b = _standardised(pair).T
    return bool(min(np.abs(a - b).max(), np.abs(a + b).max()) < _EQUAL)


def uneven_scales(values: np.ndarray, groups: np.ndarray) -> tuple[int, float] | None:
    """A column that spreads far more widely than a quarter of its group, and by what factor."""
    shared = np.flatnonzero(np.bincount(groups) > 1)
    if not len(shared):
        return None
    found = None
    for rows in _screened(values), values:
        sds = np.sqrt(_mean(_centred(rows) ** 2))
        members = (np.flatnonzero(groups == group) for group in shared)
        found = max((_widest(sds, own) for own in members), key=lambda widest: widest[1])
        if found[1] <= _UNEVEN:
            return None
    return found


def _widest(sds: np.ndarray, columns: np.ndarray) -> tuple[int, float]:
    widest, narrow = columns[sds[columns].argmax()], np.quantile(sds[columns], 0.25, method="lower")
    return int(widest), float(sds[widest] / narrow) if narrow else np.inf


def _screened(values: np.ndarray) -> np.ndarray:
    return values[:: -(-len(values) // _SCREENED_ROWS)]


def _mean(values: np.ndarray) -> np.ndarray:
    """0 for a column without cells, of which `np.nanmean` would warn."""
    observed = ~np.isnan(values)
    return values.sum(axis=0, where=observed) / np.maximum(observed.sum(axis=0), 1)


def _centred(values: np.ndarray) -> np.ndarray:
    return values - _mean(values)


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = _centred(values)
    sds = np.sqrt(_mean(centred**2))
    return centred / np.where(sds > 0, sds, 1)
