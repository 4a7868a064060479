import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import decomposition

import bayeslatent as bl

X = np.random.default_rng(0).normal(size=(40, 5)) * [5, 4, 3, 2, 1]


@pytest.mark.parametrize("standardize", [False, True])
def test_iris_matches_pcamethods(public_table, reference, standardize):
    expected = reference("pca_svd_iris")
    expected = expected["other_scalings"]["uv"] if standardize else expected
    iris = public_table("iris").iloc[:, :4]
    fit = bl.PCA(4, standardize=standardize).fit(iris)
    signs = np.sign(np.diag(fit.components_ @ expected["loadings"]))
    assert_allclose(fit.components_.T * signs, expected["loadings"], atol=1e-10)
    assert_allclose(fit.transform(iris) * signs, expected["scores"], atol=1e-10)
    assert_allclose(fit.explained_variance_**0.5, expected["sdev"])
    assert_allclose(fit.explained_variance_ratio_, expected["R2_unrounded"])


@given(st.integers(0, 2**31), st.integers(5, 20), st.integers(3, 20), st.booleans())
def test_attributes_scores_and_signs_match_scikit_learn(seed, n, d, whiten):
    x, new = np.random.default_rng(seed).normal(3, size=(2, n, d))
    ours = bl.PCA(3, whiten=whiten).fit(x)
    theirs = decomposition.PCA(3, whiten=whiten, svd_solver="full").fit(x)
    for name in ["components_", "explained_variance_ratio_", "singular_values_", "noise_variance_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    scores = ours.transform(new)
    assert_allclose(scores, theirs.transform(new), atol=1e-8)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-8)


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e8)])
def test_units_change_only_the_scale_of_the_scores(factor, shift):
    scores = bl.PCA(5).fit_transform(X * factor + shift)
    assert_allclose(scores / factor, bl.PCA(5).fit_transform(X), atol=1e-6)


@pytest.mark.parametrize("x", [np.full((6, 4), 0.1), X[:, [0, 0, 1, 1]]])
def test_components_without_variance_score_zero(x):
    fit = bl.PCA(None, whiten=True, standardize=True).fit(x)
    assert not fit.transform(x)[:, 2:].any()
    assert_allclose(fit.inverse_transform(fit.transform(x)), x, atol=1e-12)


def test_a_mapping_is_its_views_side_by_side():
    scores = bl.PCA().fit_transform({"a": X[:, :2], "b": X[:, 2:]})
    assert_allclose(scores, bl.PCA().fit_transform(X))


def test_values_whose_squares_overflow_are_refused_by_column():
    with pytest.raises(ValueError, match=r"column '1' .*too large"):
        bl.PCA().fit(X * [1, 1e160, 1, 1, 1])


def test_wrong_numbers_of_components_are_refused():
    with pytest.raises(ValueError, match="at most 5"):
        bl.PCA(6).fit(X)
    with pytest.raises(ValueError, match="whole number"):
        bl.PCA(0.9).fit(X)
    with pytest.raises(ValueError, match="takes 2 scores"):
        bl.PCA(2).fit(X).inverse_transform(X)
