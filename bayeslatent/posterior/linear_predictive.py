"""Scores, missing cells and densities of rows under draws of the linear model."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from bayeslatent.data.blocks import Patterns, describe_patterns, group_rows
from bayeslatent.models.covariance import Covariance, DenseCovariance, LowRankCovariance
from bayeslatent.models.likelihood import LOG_2PI
from bayeslatent.models.linalg import log_diagonal
from bayeslatent.posterior.predictive import Moments

_WORKSPACE = 2**18  # numbers in one intermediate array, which should stay in the cache


class _Part(NamedTuple):
    """Rows that are treated together: all with one pattern, or each with its own."""

    rows: np.ndarray  # (group, row): positions in the data
    patterns: Patterns


class LinearPredictive:
    """A mixture of Gaussians, one for each draw of the intercept, the loadings and the noise."""

    def __init__(self, intercept: np.ndarray, loadings: np.ndarray, noise: np.ndarray) -> None:
        self.intercept, self.loadings, self.noise = intercept, loadings, noise
        self._covariance: Covariance = LowRankCovariance(loadings, noise)
        if noise.ndim == 3:
            root = np.linalg.cholesky(noise + loadings @ loadings.mT)
            self._covariance = DenseCovariance(
                loadings, np.linalg.inv(root), 2 * log_diagonal(root)
            )

    def __len__(self) -> int:
        return len(self.noise)

    def scores(self, values: np.ndarray) -> Moments:
        """Of z, given each row's observed cells."""
        pooled = np.empty((2, len(values), self.loadings.shape[-1]))
        for part in self._parts(values):
            pooled[:, part.rows] = self._pool(values, part, "scores")
        return Moments(*pooled)

    def cells(self, values: np.ndarray) -> Moments:
        """Of each missing cell, noise included. An observed cell keeps its value, with sd 0."""
        missing = np.isnan(values)
        incomplete = np.flatnonzero(missing.any(axis=1))
        pooled, some = np.zeros((2, *values.shape)), values[incomplete]
        for part in self._parts(some):
            pooled[:, incomplete[part.rows]] = self._pool(some, part, "cells")
        return Moments(np.where(missing, pooled[0], values), np.where(missing, pooled[1], 0.0))

    def from_scores(self, scores: np.ndarray, with_sd: bool) -> Moments:
        """Of the rows that have these scores, noise included."""
        maps = np.concatenate([self.loadings, self.intercept[..., None]], axis=-1)
        inputs = np.column_stack([scores, np.ones(len(scores))])
        if not with_sd:
            return Moments(inputs @ maps.mean(axis=0).T, np.empty(0))
        noise = self.noise if self.noise.ndim == 2 else np.diagonal(self.noise, axis1=1, axis2=2)
        return _affine_moments(inputs, maps.mT, noise)

    def draw_scores(self, values: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """One (row, component) draw of z for each draw of the parameters.

        By Matheron's rule: a simulated z, plus the mean of z given the difference between the row
        and the one simulated with it.
        """
        n_draws, d, k = self.loadings.shape
        scores = generator.standard_normal((n_draws, len(values), k))
        for part in self._parts(values, most=1024):
            for draws in self._batches(part):
                own = scores[draws, part.rows.ravel()]
                noise = self._colour(generator.standard_normal((*own.shape[:2], d)), draws)
                simulated = (own @ self.loadings[draws].mT + noise).reshape(-1, *part.rows.shape, d)
                gap = self._deviations(values[part.rows] - simulated, part, draws)
                mean = self._some(draws).scores(gap, part.patterns)[0]
                scores[draws, part.rows.ravel()] += mean.reshape(own.shape)
        return scores

    def log_densities(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows' positions and their (draw, row) log densities, until all rows are done."""
        for part in self._parts(values, most=1024):
            rows, n_observed = values[part.rows], part.patterns.observed.sum(axis=1)
            patterns = None if part.patterns.observed.all() else part.patterns
            found = []
            for draws in self._batches(part):
                deviations = self._deviations(rows, part, draws)
                given = self._some(draws).condition(deviations, patterns)
                found.append((given.log_det + n_observed * LOG_2PI)[..., None] + given.distance)
            yield part.rows.ravel(), -0.5 * np.concatenate(found).reshape(len(self.noise), -1)

    def generate(self, draws: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A new row from each of the given draws."""
        _, d, k = self.loadings.shape
        rows, scores = (generator.standard_normal((len(draws), size)) for size in (d, k))
        order = np.argsort(draws, kind="stable")
        for draw, at in zip(*_runs(draws[order], order), strict=True):
            noise = self._colour(rows[at], draw)
            rows[at] = self.intercept[draw] + scores[at] @ self.loadings[draw].T + noise
        return rows

    def _colour(self, white: np.ndarray, draws: int | slice) -> np.ndarray:
        """Standard normal (..., row, feature) values as the noise of these draws."""
        if self.noise.ndim == 2:
            return white * np.sqrt(self.noise[draws])[..., None, :]
        return white @ np.linalg.cholesky(self.noise[draws]).mT

    def _parts(self, values: np.ndarray, most: int | None = None) -> Iterator[_Part]:
        observed = ~np.isnan(values)
        groups, rest = group_rows(observed, least=16) if len(values) else ([], np.arange(0))
        for group in groups:
            patterns, step = describe_patterns(observed[group[:1]]), most or 2**16
            for start in range(0, len(group), step):
                yield _Part(group[None, start : start + step], patterns)
        # In order of their number of gaps, so that little of each part is padding.
        rest = rest[np.argsort(observed[rest].sum(axis=1), kind="stable")]
        step = max(min(_WORKSPACE // self._width(int((~observed).sum(1).max(initial=0))), 512), 16)
        for start in range(0, len(rest), step):
            rows = rest[start : start + step]
            yield _Part(rows[:, None], describe_patterns(observed[rows]))

    def _width(self, n_gaps: int) -> int:
        """The numbers that one row with its own pattern needs."""
        _, d, k = self.loadings.shape
        return d + (k if self.noise.ndim == 2 else n_gaps) ** 2

    def _batches(self, part: _Part) -> Iterator[slice]:
        (groups, depth), (n_draws, d, k) = part.rows.shape, self.loadings.shape
        size = groups * (depth * d + self._width(part.patterns.gaps.shape[1])) + d * k * k
        step = max(_WORKSPACE // size, 1)
        return (slice(start, start + step) for start in range(0, n_draws, step))

    def _some(self, draws: slice) -> Covariance:
        return type(self._covariance)(*(field[draws] for field in self._covariance))

    def _deviations(self, rows: np.ndarray, part: _Part, draws: slice) -> np.ndarray:
        observed = part.patterns.observed[:, None]
        return (np.where(observed, rows, 0.0) - self.intercept[draws, None, None]) * observed

    def _pool(self, values: np.ndarray, part: _Part, what: Literal["scores", "cells"]) -> Moments:
        """The mixture's moments, by the law of total variance."""
        rows = values[part.rows]
        if rows.shape[1] > 2 * rows.shape[2]:
            return self._pool_many(rows[0], part, what)
        first: Any = None  # sums are taken about the first draw, so that squares keep their digits
        total = squares = np.zeros(())
        for draws in self._batches(part):
            deviations = self._deviations(rows, part, draws)
            mean, variance = getattr(self._some(draws), what)(deviations, part.patterns)
            if what == "cells":
                mean = mean + self.intercept[draws, None, None]
            first = mean[0] if first is None else first
            mean = mean - first
            total, squares = total + mean.sum(axis=0), squares + (mean**2 + variance).sum(axis=0)
        total, squares = total / len(self.noise), squares / len(self.noise)
        return Moments(first + total, np.sqrt(squares - total**2))

    def _pool_many(self, rows: np.ndarray, part: _Part, what: str) -> Moments:
        """The same for many rows of one pattern, from the affine map that each draw applies."""
        observed, origin = part.patterns.observed[0] > 0, self.intercept[0]
        unit_rows = np.eye(len(observed))[None, None, observed]
        offsets, wanted = self.intercept - origin, ~observed if what == "cells" else slice(None)
        slopes, variances = [], []
        for draws in self._batches(_Part(np.empty(unit_rows.shape[1:3]), part.patterns)):
            slope, variance = getattr(self._some(draws), what)(unit_rows, part.patterns)
            slopes.append(slope[:, 0][..., wanted])
            variances.append(variance[:, 0, 0, wanted])
        slope = np.concatenate(slopes)
        constant = -offsets[:, None, observed] @ slope
        if what == "cells":
            constant += self.intercept[:, None, wanted]
        maps = np.concatenate([slope, constant], axis=1)
        inputs = np.column_stack([rows[:, observed] - origin[observed], np.ones(len(rows))])
        pooled = np.zeros((2, len(rows), len(observed) if what == "cells" else maps.shape[-1]))
        pooled[..., wanted] = _affine_moments(inputs, maps, np.concatenate(variances))
        return Moments(*pooled[:, None])


def _affine_moments(inputs: np.ndarray, maps: np.ndarray, variances: np.ndarray) -> Moments:
    """Of `inputs @ map` plus noise, over (draw, input, output) maps and their noise variances."""
    average = maps.mean(axis=0)
    between = np.zeros((maps.shape[-1], len(inputs)))
    if len(maps) > 1:
        roots = np.linalg.qr((maps - average).transpose(2, 0, 1), mode="r")
        for output, root in enumerate(roots):
            spread = inputs @ root.T
            between[output] = np.einsum("ij,ij->i", spread, spread) / len(maps)
    return Moments(inputs @ average, np.sqrt(between.T + variances.mean(axis=0)))


def _runs(keys: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct values of sorted `keys`, and the items that go with each."""
    distinct, starts = np.unique(keys, return_index=True)
    return distinct, np.split(items, starts[1:])
