"""Coordinates for loadings under ARD, and for their relevances."""

from contextlib import suppress
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from scipy.linalg import block_diag, solve_triangular
from scipy.special import gammaln

from bayeslatent.arrays import Array
from bayeslatent.data.blocks import Observations
from bayeslatent.data.views import view_slices
from bayeslatent.models.charts.pieces import Positive, Reader, Sites
from bayeslatent.models.covariance import observed_grams
from bayeslatent.models.linalg import cholesky, diagonal, log_diagonal
from bayeslatent.models.loadings import by_feature
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import Estimate, Relevance
from bayeslatent.models.structures import Structure

_MOST_MIXED = 48  # components; the mixture needs a matrix of their number to the fourth power


class _Mixture(NamedTuple):
    """Loadings that are independent given the scores move together once those are integrated out.

    The strongest columns M become M (I + G). This swaps the part of their errors that lies in the
    span of M for a G of the right covariance. Columns that are on in the same views can rotate
    almost freely, so among them G acts by an exact rotation.
    """

    bases: Array  # (column, a, a): from a column's white coordinates in the span to its G
    root: Array  # (a * a, a * a): from all those coordinates to the true G
    shares: Array  # (a,): how far a column's other errors grow with its length
    alike: Array  # (a, a): 1 above the diagonal for columns with the same views
    log_det: Array

    def apply(self, reader: Reader, columns: Array, sd: Array, white: Array) -> tuple[Array, Array]:
        """The columns with their errors, and the log growth of each."""
        (d, a), eye = columns.shape, np.eye(columns.shape[1])

        def split(errors: Array) -> tuple[Array, Array]:
            inside = ((columns.T @ (errors / sd**2)).T[..., None] * self.bases).sum(axis=1)
            return inside, errors - columns @ (self.bases * inside[:, None]).sum(axis=-1).T

        inside, outside = split(sd * white)
        change = (self.root @ inside.ravel()).reshape(a, a).T
        stretch, turn = diagonal(change), self.alike * change
        lower = change * (1 - eye) - turn + turn.T + eye * jnp.exp(stretch)
        # The errors outside the span are mixed too, by two shears, which have Jacobian 1.
        for triangle in np.tri(a, k=-1), np.tri(a, k=-1).T:
            outside += split(outside @ (triangle * self.shares[:, None] * lower))[1]
        # Cayley's rotation (I - A)^-1 (I + A) of the skew matrix A.
        skew = (turn - turn.T) / 2
        gram = cholesky(eye + skew.T @ skew)
        rotation = cho_solve((gram, True), (eye + skew) @ (eye + skew))
        later, growth = self.alike.sum(axis=1), self.shares * stretch
        reader.log_jacobian += self.log_det + ((1 + later) * stretch + (d - a) * growth).sum()
        reader.log_jacobian -= (later + self.alike.sum(axis=0)) @ jnp.log(diagonal(gram))
        return columns @ (lower @ rotation) + outside * jnp.exp(growth), growth


