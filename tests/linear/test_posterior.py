"""Fits by SVI and NUTS: convergence, alignment, and what is derived from the draws."""

import arviz_stats
import numpy as np
import pytest
from scipy import stats
from scipy.linalg import subspace_angles

import bayeslatent as bl
from bayeslatent.posterior import linear
from benchmarks import calibration, sampling
from benchmarks.truth import canonical_split, covariance_draws


def fitted(noise, n_samples=500, **settings):
    truth = bl.datasets.make_views(noise, n_samples=n_samples)
    return bl.PCCA(noise=noise, **settings).fit(*truth.views), truth


@pytest.mark.study
@pytest.mark.parametrize("noise", bl.NOISE_STRUCTURES)
def test_nuts_mixes_and_agrees_with_other_seeds_and_methods(noise):
    fit = fitted(noise, method="nuts")[0]
    for one in (fit, fitted(noise, 100_000, method="nuts")[0]):
        found = sampling.diagnose(one)
        assert one.converged_
        assert found["r_hat"] <= 1.01
        assert found["ess"] >= 1000
        assert found["divergences"] == 0
    sd = fit.posterior_["loadings"].std(("chain", "draw")).values
    for method, bound in [("nuts", 0.15), ("svi", 0.25), ("map", 0.5)]:
        other = fitted(noise, method=method, random_state=1)[0]
        assert np.abs((other.loadings_ - fit.loadings_) / sd).max() < bound
        if method == "svi":
            error = np.hypot(other.log_evidence_se_, fit.log_evidence_se_)
            assert other.log_evidence_ == pytest.approx(fit.log_evidence_, abs=3 * error)
            assert 0 < fit.log_evidence_ - other.elbo_ < 1


@pytest.mark.parametrize("noise", ["diagonal", "full"])
def test_derived_quantities_match_their_definitions(noise):
    fit, truth = fitted(noise)
    assert fit.method_ == "svi"
    covariances = covariance_draws(fit.posterior_)
    np.testing.assert_allclose(fit.get_covariance(), covariances.mean(axis=(0, 1)))
    draw, covariance = fit.posterior_.isel(chain=1, draw=5), covariances[1, 5]
    correlations, weights = draw["canonical_correlation"].values, draw["canonical_weights"].values
    np.testing.assert_allclose(correlations, canonical_split(covariance, 10, 2)[0])
    a, b = weights[:10], weights[10:]
    np.testing.assert_allclose(a.T @ covariance[:10, :10] @ a, np.eye(2), atol=1e-9)
    np.testing.assert_allclose(b.T @ covariance[10:, 10:] @ b, np.eye(2), atol=1e-9)
    np.testing.assert_allclose(a.T @ covariance[:10, 10:] @ b, np.diag(correlations), atol=1e-9)
    assert fit.posterior_["canonical_weights"].std(("chain", "draw")).max() < 0.15

    information = fit.components_ @ np.linalg.solve(fit.get_noise_covariance(), fit.loadings_)
    assert information[0, 0] > information[1, 1] > 20 * abs(information[0, 1])
    assert subspace_angles(fit.loadings_[:10], truth.loadings[:10]).max() < 0.15


def test_the_same_call_gives_the_same_numbers():
    first, second, other = (fitted("diagonal", random_state=seed)[0] for seed in (0, 0, 1))
    assert first.posterior_.identical(second.posterior_)
    assert first.elbo_ == second.elbo_ != other.elbo_


@pytest.mark.study
@pytest.mark.parametrize("noise", bl.NOISE_STRUCTURES)
def test_intervals_are_calibrated(noise):
    results = [calibration.coverage(noise, 500, 0.0, seed) for seed in range(12)]
    for name in ("covariance", "loadings", "scores", "imputed", "predicted"):
        assert 0.85 < np.mean([result[name] for result in results]) < 0.95


@pytest.mark.study
@pytest.mark.parametrize("noise", ["isotropic", "full"])
@pytest.mark.filterwarnings("ignore::bayeslatent.DataWarning")  # the prior draws uneven scales
def test_nuts_passes_simulation_based_calibration(noise):
    def passes(ranks):
        # Uniform ranks are standard normal as probits. Their spread shows intervals' widths best.
        probits = stats.norm.ppf(np.clip(ranks, 1e-3, 1 - 1e-3))
        return calibration.uniformity(ranks) > 0.01 and 0.8 < np.sqrt(np.mean(probits**2)) < 1.2

    ranks = calibration.prior_ranks(noise, 24)
    assert passes(ranks)
    for width in 2 / 3, 3 / 2:
        assert not passes(stats.norm.cdf(stats.norm.ppf(ranks) / width))


