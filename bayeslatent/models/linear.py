"""The one linear model behind PCCA, PPCA and factor analysis."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from bayeslatent.data.blocks import Observations, reduce_rows
from bayeslatent.models.likelihood import log_likelihood
from bayeslatent.models.linalg import Array, lower_root
from bayeslatent.models.priors import ScaledPrior, sample_intercept, scale_prior
from bayeslatent.models.structures import Structure, choose_structure
from bayeslatent.settings import Prior


def linear_model(
    data: Observations | Array | None = None,
    *,
    view_sizes: tuple[int, ...],
    n_components: int = 2,
    noise: str = "full",
    prior: Prior | ScaledPrior | None = None,
    n_rows: int = 1,
) -> None:
    """x = W z + mu + e, with z ~ N(0, I) and e ~ N(0, Phi), as a NumPyro model.

    Without data it generates the sites "z" and "x". With data it integrates z and the missing
    cells out. W is the site "loadings", mu is "intercept", and Phi is "noise_variance" or, under
    full noise, "noise_covariance".

    Parameters
    ----------
    data : (row, feature) array with NaN for missing cells, or `reduce_rows` of one, optional
        The views side by side. Use the reduced form wherever the data is an argument of a
        compiled function, as in `bayeslatent.inference`.
    view_sizes : tuple of int
        The number of features in each view.
    n_components : int
    noise : one of `bayeslatent.NOISE_STRUCTURES`
    prior : Prior, optional
        Its location and scale default to the data's, or without data to 0 and 1.
    n_rows : int
        How many rows to generate when there is no data.

    Examples
    --------
    >>> import jax
    >>> from numpyro.infer import Predictive
    >>> simulate = Predictive(linear_model, num_samples=3)
    >>> simulate(jax.random.key(0), view_sizes=(4, 3), n_rows=10)["x"].shape
    (3, 10, 7)
    """
    structure = choose_structure(noise, tuple(view_sizes), n_components)
    if data is not None and not isinstance(data, Observations):
        data = reduce_rows(data)
    if not isinstance(prior, ScaledPrior):
        prior = scale_prior(prior or Prior(), structure.groups, data)

    intercept = sample_intercept(prior)
    loadings, noise_root, covariance = structure.sample(prior)
    if data is not None:
        numpyro.factor("x", log_likelihood(data, intercept, covariance))
        return
    with numpyro.plate("row", n_rows):
        z = numpyro.sample("z", dist.Normal(jnp.zeros(n_components), 1.0).to_event(1))
        mean = z @ loadings.T + intercept
        if noise_root.ndim == 1:
            numpyro.sample("x", dist.Normal(mean, noise_root).to_event(1))
        else:
            root = lower_root(noise_root)
            numpyro.sample("x", dist.MultivariateNormal(mean, scale_tril=root, validate_args=False))


def describe_prior(prior: Prior, structure: Structure) -> str:
    """The prior of `linear_model`, in words."""
    location = "its mean" if prior.location is None else "the given location"
    scale = "its standard deviation" if prior.scale is None else "the given scale"
    return (
        f"intercept ~ Normal(0, {prior.intercept_scale:g}), {structure.describe(prior)}, "
        f"for each feature less {location} and over {scale}"
    )
