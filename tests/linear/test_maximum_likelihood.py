"""Maximum likelihood against closed forms, other libraries and R."""

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn import decomposition

import bayeslatent as bl


def maximum(model, *views):
    fit = model.set_params(prior="flat", method="map").fit(*views)
    return fit, fit.score_samples(*views).sum()


@pytest.mark.study
@pytest.mark.parametrize("noise", bl.NOISE_STRUCTURES)
@pytest.mark.parametrize(
    "k", [pytest.param(1, marks=pytest.mark.slow), 2, pytest.param(8, marks=pytest.mark.slow)]
)
@pytest.mark.filterwarnings("ignore:Maximum likelihood put the noise variance")
def test_the_dmt_example_reaches_r_s_maximum(dmt, reference, noise, k):
    cases = reference("dependency_mle")["cases"]
    (case,) = (c for c in cases if c["structure"].replace(" ", "_") == noise and c["k"] == k)
    assert maximum(bl.PCCA(k, noise=case["structure"]), *dmt)[1] > case["loglik"] - 0.01


def test_no_components_is_the_model_of_independent_views(dmt, reference):
    expected = reference("dependency_mle")["independent_views_loglik"]
    assert maximum(bl.PCCA(0), *dmt)[1] == pytest.approx(expected, abs=1e-6)


def test_full_noise_is_classical_cca():
    X, y = bl.datasets.make_views("full").views
    fit, classical = maximum(bl.PCCA(2), X, y)[0], bl.CCA(2).fit(X, y)
    np.testing.assert_allclose(fit.canonical_correlations_, classical.canonical_correlations_, 1e-7)
    weights = np.abs(classical.canonical_weights_) * np.sqrt(300 / 299)
    np.testing.assert_allclose(np.abs(fit.canonical_weights_), weights, atol=1e-6)


def test_ppca_is_the_closed_form():
    X = bl.datasets.make_views("diagonal").complete + 5
    variances, axes = np.linalg.eigh(np.cov(X.T, bias=True))
    noise = variances[:-2].mean()
    loadings = (axes[:, -2:] * np.sqrt(variances[-2:] - noise))[:, ::-1]
    fit = maximum(bl.PPCA(2), X)[0]
    np.testing.assert_allclose(fit.noise_variance_, noise, rtol=1e-7)
    np.testing.assert_allclose(np.abs(fit.loadings_), np.abs(loadings), atol=1e-6)
    np.testing.assert_allclose(fit.mean_, X.mean(axis=0), atol=1e-8)


def test_standardised_ppca_is_ppca_of_the_scaled_data_in_the_given_units():
    X = bl.datasets.make_views("diagonal").complete * np.geomspace(1, 1000, 18)
    sd = X.std(axis=0)
    ours, height = maximum(bl.PPCA(2, standardize=True), X)
    scaled, scaled_height = maximum(bl.PPCA(2), X / sd)
    np.testing.assert_allclose(ours.loadings_ / sd[:, None], scaled.loadings_, atol=1e-6)
    assert height == pytest.approx(scaled_height - 300 * np.log(sd).sum())


def test_factor_analysis_reaches_scikit_learn_s_maximum():
    X = bl.datasets.make_views("diagonal").complete
    peer = decomposition.FactorAnalysis(2, tol=1e-10, svd_method="lapack").fit(X)
    fit, height = maximum(bl.FactorAnalysis(2), X)
    assert height > peer.score_samples(X).sum() - 1e-6
    np.testing.assert_allclose(fit.get_covariance(), peer.get_covariance(), atol=1e-4)


@pytest.mark.slow
def test_missing_cells_give_the_maximum_of_the_observed_likelihood():
    X, y = bl.datasets.make_views("full", view_sizes=(2, 1), n_components=1, missing=0.25).views
    values = np.hstack([X, y])
    masks, which = np.unique(~np.isnan(values), axis=0, return_inverse=True)

    def saturated(parameters):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = parameters[3:]
        return -sum(
            stats.multivariate_normal(parameters[:3][m], root[m] @ root[m].T)
            .logpdf(values[which == i][:, m])
            .sum()
            for i, m in enumerate(masks)
            if m.any()
        )

    found = optimize.minimize(saturated, [0, 0, 0, 1, 0, 1, 0, 0, 1])
    assert maximum(bl.PCCA(1), X, y)[1] == pytest.approx(-found.fun, abs=1e-4)


@pytest.mark.parametrize("init", ["pca", "cca", "kernel_pca", "fitted"])
def test_every_start_leads_to_the_same_clear_maximum(init):
    views = bl.datasets.make_views("diagonal").views
    expected = maximum(bl.PCCA(noise="diagonal"), *views)[0]
    found = maximum(bl.PCCA(noise="diagonal", init=expected if init == "fitted" else init), *views)
    np.testing.assert_allclose(found[0].loadings_, expected.loadings_, atol=1e-4)
