"""The priors on the loadings: each turns sample sites into W."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayeslatent.arrays import Array
from bayeslatent.models.distributions import FoldedCauchyColumns, MatrixCauchy
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.settings import Prior

# What can be done to the components without changing the posterior.
type Symmetry = Literal["rotation", "signed permutation", "permutation"]


@dataclass(frozen=True)
class Free:
    """Rows of W are normal, with one unknown covariance."""

    symmetry: ClassVar[Symmetry] = "rotation"

    def sample(self, prior: ScaledPrior, sizes: tuple[int, ...], k: int) -> Array:
        return self.sample_site("loadings", prior.loading_scale * prior.loading_unit, k)

    def sample_site(self, name: str, scale: Array, k: int) -> Array:
        cauchy = self._distribution(scale, k)
        # Without the volume of a shell of loadings, the mode would shrink as features are added.
        measure = {"log_measure": lambda value: len(value) * cauchy.log_stretch(value)}
        return numpyro.sample(name, cauchy, infer=measure)

    def _distribution(self, scale: Array, k: int) -> MatrixCauchy:
        return MatrixCauchy(scale, k)

    def describe(self, prior: Prior) -> str:
        return f"loadings ~ MatrixCauchy({prior.loading_scale:g})"


@dataclass(frozen=True)
class NonNegative(Free):
    """Each column of W has the prior of one free component, given that no entry is negative."""

    symmetry: ClassVar[Symmetry] = "permutation"

    def _distribution(self, scale: Array, k: int) -> MatrixCauchy:
        return FoldedCauchyColumns(scale, k)

    def describe(self, prior: Prior) -> str:
        return f"each column of loadings ~ half Cauchy({prior.loading_scale:g})"


@dataclass(frozen=True)
class Matched:
    """Two views have the same loadings (Lahti et al. 2009), or if `soft`, nearly so."""

    common: Free
    soft: bool

    @property
    def symmetry(self) -> Symmetry:
        return self.common.symmetry

    def sample(self, prior: ScaledPrior, sizes: tuple[int, ...], k: int) -> Array:
        scale = jnp.full(sizes[0], prior.loading_scale)
        both = jnp.tile(self.common.sample_site("common_loadings", scale, k), (2, 1))
        if self.soft:
            normal = dist.Normal(jnp.zeros((sizes[0], k)), prior.mismatch_scale)
            mismatch = numpyro.sample("mismatch", normal.to_event(2))
            both += jnp.concatenate([mismatch, -mismatch]) / 2
        return numpyro.deterministic("loadings", prior.loading_unit[:, None] * both)

    def describe(self, prior: Prior) -> str:
        difference = f", their difference ~ Normal(0, {prior.mismatch_scale:g})" * self.soft
        return f"for both views alike {self.common.describe(prior)}{difference}"


@dataclass(frozen=True)
class Relevant:
    """Automatic relevance determination: a scale for each view and component.

    That is Bayesian PCA (Bishop 1999) for one view, and group factor analysis (Virtanen et al.
    2012) for several. If `sparse`, heavy tails let the scale shrink all but a few loadings.
    """

    sparse: bool
    symmetry: ClassVar[Symmetry] = "signed permutation"

    def sample(self, prior: ScaledPrior, sizes: tuple[int, ...], k: int) -> Array:
        half_normal = dist.HalfNormal(jnp.full((len(sizes), k), prior.loading_scale))
        relevance = numpyro.sample("relevance", half_normal.to_event(2))
        scale = prior.loading_unit[:, None] * by_feature(relevance, sizes)
        single = (dist.Cauchy if self.sparse else dist.Normal)(0.0, scale)
        return numpyro.sample("loadings", single.to_event(2))

    def describe(self, prior: Prior) -> str:
        return (
            f"loadings ~ {'Cauchy' if self.sparse else 'Normal'}(0, relevance), relevance of a "
            f"component to a view ~ HalfNormal({prior.loading_scale:g})"
        )


type LoadingPrior = Free | Matched | Relevant


def by_feature(by_view: Array, sizes: tuple[int, ...]) -> Array:
    """Repeat each view's row of a JAX array for all its features."""
    rows = zip(by_view, sizes, strict=True)
    return jnp.concatenate([jnp.broadcast_to(row, (size, len(row))) for row, size in rows])


def tied_features(loadings: LoadingPrior, sizes: tuple[int, ...]) -> np.ndarray:
    """A number for each feature, equal for features that share their loadings."""
    return np.arange(sum(sizes)) % (sizes[0] if isinstance(loadings, Matched) else sum(sizes))
