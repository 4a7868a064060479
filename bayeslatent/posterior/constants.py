"""Constant columns, put back among the draws and the predictions of a model of the others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bayeslatent.data.constants import Constants
from bayeslatent.posterior.predictive import Moments, Predictive

_FEATURE_AXES = ("feature", "other_feature")


def widen_draws(
    draws: Mapping[str, np.ndarray], dimensions: Mapping[str, tuple[str, ...]], constants: Constants
) -> dict[str, np.ndarray]:
    """(chain, draw, ...) draws over all features. Nothing acts on a constant but its intercept."""
    fills = {"intercept": constants.values, "noise_variance": constants.variances}
    wide = dict(draws)
    for name in draws.keys() & dimensions.keys():
        for axis, dimension in enumerate(dimensions[name], start=2):
            if dimension in _FEATURE_AXES:
                wide[name] = constants.insert(wide[name], fills.get(name, 0.0), axis)
    if "noise_covariance" in wide and (at := np.flatnonzero(constants.mask)).size:
        wide["noise_covariance"][..., at, at] = constants.variances
    return wide


def narrow_draws(
    draws: Mapping[str, np.ndarray], dimensions: Mapping[str, tuple[str, ...]], constants: Constants
) -> dict[str, np.ndarray]:
    """(draw, ...) draws over the varying features."""
    narrow = dict(draws)
    for name in draws.keys() & dimensions.keys():
        for axis, dimension in enumerate(dimensions[name], start=1):
            if dimension in _FEATURE_AXES:
                narrow[name] = constants.drop(narrow[name], axis)
    return narrow


@dataclass(frozen=True)
class WithConstants:
    """A `Predictive` of all columns. A constant says nothing of a row, and has no density."""

    varying: Predictive
    constants: Constants

    def __len__(self) -> int:
        return len(self.varying)

    def scores(self, values: np.ndarray) -> Moments:
        return self.varying.scores(self.constants.drop(values))

    def cells(self, values: np.ndarray) -> Moments:
        constants = self.constants
        mean, sd = self.varying.cells(constants.drop(values))
        missing = np.isnan(given := values[:, constants.mask])
        return Moments(
            constants.insert(mean, np.where(missing, constants.values, given)),
            constants.insert(sd, missing * np.sqrt(constants.variances)),
        )

    def from_scores(self, scores: np.ndarray, with_sd: bool) -> Moments:
        constants = self.constants
        mean, sd = self.varying.from_scores(scores, with_sd)
        if with_sd:
            sd = constants.insert(sd, np.sqrt(constants.variances))
        return Moments(constants.insert(mean, constants.values), sd)

    def draw_scores(self, values: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return self.varying.draw_scores(self.constants.drop(values), generator)

    def log_densities(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self.varying.log_densities(self.constants.drop(values))

    def generate(self, draws: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        constants = self.constants
        rows = self.varying.generate(draws, generator)
        noise = generator.standard_normal((len(rows), len(constants.values)))
        return constants.insert(rows, constants.values + np.sqrt(constants.variances) * noise)
