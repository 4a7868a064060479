"""Scores, missing cells, densities and new rows from the draws of a GP-LVM."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from bayeslatent.data.copies import is_original
from bayeslatent.models.gplvm.columns import Units
from bayeslatent.models.gplvm.objective import State
from bayeslatent.posterior.gplvm_mapping import Mapping
from bayeslatent.posterior.gplvm_rows import log_normal, place_rows
from bayeslatent.posterior.pooling import pooled_moments
from bayeslatent.posterior.predictive import Moments

_CELLS_A_CHUNK = 2**20


class FittedRows(NamedTuple):
    """Which training rows take part in a fit.

    An empty row would only distort the scores' density. A copy would pass for a second measurement
    without any noise, so it takes its original's scores instead.
    """

    informed: np.ndarray  # (row,), whether it has an observed cell
    original: np.ndarray  # (row,), the position of the row that it is a copy of, or its own

    @property
    def mask(self) -> np.ndarray:
        return self.informed & is_original(self.original)

    def expand(self, scores: np.ndarray, prior: Callable[..., np.ndarray]) -> np.ndarray:
        """From (..., fitted row, component) values to all rows. Empty ones get `prior(shape)`."""
        if self.mask.all():
            return np.ascontiguousarray(scores)
        padded = prior((*scores.shape[:-2], len(self.informed), scores.shape[-1]))
        padded[..., self.mask, :] = scores
        return padded.take(self.original, axis=-2)


class GPPredictive:
    """An equal mixture of Gaussian processes, one for each of `states`.

    A variational state stands for any number of draws, and may be listed that many times.
    """

    def __init__(
        self,
        states: list[State],
        mapping: Callable[[State], Mapping],
        units: Units,
        rows: FittedRows,
    ) -> None:
        self._rows = rows
        self._states, self._mapping, (self._centre, self._scale) = states, mapping, units

    def __len__(self) -> int:
        return len(self._states)

    def _mappings(self) -> Iterator[Mapping]:
        return map(self._mapping, self._states)

    def _standardise(self, values: np.ndarray) -> np.ndarray:
        return (values - self._centre) / self._scale

    def _pool(self, moments: Callable[[Mapping], tuple[np.ndarray, np.ndarray]]) -> Moments:
        each = map(moments, self._mappings())
        return pooled_moments((mean[None], variance[None]) for mean, variance in each)

    def _in_units(self, moments: Moments) -> Moments:
        return Moments(self._centre + self._scale * moments.mean, self._scale * moments.sd)

    def scores(self, values: np.ndarray) -> Moments:
        return self._pool(lambda mapping: place_rows(mapping, self._standardise(values)).scores)

    def cells(self, values: np.ndarray) -> Moments:
        missing, mean, sd = np.isnan(values), values.copy(), np.zeros(values.shape)
        if (rows := missing.any(axis=1)).any():
            cells = self._standardise(values[rows])
            found = self._in_units(self._pool(lambda mapping: place_rows(mapping, cells).cells))
            mean[missing], sd[missing] = (part[missing[rows]] for part in found)
        return Moments(mean, sd)

    def from_scores(self, scores: np.ndarray, with_sd: bool) -> Moments:
        return self._in_units(self._pool(lambda mapping: mapping.moments(scores)))

    def draw_scores(self, values: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        draws = np.empty((len(self), *self._states[0].mean.shape))
        for draw, state in zip(draws, self._states, strict=True):
            draw[:] = _draw(state, generator)
        return self._rows.expand(draws, generator.standard_normal)

    def log_densities(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        densities = np.empty((len(self), len(values)))
        for own, found in zip(
            densities, self._log_densities(self._standardise(values)), strict=True
        ):
            own[:] = found
        densities -= ~np.isnan(values) @ np.log(self._scale)
        yield np.arange(len(values)), densities

    def _log_densities(self, cells: np.ndarray) -> Iterator[np.ndarray]:
        return (place_rows(mapping, cells).log_density for mapping in self._mappings())

    def generate(self, draws: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        if all(state is self._states[0] for state in self._states):
            draws = np.zeros_like(draws)
        rows = generator.standard_normal((len(draws), len(self._centre)))
        for draw in np.unique(draws):
            mapping, chosen = self._mapping(self._states[draw]), np.flatnonzero(draws == draw)
            scores = mapping.density.sample(len(chosen), generator)
            for part in gen_batches(len(chosen), -(-_CELLS_A_CHUNK // rows.shape[1])):
                mean, variance = mapping.moments(scores[part])
                drawn = mean + np.sqrt(variance) * rows[chosen[part]]
                rows[chosen[part]] = self._centre + self._scale * drawn
        return rows


class TrainingPredictive(GPPredictive):
    """For export: the density of each training row given its own scores in each draw."""

    def _log_densities(self, cells: np.ndarray) -> Iterator[np.ndarray]:
        generator, seen, values = np.random.default_rng(0), ~np.isnan(cells), np.nan_to_num(cells)
        for state, mapping in zip(self._states, self._mappings(), strict=True):
            scores = self._rows.expand(_draw(state, generator), np.zeros)
            yield log_normal(values, seen, *mapping.moments(scores))


def _draw(state: State, generator: np.random.Generator) -> np.ndarray:
    if state.log_variance is None:
        return state.mean
    return generator.normal(state.mean, np.exp(state.log_variance / 2))
