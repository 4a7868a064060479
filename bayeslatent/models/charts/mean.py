"""Coordinates for the intercept and the coefficients of the terms."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

from bayeslatent.arrays import Array
from bayeslatent.classical.solvers import principal_axes
from bayeslatent.data.blocks import Observations
from bayeslatent.data.terms import term_mask
from bayeslatent.data.views import view_slices
from bayeslatent.models.charts.pieces import Reader, Sites
from bayeslatent.models.linalg import log_diagonal
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import Estimate
from bayeslatent.models.structures import Structure

_MANY_FEATURES = 64


class _Span(NamedTuple):
    """Under diagonal noise, the directions of the whitened loadings."""

    axes: Array  # (feature, component)
    stretch: Array  # (component,): the total sd along each axis, less 1
    shift: Array | None  # (component, component): from a step along the axes to one of the scores


class MeanCoordinates(NamedTuple):
    """As in a multivariate regression, the errors have covariance (C'C)^-1 x (W W' + Phi).

    Each view has its own C'C, since it may lack rows and has terms of its own.
    """

    origin: Array  # (1 + term, feature)
    root: Array  # (feature,) sds of the noise, or the Cholesky factor of W W' + Phi
    span: _Span | None
    designs: Array  # (view, 1 + term, 1 + term): lower roots of (C'C)^-1
    weights: Array  # (view, feature): 0 outside the view, and larger for a rarely seen feature
    own_roots: tuple[Array, ...]  # of each view's covariance given the others, if it has own terms
    own_terms: tuple[int, ...]
    log_det: Array

    @classmethod
    def around(
        cls,
        estimate: Estimate,
        structure: Structure,
        prior: ScaledPrior,
        data: Observations,
        own_terms: tuple[int, ...],
    ) -> MeanCoordinates:
        slopes = data.terms.slopes if estimate.coefficients is None else estimate.coefficients
        origin, views = np.vstack([estimate.mean, slopes]), view_slices(structure.view_sizes)
        n_common, own_terms = len(origin) - sum(own_terms), own_terms * any(own_terms)
        loadings, noise, span = estimate.loadings, estimate.noise, None
        if noise.ndim == 2:
            root = np.linalg.cholesky(noise + loadings @ loadings.T)
            log_det = n_common * log_diagonal(root)
        else:
            root = np.sqrt(noise)
            span = _span(loadings / root[:, None])
            log_det = n_common * (np.log(root).sum() + np.log1p(span.stretch).sum())

        applies = term_mask(len(origin), structure.view_sizes, own_terms)
        widths = np.vstack([prior.intercept_scale * prior.scale, prior.coefficient_sd])
        variance = (loadings**2).sum(axis=1) + (noise if noise.ndim == 1 else np.diag(noise))
        designs, weights = np.zeros((len(views), len(origin), len(origin))), []
        for design, view in zip(designs, views, strict=True):
            own = np.ix_(*[applies[:, view.start]] * 2)
            pull = np.diag((variance / widths**2)[:, view].mean(axis=1))
            # Factorising in reverse makes the root of the inverse a lower triangle.
            upper = np.linalg.cholesky((_gram(data, view) + pull)[own][::-1, ::-1])[::-1, ::-1]
            design[own] = np.linalg.inv(upper).T
            weights.append(np.zeros(len(variance)))
            weights[-1][view] = np.sqrt(data.n_observed[view].mean() / data.n_observed[view])
            log_det += (np.log(weights[-1][view]) * len(upper) - log_diagonal(upper)).sum()

        own_roots: tuple[np.ndarray, ...] = ()
        if own_terms:
            total = loadings @ loadings.T + (np.diag(noise) if noise.ndim == 1 else noise)
            whitener = np.linalg.inv(np.linalg.cholesky(total))
            own_roots = tuple(np.linalg.inv(np.linalg.qr(whitener[:, v], "r")).T for v in views)
            log_det += np.dot(own_terms, [np.linalg.slogdet(own)[1] for own in own_roots])
        rest = designs, np.array(weights), own_roots, own_terms, np.asarray(log_det)
        return cls(origin, root, span, *rest)

    @property
    def size(self) -> int:
        own = zip(self.own_terms, self.own_roots, strict=True)
        n_common = len(self.origin) - sum(self.own_terms)
        return n_common * len(self.root) + sum(count * len(root) for count, root in own)

    def read(self, reader: Reader, loadings: Array | None) -> Sites:
        n_common, span = len(self.origin) - sum(self.own_terms), self.span
        errors = reader.take(n_common, len(self.root))
        reader.log_jacobian += self.log_det
        if span is None:
            errors = errors @ self.root.T
        else:
            errors = (errors + (errors @ span.axes * span.stretch) @ span.axes.T) * self.root
        if self.own_terms:
            own = zip(self.own_terms, self.own_roots, strict=True)
            blocks = (reader.take(count, len(root)) @ root.T for count, root in own)
            errors = jnp.concatenate([errors, block_diag(*blocks)])
        if len(errors) == 1:
            errors *= (self.designs[:, 0] * self.weights).sum(axis=0)
        else:
            errors = ((self.designs @ errors) * self.weights[:, None]).sum(axis=0)

        common = errors[:n_common]
        if span is not None and span.shift is not None and loadings is not None:
            # A shift of the scores moves the mean along the loadings as drawn, which in many
            # dimensions stray far from the axes. Following them is a shear, with Jacobian 1.
            moved = (common / self.root) @ span.axes @ span.shift @ (loadings.T / self.root)
            common += (moved - moved @ span.axes @ span.axes.T) * self.root
        common += self.origin[:n_common]
        sites = {"intercept": common[0], "common_coefficients": common[1:]}
        cells = map(view_slices, (self.own_terms, tuple(map(len, self.own_roots))))
        for v, at in enumerate(zip(*cells, strict=True)):
            sites[f"own_coefficients_{v}"] = (self.origin + errors)[n_common:][at]
        return sites


def _span(whitened: np.ndarray) -> _Span:
    lengths, axes = principal_axes(whitened.T, whitened.shape[1])
    shift = axes.T @ whitened / (1 + lengths**2)[:, None]
    return _Span(axes, np.hypot(1, lengths) - 1, shift if len(axes) >= _MANY_FEATURES else None)


def _gram(data: Observations, view: slice) -> np.ndarray:
    """C'C over the rows in which one of the view's features is observed, on average."""
    total = np.zeros(())
    for block in data.blocks:
        seen = 1.0 if block.patterns is None else block.patterns.observed[:, view].mean(axis=1)
        rows = (block.weights.T * np.sqrt(seen)).reshape(block.weights.shape[-1], -1)
        total = total + rows @ rows.T
    return total