@pytest.mark.study
@pytest.mark.parametrize("sensor_noise", [0.2, 0.0])
def test_the_shared_signal_of_two_subjects_is_found(sensor_noise):
    eeg = bl.datasets.make_eeg(sensor_noise)
    fit = bl.PCCA(ar_order=0).fit(*eeg.views)
    scores, sd = fit.transform(*eeg.views, return_std=True)
    assert fit.converged_
    assert fit.method_ == "nuts", "the second component is weak"
    assert np.isfinite([fit.elbo_, fit.log_evidence_, *sd.ravel()]).all()
    assert np.corrcoef(scores[:, 0], eeg.signal)[0, 1] >= 0.95
    assert fit.canonical_correlations_[0] == pytest.approx(0.96 if sensor_noise else 1, abs=0.01)


@pytest.mark.slow
def test_a_heywood_case_samples_cleanly(dmt):
    found = sampling.diagnose(bl.PCCA(2, noise="diagonal", method="nuts").fit(*dmt))
    assert found["r_hat"] <= 1.01
    assert found["divergences"] == 0


def test_iris_is_imputed(public_table):
    whole, shown = (public_table(name).iloc[:, :4] for name in ("iris", "iris_missing"))
    errors = (bl.PPCA(2).fit(shown).impute(shown) - whole).to_numpy()[shown.isna()]
    assert np.sqrt(np.mean(errors**2)) <= 0.29
    with pytest.raises(ValueError, match=r"n_components=4 must be less than.*noise cannot be told"):
        bl.PPCA(4).fit(shown)


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["diagonal", "full"])
def test_missing_views_add_information_and_can_be_predicted(noise):
    truth = bl.datasets.make_views(noise, n_samples=900, view_sizes=(5, 4, 4), n_components=1)
    views = {name: view.copy() for name, view in zip("abc", truth.views, strict=True)}
    views["a"][:300] = views["c"][300:600] = np.nan
    fit = bl.PCCA(1, noise=noise, method="svi").fit(views)
    # The second view is seen in every row, so its mean is known as from 900 rows, not 300.
    sd = fit.posterior_["intercept"].sel(feature="b:0").std()
    assert sd == pytest.approx(np.sqrt(truth.covariance[5, 5] / 900), rel=0.15)
    mean, sd = fit.predict({"b": truth.views[1], "c": truth.views[2]}, return_std=True)
    assert np.std((mean - truth.views[0]) / sd) == pytest.approx(1, abs=0.05)
    filled = fit.impute(views)
    np.testing.assert_allclose(filled["a"][:300], mean[:300])
    np.testing.assert_array_equal(filled["a"][300:], views["a"][300:])


@pytest.mark.slow
def test_wide_data_gets_a_diagonal_guide_that_is_still_calibrated():
    truth = bl.datasets.make_views("diagonal", n_samples=100, view_sizes=(400,))
    fit = bl.FactorAnalysis(2, method="svi").fit(truth.complete)
    loadings = calibration.on_axes_of(fit, truth, None)[0]
    assert 0.85 < calibration.inside(fit.posterior_["loadings"].values, loadings).mean() < 0.95
    total = np.trace(fit.get_covariance())
    assert total == pytest.approx(truth.complete.var(axis=0).sum(), rel=0.1)


def test_summary_shows_the_prior_and_the_diagnostics():
    fit = fitted("diagonal", method="nuts")[0]
    table = fit.summary()
    for words in ("MatrixCauchy(0.5)", "NUTS converged", "R-hat", "0 divergences", "ELBO"):
        assert words in str(table)
    theirs = arviz_stats.summary(fit.to_arviz(), round_to="none").loc[table.index]
    for column, tolerance in [("mean", 1e-9), ("sd", 1e-3), ("r_hat", 1e-3), ("ess_bulk", 0.05)]:
        np.testing.assert_allclose(table[column], theirs[column], rtol=tolerance)


def test_a_failure_to_align_keeps_the_draws(monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError("SVD did not converge")

    expected = fitted("diagonal")[0]
    monkeypatch.setattr(linear, "procrustes", fail)
    with pytest.warns(Warning, match="aligning them failed"):
        fit = fitted("diagonal")[0]
    assert not fit.converged_
    np.testing.assert_allclose(fit.get_covariance(), expected.get_covariance())
