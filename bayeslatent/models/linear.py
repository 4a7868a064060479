"""The one linear model behind PCCA, PPCA and factor analysis."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.core import Tracer

from bayeslatent.arrays import Array
from bayeslatent.data.blocks import Observations, reduce_rows
from bayeslatent.data.terms import term_mask
from bayeslatent.models import priors
from bayeslatent.models.covariance import Covariance
from bayeslatent.models.likelihood import log_likelihood
from bayeslatent.models.linalg import lower_root
from bayeslatent.models.options import choose_structure
from bayeslatent.models.priors import ScaledPrior, scale_prior
from bayeslatent.models.structures import Structure
from bayeslatent.settings import LIKELIHOODS, Prior, check_choice


class Drawn(NamedTuple):
    intercept: Array
    coefficients: Array | None
    loadings: Array
    noise_root: Array
    covariance: Covariance  # W W' + Phi
    dof: Array | None


def linear_model(
    data: Observations | Array | None = None,
    *,
    view_sizes: tuple[int, ...],
    n_components: int = 2,
    noise: str = "full",
    loading_prior: str = "normal",
    matched: bool | str = False,
    nonnegative: bool = False,
    likelihood: str = "gaussian",
    covariates: Array | None = None,
    own_terms: tuple[int, ...] = (),
    prior: Prior | ScaledPrior | None = None,
    n_rows: int = 1,
) -> None:
    """x = W z + mu + B'c + e, with z ~ N(0, I) and e ~ N(0, Phi), as a NumPyro model.

    Without data it generates the sites "z" and "x". With data it integrates z and the missing
    cells out. W is the site "loadings", mu is "intercept", B is "coefficients", and Phi is
    "noise_variance" or, under full noise, "noise_covariance".

    Parameters
    ----------
    data : (row, feature) array with NaN for missing cells, or `reduce_rows` of one, optional
        The views side by side. Use the reduced form wherever the data is an argument of a
        compiled function, as in `bayeslatent.inference`. Student-t rows need `separate=True`.
    view_sizes : tuple of int
        The number of features in each view.
    n_components, noise, loading_prior, matched, nonnegative, likelihood
        As for `bayeslatent.PCCA`. Under "student_t", z and e of a row are divided by the root of
        its "weight", which is gamma distributed.
    covariates : (row, term) array, optional
        c is these less their means. Reduced data holds its own.
    own_terms : tuple of int
        How many of the last terms act on only the first view, only the second, and so on. A
        view's own past enters this way.
    prior : Prior, optional
        Its location and scale default to the data's, or without data to 0 and 1.
    n_rows : int
        How many rows to generate when there is neither data nor covariates.

    Examples
    --------
    >>> import jax
    >>> from numpyro.infer import Predictive
    >>> simulate = Predictive(linear_model, num_samples=3)
    >>> simulate(jax.random.key(0), view_sizes=(4, 3), n_rows=10)["x"].shape
    (3, 10, 7)
    """
    check_choice("likelihood", likelihood, LIKELIHOODS)
    sizes, heavy = tuple(view_sizes), likelihood == "student_t"
    structure = choose_structure(noise, sizes, n_components, loading_prior, matched, nonnegative)
    n_terms = 0 if covariates is None else np.shape(covariates)[1]
    if data is not None and not isinstance(data, Observations):
        if isinstance(data, Tracer):
            raise ValueError("In a compiled function, pass the data as reduce_rows(data).")
        applies = term_mask(n_terms, sizes, own_terms)
        data = reduce_rows(data, covariates, applies=applies, separate=heavy)
    if not isinstance(prior, ScaledPrior):
        prior = scale_prior(prior or Prior(), structure, data, n_terms=n_terms)

    drawn = sample_parameters(structure, prior, own_terms, heavy)
    intercept, coefficients, loadings, noise_root, covariance, dof = drawn
    if data is not None:
        numpyro.factor("x", log_likelihood(data, intercept, covariance, coefficients, dof))
        return
    if covariates is not None:
        intercept = intercept + (covariates - jnp.mean(covariates, axis=0)) @ coefficients
    with numpyro.plate("row", n_rows if covariates is None else len(covariates)):
        spread = jnp.ones(1)
        if dof is not None:
            spread = numpyro.sample("weight", dist.Gamma(dof / 2, dof / 2))[:, None] ** -0.5
        z = numpyro.sample("z", dist.Normal(jnp.zeros(n_components), spread).to_event(1))
        mean = z @ loadings.T + intercept
        if noise_root.ndim == 1:
            numpyro.sample("x", dist.Normal(mean, spread * noise_root).to_event(1))
        else:
            root = spread[..., None] * lower_root(noise_root)
            numpyro.sample("x", dist.MultivariateNormal(mean, scale_tril=root, validate_args=False))


def sample_parameters(
    structure: Structure, prior: ScaledPrior, own_terms: tuple[int, ...] = (), heavy: bool = False
) -> Drawn:
    """The sites of `linear_model` that all rows share."""
    intercept = priors.sample_intercept(prior)
    coefficients = priors.sample_coefficients(prior, structure.view_sizes, own_terms)
    loadings, noise_root, covariance = structure.sample(prior)
    dof = priors.sample_dof() if heavy else None
    return Drawn(intercept, coefficients, loadings, noise_root, covariance, dof)


def describe_prior(prior: Prior, structure: Structure, *, terms: bool, heavy: bool) -> str:
    """The prior of `linear_model`, in words."""
    location = "its mean" if prior.location is None else "the given location"
    scale = "its standard deviation" if prior.scale is None else "the given scale"
    coefficients = f"standardised coefficients ~ Normal(0, {prior.coefficient_scale:g}), " * terms
    return (
        f"intercept ~ Normal(0, {prior.intercept_scale:g}), {coefficients}"
        f"{structure.describe(prior)}, for each feature less {location} and over {scale}"
        + "; degrees of freedom ~ 2 + Gamma(2, rate 0.1)"
        * heavy
    )
