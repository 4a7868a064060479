"""Constant columns keep their place, and change nothing else."""

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslatent as bl

AT = [3, 11, 14]  # among the features
VARYING = np.delete(np.arange(21), AT)


def with_constants(X, y):
    """One is constant but for rounding, and another has gaps."""
    ones = 1 + np.finfo(float).eps * np.resize([0, 1, -0.5], len(X))
    gaps = np.resize([np.nan, -2.5, -2.5], len(X))
    return np.insert(X, 3, 7.0, axis=1), np.insert(y, [0, 2], np.c_[ones, gaps], axis=1)


@pytest.mark.parametrize(
    "options",
    [
        *({"noise": noise} for noise in bl.NOISE_STRUCTURES),
        {"noise": "isotropic", "standardize": True},
        pytest.param({"noise": "diagonal", "ar_order": 1}, marks=pytest.mark.slow),
        pytest.param({"noise": "diagonal", "lags": [1], "init": "pca"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_fit_is_that_of_the_other_columns(options, tmp_path):
    plain = bl.datasets.make_views("diagonal").views
    X, y = with_constants(*plain)
    expected, fit = (bl.PCCA(method="svi", **options).fit(*own) for own in (plain, (X, y)))
    fit.save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc")
    assert "3 constant column(s)" in str(fit.summary())
    assert fit.elbo_ == pytest.approx(expected.elbo_, abs=1e-3)
    assert_array_equal(fit.loadings_[AT], 0)
    assert_allclose(fit.loadings_[VARYING], expected.loadings_[:18], atol=1e-4)
    assert_allclose(fit.mean_[AT], [7, 1, -2.5])
    assert_allclose(
        fit.variance_explained("component"), expected.variance_explained("component"), atol=1e-4
    )
    assert np.isfinite(fit.top_features(30)).all(axis=None)
    (_, filled), (_, sd) = fit.impute(X, y, return_std=True)
    assert_array_equal([filled[:, 3], sd[:, 3]], np.tile([[-2.5], [0]], 300))
    assert_allclose(fit.predict(X)[:, VARYING[10:] - 11], expected.predict(plain[0]), atol=1e-4)
    assert_array_equal(fit.sample(4)[0][:, 3], 7)
    assert_allclose(fit.inverse_transform(np.ones((2, 2)))[0][:, 3], 7)
    X[:, 3] = 100  # new rows may differ there, which says nothing of their scores
    for method in "transform", "score_samples", "outlier_scores":
        assert_allclose(getattr(fit, method)(X, y), getattr(expected, method)(*plain), atol=1e-4)


def test_a_prior_by_feature_plots_and_the_export_cover_all_columns():
    X, y = with_constants(*bl.datasets.make_views("diagonal").views)
    fit = bl.PCCA(noise="diagonal", prior=bl.Prior(scale=np.linspace(1, 2, 21))).fit(X, y)
    tree = fit.to_arviz(log_likelihood=True, predictive=True, scores=True)
    assert_array_equal(tree["posterior_predictive"]["x"].isel(feature=3), 7)
    assert np.isfinite(tree["log_likelihood"]["x"]).all()
    (
        bl.plots.loadings(fit),
        bl.plots.noise_covariance(fit, standardize=True),
        bl.plots.biplot(fit, X, y),
    )
    plt.close("all")


@pytest.mark.parametrize("missing", [0, 0.05])
def test_lazy_views_give_the_same_fit(missing):
    X, y = with_constants(*bl.datasets.make_views("diagonal", missing=missing).views)
    model = {"noise": "diagonal", "method": "map"}
    lazy = bl.PCCA(**model).fit(da.from_array(X, (100, -1)), da.from_array(y, (100, -1)))
    assert_allclose(lazy.loadings_, bl.PCCA(**model).fit(X, y).loadings_, atol=1e-4)
    assert_array_equal(lazy.loadings_[AT], 0)


def test_a_value_seen_once_is_not_certain():
    X, y = bl.datasets.make_views("diagonal").views
    X = np.column_stack([X, np.r_[4.0, np.full(299, np.nan)]])
    fit, plain = (bl.PCCA(noise="diagonal").fit(own, y) for own in (X, X[:, :-1]))
    assert_allclose(fit.variance_explained(), plain.variance_explained(), atol=1e-6)
    mean, sd = fit.impute(X, return_std=True)
    assert_allclose(mean[:, -1], 4)
    assert_allclose(sd[1:, -1], np.sqrt(np.median(X[:, :-1].var(axis=0))))


def test_what_constants_rule_out_is_explained():
    X, y = bl.datasets.make_views("diagonal").views
    with pytest.raises(ValueError, match=r"view 'y' are constant"):
        bl.PCCA(1).fit(X, np.ones_like(y))
    with pytest.raises(ValueError, match=r"(?s)n_features=2.*leaves out 1 constant column"):
        bl.PPCA(2).fit(np.column_stack([X[:, :2], np.ones(300)]))


def test_a_fold_may_hide_all_of_a_rare_mutation():
    X, y = bl.datasets.make_views("diagonal").views
    X = np.column_stack([X[:, 1:], np.arange(300) == 17, np.zeros(300)])
    table = bl.cross_validate(bl.PCCA(noise="diagonal", method="map"), X, y, hide="views", view="x")
    assert np.isfinite(table).all(axis=None)
    assert table.loc["model", "log_density"] > table.loc["column mean", "log_density"] > -3


@pytest.mark.study
def test_cross_validation_of_drugs_and_mutations(data_folder):
    names = "drugs", "mutations"
    views = {name: pd.read_csv(data_folder / f"cll_{name}.csv", index_col=0).T for name in names}
    model = bl.PCCA(3, noise="diagonal", loading_prior="ard", method="map")
    table = bl.cross_validate(model, views, n_folds=2)
    assert np.isfinite(table).all(axis=None)
    assert table.loc["model", "rmse"] < table.loc["column mean", "rmse"]


@pytest.mark.slow
def test_a_gplvm_leaves_them_out_too():
    t = np.random.default_rng(0).uniform(-3, 3, 60)
    plain = np.c_[np.sin(t), np.cos(t), t] + np.random.default_rng(1).normal(0, 0.05, (60, 3))
    X = np.insert(plain, 1, 5.0, axis=1)
    expected, fit = (bl.GPLVM(1, standardize=True).fit(own) for own in (plain, X))
    assert fit.elbo_ == pytest.approx(expected.elbo_)
    assert_allclose(fit.transform(X), expected.transform(plain))
    assert fit.impute([[0.0, np.nan, 1.0, 0.0]])[0, 1] == 5
    bl.plots.latent_map(fit)
    plt.close("all")
