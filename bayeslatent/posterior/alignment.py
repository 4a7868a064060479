"""Putting every draw of the loadings on the same axes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment


def column_signs(columns: np.ndarray) -> np.ndarray:
    """The signs that make each column's cubes sum to a positive number.

    That does not depend on the order of the rows. Where it is nearly a tie, the column's first
    large entry is made positive instead.
    """
    size, cubes = np.abs(columns), columns**3
    first = np.argmax(size >= 0.5 * size.max(axis=0), axis=0)
    clear = np.abs(cubes.sum(axis=0)) > 0.005 * np.abs(cubes).sum(axis=0)
    lead = np.where(clear, cubes.sum(axis=0), columns[first, np.arange(len(first))])
    return np.where(lead < 0, -1.0, 1.0)


def principal_rotation(loadings: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    """The rotation that diagonalises W' Phi^-1 W, largest first, and settles the signs.

    `loadings` is W free of units, and `whitened` is Phi^(-1/2) W.
    """
    rotation = np.linalg.svd(whitened, full_matrices=False)[2].T
    return rotation * column_signs(loadings @ rotation)


def procrustes(draws: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Rotate each (..., row, component) draw to maximise the trace of draw' target."""
    left, _, right = np.linalg.svd(draws.mT @ target)
    return draws @ (left @ right)


def matching(draws: np.ndarray, target: np.ndarray, signed: bool) -> np.ndarray:
    """For each draw, the (signed) permutation matrix that does the same among its kind."""
    agreement = draws.mT @ target
    matrices = np.zeros_like(agreement)
    for matrix, own in zip(matrices, agreement, strict=True):
        # The identity wins a tie, as between components that are off.
        gains = (np.abs(own) if signed else own) + 1e-9 * np.eye(len(own))
        cells = linear_sum_assignment(gains, maximize=True)
        matrix[cells] = np.where(signed & (own[cells] < 0), -1, 1)
    return matrices


def align(loadings: ArrayLike) -> np.ndarray:
    """Rotate every draw of a loading matrix W onto common axes, leaving each W W' as it was.

    Use it where rotating W changes neither the likelihood nor the prior, so that the mean of the
    raw draws means nothing. Each draw is brought as near as it can be to the mean of the aligned
    draws, whose columns are orthogonal, longest first, with cubes that sum to a positive number.
    Features with large loadings count for more, so fit to standardised data if the units differ.

    Parameters
    ----------
    loadings : (chain, draw, feature, component) array

    Returns
    -------
    (chain, draw, feature, component) array
        Intervals from these draws hold given the axes.

    Examples
    --------
    >>> draws = [[[[0.0, 2.0], [1.0, 0.0]], [[-2.0, 0.0], [0.0, 1.0]]]]
    >>> align(draws).mean(axis=(0, 1)).round(6) + 0
    array([[2., 0.],
           [0., 1.]])
    """
    draws = np.asarray(loadings, dtype=float)
    if draws.ndim != 4 or 0 in draws.shape[:3] or draws.shape[3] > draws.shape[2]:
        raise ValueError(
            "loadings must be shaped (chain, draw, feature, component), with at least one draw and "
            f"no more components than features, not {draws.shape}."
        )
    if not np.isfinite(draws).all():
        raise ValueError("loadings has missing or infinite values.")
    mean = draws[0, 0]
    for _ in range(100):
        previous, mean = mean, procrustes(draws, mean).mean(axis=(0, 1))
        if np.linalg.norm(mean - previous) <= 1e-8 * np.linalg.norm(mean):
            break
    return procrustes(draws, mean @ principal_rotation(mean, mean))
