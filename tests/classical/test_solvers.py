import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayeslatent.classical.solvers import canonical_pairs, compact_root, principal_axes

seeds = st.integers(0, 2**31)


def conditioned(rng, rows, columns, condition):
    left, right = (np.linalg.qr(rng.normal(size=(n, columns)))[0] for n in (rows, columns))
    return left * np.geomspace(1, 1 / condition, columns) @ right.T


@given(seeds, st.integers(1, 12), st.integers(1, 12), st.integers(0, 12), st.integers(0, 12))
def test_principal_axes_agree_with_a_full_svd(seed, m, d, rank, k):
    rng, k = np.random.default_rng(seed), min(k, d)
    root = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, d))
    values, axes = principal_axes(root, k)
    expected = np.pad(np.linalg.svd(root, compute_uv=False), (0, d))[:k]
    assert_allclose(values, expected, atol=1e-9)
    assert not values[min(m, rank) :].any()
    assert_allclose(axes.T @ axes, np.eye(k), atol=1e-9)
    assert_allclose(root.T @ root @ axes, axes * values**2, atol=1e-8)


@pytest.mark.parametrize("wide", [False, True])
def test_small_singular_values_keep_their_digits(wide):
    root = conditioned(np.random.default_rng(0), 200, 6, 1e9)
    values, _ = principal_axes(root.T if wide else root, 6)
    assert_allclose(values, np.geomspace(1, 1e-9, 6), rtol=1e-6)


def test_more_axes_than_dimensions_are_refused():
    with pytest.raises(ValueError, match="4 orthonormal axes in 3"):
        principal_axes(np.eye(3), 4)


@given(seeds, st.integers(1, 6), st.integers(1, 6), st.sampled_from([1, 1e3, 1e6]))
def test_canonical_pairs_are_complete_orthonormal_and_diagonal(seed, dx, dy, condition):
    rng = np.random.default_rng(seed)
    x, y = conditioned(rng, 20, dx, condition), conditioned(rng, 20, dy, condition)
    correlations, weights_x, weights_y = canonical_pairs(x, y)
    u, v = x @ weights_x, y @ weights_y
    cross = np.zeros((dx, dy))
    np.fill_diagonal(cross, correlations)
    assert_allclose(u.T @ u, np.eye(dx), atol=1e-9)
    assert_allclose(v.T @ v, np.eye(dy), atol=1e-9)
    assert_allclose(u.T @ v, cross, atol=1e-9)
    assert (np.diff(correlations, append=0) <= 0).all()


@pytest.mark.parametrize("condition", [1, 1e2, 1e4, 1e8])
def test_compact_root_keeps_every_singular_value(condition):
    root = compact_root(conditioned(np.random.default_rng(1), 300, 40, condition))
    assert root.shape == (40, 40)
    expected = np.geomspace(1, 1 / condition, 40)
    assert_allclose(np.linalg.svd(root, compute_uv=False), expected, rtol=1e-7)
