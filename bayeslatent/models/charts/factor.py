"""Coordinates for loadings that are free, matched or not negative."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.special import gammaln

from bayeslatent.arrays import Array
from bayeslatent.classical.solvers import principal_axes
from bayeslatent.data.blocks import Observations
from bayeslatent.models.charts.pieces import Positive, Reader, Sites, inverse_softplus
from bayeslatent.models.distributions import log_rotation_volume
from bayeslatent.models.linalg import log_diagonal
from bayeslatent.models.loadings import Matched, NonNegative
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import Estimate
from bayeslatent.models.structures import Structure


class Trapezoid(NamedTuple):
    """W = Phi0^(1/2) U L with L lower trapezoidal, so that no rotation is left.

    Phi0 is the estimate's noise, and U an orthogonal basis that starts with the axes of the
    whitened estimate; no feature is an anchor. The prior is invariant to rotations, so dropping
    them costs only a Jacobian (Leung and Drton 2016).
    """

    noise_root: Array  # (feature,) standard deviations, or a Cholesky factor
    axes: Array  # (feature, component): the first columns of U
    mirror: Array  # (feature, component): U's other columns are those of I - mirror axes'
    lengths: Positive  # the diagonal of L
    inside: Array  # (component, component): the errors of the top of L
    outside: Array  # (component,): those of its other rows, for each unit of a column's length
    n_weak: Array

    @classmethod
    def around(
        cls, loadings: np.ndarray, noise: np.ndarray, n: float, margin: float | None
    ) -> Trapezoid:
        d, k = loadings.shape
        root = np.sqrt(noise) if noise.ndim == 1 else np.linalg.cholesky(noise)
        whitened = loadings / root[:, None] if noise.ndim == 1 else np.linalg.solve(root, loadings)
        lengths, axes = principal_axes(whitened.T, k)
        # The largest eigenvalue of white noise (Marchenko and Pastur) is 1 + chance.
        chance = (1 + np.sqrt(d / n)) ** 2 - 1
        n_weak = (np.log1p(lengths**2) < np.log1p(chance) + (margin or 0) * np.sqrt(8 / n)).sum()
        lengths = np.maximum(lengths, 0.1 * n**-0.25)
        signal = np.maximum(lengths**2, np.sqrt(d / n))
        # The error of a mean along each axis, and how much less exactly a column of L is known.
        error, leverage = np.sqrt((1 + signal) / n), np.sqrt(1 + 1 / signal)
        step = error * leverage / np.sqrt(2) / (1 + np.sqrt(signal))

        # One block reflection takes the first k unit vectors to the axes.
        left, cosines, right = np.linalg.svd(axes[:k])
        normal = axes + np.eye(d, k) @ left @ right
        mirror = normal @ right.T / (1 + cosines) @ right
        errors = error[:, None] * leverage, leverage / error / n
        diagonal = Positive.around(lengths, np.ones(k), step)
        return cls(root, axes, mirror, diagonal, *errors, np.asarray(n_weak))

    @property
    def size(self) -> int:
        d, k = self.axes.shape
        return d * k - k * (k - 1) // 2

    def read(self, reader: Reader) -> Sites:
        d, k = self.axes.shape
        if k == 0:
            return {}
        lengths, below = self.lengths.read(reader), reader.take_below_diagonal(k, self.inside)
        # The rows outside the axes grow with the columns' lengths, as their errors do.
        growth = jnp.sqrt(1 + lengths**2)
        rest = reader.take(d - k, k, step=self.outside) @ (below + np.eye(k) * growth)
        whitened = self.axes @ (below + np.eye(k) * lengths) + jnp.pad(rest, ((k, 0), (0, 0)))
        whitened -= self.mirror @ (self.axes[k:].T @ rest)
        if self.noise_root.ndim == 1:
            loadings, log_det = self.noise_root[:, None] * whitened, jnp.log(self.noise_root).sum()
        else:
            loadings, log_det = self.noise_root @ whitened, log_diagonal(self.noise_root)
        rotations = log_rotation_volume(k) + (np.arange(k)[::-1] * jnp.log(lengths)).sum()
        reader.log_jacobian += rotations + (d - k) * jnp.log(growth).sum() + k * log_det
        return {"loadings": loadings}


class Orthant(NamedTuple):
    """Each loading as a softplus. The orders of the components, which it leaves out, count."""

    origin: Array  # (feature, component)
    step: Array  # (feature, component)
    n_weak: Array

    @classmethod
    def around(
        cls, loadings: np.ndarray, noise: np.ndarray, n: float, margin: float | None
    ) -> Orthant:
        variance = noise if noise.ndim == 1 else np.diag(noise)
        step = np.sqrt((variance[:, None] + loadings**2 / 2) / n)
        steps = np.maximum(loadings / step, 0.01 if margin is None else 0.5)
        n_weak = Trapezoid.around(loadings, noise, n, margin).n_weak
        return cls(inverse_softplus(steps), step, n_weak)

    @property
    def size(self) -> int:
        return int(np.prod(self.origin.shape))

    def read(self, reader: Reader) -> Sites:
        position = self.origin + reader.take(*self.origin.shape)
        log_slopes = jnp.log(self.step) + jax.nn.log_sigmoid(position)
        reader.log_jacobian += log_slopes.sum() + gammaln(self.origin.shape[1] + 1)
        return {"loadings": self.step * jax.nn.softplus(position)}


class Pair(NamedTuple):
    """Matched views count as one, with their precisions added."""

    common: Trapezoid | Orthant
    mismatch: Array | None  # (feature of a view, component)
    step: Array

    @property
    def size(self) -> int:
        return self.common.size + (0 if self.mismatch is None else np.size(self.mismatch))

    @property
    def n_weak(self) -> Array:
        return self.common.n_weak

    def read(self, reader: Reader) -> Sites:
        sites = {"common_loadings": self.common.read(reader)["loadings"]}
        if self.mismatch is not None:
            sites["mismatch"] = self.mismatch + reader.take(*self.mismatch.shape, step=self.step)
        return sites


def free_coordinates(
    estimate: Estimate,
    structure: Structure,
    prior: ScaledPrior,
    data: Observations,
    margin: float | None,
) -> Trapezoid | Orthant | Pair:
    kind, n = structure.loadings, data.n_observed.mean()
    single = Orthant if isinstance(getattr(kind, "common", kind), NonNegative) else Trapezoid
    if not isinstance(kind, Matched):
        return single.around(estimate.loadings, estimate.noise, n, margin)
    unit, d = prior.loading_unit, structure.view_sizes[0]
    x, y = np.split(estimate.loadings / unit[:, None], 2)
    if estimate.noise.ndim == 1:
        noise = variance = 1 / (unit**2 / estimate.noise).reshape(2, d).sum(axis=0)
    else:
        precision = np.linalg.inv(estimate.noise / np.outer(unit, unit))
        variance = np.diag(noise := np.linalg.inv(precision[:d, :d] + precision[d:, d:]))
    common = single.around((x + y) / 2, noise, n, margin)
    step = (prior.mismatch_scale**-2 + n / (4 * variance[:, None])) ** -0.5
    if not (kind.soft and isinstance(common, Trapezoid)):
        return Pair(common, None, step)
    root = common.noise_root
    whitened = (x + y) / root[:, None] if root.ndim == 1 else np.linalg.solve(root, x + y)
    return Pair(common, (x - y) @ orthogonal_procrustes(whitened, common.axes)[0], step)
