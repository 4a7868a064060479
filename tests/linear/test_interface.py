"""The estimators as users call them: labels, scikit-learn, ArviZ and the surrounding process."""

import pickle
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import arviz_plots
import arviz_stats
import jax
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import threadpoolctl
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bayeslatent as bl

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def views():
    """Two labelled views that share their column names."""
    rows = [f"patient {i}" for i in range(300)]
    simulated = bl.datasets.make_views("diagonal").views
    return [pd.DataFrame(view, rows).add_prefix("gene ") for view in simulated]


@pytest.fixture(scope="module")
def fit(views):
    return bl.PCCA(noise="diagonal").fit(*views)


def test_labels_reach_the_posterior_and_the_tables(fit, views):
    assert fit.posterior_["loadings"].dims == ("chain", "draw", "feature", "component")
    assert fit.posterior_["view"].sel(feature="y:gene 1") == "y"
    assert fit.summary().loc["loadings[y:gene 1, 0]", "mean"] == pytest.approx(fit.loadings_[11, 0])
    tree = fit.to_arviz(log_likelihood=True, scores=True)
    assert list(tree["log_likelihood"]["row"].values) == list(views[0].index)
    table = arviz_stats.summary(
        tree.sel(row=["patient 0", "patient 7"]), kind="stats", round_to="none"
    )
    assert table.loc["loadings[y:gene 1, 0]", "mean"] == pytest.approx(fit.loadings_[11, 0])
    assert table.loc["scores[patient 7, 0]", "mean"] == pytest.approx(
        fit.transform(*views)[7, 0], abs=0.05
    )
    scores = tree["posterior"]["scores"].mean(("chain", "draw"))
    np.testing.assert_allclose(scores, fit.transform(*views), atol=0.06)


def test_rows_are_matched_by_label_and_an_absent_row_is_a_missing_view(fit, views):
    X, y = views
    labelled = pickle.loads(pickle.dumps(fit)).set_output(transform="pandas")
    scores, sd = labelled.transform(X.iloc[10:], y.iloc[:-5].iloc[::-1, ::-1], return_std=True)
    assert list(scores.index) == list(sd.index) == [*X.index[10:], *X.index[9::-1]]
    np.testing.assert_allclose(scores.loc[X.index[:10]], fit.transform(None, y.iloc[:10]))
    np.testing.assert_allclose(scores.loc[X.index[-5:]], fit.transform(X.iloc[-5:]))
    np.testing.assert_allclose(scores.loc[X.index[10:-5]], fit.transform(X, y)[10:-5])


def test_impute_gives_back_what_it_was_given(fit, views):
    X, y = (view.iloc[:20].copy() for view in views)
    X.iloc[3, 4] = y.iloc[5] = np.nan
    y = y.iloc[::-1, ::-1].astype("Float64")
    before = X.copy()
    (filled_x, filled_y), (sd_x, _) = fit.impute(X, y, return_std=True)
    pd.testing.assert_frame_equal(X, before)
    pd.testing.assert_frame_equal(filled_x.mask(X.isna()), X, check_exact=True)
    np.testing.assert_array_equal(sd_x > 0, X.isna())
    assert filled_y.index.equals(y.index)
    np.testing.assert_allclose(filled_y.loc["patient 5", views[1].columns], fit.predict(X)[5])
    assert isinstance(fit.impute(pl.DataFrame(X.to_dict("list"))), pl.DataFrame)
    assert fit.impute({"y": y}).keys() == {"y"}
    masked = np.ma.masked_invalid(X.to_numpy())
    np.testing.assert_allclose(fit.impute(masked), fit.impute(X))


def test_predict_takes_either_direction_and_never_reads_the_target(fit, views):
    X, y = views
    np.testing.assert_array_equal(fit.predict({"x": X, "y": y}), fit.predict(X))
    assert fit.predict({"y": y}).shape == fit.predict({"x": X, "y": y}, target="x").shape == X.shape
    with pytest.raises(ValueError, match="target must be one of"):
        fit.predict(X, target="z")


def test_views_named_by_numbers(views):
    numbered = dict(enumerate(views))
    fit = bl.PCCA(noise="diagonal", method="map").fit(numbered)
    assert [fit.predict(numbered, target=view).shape[1] for view in (0, 1)] == [10, 8]


def test_fit_transform_leaks_no_y(fit, views):
    found = bl.PCCA(noise="diagonal").fit_transform(*views)
    np.testing.assert_array_equal(found, fit.transform(views[0]))


def test_samples_and_reconstructions_follow_the_fit(fit):
    rows = np.hstack(fit.sample(50_000, random_state=0))
    np.testing.assert_allclose(np.cov(rows.T), fit.get_covariance(), atol=0.15)
    assert not np.array_equal(fit.sample()[0], fit.sample()[0])
    mean, sd = map(np.hstack, fit.inverse_transform([[1, -2]], return_std=True))
    np.testing.assert_allclose(mean[0], fit.loadings_ @ [1, -2] + fit.mean_, atol=0.04)
    assert (sd**2 > fit.noise_variance_).all()


