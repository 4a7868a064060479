import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from sklearn.metrics.pairwise import rbf_kernel

import bayeslatent as bl
from bayeslatent.kernels import RBF

CURVES = {
    "arcs": lambda s: ([np.cos(2.8 * s), np.sin(2.8 * s)], [s**2, s**3 + s / 2]),
    "spiral": lambda s: ([(2 + s) * np.cos(5 * s), (2 + s) * np.sin(5 * s)], [s, np.cos(7 * s)]),
    "helix": lambda s: ([np.cos(6 * s), np.sin(6 * s), s], [np.cos(6 * s), np.tanh(2 * s)]),
    "knots": lambda s: (
        [np.sin(4 * s), np.cos(4 * s), np.sin(6 * s)],
        [np.cos(2.5 * s), np.sin(2.5 * s)],
    ),
}


def curves(kind, n, seed=0):
    rng = np.random.default_rng(seed)
    s = rng.uniform(-1, 1, n)
    views = map(np.column_stack, CURVES[kind](s))
    return s, *(view + 0.04 * rng.normal(size=view.shape) for view in views)


def recovery(signal, variates):
    return min(abs(stats.spearmanr(signal, own[:, 0]).statistic) for own in variates)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", CURVES)
def test_defaults_recover_a_signal_on_new_rows_where_cca_fails(kind, seed):
    s, x, y = curves(kind, 600, seed)
    train, test = (x[:300], y[:300]), (x[300:], y[300:])
    fit = bl.KernelCCA().fit(*train)
    u, v = fit.transform(*test)
    assert recovery(s[300:], (u, v)) >= 0.95
    assert recovery(s[300:], bl.CCA().fit(*train).transform(*test)) < 0.8
    held_out = np.corrcoef(u[:, 0], v[:, 0])[0, 1]
    assert fit.canonical_correlations_[0] == pytest.approx(held_out, abs=0.03)


def test_a_gaussian_signal_is_found_as_a_radius_among_noise_columns():
    rng = np.random.default_rng(0)
    s, angle, *noise = rng.normal(size=(4, 400))
    x = np.exp(s / 3)[:, None] * np.column_stack([np.cos(9 * angle), np.sin(9 * angle)])
    y = np.column_stack([np.tanh(s / 2), *noise])
    assert recovery(s, bl.KernelCCA().fit(x, y).transform(x, y)) >= 0.95


def test_a_noisy_linear_signal_gets_a_stiff_fit():
    x, y = np.random.default_rng(7).normal(size=(2, 2000, 4))
    y[:, 0] += x[:, 0]
    fit = bl.KernelCCA(1).fit(x[:300], y[:300])
    assert fit.score(x[300:], y[300:]) > np.sqrt(0.5) - 0.1


@pytest.mark.parametrize(("n", "d", "tails"), [(200, 1, 99), (200, 3, 2), (100, 300, 99)])
def test_independent_views_are_reported_as_such(n, d, tails):
    x, y = np.random.default_rng(1).standard_t(tails, size=(2, n, d))
    assert bl.KernelCCA().fit(x, y).canonical_correlations_.max() < 3 / np.sqrt(n)


@pytest.mark.parametrize(
    "record", [np.array, lambda x: x.round(1), np.round], ids=["exact", "tenths", "whole"]
)
def test_copies_leave_the_correlation_of_independent_views_as_it_was(record):
    x, y = record(np.random.default_rng(0).normal(size=(2, 100, 5)))
    once = bl.KernelCCA().fit(x, y).canonical_correlations_
    twice = bl.KernelCCA().fit(np.tile(x, (2, 1)), np.tile(y, (2, 1))).canonical_correlations_
    assert_allclose(twice, once, atol=0.02)
    rows = np.random.default_rng(1).integers(100, size=300)
    assert bl.KernelCCA().fit(x[rows], y[rows]).canonical_correlations_[0] < 0.35


def test_copies_are_found_in_a_precomputed_kernel():
    x, y = np.tile(np.random.default_rng(0).normal(size=(2, 100, 5)), (1, 2, 1))
    fit = bl.KernelCCA(kernel=["precomputed", "rbf"]).fit(rbf_kernel(x), y)
    assert fit.canonical_correlations_[0] < 0.3


def test_equal_rows_of_discrete_data_keep_their_correlation():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(1000, 2))
    y = np.where(rng.random(x.shape) < 0.2, 1 - x, x)
    assert bl.KernelCCA(1).fit(x, y).canonical_correlations_[0] == pytest.approx(0.6, abs=0.06)


def test_without_smoothness_it_is_the_textbook_dual_problem():
    (_, x, y), n, ridge = curves("spiral", 40), 40, 0.01
    fit = bl.KernelCCA(kernel=RBF(), ridge=ridge, smoothness=0, standardize=False).fit(x, y)
    centring = np.eye(n) - 1 / n
    grams = [centring @ RBF()(view) @ centring for view in (x, y)]
    hat_x, hat_y = (linalg.solve(g + ridge * np.trace(g) * np.eye(n), g) for g in grams)
    values, vectors = linalg.eig(hat_x @ hat_y)
    expected = stats.zscore(vectors[:, np.argsort(-values.real)[:2]].real, ddof=1)
    u = fit.transform(x)
    assert_allclose(u * np.sign(u[0] * expected[0]), expected, atol=1e-7)
    assert_allclose(fit.loadings_[:2], np.corrcoef(x.T, u.T)[:2, 2:], atol=1e-9)


def test_the_linear_kernel_gives_cca():
    _, x, y = curves("helix", 80)
    fit = bl.KernelCCA(kernel="linear", ridge=1e-12, smoothness=0).fit(x, y)
    assert_allclose(fit.transform(x, y), bl.CCA().fit(x, y).transform(x, y), atol=1e-8)


def test_precomputed_kernels_give_the_same_variates():
    _, x, y = curves("arcs", 60)
    settings = {"smoothness": 0, "standardize": False}
    direct = bl.KernelCCA(kernel=RBF(), **settings).fit(x, y).transform(x[:5], y[:5])
    fit = bl.KernelCCA(kernel=["precomputed", RBF()], **settings).fit(RBF()(x), y)
    assert_allclose(np.abs(fit.transform(RBF()(x[:5], x), y[:5])), np.abs(direct), atol=1e-7)


def test_units_and_the_order_of_rows_columns_and_views_do_not_matter():
    _, x, y = curves("helix", 120)
    plain = bl.KernelCCA().fit(x, y)
    moved = y[::-1] + 1e8, x[::-1, ::-1] * [1e-6, 1, 1e6]
    fit = bl.KernelCCA().fit(*moved)
    assert_allclose(fit.canonical_correlations_, plain.canonical_correlations_, atol=1e-6)
    assert_allclose(np.array(fit.transform(*moved))[::-1, ::-1], plain.transform(x, y), atol=1e-5)


def test_three_views_through_landmarks():
    s, x, y = curves("arcs", 2500)
    views = {"a": x, "b": y, "c": np.exp(s)}
    fit = bl.KernelCCA(1, n_landmarks=60).fit(views)
    assert fit.canonical_weights_.shape == (180, 1)
    assert recovery(s, fit.transform(views).values()) >= 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ridge": 0}, "correlations of 1"),
        ({"gamma": [1, 1e4]}, "too narrow"),
        ({"smoothness": -1}, "smoothness must be"),
        ({"gamma": [1, 2, 3]}, "one for each of the views"),
        ({"kernel": "linear", "n_components": 3}, "at most 2"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        bl.KernelCCA(**settings).fit(*curves("arcs", 30)[1:])
