"""The generative model, its distributions, and the charts that must leave it unchanged."""

import jax
import numpy as np
import pytest
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats
from scipy.special import logsumexp

import bayeslatent as bl
from bayeslatent.estimators import linear_fit
from bayeslatent.models import linear_model, reduce_rows
from bayeslatent.models.distributions import MatrixCauchy
from bayeslatent.models.view_covariance import ViewCovariance, split_view
from benchmarks.truth import with_correlations

CASES = [(noise, (3, 2)) for noise in bl.NOISE_STRUCTURES] + [("full", (2, 2, 1))]
FIXED = bl.Prior(location=0, scale=1, intercept_scale=0.5)


def covariance_of(sites):
    loadings, noise = sites["loadings"], sites.get("noise_covariance")
    if noise is None:
        noise = sites["noise_variance"][..., None] * np.eye(loadings.shape[-2])
    return loadings @ loadings.mT + noise


def simulate(draws, **arguments):
    with jax.enable_x64(True):
        predictive = Predictive(linear_model, num_samples=draws)
        sites = jax.jit(lambda key: predictive(key, **arguments))(jax.random.key(1))
        return jax.tree.map(np.asarray, sites)


@pytest.mark.parametrize(("noise", "sizes"), CASES)
def test_generated_rows_have_the_covariance_that_the_likelihood_assumes(noise, sizes):
    shape = {"view_sizes": sizes, "n_components": 2, "noise": noise, "prior": bl.Prior(scale=2)}
    sites = {name: value[0] for name, value in simulate(1, n_rows=40_000, **shape).items()}
    rows, covariance = sites.pop("x"), covariance_of(sites)
    assert sites.pop("z").shape == (40_000, 2)
    white = np.linalg.solve(np.linalg.cholesky(covariance), (rows - sites["intercept"]).T)
    np.testing.assert_allclose(white @ white.T / len(rows), np.eye(5), atol=0.03)

    def likelihood(sites):
        model = handlers.substitute(linear_model, sites)
        return handlers.trace(model).get_trace(rows[:50], **shape)["x"]["fn"].log_factor

    with jax.enable_x64(True):
        found = float(jax.jit(likelihood)(sites))
    expected = stats.multivariate_normal(sites["intercept"], covariance).logpdf(rows[:50]).sum()
    assert found == pytest.approx(expected, abs=1e-3)


def test_generated_rows_have_the_covariates_effects_and_the_student_t_s_tails():
    covariates = np.random.default_rng(0).normal(3, 1, (20_000, 3))
    options = {"view_sizes": (2, 1), "n_components": 1, "noise": "diagonal", "own_terms": (1, 1)}
    sites = simulate(1, covariates=covariates, likelihood="student_t", **options)
    sites = {name: value[0] for name, value in sites.items()}
    assert (sites["coefficients"] != 0).tolist() == [[1, 1, 1], [1, 1, 0], [0, 0, 1]]
    mean = sites["intercept"] + (covariates - covariates.mean(axis=0)) @ sites["coefficients"]
    gaps = sites["x"] - mean
    distances = (gaps @ np.linalg.inv(covariance_of(sites)) * gaps).sum(axis=1)
    assert stats.kstest(distances / 3, stats.f(3, sites["degrees_of_freedom"]).cdf).pvalue > 0.001


def test_each_structure_shares_the_variances_that_it_should():
    def distinct(noise):
        return len(np.unique(simulate(1, view_sizes=(3, 2), noise=noise)["noise_variance"]))

    assert [distinct(noise) for noise in bl.NOISE_STRUCTURES[:3]] == [1, 2, 5]


def test_matrix_cauchy_matches_the_multivariate_t():
    scale, value = np.array([0.5, 2.0, 1.0]), np.array([[0.3], [-4.0], [1.0]])
    with jax.enable_x64(True):
        found = float(MatrixCauchy(scale, 1).log_prob(value))
        draws = np.asarray(MatrixCauchy(scale, 2).sample(jax.random.key(0), (5000,)))
    assert found == pytest.approx(stats.multivariate_t(shape=np.diag(scale**2)).logpdf(value[:, 0]))
    assert stats.kstest(draws[:, 1, 0], stats.cauchy(scale=2).cdf).pvalue > 0.001


@pytest.mark.parametrize(("d", "k"), [(1, 1), (2, 0), (2, 1), (3, 2)])
def test_a_view_covariance_s_draws_follow_its_density(d, k):
    """Under draws from a density p, q / p averages 1 for any narrower density q."""
    with jax.enable_x64(True):
        prior = ViewCovariance(np.asarray(0.7), d, k)
        draws = jax.jit(lambda key: prior.sample(key, (40_000,)))(jax.random.key(0))
        log_p, draws = np.asarray(jax.jit(prior.log_prob)(draws)), np.asarray(draws)
    roots, frames = split_view(draws)
    log_det = 2 * np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    # A Wishart density, which at the identity is the same under both measures.
    df = d + 1
    at_identity = stats.wishart(df, np.eye(d) / 2).logpdf(np.eye(d))
    ratios = np.exp(at_identity + df / 2 * log_det - ((roots**2).sum(axis=(1, 2)) - d) - log_p)
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))
    assert stats.sem(ratios) < 0.03
    np.testing.assert_allclose(np.median(frames.mT @ frames, axis=0), np.eye(k), atol=1e-9)


