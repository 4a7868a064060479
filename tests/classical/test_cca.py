import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats
from sklearn.datasets import load_linnerud

import bayeslatent as bl


def related(seed, n, *sizes):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, 2))
    return [z @ rng.normal(size=(2, d)) + rng.normal(size=(n, d)) for d in sizes]


def by_generalised_eigenproblem(views, ridge, k):
    """Correlations, and the variates of the first view."""
    standard = [stats.zscore(view, ddof=1) for view in views]
    within = linalg.block_diag(*(np.atleast_2d(np.cov(view.T)) for view in standard))
    between = np.cov(np.hstack(standard).T) - within
    values, vectors = linalg.eigh(between, within + ridge * np.eye(len(within)))
    variates = standard[0] @ vectors[: views[0].shape[1], ::-1][:, :k]
    return values[::-1][:k] / (len(views) - 1), stats.zscore(variates, ddof=1)


def test_dmt_matches_cancor(dmt, reference):
    expected = reference("cancor")["dmt"]
    fit = bl.CCA(8).fit(*dmt)
    weights = np.vstack([np.array(expected["xcoef"])[:, :8], expected["ycoef"]])
    weights *= np.sqrt(len(dmt[0]) - 1) * np.sign((weights * fit.canonical_weights_).sum(axis=0))
    assert_allclose(fit.canonical_correlations_, expected["cor"], atol=1e-12)
    assert_allclose(fit.canonical_weights_, weights, atol=1e-9)


def test_wilks_on_linnerud():
    x, y = load_linnerud(return_X_y=True)
    table = bl.CCA(1).fit(x, y).wilks_test()
    assert table["wilks_lambda"][0] == pytest.approx(0.35039, abs=5e-6)
    assert table["p_value"][0] == pytest.approx(0.0635, abs=5e-5)
    assert table["df1"].tolist() == [9, 4, 1]


@pytest.mark.parametrize("d", [1, 2, 4])
def test_wilks_with_one_response_is_the_f_test_of_regression(d):
    x, y = related(0, 30, d, 1)
    residual = np.linalg.lstsq(np.column_stack([x, np.ones(30)]), y)[1][0]
    statistic = (30 * y.var() / residual - 1) * (29 - d) / d
    p_value = bl.CCA(1).fit(x, y[:, 0]).wilks_test()["p_value"][0]
    assert p_value == pytest.approx(stats.f.sf(statistic, d, 29 - d))


@given(
    st.integers(0, 2**31),
    st.lists(st.integers(2, 6), min_size=2, max_size=4),
    st.sampled_from([(60, 0), (60, 0.3), (5, 0.5)]),
)
def test_any_views_and_ridge_match_the_generalised_eigenproblem(seed, sizes, case):
    n, ridge = case
    views = related(seed, n, *sizes)
    named = dict(zip("abcd", views, strict=False))
    fit = bl.CCA(2, ridge=ridge).fit(named)
    correlations, expected = by_generalised_eigenproblem(views, ridge, 2)
    variates = fit.transform(named)
    assert_allclose(fit.canonical_correlations_, correlations, atol=1e-9)
    assert_allclose(variates["a"] * np.sign(variates["a"][0] * expected[0]), expected, atol=1e-6)
    loadings = [np.corrcoef(named[view].T, variates[view].T)[:-2, -2:] for view in named]
    assert_allclose(fit.loadings_, np.vstack(loadings), atol=1e-9)


def test_variates_are_white_and_correlate_only_in_pairs():
    x, y = related(1, 80, 5, 3)
    fit = bl.CCA(None).fit(x, y)
    u, v = fit.transform(x, y)
    cross = np.diag(fit.canonical_correlations_)
    assert_allclose(np.cov(u.T, v.T), np.block([[np.eye(3), cross], [cross, np.eye(3)]]), atol=1e-9)
    assert_allclose(fit.transform(None, y), v)
    assert fit.score(x, y) == pytest.approx(fit.canonical_correlations_.mean())


