"""Where in the latent space a new row is expected to lie.

The training rows often leave most of N(0, I) empty, and there the fitted functions are arbitrary.
So a new row's prior is a kernel density estimate from the training scores, in which N(0, I) counts
as one more row.
"""

from typing import NamedTuple

import numpy as np

from bayeslatent.models.likelihood import LOG_2PI

_MOST_CENTRES = 1000
_POINTS_A_CHUNK = 256


class LatentDensity(NamedTuple):
    """The scores, shrunk so that the variance stays 1. Widths of 1 give N(0, I) itself."""

    scores: np.ndarray  # (centre, component)
    width: np.ndarray  # (component,)

    @classmethod
    def of(cls, scores: np.ndarray, variance: np.ndarray, relevance: np.ndarray) -> LatentDensity:
        """The widths are a multiple of the lengthscales, chosen by leave-one-out likelihood."""
        if len(scores) > _MOST_CENTRES:
            scores = np.random.default_rng(0).choice(scores, _MOST_CENTRES, replace=False)
        lengths = relevance.max() / relevance
        widths = (np.minimum(np.sqrt(variance + (lengths / 2**i) ** 2), 1) for i in range(9))
        tried = [cls(scores, width) for width in widths]
        return max(tried, key=lambda one: one.log_density(scores, leave_out=True).sum())

    @property
    def _centres(self) -> np.ndarray:
        return self.scores * np.sqrt(1 - self.width**2)

    def log_density(self, points: np.ndarray, leave_out: bool = False) -> np.ndarray:
        """At (..., component) points; `leave_out` is for the scores, each less its own centre."""
        normal = -(points**2 + LOG_2PI).sum(axis=-1) / 2
        if (self.width == 1).all():
            return normal
        centres, flat = self._centres / self.width, points.reshape(-1, len(self.width)) / self.width
        left = np.column_stack([flat, -(flat**2).sum(axis=1) / 2, np.ones(len(flat))])
        right = np.column_stack([centres, np.ones(len(centres)), -(centres**2).sum(axis=1) / 2]).T
        sums = np.empty(len(flat))
        for start in range(0, len(flat), _POINTS_A_CHUNK):
            exponents = left[start : start + _POINTS_A_CHUNK] @ right
            if leave_out:
                np.fill_diagonal(exponents[:, start:], -np.inf)
            # Underflow makes exp slow, and terms so small are lost beside the normal part.
            terms = np.exp(np.maximum(exponents, -600, out=exponents), out=exponents)
            sums[start : start + _POINTS_A_CHUNK] = terms.sum(axis=1)
        sums, count = np.where(sums > 1e-200, sums, 0), len(centres) - leave_out
        with np.errstate(divide="ignore"):
            estimate = np.log(sums.reshape(normal.shape)) - (np.log(self.width) + LOG_2PI / 2).sum()
        return np.logaddexp(estimate, normal) - np.log(count + 1)

    def sample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        noise = generator.standard_normal((count, len(self.width)))
        near = generator.choice(self._centres, count) + self.width * noise
        return np.where(generator.integers(len(self.scores) + 1, size=(count, 1)) == 0, noise, near)
