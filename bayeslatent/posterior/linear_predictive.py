"""Scores, missing cells and densities of rows under draws of the linear model."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import numpy as np

from bayeslatent.inference.runtime import N_CORES, in_threads
from bayeslatent.models.covariance import (
    Conditional,
    Covariance,
    DenseCovariance,
    LowRankCovariance,
)
from bayeslatent.models.likelihood import row_log_densities
from bayeslatent.models.linalg import log_diagonal
from bayeslatent.posterior.linear_parts import Cutter, Part
from bayeslatent.posterior.pooling import affine_moments, pooled_moments
from bayeslatent.posterior.predictive import Moments

type _Unknowns = Literal["scores", "cells"]


class LinearPredictive:
    """A mixture with a Gaussian for each draw of the parameters, or with `dof`, a Student-t."""

    def __init__(
        self,
        intercept: np.ndarray,
        loadings: np.ndarray,
        noise: np.ndarray,
        coefficients: np.ndarray | None = None,
        dof: np.ndarray | None = None,
    ) -> None:
        self.intercept, self.loadings, self.noise, self.dof = intercept, loadings, noise, dof
        self.coefficients = intercept[:, None][:, :0] if coefficients is None else coefficients
        self._terms: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.noise)

    def given(self, terms: np.ndarray) -> LinearPredictive:
        """The same mixture for rows with these centred (row, term) terms, in place of zeros."""
        other = copy(self)
        other._terms = terms if terms.size else None
        return other

    def mean_draw(self) -> LinearPredictive:
        parts = self.intercept, self.loadings, self.noise, self.coefficients, self.dof
        return LinearPredictive(*(None if p is None else p.mean(axis=0)[None] for p in parts))  # type: ignore[arg-type]

    def of_features(self, at: np.ndarray) -> LinearPredictive:
        """The marginal distribution of some features."""
        noise = self.noise[:, at] if self.noise.ndim == 2 else self.noise[:, at[:, None], at]
        parts = self.intercept[:, at], self.loadings[:, at], noise, self.coefficients[..., at]
        other = LinearPredictive(*parts, self.dof)
        other._terms = self._terms
        return other

    def whitener(self) -> np.ndarray:
        """A matrix that gives the first draw's rows the identity as their covariance."""
        noise = np.diag(self.noise[0]) if self.noise.ndim == 2 else self.noise[0]
        scale = (noise + self.loadings[0] @ self.loadings[0].T) * self._inflation(0, 0.0, 0)
        return np.linalg.inv(np.linalg.cholesky(scale))

    def explained(self) -> np.ndarray:
        """(draw, component): the share of a score's variance that a complete row accounts for."""
        d = self.intercept.shape[1]
        given = self._covariance.scores(np.zeros((1, 1, d)), self._cutter.patterns(np.ones((1, d))))
        return 1 - given.variance[:, 0, 0]

    def scores(self, values: np.ndarray) -> Moments:
        """Of z, given each row's observed cells."""
        pooled = np.empty((2, len(values), self.loadings.shape[-1]))
        self._fill(pooled, values, "scores", None)
        return Moments(*pooled)

    def cells(self, values: np.ndarray) -> Moments:
        """Of each missing cell, noise included. An observed cell keeps its value, with sd 0."""
        missing, pooled = np.isnan(values), np.zeros((2, *values.shape))
        self._fill(pooled, values, "cells", np.flatnonzero(missing.any(axis=1)))
        return Moments(np.where(missing, pooled[0], values), np.where(missing, pooled[1], 0.0))

    def from_scores(self, scores: np.ndarray, with_sd: bool) -> Moments:
        """Of the rows that have these scores, noise included."""
        maps = np.concatenate([self.loadings, self.intercept[..., None]], axis=-1)
        inputs = np.column_stack([scores, np.ones(len(scores))])
        if not with_sd:
            return Moments(inputs @ maps.mean(axis=0).T, np.empty(0))
        noise = self.noise if self.noise.ndim == 2 else np.diagonal(self.noise, axis1=1, axis2=2)
        if self.dof is None:
            return affine_moments(inputs, maps.mT, noise)
        mean, sd = affine_moments(inputs, maps.mT, 0 * noise)
        factors = self._inflation(slice(None), (scores**2).sum(axis=1), scores.shape[1])[:, 0]
        return Moments(mean, np.sqrt(sd**2 + factors.T @ noise / len(noise)))

    def draw_scores(self, values: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """One (row, component) draw of z for each draw of the parameters.

        By Matheron's rule: the error in the mean of z for a simulated row is a draw of the error
        for the real one.
        """
        n_draws, d, k = self.loadings.shape
        scores = generator.standard_normal((n_draws, len(values), k))
        for part in self._cutter.parts(values):
            observed = part.patterns.observed[:, None]
            for draws, deviations in self._deviations(values, part):
                own, some = scores[draws, part.rows.ravel()], self._some(draws)
                noise = self._colour(generator.standard_normal((*own.shape[:2], d)), draws)
                simulated = (own @ self.loadings[draws].mT + noise).reshape(-1, *part.rows.shape, d)
                real = some.scores(deviations, part.patterns)
                error = (
                    own.reshape(real.mean.shape)
                    - some.scores(simulated * observed, part.patterns).mean
                )
                if self.dof is not None:
                    dof = self.dof[draws, None, None]
                    squares = generator.chisquare(dof + observed.sum(axis=-1), error.shape[:-1])
                    error *= np.sqrt((dof + real.distance()) / squares)[..., None]
                scores[draws, part.rows.ravel()] = (real.mean + error).reshape(own.shape)
        return scores

    def log_densities(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows' positions and their (draw, row) log densities, until all rows are done."""

        def of(part: Part) -> tuple[np.ndarray, np.ndarray]:
            found = []
            for draws, given in self._conditionals(values, part):
                dof = None if self.dof is None else self.dof[draws, None, None]
                found.append(row_log_densities(given, part.patterns.observed, dof))
            return part.rows.ravel(), np.concatenate(found).reshape(len(self), -1)

        parts = self._cutter.parts(values)
        while some := list(islice(parts, 4 * N_CORES)):
            yield from in_threads(of, some)

    def distances(self, values: np.ndarray) -> np.ndarray:
        """Each row's mean squared Mahalanobis distance over its number of observed cells."""
        totals = np.empty(len(values))
        for part in self._cutter.parts(values):
            found = self._conditionals(values, part)
            totals[part.rows] = sum(given.distance.sum(axis=0) for _, given in found)
        counts = (~np.isnan(values)).sum(axis=1)
        return totals / len(self) / np.where(counts, counts, np.nan)

    def generate(self, draws: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A new row from each of the given draws. The terms repeat if there are more rows."""
        _, d, k = self.loadings.shape
        rows, scores = (generator.standard_normal((len(draws), size)) for size in (d, k))
        if self.dof is not None:
            spread = np.sqrt(self.dof[draws] / generator.chisquare(self.dof[draws]))[:, None]
            rows, scores = rows * spread, scores * spread
        order = np.argsort(draws, kind="stable")
        for draw, at in zip(*_runs(draws[order], order), strict=True):
            noise = self._colour(rows[at], draw)
            rows[at] = self.intercept[draw] + scores[at] @ self.loadings[draw].T + noise
            if self._terms is not None:
                rows[at] += self._terms[at % len(self._terms)] @ self.coefficients[draw]
        return rows

    @property
    def _cutter(self) -> Cutter:
        n_draws, d, k = self.loadings.shape
        return Cutter(n_draws, d, k, full_noise=self.noise.ndim == 3)

    @cached_property
    def _covariance(self) -> Covariance:
        if self.noise.ndim == 2:
            return LowRankCovariance(self.loadings, self.noise)
        root = np.linalg.cholesky(self.noise + self.loadings @ self.loadings.mT)
        return DenseCovariance(self.loadings, np.linalg.inv(root), 2 * log_diagonal(root))

    def _inflation(self, draws: int | slice, distance: Any, n_observed: Any) -> Any:
        """A Student-t's conditional variances over those of the Gaussian with the same matrix."""
        if self.dof is None:
            return 1.0
        dof = self.dof[draws, None, None]
        return (dof + distance) / (dof + n_observed - 2)

    def _conditionals(self, values: np.ndarray, part: Part) -> Iterator[tuple[slice, Conditional]]:
        patterns = None if part.patterns.observed.all() else part.patterns
        for draws, deviations in self._deviations(values, part):
            yield draws, self._some(draws).condition(deviations, patterns)

    def _colour(self, white: np.ndarray, draws: int | slice) -> np.ndarray:
        """Standard normal (..., row, feature) values as the noise of these draws."""
        if self.noise.ndim == 2:
            return white * np.sqrt(self.noise[draws])[..., None, :]
        return white @ np.linalg.cholesky(self.noise[draws]).mT

    def _some(self, draws: slice) -> Covariance:
        return type(self._covariance)(*(field[draws] for field in self._covariance))

    def _means(self, part: Part, draws: slice) -> np.ndarray:
        means = self.intercept[draws, None, None]
        if self._terms is None:
            return means
        effects = self._terms[part.rows.ravel()] @ self.coefficients[draws]
        return means + effects.reshape(len(means), *part.rows.shape, -1)

    def _deviations(self, values: np.ndarray, part: Part) -> Iterator[tuple[slice, np.ndarray]]:
        """Batches of draws, and the rows less their means, with zero for a missing cell."""
        observed = part.patterns.observed[:, None]
        rows = np.where(observed, values[part.rows], 0.0)
        for draws in self._cutter.batches(part.rows.shape[1], part.patterns):
            deviations = rows - self._means(part, draws)
            deviations *= observed
            yield draws, deviations

    def _fill(
        self, pooled: np.ndarray, values: np.ndarray, what: _Unknowns, only: np.ndarray | None
    ) -> None:
        def fill(part: Part) -> None:
            if part.rows.shape[1] > 2 * values.shape[1] and self.dof is None:
                pooled[:, part.rows] = self._pool_many(values[part.rows[0]], part, what)
            else:
                pooled[:, part.rows] = pooled_moments(self._marginals(values, part, what))

        in_threads(fill, self._cutter.parts(values, 2**16 if self.dof is None else 1024, only))

    def _marginals(
        self, values: np.ndarray, part: Part, what: _Unknowns
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The means and variances under each batch of draws."""
        n_observed = part.patterns.observed.sum(axis=1)[:, None]
        for draws, deviations in self._deviations(values, part):
            mean, variance, distance = getattr(self._some(draws), what)(deviations, part.patterns)
            if self.dof is not None:
                variance = variance * self._inflation(draws, distance(), n_observed)[..., None]
            if what == "cells":
                mean += self._means(part, draws)
            yield mean, variance

    def _pool_many(self, rows: np.ndarray, part: Part, what: str) -> Moments:
        """The moments of many rows of one pattern, from the affine map that each draw applies."""
        observed, origin = part.patterns.observed[0] > 0, self.intercept[0]
        unit_rows = np.eye(len(observed))[None, None, observed]
        wanted, slopes, variances = ~observed if what == "cells" else slice(None), [], []
        for draws in self._cutter.batches(observed.sum(), part.patterns):
            slope, variance, _ = getattr(self._some(draws), what)(unit_rows, part.patterns)
            slopes.append(slope[:, 0][..., wanted])
            variances.append(variance[:, 0, 0, wanted])
        slope, means, known = (
            np.concatenate(slopes),
            self.intercept[:, None],
            np.ones((len(rows), 1)),
        )
        if self._terms is not None:
            means = np.concatenate([means, self.coefficients], axis=1)
            known = np.hstack([known, self._terms[part.rows[0]]])
        constant = (np.eye(means.shape[1], 1) * origin - means)[..., observed] @ slope
        if what == "cells":
            constant += means[..., wanted]
        maps = np.concatenate([slope, constant], axis=1)
        inputs = np.hstack([rows[:, observed] - origin[observed], known])
        pooled = np.zeros((2, len(rows), len(observed) if what == "cells" else maps.shape[-1]))
        pooled[..., wanted] = affine_moments(inputs, maps, np.concatenate(variances))
        return Moments(*pooled[:, None])


def _runs(keys: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct values of sorted `keys`, and the items that go with each."""
    distinct, starts = np.unique(keys, return_index=True)
    return distinct, np.split(items, starts[1:])
