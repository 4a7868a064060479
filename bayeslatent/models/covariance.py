"""Gaussian rows with covariance W W' + Phi, given whichever of their cells are observed.

The likelihood runs this on JAX arrays. Scores, prediction and imputation run it on NumPy arrays
with a leading axis of draws.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslatent.arrays import Array, namespace
from bayeslatent.data.blocks import Patterns
from bayeslatent.models.linalg import Solved, diagonal, solve


class Conditional(NamedTuple):
    """What the observed cells of (group, row) rows imply."""

    log_det: Array  # (group,): of the observed cells' covariance
    distance: Array  # (group, row): squared Mahalanobis distance of the observed cells
    mean: Array  # (group, row, unknown): of the unknowns, which each covariance defines
    covariance: Array  # (group, unknown, unknown)


class Marginals(NamedTuple):
    """Of (group, row, unknown) unknowns, one at a time."""

    mean: np.ndarray
    variance: np.ndarray  # the same for each row of a group
    distance: Callable[[], np.ndarray]  # as in `Conditional`; only Student-t rows need it


class LowRankCovariance(NamedTuple):
    """Diagonal noise. The unknowns are the scores z, and nothing of size d x d is formed."""

    loadings: Array  # (feature, component)
    noise_variance: Array  # (feature,)

    def _whitened(self) -> Array:
        return self.loadings * self.noise_variance[..., None] ** -0.5

    def condition(self, rows: Array, patterns: Patterns | None) -> Conditional:
        """`rows` (group, row, feature) are deviations from the mean, zero where missing."""
        scores, covariance, log_det = self._posterior(rows, patterns)
        observed = np.ones((1, rows.shape[-1])) if patterns is None else patterns.observed
        log_det = log_det + namespace(self.loadings).log(self.noise_variance) @ observed.T
        return Conditional(log_det, self._distance(rows, observed, scores), scores, covariance)

    def _posterior(self, rows: Array, patterns: Patterns | None) -> Solved:
        information = observed_grams(self._whitened(), patterns) + np.eye(self.loadings.shape[-1])
        return solve(information, _times(rows, self.loadings / self.noise_variance[..., None]))

    def _distance(self, rows: Array, observed: Array, scores: Array) -> Array:
        """A sum of squares, where the usual difference would cancel when the noise is small."""
        errors = rows - _times(scores, self.loadings.mT) * observed[:, None]
        errors *= self.noise_variance[..., None, None, :] ** -0.5
        return _squares(errors) + _squares(scores)

    def precision_diagonal(self) -> Array:
        loadings = self._whitened()
        solved = solve(loadings.mT @ loadings + np.eye(loadings.shape[-1]), loadings).solution
        # The difference cancels as a noise variance vanishes. The floor outweighs that error.
        unexplained = namespace(loadings).maximum(1 - (solved * loadings).sum(axis=-1), 1e-6)
        return unexplained / self.noise_variance

    def scores(self, rows: np.ndarray, patterns: Patterns) -> Marginals:
        """Of z."""
        scores, covariance, _ = self._posterior(rows, patterns)
        distance = partial(self._distance, rows, patterns.observed, scores)
        return Marginals(scores, diagonal(covariance)[..., None, :], distance)

    def cells(self, rows: np.ndarray, patterns: Patterns) -> Marginals:
        """Of the missing cells; the other entries mean nothing."""
        (scores, covariance, _), loadings = self._posterior(rows, patterns), self.loadings
        *draws, groups, k, _ = covariance.shape
        if groups <= k:
            each = loadings[..., None, :, :]
            variance = np.einsum("...k,...k->...", each @ covariance, each)
        else:
            variance = covariance.reshape(*draws, groups, k * k) @ _outer(loadings).mT
        variance += self.noise_variance[..., None, :]
        distance = partial(self._distance, rows, patterns.observed, scores)
        return Marginals(_times(scores, loadings.mT), variance[..., None, :], distance)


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
        if patterns.gaps is None:
            raise ValueError("Full noise needs lists of the gaps: use reduce_rows(list_gaps=True).")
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

    def scores(self, rows: np.ndarray, patterns: Patterns) -> Marginals:
        """Of z."""
        given, whitened = self.condition(rows, patterns), self.whitener @ self.loadings
        gain = self.whitener.mT @ whitened
        gap_gain = _widen(gain.mT, patterns).mT[..., patterns.gaps, :]
        lost = (gap_gain * (given.covariance @ gap_gain)).sum(axis=-2)
        variance = np.maximum(1 - _squares(whitened.mT)[..., None, :] + lost, 0.0)
        mean = _times(rows + self._scatter(given.mean, patterns), gain)
        return Marginals(mean, variance[..., None, :], lambda: given.distance)

    def cells(self, rows: np.ndarray, patterns: Patterns) -> Marginals:
        """Of the missing cells; the other entries mean nothing."""
        given = self.condition(rows, patterns)
        variance = self._scatter(diagonal(given.covariance)[..., None, :], patterns)
        return Marginals(self._scatter(given.mean, patterns), variance, lambda: given.distance)

    @staticmethod
    def _scatter(at_gaps: Array, patterns: Patterns) -> Array:
        xp = namespace(at_gaps)
        padded = xp.concatenate([at_gaps, xp.zeros((*at_gaps.shape[:-1], 1))], axis=-1)
        return _pick(padded, patterns.slots[:, None])


type Covariance = LowRankCovariance | DenseCovariance


def observed_grams(columns: Array, patterns: Patterns | None) -> Array:
    """(group, a, a) Gram matrices of (feature, a) columns, over each group's observed features."""
    if patterns is None:
        return (columns.mT @ columns)[..., None, :, :]
    (groups, _), (*draws, _, a) = patterns.observed.shape, columns.shape
    if groups <= a:
        each = columns[..., None, :, :]
        return (each * patterns.observed[..., None]).mT @ each
    return (patterns.observed @ _outer(columns)).reshape(*draws, groups, a, a)


def _outer(columns: Array) -> Array:
    *rest, a = columns.shape
    return (columns[..., :, None] * columns[..., None, :]).reshape(*rest, a * a)


def _times(rows: Array, matrix: Array) -> Array:
    """(group, row, a) times (a, b) as one matrix product."""
    *draws, groups, depth, width = rows.shape
    flat = rows.reshape(*draws, groups * depth, width) @ matrix
    return flat.reshape(*flat.shape[:-2], groups, depth, matrix.shape[-1])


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
