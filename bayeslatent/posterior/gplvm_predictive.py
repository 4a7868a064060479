"""Scores, missing cells, densities and new rows from the draws of a GP-LVM."""

from collections.abc import Callable, Iterator

import numpy as np

from bayeslatent.models.gplvm.objective import Objective, State
from bayeslatent.posterior.gplvm_mapping import Mapping
from bayeslatent.posterior.gplvm_rows import log_normal, place_rows, pool
from bayeslatent.posterior.predictive import Moments


def informed_rows(values: np.ndarray) -> np.ndarray:
    """The rows that take part in a fit. An empty one would only distort the scores' density."""
    return ~np.isnan(values).all(axis=1)


def all_rows(
    scores: np.ndarray, informed: np.ndarray, prior: Callable[..., np.ndarray]
) -> np.ndarray:
    """(..., row, component) values of the informed rows, with `prior(shape)` for the others."""
    padded = prior((*scores.shape[:-2], len(informed), scores.shape[-1]))
    padded[..., informed, :] = scores
    return padded


class GPPredictive:
    """An equal mixture of Gaussian processes, one for each of `states`.

    A variational state stands for any number of draws, and may be listed that many times.
    """

    def __init__(self, objective: Objective, states: list[State]) -> None:
        self._objective, self._states = objective, states
        self._centre, self._scale = objective.data.centre, objective.data.scale

    def __len__(self) -> int:
        return len(self._states)

    def _mappings(self) -> Iterator[Mapping]:
        for position, state in enumerate(self._states):
            if position == 0 or state is not self._states[position - 1]:
                mapping = Mapping(self._objective, state)
            yield mapping

    def _standardise(self, values: np.ndarray) -> np.ndarray:
        return (values - self._centre) / self._scale

    def _pool(self, moments: Callable[[Mapping], tuple[np.ndarray, np.ndarray]]) -> Moments:
        mean, variance = (
            np.stack(p, axis=1) for p in zip(*map(moments, self._mappings()), strict=True)
        )
        mean, variance = pool(np.full(mean.shape[:2], 1 / len(self)), mean, variance)
        return Moments(mean, np.sqrt(variance))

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
        draws = np.stack([_draw(state, generator) for state in self._states])
        return all_rows(draws, informed_rows(values), generator.standard_normal)

    def log_densities(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        each = self._log_densities(self._standardise(values))
        yield np.arange(len(values)), np.stack(each) - ~np.isnan(values) @ np.log(self._scale)

    def _log_densities(self, cells: np.ndarray) -> list[np.ndarray]:
        return [place_rows(mapping, cells).log_density for mapping in self._mappings()]

    def generate(self, draws: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        if all(state is self._states[0] for state in self._states):
            draws = np.zeros_like(draws)
        rows = generator.standard_normal((len(draws), len(self._centre)))
        for draw in np.unique(draws):
            mapping, chosen = Mapping(self._objective, self._states[draw]), draws == draw
            mean, variance = mapping.moments(mapping.density.sample(chosen.sum(), generator))
            rows[chosen] = mean + np.sqrt(variance) * rows[chosen]
        return self._centre + self._scale * rows


class TrainingPredictive(GPPredictive):
    """For export: the density of each training row given its own scores in each draw."""

    def _log_densities(self, cells: np.ndarray) -> list[np.ndarray]:
        generator, seen, values = np.random.default_rng(0), ~np.isnan(cells), np.nan_to_num(cells)
        return [
            log_normal(values, seen, *mapping.moments(scores))
            for scores, mapping in zip(
                self.draw_scores(cells, generator), self._mappings(), strict=True
            )
        ]


def _draw(state: State, generator: np.random.Generator) -> np.ndarray:
    if state.log_variance is None:
        return state.mean
    return generator.normal(state.mean, np.exp(state.log_variance / 2))
