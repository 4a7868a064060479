"""Date indexes give the order in time and its breaks, and forecasts have exact spreads."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bayeslatent as bl
from bayeslatent.data.views import read_views
from bayeslatent.estimators.known import read_known
from bayeslatent.posterior.banded import banded_inverse

DAYS = pd.date_range("2020-01-01", periods=2000)


def previous(index, groups=None):
    """The position of the row before each one in time, or -1."""
    places = np.arange(len(index), dtype=float)
    views = read_views(pd.DataFrame(places, index))
    known = read_known(views, np.empty((len(index), 0)), groups, in_time=True)[0]
    return np.nan_to_num(known.shifted(places, 1), nan=-1)


@pytest.mark.parametrize(
    "index",
    [
        DAYS[:40],
        DAYS[:40].strftime("%Y-%m-%d"),
        pd.Index(DAYS[:40].date),
        DAYS[:40].astype("timestamp[ns][pyarrow]"),
        pd.CategoricalIndex(DAYS[:40]),
        pd.period_range("2020-01", periods=40, freq="M").astype(str),
        pd.period_range("1960Q1", periods=40, freq="Q").astype(str),
        pd.date_range("2020-01-31", periods=40, freq="ME"),
        pd.date_range("2020-03-01", periods=40, tz="Europe/Oslo"),
        pd.date_range("1500-01-01", periods=40, freq="YS", unit="s"),
        pd.bdate_range("2020-01-01", periods=40),
        pd.period_range("1960Q1", periods=40, freq="Q"),
        pd.timedelta_range(0, periods=40, freq="20ms"),
        pd.MultiIndex.from_arrays([np.arange(40), DAYS[:40]]),
    ],
    ids=lambda index: f"{index.dtype} {index[1]}",
)
def test_times_give_the_order_and_a_gap_is_a_break(index):
    kept = np.random.default_rng(0).permutation(np.delete(np.arange(40), [10, 20, 21, 22]))
    expected = pd.Index(kept).get_indexer(kept - 1)
    assert_array_equal(previous(index[kept]), expected)


def test_three_visits_a_week_are_one_series():
    index = pd.bdate_range("2020-01-06", periods=30, freq="C", weekmask="Mon Wed Fri")
    assert_array_equal(previous(index), np.arange(30) - 1)


def test_subjects_are_told_apart_by_another_level_or_by_groups():
    panel = pd.MultiIndex.from_product([DAYS[:3], ["a", "b"]])
    dates = panel.get_level_values(0)
    assert_array_equal(previous(panel), [-1, -1, 0, 1, 2, 3])
    assert_array_equal(previous(dates, ["a", "b"] * 3), [-1, -1, 0, 1, 2, 3])
    with pytest.raises(ValueError, match=r"Several rows have the time '2020-01-01.*groups.*index"):
        previous(dates)
    with pytest.raises(ValueError, match="no time for row '3'"):
        previous(DAYS[:3].append(pd.DatetimeIndex([pd.NaT])))


@pytest.fixture(scope="module")
def independent():
    return [view.set_axis(DAYS) for view in bl.datasets.make_autocorrelated().views]


@pytest.fixture(scope="module")
def in_order(independent):
    return bl.PCCA(1, ar_order=1, method="svi").fit(*independent)


@pytest.mark.parametrize(
    "rows", [np.arange(2000)[::-1], np.random.default_rng(0).permutation(2000)]
)
def test_rows_in_any_order_give_the_same_fit(independent, in_order, rows):
    X, y = independent
    fit = bl.PCCA(1, ar_order="auto", method="svi").fit(X.iloc[rows], y)
    assert fit.canonical_correlations_[0] < 0.15
    assert fit.elbo_ == pytest.approx(in_order.elbo_, abs=0.5)
    assert abs(fit.serial_correlation_) < 0.15
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    for method in in_order.transform, in_order.impute:
        ordered, mixed = (method(own, return_std=True) for own in (X, X.iloc[rows]))
        assert_allclose(mixed, np.array(ordered)[:, rows], atol=1e-9)


def test_a_gap_in_the_dates_is_a_border(independent, in_order):
    kept = np.arange(2000) % 100 < 20
    X, y = (view[kept] for view in independent)
    plain, groups = (X.to_numpy(), y.to_numpy()), np.arange(2000)[kept] // 100
    for method in in_order.transform, in_order.score_samples:
        assert_allclose(method(X, y), method(*plain, groups=groups), atol=1e-9)
    # The step is the fit's own, so these rows do not follow one another.
    assert_allclose(in_order.score_samples(X[::20], y[::20]), 0, atol=1e-12)


def test_dated_views_that_drift_are_refused_until_ar_order_is_set(independent):
    X, y = independent
    shuffled = X.sample(frac=1, random_state=0)
    for first in X, shuffled, X.to_numpy():
        with pytest.raises(ValueError, match=r"have dates.*ar_order='auto'.*ar_order=0"):
            bl.PCCA(1).fit(first, y)
    with pytest.raises(ValueError, match=r"have dates.*linear model with ar_order='auto'"):
        bl.GPLVM(1).fit(X, y)
    assert bl.PCCA(1, ar_order=0, method="svi").fit(X, y).canonical_correlations_[0] > 0.3
    with pytest.warns(bl.DataWarning, match=r"serial correlation 0.9.*ar_order='auto'"):
        bl.PCCA(1, method="svi").fit(X.to_numpy(), y.to_numpy())


@pytest.mark.slow
def test_lags_warn_of_drift(independent):
    X, y = (view.iloc[:400, :2] for view in independent)
    with pytest.warns(bl.DataWarning, match="serial correlation.*whiten each view"):
        bl.PCCA(1, lags=1, method="map").fit(X, y)


def test_rows_lost_to_uneven_dates_are_counted(independent):
    X, y = (view.sample(frac=0.5, random_state=0) for view in independent)
    with pytest.warns(UserWarning, match=r"only (4|5)\d% of the observed cells.*uneven dates"):
        bl.PCCA(1, ar_order=1, method="svi").fit(X, y)


def test_a_permutation_test_follows_the_dates(independent):
    X, y = independent
    shuffled = X.sample(frac=1, random_state=0)
    tables = [
        bl.permutation_test(own, y, shuffle="circular", n_permutations=99) for own in (X, shuffled)
    ]
    assert_allclose(*tables)
    with pytest.raises(ValueError, match=r"have dates.*shuffle='circular'.*pass arrays"):
        bl.permutation_test(shuffled, y)


def test_dated_views_without_drift_are_fitted():
    X, y = (pd.DataFrame(view, DAYS[:300]) for view in bl.datasets.make_views("diagonal").views)
    assert abs(bl.PCCA(noise="diagonal").fit(X, y).serial_correlation_) < 0.2


def test_the_check_covers_the_scores():
    truth = bl.datasets.make_views("diagonal")
    slow = bl.datasets.make_autocorrelated(n_samples=300, coefficient=0.8).signal
    rows = truth.complete + np.outer(slow - truth.scores[:, 0], truth.loadings[:, 0])
    fit = bl.FactorAnalysis().fit(rows)
    assert fit.serial_correlation_ == pytest.approx(0.75, abs=0.12)
    assert "serial correlation" in str(fit.summary())


@pytest.mark.slow
def test_cross_validation_keeps_the_dates(independent):
    X = independent[0].iloc[:400, :2].sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="of the observed cells follow"):
        table = bl.cross_validate(bl.FactorAnalysis(0, ar_order=1, method="map"), X)
    assert table.loc["model", "log_density"] > table.loc["ridge", "log_density"] + 1


@given(st.integers(0, 10**6), st.integers(1, 200), st.integers(0, 60))
def test_the_banded_inverse_is_the_inverse_near_the_diagonal(seed, n, width):
    root = np.tril(np.triu(np.random.default_rng(seed).normal(size=(n, n)), -width))
    precision = root @ root.T + np.eye(n)
    near = np.abs(np.subtract.outer(range(n), range(n))) <= width
    found = banded_inverse(sparse.csr_array(precision), width).toarray()
    assert_allclose(found[near], np.linalg.inv(precision)[near], atol=1e-10)


@pytest.mark.slow
def test_a_forecast_has_the_same_exact_spread_however_far_it_runs(public_table):
    rows = public_table("macro_growth").select_dtypes("number").to_numpy()
    fit = bl.FactorAnalysis(2, ar_order=1, method="svi").fit(rows)
    spreads = [
        fit.impute(np.vstack([rows, np.full((ahead, 9), np.nan)]), return_std=True)[1][
            len(rows) + 2
        ]
        for ahead in (4, 8, 12)
    ]
    assert_allclose(spreads[1:], [spreads[0]] * 2, rtol=1e-9)
    # By recursion: the shocks pile up at the mean parameters, and each draw has its own forecast.
    draws = fit.posterior_.stack(sample=("chain", "draw")).transpose("sample", ...)
    slopes, loadings = draws["ar_coefficients"].values[:, 0], fit.loadings_
    mean, covariance = rows[-1], np.zeros((9, 9))
    for _ in range(3):
        mean = draws["intercept"].values + np.matvec(slopes, mean - rows[:-1].mean(axis=0))
        covariance = slopes.mean(axis=0) @ covariance @ slopes.mean(axis=0).T
        covariance += loadings @ loadings.T + np.diag(fit.noise_variance_)
    assert_allclose(spreads[0], np.sqrt(np.diag(covariance) + mean.var(axis=0)), rtol=0.01)
