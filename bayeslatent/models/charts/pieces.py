"""What the charts are assembled from."""

from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayeslatent.arrays import Array

type Sites = dict[str, Array]


class Reader:
    """Deals out a flat vector of coordinates, and collects the log Jacobian of their use."""

    def __init__(self, coordinates: Array) -> None:
        self._coordinates, self._used = coordinates, 0
        self.log_jacobian: Array = 0.0

    def take(self, *shape: int, step: Array = 1.0) -> Array:
        """The next coordinates, multiplied by `step`."""
        start, self._used = self._used, self._used + prod(shape)
        if np.size(step):
            self.log_jacobian += jnp.log(step).sum() * (prod(shape) / np.size(step))
        return self._coordinates[start : self._used].reshape(shape) * step

    def take_below_diagonal(self, size: int, step: Array = 1.0) -> Array:
        """The next coordinates as a strictly lower triangular matrix, multiplied by `step`."""
        if size < 2:
            return jnp.zeros((size, size))
        flat, below = self.take(size * (size - 1) // 2), np.tri(size, k=-1)
        # Folding the vector onto its mirror image puts each entry in the triangle once, and
        # differentiates faster than indexing does.
        folded = jnp.concatenate([flat[size - 1 :], flat[::-1]]).reshape(size - 1, size - 1)
        self.log_jacobian += (below * jnp.log(step)).sum()
        return jnp.pad(folded, ((1, 0), (0, 1))) * below * step

    def take_precision_root(self, size: int, step: Array) -> Array:
        """A lower triangle K near the identity, measured by the invariant measure on K'K."""
        log_diagonal = self.take(size, step=step / np.sqrt(2))
        self.log_jacobian += size * np.log(2) - (np.arange(size)[::-1] * log_diagonal).sum()
        return self.take_below_diagonal(size, step) + np.eye(size) * jnp.exp(log_diagonal)


def inverse_softplus(values: np.ndarray) -> np.ndarray:
    return values + np.log(-np.expm1(-values))


class Positive(NamedTuple):
    """Positive values that the data measure only through log(offset + value).

    Far from zero a coordinate moves that logarithm by `step`. Near zero it moves log(value), so a
    posterior that piles up against zero, as in a Heywood case, meets no wall.
    """

    offset: Array
    step: Array
    origin: Array

    @classmethod
    def around(cls, value: np.ndarray, offset: np.ndarray, step: np.ndarray) -> Positive:
        steps = np.maximum(np.log1p(value / offset) / step, 0.05)
        return cls(offset, step, inverse_softplus(steps))

    def read(self, reader: Reader) -> Array:
        position = self.origin + reader.take(len(self.origin))
        softplus = jax.nn.softplus(position)
        log_slope = jnp.log(self.offset * self.step) + (self.step - 1) * softplus + position
        reader.log_jacobian += log_slope.sum()
        return self.offset * jnp.expm1(self.step * softplus)


class Levels(NamedTuple):
    """For each view, the level around which the prior expects its covariance's eigenvalues."""

    origin: Array
    step: Array

    @classmethod
    def around(cls, roots: list[np.ndarray]) -> Levels:
        """Near the likeliest levels, for covariances with these roots."""
        origins, steps = [], []
        for root in roots:
            spectrum = 2 * np.log(np.linalg.svd(root, compute_uv=False))
            limits = spectrum.min() - 1, spectrum.max() + 1
            origins.append(brentq(lambda b, s: np.tanh((s - b) / 2).sum(), *limits, (spectrum,)))
            shares = expit(spectrum - origins[-1])
            steps.append((1 + len(root) * shares @ (1 - shares)) ** -0.5)
        return cls(np.array(origins), np.array(steps))

    def read(self, reader: Reader) -> Sites:
        log_levels = self.origin + reader.take(len(self.origin), step=self.step)
        reader.log_jacobian += log_levels.sum()
        return {"relative_noise": jnp.exp(log_levels)}
