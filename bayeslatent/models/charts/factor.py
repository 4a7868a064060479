"""The chart for free loadings: every structure but two views with full noise."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from bayeslatent.classical.solvers import principal_axes
from bayeslatent.data.blocks import Observations
from bayeslatent.data.views import view_slices
from bayeslatent.models.charts.noise import CovarianceCoordinates, VarianceCoordinates
from bayeslatent.models.charts.pieces import Positive, Reader, Sites
from bayeslatent.models.distributions import log_rotation_volume
from bayeslatent.models.linalg import Array, log_diagonal
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import Estimate
from bayeslatent.models.structures import Structure


class FactorChart(NamedTuple):
    """W = Phi0^(1/2) U L with L lower trapezoidal, so that no rotation is left.

    Phi0 is the estimate's noise, and U an orthogonal basis that starts with the axes of the
    whitened estimate; no feature is an anchor. The prior is invariant to rotations, so dropping
    them costs only a Jacobian (Leung and Drton 2016).
    """

    mean: Array  # (feature,)
    noise_root: Array  # (feature,) standard deviations, or a Cholesky factor
    axes: Array  # (feature, component): the first columns of U
    mirror: Array  # (feature, component): U's other columns are those of I - mirror axes'
    lengths: Positive  # the diagonal of L
    inside: Array  # (component,): the error of a mean along each axis
    outside: Array  # (): the error of a mean in any other direction
    leverage: Array  # (component,): how much less exactly than a mean a column of L is known
    n_weak: Array
    noise: VarianceCoordinates | CovarianceCoordinates

    @classmethod
    def around(
        cls,
        estimate: Estimate,
        structure: Structure,
        prior: ScaledPrior,
        data: Observations,
        margin: float | None,
    ) -> "FactorChart":
        (d, k), n = estimate.loadings.shape, data.n_observed.mean()
        noise: VarianceCoordinates | CovarianceCoordinates
        if estimate.noise.ndim == 1:
            root = np.sqrt(estimate.noise)
            whitened = estimate.loadings / root[:, None]
            noise = VarianceCoordinates.around(estimate, structure.groups, prior, data)
        else:
            root, views = np.linalg.cholesky(estimate.noise), view_slices(structure.view_sizes)
            whitened = np.linalg.solve(root, estimate.loadings)
            noise = CovarianceCoordinates.around(root, whitened, views, prior, data)

        lengths, axes = principal_axes(whitened.T, k)
        # The largest eigenvalue of white noise (Marchenko and Pastur) is 1 + chance.
        chance = (1 + np.sqrt(d / n)) ** 2 - 1
        n_weak = (np.log1p(lengths**2) < np.log1p(chance) + (margin or 0) * np.sqrt(8 / n)).sum()
        lengths = np.maximum(lengths, 0.1 * n**-0.25)
        signal = np.maximum(lengths**2, np.sqrt(d / n))
        inside, leverage = np.sqrt((1 + signal) / n), np.sqrt(1 + 1 / signal)
        step = inside * leverage / np.sqrt(2) / (1 + np.sqrt(signal))

        # One block reflection takes the first k unit vectors to the axes.
        left, cosines, right = np.linalg.svd(axes[:k])
        normal = axes + np.eye(d, k) @ left @ right
        mirror = normal @ right.T / (1 + cosines) @ right
        diagonal = Positive.around(lengths, np.ones(k), step)
        errors = inside, np.asarray(n**-0.5), leverage
        return cls(estimate.mean, root, axes, mirror, diagonal, *errors, np.asarray(n_weak), noise)

    @property
    def size(self) -> int:
        d, k = self.axes.shape
        return d + d * k - k * (k - 1) // 2 + self.noise.size

    def __call__(self, coordinates: Array) -> tuple[Sites, Array]:
        (d, k), reader = self.axes.shape, Reader(coordinates)
        sites = self.noise.read(reader)
        lengths = self.lengths.read(reader)
        below = reader.take_below_diagonal(k, self.inside[:, None] * self.leverage)
        # The rows outside the axes grow with the columns' lengths, as their errors do.
        growth = jnp.sqrt(1 + lengths**2)
        step = self.outside**2 * self.leverage / self.inside
        rest = reader.take(d - k, k, step=step) @ (below + np.eye(k) * growth)

        # The mean is one more column, for it too is least certain along the axes.
        top = jnp.column_stack([below + np.eye(k) * lengths, reader.take(k, step=self.inside)])
        rest = jnp.column_stack([rest, reader.take(d - k, step=self.outside)])
        whitened = self.axes @ top - self.mirror @ (self.axes[k:].T @ rest)
        whitened += jnp.pad(rest, ((k, 0), (0, 0)))
        if self.noise_root.ndim == 1:
            columns, log_det = self.noise_root[:, None] * whitened, jnp.log(self.noise_root).sum()
        else:
            columns, log_det = self.noise_root @ whitened, log_diagonal(self.noise_root)

        sites["intercept"] = self.mean + columns[:, k]
        if k:
            sites["loadings"] = columns[:, :k]
        rotations = log_rotation_volume(k) + (np.arange(k)[::-1] * jnp.log(lengths)).sum()
        volume = rotations + (d - k) * jnp.log(growth).sum() + (k + 1) * log_det
        return sites, reader.log_jacobian + volume
