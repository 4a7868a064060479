"""Coordinates for two views with full noise: x's covariance, then the regression of y on x."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

from bayeslatent.arrays import Array
from bayeslatent.classical.solvers import canonical_pairs
from bayeslatent.data.blocks import Observations
from bayeslatent.models.charts.pieces import Levels, Positive, Reader, Sites
from bayeslatent.models.distributions import log_cauchy_constant, log_rotation_volume
from bayeslatent.models.likelihood import LOG_2PI
from bayeslatent.models.linalg import cholesky, invert_lower, log_diagonal, orthonormalise
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import Estimate
from bayeslatent.models.structures import Structure


class Span(NamedTuple):
    """The directions of one view that the regression uses, in the estimate's canonical variates.

    A strong component stays near its own variate. A weak one may point anywhere among the
    remaining variates, so the weak ones are read as a normal matrix and orthonormalised.
    """

    root: Array  # Cholesky factor of the view's covariance, in the prior's units
    variates: Array  # from canonical variates to the view whitened by `root`
    step: Array  # (): the error of a mean
    strong_steps: Array  # (strong,)
    weak_lengths: Positive

    def n_coordinates(self) -> int:
        d, s, w = len(self.root), len(self.strong_steps), len(self.weak_lengths.origin)
        return 1 + d * (d + 1) // 2 + (d - s) * (s + w) - w * (w - 1) // 2

    def read(self, reader: Reader) -> Array:
        d, s, w = len(self.root), len(self.strong_steps), len(self.weak_lengths.origin)
        columns = reader.take(d - s, s, step=self.strong_steps)
        reader.log_jacobian += log_cauchy_constant(d - s - w, s + w)
        if w:
            lengths = self.weak_lengths.read(reader)
            triangle = reader.take_below_diagonal(w) + np.eye(w) * lengths
            trapezoid = jnp.concatenate([triangle, reader.take(d - s - w, w)])
            reader.log_jacobian += (
                log_rotation_volume(w)
                + (np.arange(w)[::-1] * jnp.log(lengths)).sum()
                - 0.5 * (trapezoid**2 + LOG_2PI).sum()
                - log_cauchy_constant(d - s - w, w)
            )
            # From the last column to the first, which keeps the trapezoid's zeros.
            columns = jnp.hstack([columns, orthonormalise(trapezoid[:, ::-1])[0][:, ::-1]])
        return jnp.concatenate([np.eye(s, s + w), columns])


class CanonicalCoordinates(NamedTuple):
    """x ~ N(0, (Kx'Kx)^-1) and y given x ~ N(B x, (Ky'Ky)^-1), after whitening by the estimate.

    B' = Gx blockdiag(strong, weak) Gy' has rank k, with each G a `Span`. The likelihood is then
    close to a product of Gaussians however near a canonical correlation is to 1.
    """

    x: Span
    y: Span  # its variates are in units of y's residual
    slopes: Array  # (component,): the diagonal of the estimate's B
    slope_step: Array
    levels: Levels

    @classmethod
    def around(
        cls,
        estimate: Estimate,
        structure: Structure,
        prior: ScaledPrior,
        data: Observations,
        margin: float | None,
    ) -> CanonicalCoordinates:
        (dx, dy), k, n = structure.view_sizes, structure.n_components, _paired_rows(data, structure)
        covariance = estimate.noise + estimate.loadings @ estimate.loadings.T
        joint = np.linalg.cholesky(covariance / np.outer(prior.scale, prior.scale))
        correlations, weights_x, weights_y = canonical_pairs(joint[:dx].T, joint[dx:].T)
        correlations = correlations[:k]
        residual = np.sqrt(np.maximum(1 - correlations**2, 1e-14))
        slopes = correlations / residual

        n_strong = k
        if margin is not None:
            # The largest sample correlation of independent views (Wachter 1980).
            chance = np.sin(min(np.arcsin(np.sqrt(np.minimum([dx / n, dy / n], 1))).sum(), 1.57))
            n_strong = int((np.arcsinh(slopes) > np.arctanh(chance) + margin / np.sqrt(n)).sum())

        def span(view: slice, weights: np.ndarray, units: np.ndarray) -> Span:
            root = np.linalg.cholesky(joint[view] @ joint[view].T)
            lengths = np.sqrt(len(root) - np.arange(n_strong, k))
            return Span(
                root=root,
                variates=root.T @ weights * units,
                step=np.asarray(data.n_observed[view].mean() ** -0.5),
                strong_steps=1 / np.maximum(slopes[:n_strong] * np.sqrt(n), 1),
                weak_lengths=Positive.around(lengths, 10 * lengths, 0.07 / lengths),
            )

        x = span(slice(dx), weights_x, np.ones(dx))
        y = span(slice(dx, None), weights_y, np.concatenate([residual, np.ones(dy - k)]))
        return cls(x, y, slopes, np.asarray(n**-0.5), Levels.around([x.root, y.root]))

    @property
    def n_weak(self) -> int:
        return len(self.x.weak_lengths.origin)

    @property
    def size(self) -> int:
        regression = (len(self.slopes) - self.n_weak) ** 2 + self.n_weak**2
        return self.x.n_coordinates() + self.y.n_coordinates() + regression

    def read(self, reader: Reader) -> Sites:
        x, y = self.x, self.y
        dx, dy, k, w = len(x.root), len(y.root), len(self.slopes), self.n_weak
        sites = self.levels.read(reader)
        precision_x = reader.take_precision_root(dx, x.step)
        precision_y = reader.take_precision_root(dy, y.step)
        root_x = invert_lower(precision_x)
        root_y = y.variates @ invert_lower(precision_y)
        covariance_y = root_y @ root_y.T
        frame_x, frame_y = jnp.zeros((dx, 0)), jnp.zeros((dy, 0))

        if k:
            strong = jnp.diag(self.slopes[: k - w]) + reader.take(
                k - w, k - w, step=self.slope_step
            )
            weak = jnp.diag(self.slopes[k - w :]) + reader.take(w, w, step=self.slope_step)
            frame_x, gram_x = orthonormalise(root_x.T @ (x.variates @ x.read(reader)))
            residual_frame, gram_y = orthonormalise(precision_y @ y.read(reader))
            coupling = sites["coupling"] = gram_x.T @ block_diag(strong, weak) @ gram_y
            directions = root_y @ residual_frame
            explained = directions @ coupling.T
            covariance_y += explained @ explained.T
            reader.log_jacobian += (
                (k - dx) * log_diagonal(gram_x)
                + (k - dy) * log_diagonal(gram_y)
                + k * (log_diagonal(precision_y) - log_diagonal(precision_x))
            )
            if 0 < w < k:
                reader.log_jacobian += 2 * w * log_diagonal(cholesky(strong.T @ strong))
        root_y = cholesky(covariance_y)
        if k:
            stretch = cholesky(coupling.T @ coupling + np.eye(k))
            frame_y = invert_lower(root_y) @ (directions @ stretch)

        sites["view_0"] = jnp.hstack([x.root @ root_x, frame_x])
        sites["view_1"] = jnp.hstack([y.root @ root_y, frame_y])
        return sites


def _paired_rows(data: Observations, structure: Structure) -> float:
    """In how many rows a feature of x and a feature of y are both observed, on average."""
    dx, total = structure.view_sizes[0], 0.0
    for block in data.blocks:
        if block.patterns is None:
            total += block.n_rows.sum()
        else:
            observed = block.patterns.observed
            total += block.n_rows @ (observed[:, :dx].mean(axis=1) * observed[:, dx:].mean(axis=1))
    return max(total, 1.0)
