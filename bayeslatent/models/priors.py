"""The prior of the linear models in the user's units, and the sites that all structures share."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.ops import segment_sum
from jax.scipy.linalg import block_diag

from bayeslatent.arrays import Array, namespace
from bayeslatent.data.blocks import Observations
from bayeslatent.data.resolution import FEW_CELLS, HIGHEST_FLOOR
from bayeslatent.data.views import view_slices
from bayeslatent.settings import Prior

if TYPE_CHECKING:
    from bayeslatent.models.structures import Structure

LEAST_DOF = 2.0  # so that rows have a variance


class ScaledPrior(NamedTuple):
    """A `Prior` with nothing left open. What depends on the data is an array, not compiled in."""

    location: Array  # (feature,)
    scale: Array  # (feature,)
    noise_unit: Array  # (feature,): the variance in which a feature's noise is measured
    noise_floor: Array  # (feature,): the least noise variance
    loading_unit: Array  # (feature,)
    coefficient_sd: Array  # (term, feature)
    intercept_scale: float
    loading_scale: float
    noise_scale: float
    coupling_scale: float
    mismatch_scale: float


def scale_prior(
    prior: Prior,
    structure: Structure,
    data: Observations | None,
    standardize: bool = False,
    n_terms: int = 0,
) -> ScaledPrior:
    """Settle the prior's location and scale: its own, else the data's, else 0 and 1.

    Features that the structure ties share a noise variance or their loadings: as they are, or
    after each is divided by its scale if `standardize` is set. `n_terms` counts the terms where
    there is no data.
    """
    groups = structure.ties
    d, xp = len(groups[0]), np if data is None else namespace(data.variance)
    defaults = (np.zeros(d), np.ones(d)) if data is None else (data.centre, _noise_sd(data))
    location = _per_feature("location", prior.location, defaults[0])
    scale = _per_feature("scale", prior.scale, defaults[1])
    if prior.scale is not None and (scale <= 0).any():
        raise ValueError("The prior's scale must be positive.")

    noise_unit = _pooled(scale**2, groups[0])
    scale = xp.where(scale > 0, scale, xp.sqrt(noise_unit))
    loading_unit = scale if standardize else xp.sqrt(_pooled(scale**2, groups[1]))
    noise_unit = scale**2 if standardize else noise_unit
    floor = np.zeros(d) if data is None else _noise_floor(data, structure, noise_unit)
    # A covariate's effect is measured against all of a feature's spread, not what it leaves.
    spread, term_sd = scale, np.ones(n_terms) if data is None else data.terms.sd
    if data is not None and prior.scale is None:
        spread = xp.maximum(xp.sqrt(data.terms.total_variance), scale)
    coefficient_sd = prior.coefficient_scale * spread / term_sd[:, None]
    widths = (float(getattr(prior, name)) for name in ScaledPrior._fields[6:])
    return ScaledPrior(location, scale, noise_unit, floor, loading_unit, coefficient_sd, *widths)


def for_varying_features(prior: Prior, constant: np.ndarray) -> Prior:
    """Without the locations and scales that it gives for the features in the mask `constant`."""
    given = {
        name: own for name in ("location", "scale") if (own := getattr(prior, name)) is not None
    }
    kept = {name: _per_feature(name, own, constant)[~constant] for name, own in given.items()}
    return replace(prior, **kept)


def _pooled(values: Array, groups: np.ndarray) -> Array:
    """Each feature's value replaced by the mean of its group's."""
    counts = np.bincount(groups)
    if namespace(values) is np:
        return (np.bincount(groups, values) / counts)[groups]
    return (segment_sum(values, groups, len(counts)) / counts)[groups]


def _noise_floor(data: Observations, structure: Structure, unit: Array) -> Array:
    """The least noise variance that the features' resolution and their cells can support.

    A feature's own parameters reproduce as many of its cells exactly. Only the cells beyond those
    can show that the noise is small, so the floor rises as they run out.
    """
    xp, groups = namespace(data.variance), structure.groups
    n_parameters = 1 + structure.n_free_loadings + data.terms.n_fitted
    own_spare = xp.maximum(data.n_observed - n_parameters, 0)
    spare = np.bincount(groups)[groups] * _pooled(own_spare, groups)
    shortage = xp.maximum(1 - spare / FEW_CELLS, 0)
    floor = xp.maximum(data.noise_floor, shortage * HIGHEST_FLOOR * data.variance)
    return unit * _pooled(floor / unit, groups)


def _noise_sd(data: Observations) -> Array:
    """What the terms leave. Where they use up nearly all cells, that says little."""
    xp = namespace(data.variance)
    if not len(data.terms.sd):
        return xp.sqrt(data.variance)
    free = xp.maximum(data.n_observed - 1 - data.terms.n_fitted, 0)
    borrowed = xp.maximum(FEW_CELLS - free, 0)
    squares = data.n_observed * data.variance + borrowed * data.terms.total_variance
    return xp.sqrt(squares / (free + borrowed))


def _per_feature(name: str, given: Array, default: Array) -> Array:
    if given is None:
        return default
    values, n_features = np.asarray(given, dtype=float), len(default)
    if values.shape not in ((), (n_features,)) or not np.isfinite(values).all():
        raise ValueError(f"The prior's {name} must be a finite number, or {n_features} of them.")
    return np.broadcast_to(values, n_features).copy()


# A mode depends on the measure that the density refers to. A site's "log_measure" converts its
# density to one whose mode is free of units and of the order of the features.


def sample_intercept(prior: ScaledPrior) -> Array:
    normal = dist.Normal(prior.location, prior.intercept_scale * prior.scale, validate_args=False)
    return numpyro.sample("intercept", normal.to_event(1))


def sample_coefficients(
    prior: ScaledPrior, view_sizes: tuple[int, ...], own_terms: tuple[int, ...]
) -> Array:
    """The (term, feature) regression, or None. A view's own terms have no effect on the others."""
    if not len(prior.coefficient_sd):
        return None

    def normal(name: str, sd: Array) -> Array:
        if not sd.size:
            return jnp.zeros(sd.shape)
        return numpyro.sample(name, dist.Normal(0.0, sd, validate_args=False).to_event(2))

    n_common = len(prior.coefficient_sd) - sum(own_terms)
    parts = [normal("common_coefficients", prior.coefficient_sd[:n_common])]
    if any(own_terms):
        sds, cells = prior.coefficient_sd[n_common:], map(view_slices, (own_terms, view_sizes))
        own = (
            normal(f"own_coefficients_{v}", sds[at])
            for v, at in enumerate(zip(*cells, strict=True))
        )
        parts.append(block_diag(*own))
    return numpyro.deterministic("coefficients", jnp.concatenate(parts))


def sample_dof() -> Array:
    """The Student-t's degrees of freedom, under the prior of Juarez and Steel (2010), shifted."""
    gamma, measure = dist.Gamma(2.0, 0.1, validate_args=False), {"log_measure": jnp.log}
    excess = numpyro.sample("excess_dof", gamma, infer=measure)
    return numpyro.deterministic("degrees_of_freedom", LEAST_DOF + excess)


def sample_relative_noise(prior: ScaledPrior, size: int) -> Array:
    """Noise variances less their floors, in units of `prior.noise_unit`."""
    exponential = dist.Exponential(jnp.full(size, 1 / prior.noise_scale), validate_args=False)
    measure = {"log_measure": lambda value: jnp.log(value).sum()}
    return numpyro.sample("relative_noise", exponential.to_event(1), infer=measure)
