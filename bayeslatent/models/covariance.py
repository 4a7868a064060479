"""Gaussian rows with covariance W W' + Phi, given whichever of their cells are observed.

`condition` is the one calculation behind the likelihood, scores, prediction and imputation. It
runs on JAX arrays during inference, and afterwards on NumPy arrays with a leading axis of draws.
"""

from typing import NamedTuple

import numpy as np

from bayeslatent.data.blocks import Patterns
from bayeslatent.models.linalg import Array, diagonal, namespace, solve


class Conditional(NamedTuple):
    """What the observed cells of (group, row) rows imply."""

    log_det: Array  # (group,): of the observed cells' covariance
    distance: Array  # (group, row): squared Mahalanobis distance of the observed cells
    mean: Array  # (group, row, unknown): of the unknowns, which each covariance defines
    covariance: Array  # (group, unknown, unknown)


class LowRankCovariance(NamedTuple):
    """Diagonal noise. The unknowns are the scores z, and nothing of size d x d is formed."""

    loadings: Array  # (feature, component)
    noise_variance: Array  # (feature,)

    def _whitened(self) -> Array:
        return self.loadings * self.noise_variance[..., None] ** -0.5

    def condition(self, rows: Array, patterns: Patterns | None) -> Conditional:
        """`rows` (group, row, feature) are deviations from the mean, zero where missing."""
        xp, loadings = namespace(self.loadings), self._whitened()
        *draws, d, k = loadings.shape
        rows = rows * self.noise_variance[..., None, None, :] ** -0.5
        observed = np.ones((1, d)) if patterns is None else patterns.observed
        if patterns is None:
            information = (loadings.mT @ loadings)[..., None, :, :]
        else:
            outer = (loadings[..., :, None] * loadings[..., None, :]).reshape(*draws, d, k * k)
            information = (observed @ outer).reshape(*draws, len(observed), k, k)
        scores, covariance, log_det = solve(information + np.eye(k), _times(rows, loadings))
        # A sum of squares, where the usual difference would cancel when the noise is small.
        errors = rows - _times(scores, loadings.mT) * observed[:, None]
        distance = _squares(errors) + _squares(scores)
        log_det = log_det + xp.log(self.noise_variance) @ observed.T
        return Conditional(log_det, distance, scores, covariance)

    def precision_diagonal(self) -> Array:
        loadings = self._whitened()
        solved = solve(loadings.mT @ loadings + np.eye(loadings.shape[-1]), loadings).solution
        # The difference cancels as a noise variance vanishes. The floor outweighs that error.
        unexplained = namespace(loadings).maximum(1 - (solved * loadings).sum(axis=-1), 1e-6)
        return unexplained / self.noise_variance

    def scores(self, rows: np.ndarray, patterns: Patterns) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of z."""
        given = self.condition(rows, patterns)
        return given.mean, diagonal(given.covariance)[..., None, :]

    def cells(self, rows: np.ndarray, patterns: Patterns) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the missing cells; the other entries mean nothing."""
        given, loadings = self.condition(rows, patterns), self.loadings
        *draws, d, k = loadings.shape
        outer = (loadings[..., :, None] * loadings[..., None, :]).reshape(*draws, d, k * k)
        spread = given.covariance.reshape(*draws, len(patterns.gaps), k * k) @ outer.mT
        variance = spread + self.noise_variance[..., None, :]
        return _times(given.mean, loadings.mT), variance[..., None, :]


class DenseCovariance(NamedTuple):
    """Full noise, held as a root of the precision. The unknowns are the missing cells."""

    loadings: Array  # (feature, component)
    whitener: Array  # (feature, feature): F with F'F = (W W' + Phi)^-1
    log_det: Array  # of W W' + Phi

    def condition(self, rows: Array, patterns: Patterns | None) -> Conditional:
        """`rows` (group, row, feature) are deviations from the mean, zero where missing."""
        xp, log_det = namespace(self.whitener), self.log_det[..., None]
        if patterns is None:
            return Conditional(log_det, _squares(_times(rows, self.whitener.mT)), None, None)
        # With precision P, the gaps g have precision P_gg, and det C_oo = det C det P_gg.
        gaps, d = patterns.gaps, rows.shape[-1]
        precision = self.whitener.mT @ self.whitener
        padded = _widen(_widen(precision, patterns).mT, patterns)
        padded = padded + np.diag(np.arange(padded.shape[-1]) >= d)
        block = padded[..., gaps[:, :, None], gaps[:, None, :]]
        pull = _pick(_widen(_times(rows, precision), patterns), gaps[:, None])
        missing, covariance, gap_log_det = solve(block, -pull)
        filled = rows + self._scatter(missing, patterns)
        distance = _squares(_times(filled, self.whitener.mT))
        return Conditional(xp.add(log_det, gap_log_det), distance, missing, covariance)

    def precision_diagonal(self) -> Array:
        return _squares(self.whitener.mT)

    def scores(self, rows: np.ndarray, patterns: Patterns) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of z."""
        given, whitened = self.condition(rows, patterns), self.whitener @ self.loadings
        gain = self.whitener.mT @ whitened
        gap_gain = _widen(gain.mT, patterns).mT[..., patterns.gaps, :]
        lost = (gap_gain * (given.covariance @ gap_gain)).sum(axis=-2)
        variance = np.maximum(1 - _squares(whitened.mT)[..., None, :] + lost, 0.0)
        return _times(rows + self._scatter(given.mean, patterns), gain), variance[..., None, :]

    def cells(self, rows: np.ndarray, patterns: Patterns) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the missing cells; the other entries mean nothing."""
        given = self.condition(rows, patterns)
        variance = diagonal(given.covariance)[..., None, :]
        return self._scatter(given.mean, patterns), self._scatter(variance, patterns)

    @staticmethod
    def _scatter(at_gaps: Array, patterns: Patterns) -> Array:
        xp = namespace(at_gaps)
        padded = xp.concatenate([at_gaps, xp.zeros((*at_gaps.shape[:-1], 1))], axis=-1)
        return _pick(padded, patterns.slots[:, None])


Covariance = LowRankCovariance | DenseCovariance


def _times(rows: Array, matrix: Array) -> Array:
    """(group, row, a) times (a, b) as one matrix product."""
    *draws, groups, depth, width = rows.shape
    product = rows.reshape(*draws, groups * depth, width) @ matrix
    return product.reshape(*product.shape[:-2], groups, depth, matrix.shape[-1])


def _squares(array: Array) -> Array:
    if namespace(array) is np:
        return np.einsum("...i,...i->...", array, array)
    return (array * array).sum(axis=-1)


def _widen(array: Array, patterns: Patterns) -> Array:
    """Append zeros to the feature axis for the padding in `patterns.gaps` to point at."""
    xp = namespace(array)
    return xp.concatenate([array, xp.zeros((*array.shape[:-1], patterns.gaps.shape[1]))], axis=-1)


def _pick(array: Array, index: Array) -> Array:
    index = index.reshape((1,) * (array.ndim - index.ndim) + index.shape)
    if namespace(array) is np:
        return np.take_along_axis(array, index, axis=-1)
    return namespace(array).take_along_axis(array, index, axis=-1, mode="promise_in_bounds")
