"""Telling copies of one row from different rows that happen to be equal.

People who answer five questions often answer alike, and then many others answer almost alike. Equal
rows of measurements have no such near misses. They are one observation, written down twice.
"""

import numpy as np

_LEAST_DISTINCT = 10  # fewer distinct rows are the levels of a category
_MOST_ROWS, _MOST_CELLS = 2000, 64  # that a row is compared with, and in


def originals(values: np.ndarray) -> np.ndarray:
    """For each row of (row, feature) values, the position of the first row that it is a copy of.

    A row that is no copy gets its own position. Equal rows are copies if chance would repeat such a
    row less than half as often as this table's rows are repeated.

    >>> measured = np.random.default_rng(0).normal(size=(20, 4))
    >>> originals(np.vstack([measured, measured[:2]]))[-4:].tolist()
    [18, 19, 0, 1]
    >>> originals(np.vstack([measured, measured[:2]]) > 0)[-4:].tolist()
    [18, 19, 20, 21]
    """
    positions = np.arange(len(values))
    # One pattern of bits for every missing cell, and one for zero.
    cells = np.ascontiguousarray(np.where(np.isnan(values), np.inf, values + 0.0))
    as_bytes = cells.view(f"V{cells.shape[1] * cells.itemsize}")[:, 0]
    _, first, kind, counts = np.unique(
        as_bytes, return_index=True, return_inverse=True, return_counts=True
    )
    repeated = counts > 1
    if len(first) < _LEAST_DISTINCT or not repeated.any():
        return positions
    copied = repeated.copy()
    copied[repeated] = _expected_repeats(cells[first], repeated) < repeated.mean() / 2
    if values.shape[1] > 1:  # Different people do tick the same box all the way down.
        copied &= np.fmax.reduce(values[first], axis=1) != np.fmin.reduce(values[first], axis=1)
    return np.where(copied[kind], first[kind], positions)


def is_original(original: np.ndarray) -> np.ndarray:
    """From the result of `originals`, a mask of the rows that are no copy of an earlier one."""
    return original == np.arange(len(original))


def _expected_repeats(distinct: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """How many rows would equal each of those `asked` by chance, erring on the high side.

    Each other row adds the probability that the cells in which it differs would have agreed too.
    Starting from real rows allows for the dependence between columns.
    """
    rows, n_others = distinct[asked], len(distinct) - 1
    shares = np.empty(rows.shape)  # of the other rows that have the same value
    for j, column in enumerate(np.sort(distinct.T, axis=1)):
        equal = column.searchsorted(rows[:, j], "right") - column.searchsorted(rows[:, j], "left")
        shares[:, j] = (equal - 1) / n_others
    shares[np.isinf(rows)] = 1

    compared = np.random.default_rng(0).permutation(len(distinct))[:_MOST_ROWS]
    columns, positions = distinct[compared].T.copy(), np.flatnonzero(asked)
    expected = np.zeros(len(rows))
    for i in np.flatnonzero(shares.all(axis=1)):
        rarest = np.argsort(shares[i], kind="stable")[:_MOST_CELLS]
        differs = columns[rarest] != rows[i, rarest, None]
        chances = np.exp(np.log(shares[i, rarest]) @ differs)
        expected[i] = n_others * chances[compared != positions[i]].mean()
    return expected
