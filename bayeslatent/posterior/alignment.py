"""Putting every draw of the loadings on the same axes."""

import numpy as np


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
