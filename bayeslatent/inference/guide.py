"""The Gaussian that approximates a posterior and whitens it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Guide(NamedTuple):
    """point = loc + scale @ noise, with standard normal noise.

    `scale` is a square matrix, or a vector that stands for a diagonal one. Its methods take rows,
    and the module's functions take either kind of matrix.
    """

    loc: np.ndarray
    scale: np.ndarray

    def points(self, noise: np.ndarray, overwrite: bool = False) -> np.ndarray:
        in_place = overwrite and self.scale.ndim == 1
        points = (
            np.multiply(noise, self.scale, out=noise) if in_place else times(noise, self.scale.T)
        )
        points += self.loc
        return points

    def noise(self, points: np.ndarray) -> np.ndarray:
        if self.scale.ndim == 1:
            return (points - self.loc) / self.scale
        return np.linalg.solve(self.scale, (points - self.loc).T).T

    def log_density(self, noise: np.ndarray) -> np.ndarray:
        """At `points(noise)`."""
        dense = self.scale.ndim == 2
        log_det = np.linalg.slogdet(self.scale)[1] if dense else np.log(self.scale).sum()
        squares = np.einsum("...i,...i->...", noise, noise)
        return -0.5 * (squares + len(self.loc) * np.log(2 * np.pi)) - log_det


def times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return rows * matrix if matrix.ndim == 1 else rows @ matrix


def identity(like: np.ndarray) -> np.ndarray:
    return np.ones(len(like)) if like.ndim == 1 else np.eye(len(like))


def mean_outer(left: np.ndarray, right: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The symmetric part of the mean outer product of paired rows."""
    if like.ndim == 1:
        return (left * right).mean(axis=0)
    outer = left.T @ right / len(left)
    return (outer + outer.T) / 2


def map_spectrum(function: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray:
    """Apply a function to the eigenvalues of a symmetric matrix."""
    if matrix.ndim == 1:
        return function(matrix)
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return vectors * function(eigenvalues) @ vectors.T