def test_a_view_covariance_is_normalised_in_numpyro_s_own_space():
    proposal = stats.t(1, scale=1.5)
    points = proposal.rvs((200_000, 2, 3), random_state=0)
    with jax.enable_x64(True):
        prior = ViewCovariance(np.asarray(1.0), 2, 1)
        transform = biject_to(prior.support)
        values = np.asarray(transform(points))
        log_p = np.asarray(prior.log_prob(values) + transform.log_abs_det_jacobian(points, values))
    ratios = np.exp(np.nan_to_num(log_p, nan=-np.inf) - proposal.logpdf(points).sum(axis=(1, 2)))
    # Far out, where there is no mass, the arithmetic overflows.
    assert (ratios * (np.abs(values) < 1e5).all(axis=(1, 2))).mean() == pytest.approx(1, abs=0.05)


@pytest.mark.study
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("noise", "sizes", "k", "options"),
    [
        ("isotropic", (2, 1), 1, {"loading_prior": "ard"}),
        ("diagonal", (2, 1), 2, {}),
        ("identical_isotropic", (2, 2), 2, {"matched": "soft"}),
        ("full", (2, 1), 1, {}),
        ("full", (1, 1, 1), 1, {"nonnegative": True}),
    ],
)
def test_the_evidence_is_the_average_likelihood_under_the_prior(noise, sizes, k, options):
    rows = np.random.default_rng(0).normal(size=(4, sum(sizes)))
    options = options | {"n_components": k, "noise": noise, "prior": FIXED}
    sites = simulate(250_000, view_sizes=sizes, **options)
    variances, axes = np.linalg.eigh(covariance_of(sites))
    variances = np.maximum(variances, 1e-9)[:, None]
    rotated = (rows - sites["intercept"][:, None]) @ axes
    log_likelihoods = stats.norm(scale=np.sqrt(variances)).logpdf(rotated).sum(axis=(1, 2))
    expected = logsumexp(log_likelihoods) - np.log(len(log_likelihoods))
    error = stats.sem(np.exp(log_likelihoods - expected))

    views = dict(zip("abc", np.split(rows, np.cumsum(sizes)[:-1], axis=1), strict=False))
    method = bl.NUTS(draws=1000, target_accept=0.95)
    fit = bl.PCCA(**options, method=method).fit(views)
    assert max(error, fit.log_evidence_se_) < 0.1
    assert fit.log_evidence_ == pytest.approx(
        expected, abs=4 * np.hypot(error, fit.log_evidence_se_)
    )


@pytest.mark.study
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_evidence_does_not_depend_on_which_components_count_as_strong(monkeypatch):
    views = with_correlations([0.7, 0.45], 150, seed=0, sizes=(3, 3)).views
    fits = []
    for margin in (-100, 6, 100):
        monkeypatch.setattr(linear_fit, "_MARGIN", margin)
        fits.append(bl.PCCA(2, method=bl.NUTS(draws=1000, target_accept=0.9)).fit(*views))
    assert len({round(fit.elbo_, 1) for fit in fits}) == 3
    for fit in fits[1:]:
        assert fit.log_evidence_ == pytest.approx(fits[0].log_evidence_, abs=0.15)


@pytest.mark.study
def test_numpyro_s_own_mcmc_finds_the_same_posterior():
    X, y = with_correlations([0.7], 100, seed=0, sizes=(2, 2)).views
    fit = bl.PCCA(1, method="nuts").fit(X, y)
    with jax.enable_x64(True):
        mcmc = MCMC(NUTS(linear_model), num_warmup=400, num_samples=1000, progress_bar=False)
        mcmc.run(
            jax.random.key(0), reduce_rows(np.hstack([X, y])), view_sizes=(2, 2), n_components=1
        )
        theirs = covariance_of(jax.tree.map(np.asarray, mcmc.get_samples()))
    assert (np.abs(theirs.mean(axis=0) - fit.get_covariance()) < 0.3 * theirs.std(axis=0)).all()


def test_the_inference_of_own_models_takes_the_linear_model():
    rows, ages = np.random.default_rng(0).normal(3, 2, (60, 4)), np.arange(60.0)[:, None]
    rows[::7, 0] = np.nan
    shape = {"view_sizes": (2, 2), "n_components": 0, "noise": "isotropic", "method": "map"}
    found = bl.inference.fit(linear_model, data=reduce_rows(rows, ages), **shape).draws
    fit = bl.PCCA(0, noise="isotropic", method="map").fit(rows[:, :2], rows[:, 2:], covariates=ages)
    np.testing.assert_allclose(found["noise_variance"][0, 0], fit.noise_variance_, rtol=1e-4)
    np.testing.assert_allclose(found["coefficients"][0, 0].T, fit.coefficients_, atol=1e-5)
    with pytest.raises(ValueError, match=r"reduce_rows\(data\)"):
        bl.inference.fit(linear_model, data=rows, **shape)
    with pytest.raises(ValueError, match="separate=True"):
        bl.inference.fit(linear_model, data=reduce_rows(rows), likelihood="student_t", **shape)