class RelevanceCoordinates(NamedTuple):
    """A loading follows its relevance as far as the prior, and not the data, determines it.

    So a component that is off meets no funnel. Each one that is on has two signs and a place in
    the order, and the chart counts those that it leaves out.
    """

    loadings: Array  # (feature, component), in the prior's units
    unit: Array  # (feature, 1)
    sd: Array  # (feature, component)
    prior_share: Array  # (feature, component): of a loading's precision
    variance: Array  # (view, component): the squared relevances
    variances: Positive | None  # None holds them fixed
    mixture: _Mixture | None
    log_copies: Array
    view_sizes: tuple[int, ...]
    n_weak: int = 0  # a component that the data does not need is off

    @classmethod
    def around(
        cls,
        estimate: Estimate,
        structure: Structure,
        prior: ScaledPrior,
        data: Observations,
        fixed: bool,
    ) -> RelevanceCoordinates:
        assert estimate.relevance is not None
        unit, found, sizes = prior.loading_unit[:, None], estimate.relevance, structure.view_sizes
        loadings, noise = estimate.loadings / unit, estimate.noise[:, None] / unit**2
        (d, k), n_on = loadings.shape, int(found.on.any(axis=0).sum())

        # The data measures a relevance against the error of a loading. Where the loadings are zero
        # it only bounds their sum of squares, and for an unused component only to second order.
        views, widths = view_slices(sizes), np.array(sizes)[:, None]
        level = np.array([[1 / (1 / noise[view]).mean()] for view in views])
        offset = np.tile(level / d / np.sqrt(data.n_rows), k)
        offset[:, :n_on] = [1 / found.information[view, :n_on].mean(axis=0) for view in views]
        zero = np.array([~loadings[view].any(axis=0) for view in views])
        offset[:, :n_on] *= np.where(zero, 2 / widths, 1)[:, :n_on]
        step = np.where(zero, 0.35, np.sqrt(2 / widths))
        variance = np.where(zero, offset / 3, found.variance)
        spread = found.prior_variance * np.repeat(variance / found.variance, sizes, axis=0)
        sd = (found.information + 1 / spread) ** -0.5

        variances = Positive.around(variance.ravel(), offset.ravel(), step.ravel())
        mixture = None
        if a := min(n_on, _MOST_MIXED):
            strongest = Relevance(*(part[:, :a] for part in found._replace(prior_variance=spread)))
            mixture = _mixture(loadings[:, :a], noise, sd[:, :a], strongest, data, fixed)
        copies = np.asarray(n_on * np.log(2) + gammaln(k + 1) - gammaln(k - n_on + 1))
        free = None if fixed else variances
        return cls(loadings, unit, sd, sd**2 / spread, variance, free, mixture, copies, sizes)

    @property
    def size(self) -> int:
        return np.size(self.loadings) + (0 if self.variances is None else np.size(self.variance))

    def read(self, reader: Reader) -> Sites:
        white, variance = reader.take(*self.loadings.shape), self.variance
        reader.log_jacobian += jnp.log(self.sd * self.unit).sum() + self.log_copies
        if self.variances is not None:
            variance = self.variances.read(reader).reshape(variance.shape)
            ratio = by_feature(variance / self.variance, self.view_sizes)
            # What that ratio does to the mean and the variance of a loading given the scores.
            shrink = ratio / (ratio + self.prior_share * (1 - ratio))
            white = jnp.sqrt(shrink) * white + (shrink - 1) * self.loadings / self.sd
            reader.log_jacobian += (jnp.log(shrink).sum() - jnp.log(4 * variance).sum()) / 2
        loadings, relevance = self.loadings + self.sd * white, jnp.sqrt(variance)
        if self.mixture is not None:
            a = len(self.mixture.shares)
            strongest = (part[:, :a] for part in (self.loadings, self.sd, white))
            mixed, growth = self.mixture.apply(reader, *strongest)
            loadings = jnp.hstack([mixed, loadings[:, a:]])
            if self.variances is not None:
                relevance *= jnp.exp(jnp.pad(growth, (0, white.shape[1] - a)))
                reader.log_jacobian += len(relevance) * growth.sum()
        return {"loadings": self.unit * loadings, "relevance": relevance}


def _mixture(
    columns: np.ndarray,
    noise: np.ndarray,
    sd: np.ndarray,
    found: Relevance,
    data: Observations,
    fixed: bool,
) -> _Mixture:
    """From the curvature in G, whose entries are numbered column by column."""
    a, eye = columns.shape[1], np.eye(columns.shape[1])
    counts = np.concatenate([block.n_rows for block in data.blocks])
    grams = [observed_grams(columns / np.sqrt(noise), block.patterns) for block in data.blocks]
    explained = (eye - np.linalg.inv(eye + np.concatenate(grams))).reshape(-1, a * a)
    shares = np.diag((counts @ explained).reshape(a, a)) / counts.sum()
    # The likelihood sees G + G'.
    fisher = (explained.T * counts @ explained).reshape(a, a, a, a)
    curvature = (fisher.transpose(0, 2, 1, 3) + fisher.transpose(0, 2, 3, 1)).reshape(a * a, -1)
    # A relevance grows with its column, so the prior resists the other entries of G.
    free = 1 - eye * (0 if fixed else shares)
    pulls = (
        columns * own / np.sqrt(v)[:, None]
        for own, v in zip(free, found.prior_variance.T, strict=True)
    )
    curvature += block_diag(*(pull.T @ pull for pull in pulls))
    curvature += np.eye(a * a)
    # Mixing the errors outside the span changes their volume, which frees rotations and resists
    # shears. Short of its full size, that keeps the axes near the estimate's.
    errors = (1 - eye) * (found.information.T @ sd**2)
    transposed = np.eye(a * a)[np.arange(a * a).reshape(a, a).T.ravel()]
    for share in (0.8, 0.4, 0.0):
        with suppress(np.linalg.LinAlgError):
            volume = share * np.sqrt(errors * errors.T).ravel() * transposed
            lower = np.linalg.cholesky(curvature + volume)
            break

    triangles = np.array([np.linalg.qr(columns / own[:, None], mode="r") for own in sd.T])
    root = solve_triangular(lower, np.eye(a * a), lower=True).T
    log_det = np.linalg.slogdet(triangles)[1].sum() - log_diagonal(lower)
    alike = np.triu((found.on[:, :, None] == found.on[:, None]).all(axis=0), 1).astype(float)
    return _Mixture(np.linalg.inv(triangles), root, shares, alike, np.asarray(log_det))
