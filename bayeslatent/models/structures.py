"""The noise structures: each turns sample sites into loadings and a noise covariance."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.linalg import block_diag

from bayeslatent.arrays import Array
from bayeslatent.data.views import view_slices
from bayeslatent.models import priors
from bayeslatent.models.covariance import Covariance, DenseCovariance, LowRankCovariance
from bayeslatent.models.distributions import MatrixCauchy
from bayeslatent.models.linalg import cholesky, invert_lower, log_diagonal
from bayeslatent.models.loadings import Free, LoadingPrior, Matched, Relevant, tied_features
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.view_covariance import ViewCovariance, split_view
from bayeslatent.settings import Prior


class Parameters(NamedTuple):
    """W and Phi, and W W' + Phi in the form that the likelihood wants."""

    loadings: Array  # (feature, component)
    noise_root: Array  # (feature,) standard deviations, or a block-diagonal R with R R' = Phi
    covariance: Covariance


@dataclass(frozen=True)
class Structure:
    """What a noise structure knows: the views' widths, the components and their prior."""

    view_sizes: tuple[int, ...]
    n_components: int
    loadings: LoadingPrior = Free()  # noqa: RUF009 (it is frozen)

    @property
    def groups(self) -> np.ndarray:
        """A number for each feature, equal for features that share a noise variance."""
        return np.arange(sum(self.view_sizes))

    @property
    def ties(self) -> tuple[np.ndarray, np.ndarray]:
        """`groups`, and the same for features that share their loadings."""
        return self.groups, tied_features(self.loadings, self.view_sizes)

    @property
    def n_parameters(self) -> int:
        """How many numbers determine W W' + Phi."""
        d, k = sum(self.view_sizes), self.n_components
        d //= 2 if isinstance(self.loadings, Matched) and not self.loadings.soft else 1
        return d * k - k * (k - 1) // 2 + self._n_noise_parameters

    @property
    def n_free_loadings(self) -> int:
        """Of each feature. Under ARD none is free, since the view's other features shrink them."""
        return 0 if isinstance(self.loadings, Relevant) else self.n_components

    @property
    def _n_noise_parameters(self) -> int:
        return int(self.groups.max()) + 1

    def sample(self, prior: ScaledPrior) -> Parameters:
        raise NotImplementedError

    def describe(self, prior: Prior) -> str:
        """The distributions that `sample` draws from, in words."""
        noise = f"noise variance beyond rounding ~ Exponential(mean {prior.noise_scale:g})"
        return f"{self.loadings.describe(prior)}, {noise}"

    def _sample_loadings(self, prior: ScaledPrior) -> Array:
        if self.n_components == 0:
            return numpyro.deterministic("loadings", jnp.zeros((sum(self.view_sizes), 0)))
        return self.loadings.sample(prior, self.view_sizes, self.n_components)


@dataclass(frozen=True)
class Diagonal(Structure):
    """A noise variance for each feature."""

    def sample(self, prior: ScaledPrior) -> Parameters:
        loadings = self._sample_loadings(prior)
        sizes = np.bincount(self.groups)
        relative = priors.sample_relative_noise(prior, len(sizes))
        if len(sizes) < len(self.groups):
            relative = (np.eye(len(sizes))[self.groups] * relative).sum(axis=1)
        noise = prior.noise_floor + prior.noise_unit * relative
        numpyro.deterministic("noise_variance", noise)
        return Parameters(loadings, jnp.sqrt(noise), LowRankCovariance(loadings, noise))


@dataclass(frozen=True)
class Isotropic(Diagonal):
    """A noise variance for each view."""

    @property
    def groups(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.view_sizes)), self.view_sizes)


@dataclass(frozen=True)
class IdenticalIsotropic(Diagonal):
    """One noise variance for all views."""

    @property
    def groups(self) -> np.ndarray:
        return np.zeros(sum(self.view_sizes), dtype=int)


