"""Covariates, autoregression, lags and the check for serial correlation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeslatent as bl
from bayeslatent.data.covariates import Covariates
from bayeslatent.data.design import Design, Known
from bayeslatent.data.outliers import without_outliers
from bayeslatent.data.views import read_views
from bayeslatent.models.ar_order import choose_ar_order
from bayeslatent.posterior.linear_predictive import LinearPredictive
from bayeslatent.posterior.serial import serial_correlation
from bayeslatent.posterior.series import Smoother
from benchmarks.calibration import inside, near
from benchmarks.designs import with_batches


@pytest.fixture(scope="module")
def batches():
    X, y, labels, effects = with_batches(1, seed=0)
    covariates = pd.DataFrame({"batch": labels})
    return X, y, covariates, effects, bl.PCCA(1).fit(X, y, covariates=covariates)


def test_coefficients_cover_the_batch_effects(batches):
    *_, effects, fit = batches
    draws = fit.posterior_["coefficients"]
    assert list(draws["covariate"].values) == ["batch[B]", "batch[C]"]
    covered = []
    for seed in range(20):
        X, y, labels, truth = with_batches(1, seed)
        posterior = bl.PCCA(1, method="svi").fit(X, y, covariates=labels).posterior_
        covered.append(inside(posterior["coefficients"].values, truth))
    assert 0.86 < np.mean(covered) < 0.94
    assert np.abs(fit.coefficients_ - effects).max() < 4 * draws.std(("chain", "draw")).max()
    assert "coefficients[y:0, batch[C]]" in fit.summary().index


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_covariates_pass_through_every_method_and_a_file(batches, tmp_path):
    X, y, covariates, _, fit = batches
    assert near(*fit.predict(X, covariates=covariates, return_std=True), y).mean() > 0.87
    # The same rows, moved to another batch along with its effect, are the same to the model.
    rows = (covariates["batch"] == "A").to_numpy()
    moved = np.split(np.hstack([X, y])[rows] + fit.coefficients_[:, 1], [10], axis=1)
    labels = {"batch": ["C"] * rows.sum()}
    for method in fit.transform, fit.score_samples:
        before = method(X[rows], y[rows], covariates=covariates[rows].to_numpy())
        np.testing.assert_allclose(method(*moved, covariates=labels), before, atol=0.25)
    filled = fit.impute(X, np.nan * y, covariates=covariates)[1]
    np.testing.assert_array_equal(filled, fit.predict(X, covariates=covariates))
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.predict(X, covariates=covariates), filled)
    assert loaded.loo().elpd == fit.loo().elpd
    replicated = fit.to_arviz(predictive=True)["posterior_predictive"]["x"].mean(("chain", "draw"))
    np.testing.assert_allclose(replicated[rows, :10].mean("row"), X[rows].mean(axis=0), atol=0.05)


def test_wrong_covariates_are_named(batches):
    X, y, covariates, _, fit = batches
    with pytest.raises(ValueError, match="fitted with the covariates 'batch'"):
        fit.transform(X)
    with pytest.raises(ValueError, match="'batch' has the category 'D'"):
        fit.predict(X, covariates=covariates.replace("C", "D"))
    with pytest.raises(ValueError, match="column '0' of view 'x' are constant given"):
        bl.PCCA().fit(X, y, covariates=3 * X[:, 0])
    with pytest.raises(ValueError, match="neither is set"):
        bl.PCCA().fit(X, y, groups=covariates)


def test_maximum_likelihood_with_covariates_is_partial_cca(batches):
    X, y, covariates, *_ = batches
    ours, classical = (
        model.fit(X, y, covariates=covariates) for model in (bl.PCCA(1, prior="flat"), bl.CCA(1))
    )
    np.testing.assert_allclose(
        ours.canonical_correlations_, classical.canonical_correlations_, 1e-6
    )
    np.testing.assert_allclose(ours.coefficients_, classical.coefficients_, atol=1e-5)


@pytest.mark.study
def test_a_batch_effect_is_not_a_shared_factor():
    X, y, labels, _ = with_batches(0, seed=0)
    model, grid = bl.PCCA(method="svi"), {"n_components": [0, 1]}
    assert bl.select(model, X, y, grid=grid).best.n_components == 1
    assert bl.select(model, X, y, grid=grid, covariates=labels).best.n_components == 0


@pytest.mark.study
def test_select_can_rank_by_held_out_views(batches):
    X, y, covariates, *_ = batches
    model, grid = bl.PCCA(noise="diagonal", method="svi"), {"n_components": [0, 1]}
    found = bl.select(model, X, y, grid=grid, covariates=covariates, by="views")
    assert found.best_params == {"n_components": 1}
    assert list(found.table["n_components"]) == [1, 0]
    assert found.table["cv_rmse"].is_monotonic_increasing


@pytest.fixture(scope="module")
def drifting():
    eeg = bl.datasets.make_autocorrelated(0.5)
    return eeg, bl.PCCA(1, ar_order="auto").fit(*eeg.views)


@pytest.mark.study
def test_drift_is_never_decisive_and_the_past_removes_it():
    views, grid = bl.datasets.make_autocorrelated().views, {"n_components": [0, 1]}
    with pytest.warns(bl.DataWarning, match="serial correlation"):
        naive = bl.select(bl.PCCA(method="svi"), *views, grid=grid)
    assert naive.best.n_components == 1
    assert not naive.table["decisive"].any()
    assert naive.best.serial_correlation_ > 0.85
    assert "ar_order='auto'" in str(naive.table)
    assert "ar_order='auto'" in str(naive.best.summary())
    cured = bl.select(bl.PCCA(ar_order="auto", method="svi"), *views, grid=grid)
    assert (cured.best.n_components, cured.best.ar_order_) == (0, 1)
    assert cured.table["decisive"].all()


def test_scores_are_the_shared_innovations(drifting):
    eeg, fit = drifting
    innovations = eeg.signal[1:] - 0.95 * eeg.signal[:-1]
    assert abs(np.corrcoef(fit.transform(*eeg.views)[1:, 0], innovations)[0, 1]) > 0.85
    assert abs(fit.serial_correlation_) < 0.15
    slopes = fit.posterior_["ar_coefficients"].mean(("chain", "draw")).sel(lag=1)
    np.testing.assert_allclose(slopes, 0.95 * np.eye(16), atol=0.05)
    series = fit.sample(3000, random_state=0)[0]
    assert np.corrcoef(series[1:, 0], series[:-1, 0])[0, 1] == pytest.approx(0.95, abs=0.03)


def test_gaps_in_a_series_are_filled_from_both_sides(drifting):
    eeg, fit = drifting
    X, y = (view.to_numpy() for view in eeg.views)
    hidden = np.random.default_rng(0).random(X.shape) < 0.2
    mean, sd = (pair[0] for pair in fit.impute(np.where(hidden, np.nan, X), y, return_std=True))
    assert np.sqrt(np.mean((mean - X)[hidden] ** 2)) < np.sqrt(1 - 0.95**2)
    assert 0.87 < near(mean, sd, X)[hidden].mean() < 0.93
    assert 0.8 < near(*fit.predict(X, return_std=True), y).mean() < 0.97


def test_no_lag_crosses_a_border(drifting):
    eeg, fit = drifting
    X, y = (view.to_numpy()[:40] for view in eeg.views)
    groups = np.arange(40) // 20
    for method in fit.transform, fit.score_samples:
        together, alone = method(X, y, groups=groups), method(X[20:], y[20:])
        np.testing.assert_allclose(together[20:], alone, atol=1e-10)
    assert fit.score_samples(X, y, groups=groups)[[0, 20]] == pytest.approx([0, 0], abs=1e-12)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_orders_are_compared_on_the_same_rows():
    X, y = (view.to_numpy() for view in bl.datasets.make_autocorrelated(n_samples=600).views)
    groups, model = np.arange(600) // 100, {"n_components": 0, "method": "svi"}
    fits = {p: bl.PCCA(**model, ar_order=p).fit(X, y, groups=groups) for p in (1, 2)}
    table, kept = bl.compare(fits, loo=True), np.arange(600) % 100 > 0
    direct = bl.PCCA(**model, ar_order=1).fit(X[kept], y[kept], groups=groups[kept])
    assert table.index[0] == 1
    assert table.loc[1, "log_evidence"] == pytest.approx(direct.log_evidence_, abs=3)
    assert table.loc[1, "elpd_loo"] == pytest.approx(direct.loo().elpd, abs=5)
    assert abs(fits[1].log_evidence_ - direct.log_evidence_) > 15


def plain_design(values, order):
    schema = read_views(*np.split(values, 2, axis=1)).schema
    return Design(schema, Covariates(), order, ((0,), (0,)))


@pytest.mark.parametrize("slopes", [[], [0.6], [1.2, -0.5], [0.3, 0, 0, 0.5]])
def test_the_evidence_finds_the_order(slopes):
    values = np.random.default_rng(0).standard_normal((1500, 6))
    for t in range(4, len(values)):
        values[t] += sum(slope * values[t - 1 - lag] for lag, slope in enumerate(slopes))
    known = Known(np.empty((1500, 0)), np.zeros(1500, int))
    assert choose_ar_order(1e4 * values, known, plain_design(values, 0), 1.0) == len(slopes)


def test_the_smoother_matches_dense_conditioning():
    generator, n = np.random.default_rng(0), 12
    slopes, loadings, noise = np.array([0.8, -0.5]), np.array([[1.0], [0.7]]), np.array([0.3, 0.6])
    draws = LinearPredictive(np.zeros((1, 2)), loadings[None], noise[None], np.diag(slopes)[None])
    # The joint covariance of the row before the series, with unit variance, and the n rows.
    steps = np.eye(2 * n + 2) - np.kron(np.eye(n + 1, k=-1), np.diag(slopes))
    shocks = np.kron(np.eye(n + 1), loadings @ loadings.T + np.diag(noise))
    shocks[:2, :2] = np.eye(2)
    joint = np.linalg.solve(steps, np.linalg.solve(steps, shocks).T)[2:, 2:]
    values = stats.multivariate_normal(cov=joint).rvs(random_state=0)
    seen = generator.random(2 * n) > 0.4
    gain = joint[:, seen] @ np.linalg.inv(joint[np.ix_(seen, seen)])

    shown, known = (
        np.where(seen, values, np.nan).reshape(n, 2),
        Known(np.empty((n, 0)), np.zeros(n)),
    )
    smoother = Smoother(draws, plain_design(shown, 1), np.zeros(2), np.ones(2), shown, known)
    np.testing.assert_allclose(smoother.values.ravel(), gain @ values[seen], atol=1e-10)
    expected = np.diag(joint - gain @ joint[seen])
    np.testing.assert_allclose(smoother.cell_variance().ravel(), expected, atol=1e-10)
    # The scores are linear in the innovations, which the rows before and after both inform.
    whole = np.linalg.solve(steps, np.linalg.solve(steps, shocks).T)
    known_cells = np.append([False, False], seen)
    cross = whole[:, known_cells]
    unsure = whole - cross @ np.linalg.solve(cross[known_cells], cross.T)
    to_scores = np.kron(np.eye(n + 1), np.linalg.solve(shocks[2:4, 2:4], loadings).T) @ steps
    expected = np.diag(to_scores @ unsure @ to_scores.T)[1:]
    np.testing.assert_allclose(smoother.score_variance()[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize(("n", "d"), [(30, 5), (100, 3000), (1000, 16)])
def test_serial_correlation_needs_more_than_chance(n, d):
    generator = np.random.default_rng(0)
    assert not any(serial_correlation(generator.normal(size=(n, d)))[1] for _ in range(20))


def test_serial_correlation_in_one_hidden_direction_is_found():
    generator = np.random.default_rng(0)
    slow = bl.datasets.make_autocorrelated(n_samples=1000).signal
    correlation, strong = serial_correlation(generator.normal(size=(1000, 16)) + slow[:, None] / 2)
    assert strong
    assert correlation == pytest.approx(0.95 * 4 / 5, abs=0.1)


@pytest.mark.slow
def test_a_late_signal_is_found_with_its_delay():
    eeg = bl.datasets.make_eeg(0.2, delay=5)
    X, y = eeg.views
    fit = bl.PCCA(1, lags=range(-2, 9), ar_order=0, method="svi").fit(X, y)
    assert fit.delays_.tolist() == [[0], [5]]
    assert abs(np.corrcoef(fit.transform(X, y)[:, 0], eeg.signal)[0, 1]) > 0.95
    assert "y:channel_2@5" in fit.posterior_["feature"]
    # The mean of the first two channels is the signal, which only the delayed copy predicts.
    assert np.std((fit.predict(X) - y).iloc[5:, :2].mean(axis=1)) < 0.3
    assert [view.shape for view in fit.sample(2)] == [(2, 4), (2, 3)]
    with pytest.raises(ValueError, match="different lags"):
        bl.compare({"lags": fit, "none": bl.PCCA(1, ar_order=0, method="svi").fit(X, y)})


def test_a_weak_but_lasting_drift_is_strong():
    drift = bl.datasets.make_autocorrelated(n_samples=1000, coefficient=0.995).signal
    noise = np.random.default_rng(0).normal(size=(1000, 16))
    correlation, strong = serial_correlation(
        noise + np.outer(drift / drift.std(), np.full(16, 0.13))
    )
    assert strong
    assert correlation < 0.3


def test_a_small_batch_is_not_taken_for_outliers():
    generator, batch = np.random.default_rng(0), (np.arange(200) < 30)[:, None]
    clean = generator.normal(size=(200, 8)) + 30 * batch
    spoiled = np.where(np.arange(200)[:, None] % 25 == 0, 1e5, clean)
    kept = without_outliers(spoiled, batch.astype(float))
    assert np.isclose(kept, clean).mean() > 0.9
    assert np.abs(kept - 30 * batch).max() < 5


def test_rows_out_of_their_order_in_time_and_rows_lost_to_gaps(drifting):
    (X, y), fit = drifting[0].views, drifting[1]
    for call in fit.transform, bl.PCCA(ar_order=1).fit:
        with pytest.raises(ValueError, match="order in time is unclear"):
            call(X.iloc[::2], y)
    with pytest.raises(ValueError, match=r"'channel_1' of view 'x' follows 1 complete row"):
        bl.PCCA(ar_order=1).fit(X.assign(channel_1=X["channel_1"].iloc[::2]), y)
    assert np.isnan(fit.outlier_scores(X, y)).tolist() == [True] + [False] * 1999


@pytest.mark.slow
def test_cross_validation_credits_the_past():
    X = bl.datasets.make_autocorrelated(n_samples=400, view_sizes=(2, 2)).views[0]
    model = bl.FactorAnalysis(0, ar_order=1, method="map")
    with pytest.warns(UserWarning, match="of the observed cells follow"):
        table = bl.cross_validate(model, X)
    assert table.loc["model", "log_density"] > table.loc["ridge", "log_density"] + 1
