"""The posterior of a new row's latent position, given whichever of its cells are observed.

It can have several modes. Gauss-Newton steps climb from training rows that fit the cells, and the
Gaussians found there, together with the prior, are the proposal for importance sampling. All rows
use the same random numbers, so a row's result does not depend on what it is passed with.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, logsumexp

from bayeslatent.inference.runtime import in_threads
from bayeslatent.models.likelihood import LOG_2PI
from bayeslatent.posterior.gplvm_mapping import Mapping

_RANKS = (0, 1, 2, 4, 7, 11, 17, 26, 40, 60, 90, 135)  # of the starts: the best are neighbours
_STEPS = 7
_PAIRS = 10  # of mirrored draws from each Gaussian
_WIDENING = 1.4  # of the proposal, where the cells are informative
_DIFFERENCE = 1e-4
_CLEAR_GAIN = 2.0  # nats


class Placed(NamedTuple):
    """Means and variances, in standardised units."""

    scores: tuple[np.ndarray, np.ndarray]  # (row, component)
    cells: tuple[np.ndarray, np.ndarray]  # (row, feature): of a new measurement of each cell
    log_density: np.ndarray  # (row,): of the observed cells


def place_rows(mapping: Mapping, cells: np.ndarray) -> Placed:
    """`cells` is (row, feature), standardised, with NaN for the missing."""

    def place(batch: tuple[slice, _Rows, np.ndarray]) -> tuple[np.ndarray, ...]:
        _, rows, starts = batch
        return rows.weigh(*rows.climb(starts))

    parts = in_threads(place, _batches(mapping, cells))
    *moments, log_density = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Placed((moments[0], moments[1]), (moments[2], moments[3]), log_density)


def better_modes(mapping: Mapping, cells: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`scores`, with those rows moved for which another mode is clearly higher than their own."""
    moved = scores.copy()
    for span, rows, starts in _batches(mapping, cells):
        modes = rows.climb(np.concatenate([scores[span, None], starts], axis=1))[0]
        heights = rows.look(modes)[0]
        best = modes[np.arange(len(modes)), heights.argmax(axis=1)]
        clear = heights.max(axis=1) > heights[:, 0] + _CLEAR_GAIN
        moved[span][clear] = best[clear]
    return moved