@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize(
    ("factor", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e8), (np.array([1e-6, 1, 1e6, 1]), 0)]
)
def test_units_do_not_matter(factor, shift, ridge):
    x, y = related(2, 200, 4, 4)
    plain, moved = bl.CCA(4, ridge=ridge).fit(x, y), (x * factor + shift, y * factor + shift)
    fit = bl.CCA(4, ridge=ridge).fit(*moved)
    assert_allclose(fit.canonical_correlations_, plain.canonical_correlations_, atol=1e-7)
    assert_allclose(fit.transform(*moved), plain.transform(x, y), atol=1e-5)


DEFICIENT = {
    "average reference": lambda x: x - x.mean(axis=1, keepdims=True),
    "shifted reference": lambda x: x - x.mean(axis=1, keepdims=True) + 1e8,
    "single precision": lambda x: (x - x.mean(axis=1, keepdims=True)).astype(np.float32),
    "proportions": lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True),
    "duplicate": lambda x: x[:, [0, 1, 2, 3, 0]],
    "constant": lambda x: np.column_stack([x[:, :4], np.full(len(x), 0.1)]),
    "rounded constant": lambda x: np.column_stack([x[:, :4], x[:, 4] * 0.1 / x[:, 4]]),
}


@pytest.mark.parametrize("kind", DEFICIENT)
def test_rank_deficient_views_fit_as_if_the_spare_column_were_dropped(kind):
    x, y = map(DEFICIENT[kind], np.random.default_rng(3).normal(size=(2, 300, 5)))
    fit, dropped = bl.CCA(None).fit(x, y), bl.CCA(None).fit(x[:, :4], y[:, :4])
    assert fit.ranks_ == (4, 4)
    assert_allclose(fit.wilks_test(), dropped.wilks_test(), rtol=1e-3)
    assert fit.canonical_correlations_[0] < 0.35
    with pytest.raises(ValueError, match="4 independent"):
        bl.CCA(5).fit(x, y)


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e7, 1e10])
def test_nearly_collinear_columns_lose_only_the_digits_they_must(condition):
    x, y = related(4, 500, 6, 4)
    left, right = (stats.ortho_group.rvs(6, random_state=seed) for seed in (0, 1))
    mixed = x @ (left * np.geomspace(1, 1 / condition, 6) @ right)
    assert_allclose(
        bl.CCA(4).fit(mixed, y).canonical_correlations_,
        bl.CCA(4).fit(x, y).canonical_correlations_,
        atol=1e-12 + 1e-16 * condition,
    )


@pytest.mark.parametrize(("sizes", "ridge"), [((50, 40), 0), ((10, 10), 0), ((50, 3), (0, 1))])
def test_more_features_than_rows_need_a_ridge(sizes, ridge):
    x, y = related(5, 20, *sizes)
    with pytest.raises(ValueError, match=r"more features than rows.*ridge"):
        bl.CCA(ridge=ridge).fit(x, y)


def test_a_ridge_finds_a_signal_that_holds_on_new_rows():
    x, y = related(6, 240, 100, 80)
    fit = bl.CCA(ridge={"y": 2.0, "x": 5.0}).fit(x[:40], y[:40])
    assert fit.canonical_correlations_[0] < 0.99
    assert fit.score(x[40:], y[40:]) > 0.9
    with pytest.raises(ValueError, match="without a ridge"):
        fit.wilks_test()


def test_identical_views_give_a_correlation_of_one_and_a_p_value_of_zero():
    (x,) = related(7, 30, 3)
    table = bl.CCA().fit(x, x).wilks_test()
    assert_allclose(table[["correlation", "p_value"]], [[1, 0]] * 3, atol=1e-12)


@pytest.mark.parametrize("ridge", [-1, np.nan, "auto", [1, 2, 3], {"x": 1}])
def test_a_bad_ridge_is_refused(ridge):
    with pytest.raises(ValueError, match="ridge must be"):
        bl.CCA(ridge=ridge).fit(*related(8, 30, 3, 3))
