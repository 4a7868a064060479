"""A fitted GP-LVM as a map from latent positions to the mean and variance of every feature."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslatent.models.gplvm.likelihood import Regression
from bayeslatent.models.gplvm.objective import Objective, State, unpack
from bayeslatent.posterior.gplvm_axes import relevance
from bayeslatent.posterior.gplvm_density import LatentDensity

_NUMBERS_A_CHUNK = 2**18


class _Group(NamedTuple):
    """Columns with the same rows, which share a variance. All act on kernel(z, anchors)."""

    features: np.ndarray  # (width,)
    root: np.ndarray  # (anchor, rank): its squares add up to the variance that the data explains
    level: np.ndarray  # (anchor,): the prediction from a column of ones


class Mapping:
    """The predictive Gaussians of the standardised features, with the intercepts integrated out."""

    def __init__(self, objective: Objective, state: State) -> None:
        self._state, self._kernels = state, objective.kernels
        self.intercept, self.intercept_variance = np.zeros((2, len(objective.data.centre)))
        self._views = []
        for (process, solved), blocks in zip(
            objective.solve(state), objective.data.views, strict=True
        ):
            groups, weights = [], []
            for block, regression in zip(blocks, solved.blocks, strict=True):
                precision = regression.curvature + objective.intercept_precision
                self.intercept[block.features] = intercept = regression.slope / precision
                self.intercept_variance[block.features] = 1 / precision
                own = np.linalg.solve(regression.system, regression.sides.mT).mT
                own = own if solved.whitener is None else own @ solved.whitener
                weights.append(np.vstack(own[:, :-1] - intercept[..., None] * own[:, -1:]))
                for g, features in enumerate(block.features):
                    if solved.whitener is None:
                        root = _exact_root(regression, g, block.values[:, g, -1], process.noise)
                    else:
                        sizes, axes = np.linalg.eigh(regression.system[g])
                        root = solved.whitener.T @ axes * np.sqrt(1 - 1 / np.maximum(sizes, 1))
                    groups.append(_Group(features, root, own[g, -1]))
            order = np.argsort(np.concatenate([group.features for group in groups]))
            self._views.append((process, solved.anchors, np.vstack(weights)[order].T, groups))
        self._step = max(_NUMBERS_A_CHUNK // max(len(view[1]) for view in self._views), 1)

    @cached_property
    def density(self) -> LatentDensity:
        mean, log_variance, _, log_hyper = self._state
        variance = np.zeros(1) if log_variance is None else np.exp(log_variance).mean(axis=0)
        each = [relevance(view) for view in unpack(self._kernels, log_hyper)]
        return LatentDensity.of(mean, variance, np.max(each, axis=0))

    def mean(self, points: np.ndarray) -> np.ndarray:
        """(..., feature), at (..., component) points."""
        return self._predict(points, False)[0]

    def moments(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the variance with the noise included."""
        return self._predict(points, True)

    def _predict(self, points: np.ndarray, with_variance: bool) -> tuple[np.ndarray, np.ndarray]:
        flat, shape = (
            points.reshape(-1, points.shape[-1]),
            (*points.shape[:-1], len(self.intercept)),
        )
        mean, variance = np.empty((2, len(flat), shape[-1]))
        for start in range(0, len(flat), self._step):
            rows, used = slice(start, start + self._step), 0
            for process, anchors, weights, groups in self._views:
                basis = process.kernel(flat[rows], anchors)
                mean[rows, used : (used := used + weights.shape[1])] = basis @ weights
                prior = process.kernel.diagonal(flat[rows])
                for features, root, level in groups if with_variance else ():
                    explained = basis @ root
                    left = np.maximum(prior - np.einsum("ij,ij->i", explained, explained), 0)
                    unsure = (1 - basis @ level) ** 2 * self.intercept_variance[features[0]]
                    variance[rows, features] = (left + unsure + process.noise)[:, None]
        return (mean + self.intercept).reshape(shape), variance.reshape(shape)


def _exact_root(regression: Regression, group: int, mask: np.ndarray, noise: float) -> np.ndarray:
    """A smooth kernel has few directions above the noise, and the others explain nothing."""
    present = np.flatnonzero(mask)
    sizes, axes = np.linalg.eigh(regression.system[group][np.ix_(present, present)])
    kept = sizes > noise * (1 + 1e-6)
    root = np.zeros((len(mask), kept.sum()))
    root[present] = axes[:, kept] / np.sqrt(sizes[kept])
    return root