@dataclass(frozen=True)
class Full(Structure):
    """A noise covariance matrix for each of three or more views, or of two with constrained W."""

    @property
    def _n_noise_parameters(self) -> int:
        return sum(d * (d + 1) // 2 for d in self.view_sizes)

    def sample(self, prior: ScaledPrior) -> Parameters:
        loadings = self._sample_loadings(prior)
        root, _ = _sample_views("view_noise", prior, self.view_sizes, 0)
        noise = numpyro.deterministic("noise_covariance", root @ root.T)
        total = cholesky(noise + loadings @ loadings.T)
        covariance = DenseCovariance(loadings, invert_lower(total), 2 * log_diagonal(total))
        return Parameters(loadings, root, covariance)

    def describe(self, prior: Prior) -> str:
        return f"{self.loadings.describe(prior)}, noise {_describe_views(prior)}"


@dataclass(frozen=True)
class Canonical(Structure):
    """Two views with full noise: probabilistic CCA (Bach and Jordan 2005).

    The likelihood sees only each view's covariance and a cross-covariance of rank k, so the prior
    is on those. After whitening the views, the cross-covariance is Ux M R^-T Uy' with R R' =
    I + M'M. W and Phi follow by giving each view the root of each canonical correlation.
    """

    @property
    def n_parameters(self) -> int:
        k = self.n_components
        return sum(d * (d + 1) // 2 + d * k for d in self.view_sizes) - k * k

    def sample(self, prior: ScaledPrior) -> Parameters:
        (dx, dy), k = self.view_sizes, self.n_components
        root, (frame_x, frame_y) = _sample_views("view", prior, self.view_sizes, k)
        whitener, log_det = invert_lower(root), 2 * log_diagonal(root)
        loadings, noise_root = jnp.zeros((dx + dy, 0)), root
        if k:
            coupling = numpyro.sample(
                "coupling", MatrixCauchy(jnp.full(k, prior.coupling_scale), k)
            )
            stretch = cholesky(coupling.T @ coupling + np.eye(k))
            # Whiten y's residual given x directly, which stays exact as a correlation nears 1.
            x, y = (whitener[view] for view in view_slices(self.view_sizes))
            change = (stretch - np.eye(k)) @ (frame_y.T @ y) - coupling.T @ (frame_x.T @ x)
            whitener = jnp.concatenate([x, y + frame_y @ change])
            log_det -= 2 * log_diagonal(stretch)
            left, correlations, right = jnp.linalg.svd(coupling @ invert_lower(stretch).T)
            directions = jnp.concatenate([frame_x @ left, frame_y @ right.T])
            loadings = root @ directions * jnp.sqrt(correlations)
            lost = root @ directions * (1 - jnp.sqrt(jnp.maximum(1 - correlations, 0.0)))
            noise_root -= block_diag(np.ones((dx, dx)), np.ones((dy, dy))) * (lost @ directions.T)
        numpyro.deterministic("loadings", loadings)
        numpyro.deterministic("noise_covariance", noise_root @ noise_root.T)
        return Parameters(loadings, noise_root, DenseCovariance(loadings, whitener, log_det))

    def describe(self, prior: Prior) -> str:
        return f"{_describe_views(prior)}, coupling ~ MatrixCauchy({prior.coupling_scale:g})"


def _sample_views(
    name: str, prior: ScaledPrior, sizes: tuple[int, ...], n_shared: int
) -> tuple[Array, tuple[Array, ...]]:
    """The Cholesky factor of a block-diagonal covariance, and each view's shared directions."""
    levels = priors.sample_relative_noise(prior, len(sizes))
    views = (
        split_view(numpyro.sample(f"{name}_{v}", ViewCovariance(levels[v], size, n_shared)))
        for v, size in enumerate(sizes)
    )
    roots, frames = zip(*views, strict=True)
    return prior.scale[:, None] * block_diag(*roots), frames


def _describe_views(prior: Prior) -> str:
    return (
        f"covariance of a view ~ matrix F(level), level ~ Exponential(mean {prior.noise_scale:g})"
    )
