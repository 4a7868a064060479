"""Awkward data: each case gives the right answer, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

import bayeslatent as bl
from benchmarks.truth import with_correlations


def frames(noise="diagonal", **settings):
    views = bl.datasets.make_views(noise, **settings).views
    return [pd.DataFrame(view).add_prefix("f") for view in views]


@pytest.mark.parametrize("noise", bl.NOISE_STRUCTURES)
def test_units_and_order_change_results_only_as_they_should(noise):
    X, y = bl.datasets.make_views(noise).views
    mode, fit = (bl.PCCA(noise=noise, method=method).fit(X, y) for method in ("map", "svi"))
    rows, columns = np.random.default_rng(0).permutation(300), np.r_[np.arange(10)[::-1], 10:18]
    same = np.arange(18)
    for views, factor, features in [
        ((X * 1e-6, y * 1e-6), 1e-6, same),
        ((X * 1e6, y * 1e6), 1e6, same),
        ((X + 1e8, y - 1e8), 1, same),
        ((X[rows, ::-1], y[rows]), 1, columns),
    ]:
        other = bl.PCCA(noise=noise, method="map").fit(*views)
        np.testing.assert_allclose(other.loadings_ / factor, mode.loadings_[features], atol=1e-4)
        elbo = bl.PCCA(noise=noise, method="svi").fit(*views).elbo_ + 300 * 18 * np.log(factor)
        assert elbo == pytest.approx(fit.elbo_, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["isotropic", "full"])
def test_the_order_of_the_views_does_not_matter(noise):
    X, y = bl.datasets.make_views(noise).views
    one, other = (bl.PCCA(noise=noise, method="map").fit(*views) for views in ((X, y), (y, X)))
    np.testing.assert_allclose(np.roll(other.loadings_, 10, axis=0), one.loadings_, atol=1e-4)
    one, other = (bl.PCCA(noise=noise).fit(*views) for views in ((X, y), (y, X)))
    assert bl.compare({"one": one, "other": other})["log_evidence"].std() < 0.2


@pytest.mark.parametrize("noise", ["diagonal", "full"])
def test_features_a_million_times_apart_fit_as_equal_ones_do(noise):
    X, y = bl.datasets.make_views(noise).views
    scale = np.geomspace(1e-3, 1e3, 18)[np.random.default_rng(0).permutation(18)]
    even, uneven = (bl.PCCA(noise=noise).fit(X * s[:10], y * s[10:]) for s in (np.ones(18), scale))
    np.testing.assert_allclose(uneven.loadings_ / scale[:, None], even.loadings_, atol=0.02)
    assert uneven.elbo_ + 300 * np.log(scale).sum() == pytest.approx(even.elbo_, abs=0.2)


@pytest.mark.parametrize("noise", bl.NOISE_STRUCTURES)
def test_noise_a_thousand_times_below_the_signal_is_recovered(noise):
    truth = bl.datasets.make_views(noise, n_samples=500)
    signal = truth.scores @ truth.loadings.T
    rows = signal + 1e-3 * (truth.complete - signal)
    fit = bl.PCCA(noise=noise).fit(rows[:, :10], rows[:, 10:])
    if noise == "full":  # only the noise across the loadings is identified
        across = np.linalg.svd(truth.loadings[:10])[0][:, 2:]
        found, true = (
            np.diag(across.T @ phi[:10, :10] @ across)
            for phi in (fit.get_noise_covariance(), truth.noise_covariance)
        )
    else:
        found, true = fit.noise_variance_, np.diag(truth.noise_covariance)
    np.testing.assert_allclose(np.sqrt(found), 1e-3 * np.sqrt(true), rtol=0.15)


def test_a_correlation_near_one_keeps_its_nines():
    fit = bl.PCCA().fit(*with_correlations([0.9999, 0.8], 500, seed=0).views)
    assert 1 - fit.canonical_correlations_[0] == pytest.approx(1e-4, rel=0.25)


@pytest.mark.parametrize("kind", ["average reference", "proportions", "duplicate"])
def test_rank_deficient_views_fit_and_share_nothing_extra(kind):
    def deficient(view):
        if kind == "duplicate":
            return np.column_stack([view[:, :-1], view[:, 0]])
        centred = view - view.mean(axis=1, keepdims=True)
        return centred if kind == "average reference" else (centred + 50) / 50 / view.shape[1]

    X, y = map(deficient, bl.datasets.make_views("full").views)
    fit, reduced = bl.PCCA().fit(X, y), bl.CCA().fit(X[:, :-1], y[:, :-1])
    assert fit.converged_
    np.testing.assert_allclose(
        fit.canonical_correlations_, reduced.canonical_correlations_, atol=0.02
    )
    classical = np.abs(bl.CCA().fit(X, y).canonical_weights_)
    np.testing.assert_allclose(
        np.abs(fit.canonical_weights_), classical, atol=0.1 * classical.max()
    )
    nudged = X + 1e-3 * X.std() * np.random.default_rng(0).normal(size=X.shape)
    np.testing.assert_allclose(fit.transform(nudged), fit.transform(X), atol=0.01)
    X, y = map(deficient, bl.datasets.make_views("full", n_components=0).views)
    assert bl.PCCA(prior="flat").fit(X, y).canonical_correlations_[0] < 0.4


def test_a_duplicated_column_under_diagonal_noise_stays_finite():
    X, y = frames()
    with pytest.warns(bl.DataWarning, match="'x:f9' is a copy of 'x:f0'"):
        fit = bl.PCCA(noise="diagonal", method="svi").fit(X.assign(f9=X["f0"]), y)
    assert np.isfinite(fit.score_samples(X.assign(f9=X["f0"]), y)).all()
    assert fit.noise_variance_[0] == pytest.approx(fit.noise_variance_[9], abs=1e-6)


def test_an_empty_column_is_refused_by_name():
    X, y = frames()
    with pytest.raises(ValueError, match="no observed value in column 'f2' of view 'x'"):
        bl.PCCA().fit(X.assign(f2=np.nan), y)


def test_a_rare_column_cannot_fake_a_correlation_under_maximum_likelihood():
    X, y = frames()
    X.loc[5:, "f2"] = np.nan
    with pytest.raises(ValueError, match="no maximum, because column 'f2' of view 'x'"):
        bl.PCCA(prior="flat").fit(X, y)


def test_empty_rows_change_nothing_and_get_the_prior():
    X, y = frames()
    padded = [view.reindex(range(310)) for view in (X, y)]
    fit, other = (bl.PCCA(noise="diagonal").fit(*views) for views in ((X, y), padded))
    assert other.elbo_ == pytest.approx(fit.elbo_, abs=1e-3)
    last = [view.iloc[-1:] for view in padded]
    np.testing.assert_allclose(other.transform(*last, return_std=True), [[[0, 0]], [[1, 1]]])
    np.testing.assert_allclose(other.score_samples(*last), 0, atol=1e-12)
    assert np.isfinite(other.loo().elpd)


@pytest.mark.slow
def test_two_features_that_are_never_seen_together():
    truth = bl.datasets.make_views("diagonal", view_sizes=(4, 3), n_components=1)
    X, y = (view.copy() for view in truth.views)
    X[:150, 0] = X[150:, 1] = np.nan
    with pytest.raises(ValueError, match=r"both of column '0', '1' of view 'x'.*noise='diagonal'"):
        bl.PCCA(1).fit(X, y)
    fit = bl.PCCA(1, noise="diagonal").fit(X, y)
    mean, sd = (pair[0] for pair in fit.impute(X, y, return_std=True))
    hidden = np.isnan(X)
    assert fit.converged_
    assert np.mean(np.abs(mean - truth.views[0])[hidden] < 1.645 * sd[hidden]) > 0.85


@pytest.mark.slow
def test_a_view_of_one_feature_is_a_regression():
    X, y = bl.datasets.make_views("full", view_sizes=(3, 1), n_components=1).views
    design = np.column_stack([X, np.ones(300)])
    expected = design @ np.linalg.lstsq(design, y[:, 0])[0]
    np.testing.assert_allclose(bl.PCCA(1, prior="flat").fit(X, y[:, 0]).predict(X), expected, 1e-6)


@pytest.mark.slow
def test_a_hundred_features_a_view_under_full_noise():
    truth = bl.datasets.make_views("full", n_samples=2000, view_sizes=(100, 100))
    fit = bl.PCCA(method=bl.SVI(draws=100)).fit(*truth.views)
    mean, sd = fit.predict(truth.views[0], return_std=True)
    assert fit.converged_
    assert np.std((mean - truth.views[1]) / sd) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("model", "shape", "message"),
    [
        (bl.PCCA(9), (50, 10, 8), "n_components=9 is too large.*8 feature"),
        (bl.PCCA(18, noise="diagonal"), (50, 10, 8), "Use at most 17"),
        (bl.PCCA(), (30, 40, 8), "view 'x' has 30 rows for 40 features.*diagonal"),
        (bl.PCCA(), (15, 10, 8), "'x' and 'y' share 15 rows for 18 features"),
        (bl.PCCA(), (5, 50_000, 8), "GB of memory.*diagonal"),
        (bl.PCCA(5, noise="isotropic"), (6, 5, 5), "reproduce n_samples=6 rows.*at most 4"),
        (bl.PCCA(standardize="False"), (50, 3, 3), "standardize must be True or False"),
        (bl.PCCA(prior=bl.Prior(scale=pd.Series([1, 2], ["b", "a"]))), (50, 3, 3), "labels"),
        (bl.PCCA(random_state=-1), (50, 3, 3), "random_state must be a whole number"),
        (bl.PCCA(-1), (50, 3, 3), "n_components must be a whole number"),
        (bl.PCCA(1.5), (50, 3, 3), "n_components must be a whole number"),
        (bl.PCCA(noise="ful"), (50, 3, 3), "noise must be one of"),
        (bl.PCCA(method="mcmc"), (50, 3, 3), "method must be one of"),
        (bl.PCCA(init="ica"), (50, 3, 3), "init must be one of"),
        (bl.PCCA(prior="flat", method="nuts"), (50, 3, 3), "maximum likelihood"),
        (bl.PCCA(prior=bl.Prior(scale=[1, 2])), (50, 3, 3), "or 6 of them"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_the_reason(model, shape, message):
    generator = np.random.default_rng(0)
    with pytest.raises(ValueError, match=message):
        model.fit(*(generator.normal(size=(shape[0], width)) for width in shape[1:]))


@pytest.mark.parametrize("covariates", [None, np.arange(50.0)])
def test_values_whose_squares_overflow_are_refused_by_column(covariates):
    rows = np.random.default_rng(0).normal(size=(50, 3)) * [1, 1e160, 1]
    with pytest.raises(ValueError, match=r"column '1' .*too large"):
        bl.PPCA(1).fit(rows, covariates=covariates)
