"""Coordinates for the noise, where it is free of the loadings.

The data measure a block of noise only through the block's variance given all the other features.
The uncertainty of z is part of that, so the noise itself may come close to zero.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from bayeslatent.arrays import Array
from bayeslatent.data.blocks import Observations
from bayeslatent.data.views import view_slices
from bayeslatent.models.charts.pieces import Levels, Positive, Reader, Sites
from bayeslatent.models.covariance import LowRankCovariance
from bayeslatent.models.linalg import cholesky, invert_lower, log_diagonal
from bayeslatent.models.priors import LEAST_DOF, ScaledPrior
from bayeslatent.models.starts import Estimate
from bayeslatent.models.structures import Structure


class VarianceCoordinates(NamedTuple):
    """For the noise variances of the diagonal and isotropic structures."""

    variances: Positive

    @classmethod
    def around(
        cls, estimate: Estimate, groups: np.ndarray, prior: ScaledPrior, data: Observations
    ) -> VarianceCoordinates:
        def pool(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, data.n_observed * values) / np.bincount(
                groups, data.n_observed
            )

        precision = LowRankCovariance(estimate.loadings, estimate.noise).precision_diagonal()
        total = pool((precision * prior.noise_unit) ** 2) ** -0.5
        value = np.maximum(pool((estimate.noise - prior.noise_floor) / prior.noise_unit), 0)
        offset = np.maximum(total - value, 0.01 * total)
        return cls(
            Positive.around(value, offset, np.sqrt(2 / np.bincount(groups, data.n_observed)))
        )

    @property
    def size(self) -> int:
        return len(self.variances.origin)

    def read(self, reader: Reader) -> Sites:
        return {"relative_noise": self.variances.read(reader)}


class _ViewNoise(NamedTuple):
    """One view's noise: across its loadings, and then along them given that.

    Where a factor loads on only two views, they can trade the second part freely. These
    coordinates keep that ridge straight.
    """

    root: Array  # the estimate's Cholesky factor, in the prior's units
    axes: Array  # an orthogonal matrix that ends with the directions of the whitened loadings
    step: Array  # (): the error of a mean
    spreads: Array  # (direction,): the sd given the other views, in units of the noise
    pivots: Positive

    def read(self, reader: Reader) -> Array:
        d, m = len(self.root), len(self.spreads)
        across = invert_lower(reader.take_precision_root(d - m, self.step))
        slopes = reader.take(m, d - m, step=self.step * self.spreads[:, None])
        pivots = jnp.sqrt(self.pivots.read(reader))
        steps = jnp.minimum(self.step * self.spreads[:, None] * self.spreads, 1.0)
        along = reader.take_below_diagonal(m, steps) + np.eye(m) * pivots
        powers = d - m + 2 + np.arange(m)
        reader.log_jacobian += m * log_diagonal(across) - (powers * jnp.log(pivots)).sum()
        change = self.axes @ jnp.block([[across, np.zeros((d - m, m))], [slopes @ across, along]])
        return self.root @ cholesky(change @ change.T)


class CovarianceCoordinates(NamedTuple):
    """For the noise covariance matrices of the views."""

    views: tuple[_ViewNoise, ...]
    levels: Levels

    @classmethod
    def around(
        cls,
        root: np.ndarray,
        whitened: np.ndarray,
        slices: list[slice],
        prior: ScaledPrior,
        data: Observations,
    ) -> CovarianceCoordinates:
        """`root` is the Cholesky factor of the estimate's noise, which `whitened` the loadings."""
        views, k = [], whitened.shape[1]
        for view in slices:
            others = np.concatenate([np.delete(whitened, view, axis=0), np.eye(k)])
            unexplained = whitened[view] @ np.linalg.inv(np.linalg.qr(others, mode="r"))
            axes, sds, _ = np.linalg.svd(unexplained)
            offsets, step = sds[::-1] ** 2, np.asarray(data.n_observed[view].mean() ** -0.5)
            ones = np.ones(len(offsets))
            pivots = Positive.around(ones, np.maximum(offsets, 0.01), np.sqrt(2) * step * ones)
            own = root[view, view] / prior.scale[view, None]
            views.append(_ViewNoise(own, axes[:, ::-1], step, np.sqrt(1 + offsets), pivots))
        return cls(tuple(views), Levels.around([view.root for view in views]))

    @property
    def size(self) -> int:
        return sum(1 + len(view.root) * (len(view.root) + 1) // 2 for view in self.views)

    def read(self, reader: Reader) -> Sites:
        sites = {f"view_noise_{v}": view.read(reader) for v, view in enumerate(self.views)}
        return sites | self.levels.read(reader)


def noise_coordinates(
    estimate: Estimate, structure: Structure, prior: ScaledPrior, data: Observations
) -> VarianceCoordinates | CovarianceCoordinates:
    if estimate.noise.ndim == 1:
        return VarianceCoordinates.around(estimate, structure.groups, prior, data)
    root, views = np.linalg.cholesky(estimate.noise), view_slices(structure.view_sizes)
    whitened = np.linalg.solve(root, estimate.loadings)
    return CovarianceCoordinates.around(root, whitened, views, prior, data)


class DofCoordinate(NamedTuple):
    """For the degrees of freedom of Student-t rows, which the data measure on a log scale."""

    excess: Positive
    size: int = 1

    @classmethod
    def around(cls, dof: float, n_rows: float) -> DofCoordinate:
        step = min(np.sqrt((2 + dof) / n_rows), 0.7)
        return cls(Positive.around(*np.array([[dof - LEAST_DOF], [LEAST_DOF], [step]])))

    def read(self, reader: Reader) -> Sites:
        return {"excess_dof": self.excess.read(reader)[0]}