def best_candidates(mapping: Mapping, cells: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """For each row, the position among the `candidates` of the scores that fit it best."""
    misfit, parts = _misfit(mapping, candidates), np.array_split(cells, 1 + len(cells) // 256)
    return np.concatenate([misfit(part).argmin(axis=1) for part in parts])


def _misfit(mapping: Mapping, candidates: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From cells to the (row, candidate) deviances."""
    mean, variance = mapping.moments(candidates)
    table = np.hstack([1 / variance, -2 * mean / variance, mean**2 / variance + np.log(variance)])

    def misfit(cells: np.ndarray) -> np.ndarray:
        values = np.where(seen := ~np.isnan(cells), cells, 0.0)
        return np.hstack([values**2, values, seen]) @ table.T

    return misfit


def _batches(mapping: Mapping, cells: np.ndarray) -> Iterator[tuple[slice, _Rows, np.ndarray]]:
    """Some rows at a time, each with the training scores that it starts from."""
    candidates = mapping.density.scores
    misfit = _misfit(mapping, candidates)
    ranks = [rank for rank in _RANKS if rank < len(candidates)]
    step = max(4000 // max(cells.shape[1], 2 * candidates.shape[1], 20), 1)
    for start in range(0, len(cells), step):
        seen = ~np.isnan(cells[span := slice(start, start + step)])
        values = np.where(seen, cells[span], 0.0)
        order = np.argsort(misfit(cells[span]), axis=1, kind="stable")
        yield span, _Rows(mapping, values[:, None], seen[:, None]), candidates[order[:, ranks]]


def log_normal(
    values: np.ndarray, seen: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Summed over the cells that are `seen`, along the last axis."""
    return -(seen * ((values - mean) ** 2 / variance + np.log(variance) + LOG_2PI)).sum(axis=-1) / 2


class _Rows(NamedTuple):
    """Points are (row, point, component)."""

    mapping: Mapping
    values: np.ndarray  # (row, 1, feature), 0 where not seen
    seen: np.ndarray

    def look(self, points: np.ndarray) -> list[np.ndarray]:
        """The log joint density under the prior N(0, I), and the features' mean and variance."""
        mean, variance = self.mapping.moments(points)
        log_prior = -(points**2 + LOG_2PI).sum(axis=-1) / 2
        return [log_normal(self.values, self.seen, mean, variance) + log_prior, mean, variance]

    def climb(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points reached and the precisions there."""
        identity, length = np.eye(points.shape[-1]), np.ones((*points.shape[:2], 1))
        height, mean, variance = self.look(points)
        for _ in range(_STEPS):
            shifted = self.mapping.mean(points[:, :, None] + _DIFFERENCE * identity)
            slopes = (shifted - mean[:, :, None]) / _DIFFERENCE
            weighted = slopes * (self.seen / variance)[:, :, None]
            precision = weighted @ slopes.mT + identity
            pull = weighted @ (self.values - mean)[..., None] - points[..., None]
            trial = points + length * np.linalg.solve(precision, pull)[..., 0]
            found = self.look(trial)
            # The margin keeps rounding from deciding, which would tie a row to its batch.
            better = found[0] > height + 1e-4
            for old, new in zip((points, height, mean, variance), (trial, *found), strict=True):
                old[better] = new[better]
            length = np.where(better[..., None], np.minimum(2 * length, 1), length / 4)
        return points, precision

    def weigh(self, modes: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, ...]:
        """The mean and variance of the scores, those of the cells, and the log density."""
        n_rows, _, size = modes.shape
        modes = np.concatenate([modes, np.zeros((n_rows, 1, size))], axis=1)
        precision = np.concatenate([precision, np.tile(np.eye(size), (n_rows, 1, 1, 1))], axis=1)
        root = np.linalg.cholesky(np.eye(size) + (precision - np.eye(size)) / _WIDENING**2)
        spread = np.linalg.inv(root)
        draws = modes[:, :, None] + _noise(modes.shape[1], size) @ spread
        points = draws.reshape(n_rows, -1, size)
        whitened = (points[:, None] - modes[:, :, None]) @ root
        log_det = np.log(np.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1, keepdims=True)
        each = log_det - (np.einsum("...i,...i", whitened, whitened) + size * LOG_2PI) / 2
        mean, variance = self.mapping.moments(points)
        height = log_normal(self.values, self.seen, mean, variance)
        height += self.mapping.density.log_density(points)
        log_weights = height - logsumexp(each, axis=1) - np.log(draws.shape[2])
        log_density = logsumexp(log_weights, axis=1)
        weights = np.exp(log_weights - log_density[:, None])

        # Along a dimension that the kernel ignores the Gaussians are exact, and draws add noise.
        shares = weights.reshape(draws.shape[:3]).sum(axis=-1)
        widths = np.diagonal(np.linalg.inv(precision), axis1=-2, axis2=-1)
        ignored = (shares[:, None] @ widths)[:, 0]
        both = zip(_pool(shares, modes, widths), _pool(weights, points, 0 * points), strict=True)
        scores = [ignored * smooth + (1 - ignored) * drawn for smooth, drawn in both]
        informed = self.seen.any(axis=-1)
        scores = [np.where(informed, scores[0], 0.0), np.where(informed, scores[1], 1.0)]
        return *scores, *_pool(weights, mean, variance), log_density * informed[:, 0]


def _pool(
    weights: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of a mixture with (row, part) weights and (row, part, ...) moments."""
    centre = weights[:, None] @ mean
    return centre[:, 0], (weights[:, None] @ (variance + (mean - centre) ** 2))[:, 0]


@cache
def _noise(n_gaussians: int, size: int) -> np.ndarray:
    """Mirrored standard normal draws for each Gaussian, with their lengths stratified."""
    generator = np.random.default_rng(0)
    directions = generator.standard_normal((n_gaussians, _PAIRS, size))
    levels = np.arange(_PAIRS) + (generator.permutation(n_gaussians)[:, None] + 0.5) / n_gaussians
    lengths = np.sqrt(chdtri(size, levels / _PAIRS)) / np.linalg.norm(directions, axis=-1)
    return np.concatenate([directions, -directions], axis=1) * np.tile(lengths, 2)[..., None]
