"""The prior of the linear models in the user's units, and the sites that several share."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayeslatent.data.blocks import Observations
from bayeslatent.models.distributions import MatrixCauchy
from bayeslatent.models.linalg import Array
from bayeslatent.settings import Prior


class ScaledPrior(NamedTuple):
    """A `Prior` with nothing left open. What depends on the data is an array, not compiled in."""

    location: Array  # (feature,)
    scale: Array  # (feature,)
    noise_unit: Array  # (feature,): the variance in which a feature's noise is measured
    intercept_scale: float
    loading_scale: float
    noise_scale: float
    coupling_scale: float


def scale_prior(
    prior: Prior, groups: np.ndarray, data: Observations | None, standardize: bool = False
) -> ScaledPrior:
    """Settle the prior's location and scale: its own, else the data's, else 0 and 1.

    Features with the same number in `groups` share a noise variance: as they are, or after each
    is divided by its scale if `standardize` is set.
    """
    defaults = (0.0, 1.0) if data is None else (data.centre, np.sqrt(data.variance))
    location = _per_feature("location", prior.location, defaults[0], len(groups))
    scale = _per_feature("scale", prior.scale, defaults[1], len(groups))
    if prior.scale is not None and (scale <= 0).any():
        raise ValueError("The prior's scale must be positive.")
    pooled = (np.bincount(groups, scale**2) / np.bincount(groups))[groups]
    scale = np.where(scale > 0, scale, np.sqrt(pooled))
    widths = (float(getattr(prior, name)) for name in ScaledPrior._fields[3:])
    return ScaledPrior(location, scale, scale**2 if standardize else pooled, *widths)


def _per_feature(name: str, given: Array, default: Array, n_features: int) -> np.ndarray:
    values = np.asarray(default if given is None else given, dtype=float)
    if values.shape not in ((), (n_features,)) or not np.isfinite(values).all():
        raise ValueError(f"The prior's {name} must be a finite number, or {n_features} of them.")
    return np.broadcast_to(values, n_features).copy()


# A mode depends on the measure that the density refers to. A site's "log_measure" converts its
# density to one whose mode is free of units and of the order of the features.


def sample_intercept(prior: ScaledPrior) -> Array:
    normal = dist.Normal(prior.location, prior.intercept_scale * prior.scale, validate_args=False)
    return numpyro.sample("intercept", normal.to_event(1))


def sample_loadings(prior: ScaledPrior, n_components: int) -> Array:
    if n_components == 0:
        return numpyro.deterministic("loadings", jnp.zeros((len(prior.scale), 0)))
    cauchy = MatrixCauchy(prior.loading_scale * prior.scale, n_components)
    # Without the volume of a shell of loadings, the mode would shrink as features are added.
    measure = {"log_measure": lambda value: len(value) * cauchy.log_stretch(value)}
    return numpyro.sample("loadings", cauchy, infer=measure)


def sample_relative_noise(prior: ScaledPrior, size: int) -> Array:
    """Noise variances in units of `prior.noise_unit`."""
    exponential = dist.Exponential(jnp.full(size, 1 / prior.noise_scale), validate_args=False)
    measure = {"log_measure": lambda value: jnp.log(value).sum()}
    return numpyro.sample("relative_noise", exponential.to_event(1), infer=measure)
