"""Putting every draw of the loadings on the same axes."""

import numpy as np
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