@pytest.mark.parametrize("method", ["map", "svi"])
def test_no_components(views, method):
    fit = bl.PCCA(0, noise="diagonal", method=method).fit(*views)
    assert fit.transform(*views).shape == (300, 0)
    assert fit.canonical_correlations_.shape == (0,)
    np.testing.assert_allclose(fit.predict(views[0])[0], views[1].mean(), atol=0.03)
    np.testing.assert_allclose(
        fit.inverse_transform(np.empty((1, 0)))[1][0], views[1].mean(), atol=0.03
    )
    assert len(fit.summary()) == 36
    assert "NaN" not in repr(fit.summary())
    assert "loadings" not in fit.to_arviz(scores=True)["posterior"]


def test_loo_after_svi_and_nuts_estimates_held_out_accuracy(fit, views):
    exact = bl.PCCA(noise="diagonal", method="nuts").fit(*views).loo()
    assert fit.loo().elpd == pytest.approx(exact.elpd, abs=1.5)
    assert exact.p == pytest.approx(18 + 35 + 18, rel=0.15)
    with pytest.raises(ValueError, match="MAP gives a point"):
        bl.PCCA(noise="diagonal", method="map").fit(*views).loo()


def use_arviz(fit, views, feature):
    tree = fit.to_arviz(log_likelihood=True, predictive=True)
    draw = fit.posterior_.isel(chain=2, draw=7)
    covariance = draw["loadings"].values @ draw["loadings"].values.T + np.diag(
        draw["noise_variance"]
    )
    expected = stats.multivariate_normal(draw["intercept"], covariance).logpdf(np.hstack(views))
    np.testing.assert_allclose(tree["log_likelihood"]["x"][2, 7], expected)
    assert f"loadings[{feature}, 0]" in arviz_stats.summary(tree).index
    assert arviz_stats.rhat(tree)["loadings"].sel(feature=feature).max() < 1.05
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert arviz_stats.loo(tree).elpd == pytest.approx(fit.loo().elpd, abs=1.5)
    arviz_plots.plot_trace(tree, var_names=["canonical_correlation", "intercept"])
    arviz_plots.plot_forest(tree, var_names=["loadings"])
    assert feature in [text.get_text() for axes in plt.gcf().axes for text in axes.texts]
    arviz_plots.plot_ppc_dist(tree, num_samples=5)
    plt.close("all")


@pytest.mark.slow
def test_arviz_reads_the_export(fit, views):
    use_arviz(fit, views, "y:gene 1")


@pytest.mark.slow
def test_arviz_reads_the_export_of_the_dmt_example(dmt):
    use_arviz(bl.PCCA(noise="diagonal").fit(*dmt), dmt, f"y:{dmt[1].columns[0]}")


@pytest.mark.study
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore::bayeslatent.DataWarning")  # their rows are sorted by class
@pytest.mark.parametrize("model", [bl.PPCA, bl.FactorAnalysis, bl.PCCA])
def test_scikit_learn_s_checks_pass(model):
    check_estimator(model(1, method="map"))


def test_pipelines_and_searches(views):
    X, y = views
    whole = pd.concat([X, y.add_prefix("other ")], axis=1)
    search = GridSearchCV(bl.FactorAnalysis(), {"n_components": [0, 2]}, cv=2).fit(whole)
    assert search.best_params_ == {"n_components": 2}
    pipeline = make_pipeline(bl.PCCA(noise="diagonal"), LinearRegression()).fit(X, y)
    assert 0.3 < pipeline.score(X, y) < 0.9


def test_a_refit_on_new_rows_compiles_nothing(fit):
    def compiles(model, *views):
        events = []

        def listen(name, *_, **__):
            events.append(name)

        jax.monitoring.register_event_duration_secs_listener(listen)
        model.fit(*views)
        jax.monitoring.unregister_event_duration_listener(listen)
        return any("compile" in name for name in events)

    X, y = bl.datasets.make_views("diagonal", n_samples=777).views
    assert not compiles(bl.PCCA(noise="diagonal"), X, y)
    assert compiles(bl.PPCA(0, method="map", prior=bl.Prior(noise_scale=1.234)), X)


def test_fits_in_threads_are_right_and_leave_the_process_as_it_was(fit, views):
    def settings():
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return jax.numpy.ones(1).dtype, list(warnings.filters), pools

    before, models = settings(), [bl.PCCA(noise="diagonal"), bl.PCCA(1, noise="isotropic")] * 2
    with ThreadPoolExecutor(2) as pool:
        fits = list(pool.map(lambda model: bl.PCCA(**model.get_params()).fit(*views), models))
    assert settings() == before
    for threaded, alone in zip(fits, [fit, models[1].fit(*views)] * 2, strict=True):
        np.testing.assert_allclose(threaded.loadings_, alone.loadings_, atol=1e-10)


def test_importing_leaves_the_warning_filters_and_the_precision_alone():
    program = """
import warnings, numpy, scipy.stats, pandas, sklearn.base, jax, numpyro, xarray
before = list(warnings.filters)
import bayeslatent as bl
bl.PPCA(0).fit(numpy.random.default_rng(0).normal(size=(30, 3)))
assert warnings.filters == before and not jax.config.jax_enable_x64
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_a_long_fit_shows_its_progress_and_stops_at_ctrl_c():
    program = """
import signal, bayeslatent as bl
signal.signal(signal.SIGINT, signal.default_int_handler)
X = bl.datasets.make_views("diagonal").complete
bl.PPCA(0, method=bl.NUTS(draws=10**6), progress=True).fit(X)
"""
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as process:
        seen = b""
        while seen.count(b"NUTS") < 3 and (more := process.stderr.read(16)):
            seen += more
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
