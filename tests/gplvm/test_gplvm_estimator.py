import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import bayeslatent as bl
from bayeslatent.estimators import gplvm_fit, gplvm_minibatch, gplvm_plan
from bayeslatent.kernels import Linear, Matern32
from bayeslatent.models.gplvm.objective import Objective

NOISE = 0.05


def helix(n=120, seed=0, noise=NOISE):
    rng = np.random.default_rng(seed)
    t = rng.uniform(-1, 1, n)
    clean = np.column_stack([np.cos(4 * t), np.sin(4 * t), t, t**2])
    return t, clean + noise * rng.normal(size=clean.shape)


def recovery(signal, scores):
    return abs(stats.spearmanr(signal, np.asarray(scores)[:, 0]).statistic)


def small(**settings):
    """One shape of problem for most tests, so that they share compiled code."""
    return bl.GPLVM(**{"n_components": 2, "n_inducing": 15} | settings)


@pytest.fixture(scope="module")
def fit():
    return small().fit(pd.DataFrame(helix()[1], columns=list("abcd")))


def test_a_curve_is_unrolled_and_the_spare_dimension_switched_off(fit):
    t, x = helix()
    assert (fit.method_, fit.converged_) == ("svi", True)
    assert recovery(t, fit.embedding_) > 0.99
    assert fit.relevance_[1] < 0.02 * fit.relevance_[0]
    assert_allclose(fit.embedding_std_[:, 1], 1, atol=0.1)
    assert_allclose(np.sqrt(fit.noise_variance_), NOISE, rtol=0.15)
    assert_allclose(fit.transform(x)[:, 0], fit.embedding_[:, 0], atol=0.03)
    assert fit.elbo_ < fit.bound_
    assert not jax.config.jax_enable_x64


def test_imputed_cells_of_new_rows_are_close_and_calibrated(fit):
    _, x = helix(400, seed=1)
    hidden = np.arange(4) == np.arange(400)[:, None] % 4
    table = pd.DataFrame(np.where(hidden, np.nan, x), columns=list("abcd"))
    mean, sd = (
        part[list("abcd")].to_numpy() for part in fit.impute(table[list("dcba")], return_std=True)
    )
    assert_array_equal(mean[~hidden], x[~hidden])
    assert not sd[~hidden].any()
    assert np.median(abs(mean - x)[hidden]) < 1.2 * NOISE
    assert 0.85 < (abs(mean - x) < 1.645 * sd)[hidden].mean() < 0.95


def test_copies_of_rows_count_once(fit, tmp_path):
    x, rows = helix()[1], np.r_[np.arange(120), np.arange(120), np.arange(0, 120, 3)]
    copied = small().fit(pd.DataFrame(x[rows], columns=list("abcd")))
    assert_allclose(copied.embedding_, fit.embedding_[rows], atol=0.01)
    assert_allclose(copied.noise_variance_, fit.noise_variance_, rtol=0.001)
    assert "160 are copies" in repr(copied.summary())
    tree = copied.to_arviz(log_likelihood=True, scores=True)
    scores = tree.posterior["scores"].values
    assert_array_equal(scores[:, :, :120], scores[:, :, 120:240])
    assert tree.log_likelihood["x"].shape == (4, 250, 280)
    copied.save(tmp_path / "fit.nc")
    gappy = np.where(np.eye(4), np.nan, x[:4])
    assert_allclose(bl.load(tmp_path / "fit.nc").impute(gappy), fit.impute(gappy), atol=0.001)


@pytest.mark.parametrize(("cuts", "strength"), [([0], 1.5), ([0], 0.8), ([-1, 1], 1.5)])
def test_discrete_data_is_imputed_better_than_by_the_mean(cuts, strength, tmp_path):
    rng = np.random.default_rng(0)
    answers = np.digitize(strength * rng.normal(size=(920, 1)) + rng.normal(size=(920, 4)), cuts)
    train, new = answers[:120], answers[120:]
    model = small().fit(train)
    assert (model.noise_variance_ > 0.15).all()
    assert "copies" not in repr(model.summary())
    model.save(tmp_path / "fit.nc")
    hidden = np.arange(4) == np.arange(800)[:, None] % 4
    mean, sd = bl.load(tmp_path / "fit.nc").impute(np.where(hidden, np.nan, new), return_std=True)
    errors, plain = (mean - new)[hidden], (train.mean(axis=0) - new)[hidden]
    assert linalg.norm(errors) < 0.98 * linalg.norm(plain)
    assert (abs(errors) < 1.645 * sd[hidden]).mean() > 0.85


def test_an_empty_row_keeps_the_prior(fit):
    row = np.full((1, 4), np.nan)
    assert_allclose(fit.transform(row, return_std=True), [[[0, 0]], [[1, 1]]])
    assert fit.score_samples(row) == 0
    assert (abs(fit.impute(row) - helix()[1].mean(axis=0)) < 0.25).all()


def test_inverse_transform_is_sure_only_near_the_data(fit):
    mean, sd = fit.inverse_transform(fit.embedding_, return_std=True)
    assert np.sqrt(((mean - helix()[1]) ** 2).mean()) < NOISE
    assert_allclose(np.median(sd), NOISE, rtol=0.2)
    assert (fit.inverse_transform([[30.0, 0.0]], return_std=True)[1] > 10 * NOISE).all()


def test_samples_lie_on_the_curve(fit):
    rows = fit.sample(300, random_state=0)
    assert np.median(abs(np.hypot(rows[:, 0], rows[:, 1]) - 1)) < 1.2 * NOISE
    assert_allclose(rows.std(axis=0), helix()[1].std(axis=0), rtol=0.25)


def test_export_and_summary(fit):
    tree = fit.to_arviz(log_likelihood=True, predictive=True, scores=True)
    assert_allclose(tree.posterior["scores"].mean(["chain", "draw"]), fit.embedding_, atol=0.2)
    assert tree.log_likelihood["x"].shape == (4, 250, 120)
    expected = -4 * stats.norm(0, NOISE).entropy()
    assert_allclose(tree.log_likelihood["x"].mean(), expected, atol=0.5)
    assert tree.posterior_predictive["x"].shape[2:] == (120, 4)
    table = fit.summary()
    assert "nan" not in str(fit.report_)
    assert_allclose(table.loc["relevance[0]", "mean"], fit.relevance_[0], rtol=0.05)
    assert "15 inducing points" in repr(table)
    with pytest.raises(ValueError, match="held-out rows"):
        fit.loo()


def test_a_fit_is_repeatable_and_survives_pickle_and_save(fit, tmp_path):
    x = helix()[1]
    assert_array_equal(small().fit(x).embedding_, fit.embedding_)
    fit.save(tmp_path / "fit.nc")
    changed = pickle.loads(pickle.dumps(fit)).set_params(kernel="linear", standardize=True)
    for copy in (changed, bl.load(tmp_path / "fit.nc")):
        assert_array_equal(copy.transform(x[:5]), fit.transform(x[:5]))


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e6, 1e8)])
def test_units_change_only_the_jacobian(fit, factor, shift):
    x = helix()[1]
    moved = small().fit(x * factor + shift)
    assert_allclose(moved.elbo_ + x.size * np.log(factor), fit.elbo_, atol=2)
    assert_allclose(moved.noise_variance_ / factor**2, fit.noise_variance_, rtol=0.02)
    expected = fit.score(x) - 4 * np.log(factor)
    assert_allclose(moved.score(x * factor + shift), expected, atol=0.05)


def test_standardize_serves_features_in_different_units():
    (t, x), units = helix(), np.array([1e-3, 1, 1e3, 1])
    plain, scaled = (small(standardize=True).fit(x * factor) for factor in (1, units))
    assert recovery(t, scaled.embedding_) > 0.99
    assert_allclose(scaled.elbo_, plain.elbo_, atol=2)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [1e-3, 0])
def test_almost_no_noise_is_measured_as_such(noise):
    clean = small(n_inducing=20, n_components=1).fit(helix(noise=noise)[1])
    assert_allclose(np.sqrt(clean.noise_variance_), noise, atol=2e-4)
    assert np.isfinite(clean.elbo_)


@pytest.mark.slow
def test_compare_prefers_it_on_a_curve_and_not_on_linear_data(fit):
    curve = {"gp": fit, "linear": bl.PPCA(2, method="svi").fit(helix()[1])}
    assert bl.compare(curve).index[0] == "gp"
    x = bl.datasets.make_views("identical_isotropic", n_samples=120, view_sizes=(4,)).complete
    assert (
        bl.compare({"gp": small().fit(x), "linear": bl.PPCA(2, method="svi").fit(x)}).index[0]
        == "linear"
    )


@pytest.mark.parametrize(("n", "d", "n_inducing"), [(30, 5, None), (20, 40, 5)])
def test_linear_kernel_is_dual_ppca(n, d, n_inducing):
    x = bl.datasets.make_views("identical_isotropic", n_samples=n, view_sizes=(d,)).complete
    dual = bl.GPLVM(2, kernel="linear", prior="flat", n_inducing=n_inducing).fit(x)
    left, singular, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    eigenvalues = singular**2 / d
    noise = eigenvalues[2:].sum() / (n - 2)
    log_det = np.log(eigenvalues[:2]).sum() + (n - 2) * np.log(noise)
    assert_allclose(dual.bound_, -d / 2 * (n * np.log(2 * np.pi) + log_det + n), atol=1e-4)
    assert_allclose(dual.noise_variance_, noise, rtol=1e-3)
    assert linalg.subspace_angles(dual.embedding_, left[:, :2]).max() < 1e-3
    assert np.isnan(dual.elbo_)


@pytest.mark.slow
def test_elbo_is_a_little_below_the_evidence_of_a_small_linear_model():
    """Averaging the likelihood over the prior gives the evidence when there are few cells."""
    rng, size = np.random.default_rng(0), 200_000
    x = 5 * rng.normal(size=(4, 2))
    scale = np.sqrt(x.var(axis=0).mean())
    slope = rng.lognormal(0, 2, (size, 1, 1)) ** 0.5 * rng.exponential(size=(size, 1, 1))
    z = slope * rng.normal(size=(size, 4, 1))
    covariance = scale**2 * (z * z.mT + 2.5**2 + rng.exponential(size=(size, 1, 1)) * np.eye(4))
    centred = x - x.mean(axis=0)
    squares = (centred * np.linalg.solve(covariance, centred)).sum(axis=(1, 2))
    evidence = np.log(np.mean(np.exp(-squares / 2) / np.linalg.det(2 * np.pi * covariance)))
    assert evidence - 3 < bl.GPLVM(1, kernel="linear").fit(x).elbo_ < evidence


@pytest.mark.slow
@pytest.mark.parametrize("n_inducing", [None, 15])
def test_map_unrolls_a_curve(n_inducing):
    t, x = helix()
    point = small(method="map", n_inducing=n_inducing, n_components=1).fit(x)
    assert recovery(t, point.embedding_) > 0.99
    assert_allclose(point.embedding_.std(), 1)
    assert recovery(helix(50, 1)[0], point.transform(helix(50, 1)[1])) > 0.99
    assert point.posterior_.sizes["draw"] == 1


@pytest.mark.slow
def test_views_with_their_own_kernels_noise_and_gaps_share_a_signal():
    t, x = helix(150)
    rng, rows = np.random.default_rng(0), [f"r{i}" for i in range(150)]
    a = pd.DataFrame(x[:, :2], rows).mask(rng.random((150, 2)) < 0.05)
    b = pd.DataFrame(100 * x[:, 2:], rows).iloc[:14:-1]
    kernels = {"b": Matern32() + Linear(), "a": "rbf"}
    both = small(n_components=1, kernel=kernels).fit({"a": a, "b": b})
    assert recovery(t[15:], both.embedding_[15:]) > 0.98
    assert both.relevance_.shape == (2, 1)
    assert_allclose(np.sqrt(both.noise_variance_), NOISE * np.array([1, 1, 100, 100]), rtol=0.25)
    new = helix(1000, seed=1)[1]
    mean, sd = both.predict({"b": 100 * new[:, 2:]}, target="a", return_std=True)
    assert np.sqrt(((mean - new[:, :2]) ** 2).mean()) < 0.2
    assert 0.85 < (abs(mean - new[:, :2]) < 1.645 * sd).mean() < 0.95


@pytest.mark.slow
def test_a_saved_fit_of_several_views_and_dimensions_predicts_identically(tmp_path):
    x = helix(40)[1]
    pair = small(n_components=3, init="pca").fit(x[:, :2], x[:, 2:])
    pair.save(tmp_path / "fit.nc")
    assert_array_equal(bl.load(tmp_path / "fit.nc").predict(x[:, :2]), pair.predict(x[:, :2]))


@pytest.mark.slow
def test_y_is_a_second_view_only_if_it_is_a_table(fit):
    t, x = helix()
    assert_array_equal(small().fit(x, t).embedding_, fit.embedding_)
    assert not hasattr(fit, "predict")
    pair = small(n_components=1).fit(x[:, :2], x[:, 2:])
    assert recovery(t, pair.transform(None, x[:, 2:])) > 0.98
    assert pair.predict(x[:, :2]).shape == (120, 2)


@pytest.mark.slow
def test_nuts_gives_aligned_draws_around_the_truth(tmp_path):
    rng = np.random.default_rng(0)
    t = rng.normal(size=30)
    x = np.column_stack([np.sin(t), np.cos(t), t / 2, np.tanh(t)]) + 0.1 * rng.normal(size=(30, 4))
    sampled = bl.GPLVM(1, method="nuts").fit(x)
    assert (sampled.method_, sampled.converged_) == ("nuts", True)
    assert recovery(t, sampled.embedding_) > 0.97
    assert sampled.posterior_["scores"].dims == ("chain", "draw", "row", "component")
    noise = sampled.posterior_["noise_variance"][..., 0].values.ravel()
    assert 1 < stats.percentileofscore(noise, 0.01) < 99
    scores, sd = sampled.transform(x, return_std=True)
    assert (abs(scores - sampled.embedding_) < sd).all()
    assert np.isfinite(sampled.elbo_)
    assert "diverging" in sampled.to_arviz().sample_stats
    sampled.save(tmp_path / "fit.nc")
    assert_array_equal(bl.load(tmp_path / "fit.nc").transform(x), scores)


@pytest.mark.slow
def test_rows_with_half_their_cells_missing_do_not_pass_for_noise():
    rng, (t, x) = np.random.default_rng(0), helix(200)
    x = np.column_stack([x, np.sin(3 * t) + NOISE * rng.normal(size=200)])
    gappy = small(n_components=1).fit(np.where(rng.random(x.shape) < 0.5, np.nan, x))
    assert_allclose(np.sqrt(gappy.noise_variance_), NOISE, rtol=0.4)


CURVES = {
    "spiral": lambda t: [(2 + t) * np.cos(5 * t), (2 + t) * np.sin(5 * t), t, np.cos(7 * t), t**2],
    "waves": lambda t: [np.sin(4 * t), np.cos(4 * t), np.sin(6 * t), t**2, np.sin(5 * t)],
    "knot": lambda t: [np.sin(rate * t + rate**2) for rate in (3.5, 5, 6, 7.5, 8.5)],
}


@pytest.mark.study
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("curve", CURVES)
def test_a_curve_with_two_cells_in_five_missing_comes_out_in_one_piece(curve, seed):
    rng = np.random.default_rng(seed)
    t = rng.uniform(-1, 1, 220)
    x = rng.normal(np.column_stack(CURVES[curve](t)), NOISE)
    x[rng.random(x.shape) < 0.4] = np.nan
    # Equally many rows each time, so that the cases share compiled code.
    rows = np.flatnonzero(~np.isnan(x).all(axis=1))[:200]
    t, x = t[rows], x[rows]
    gappy = small(n_components=1, n_inducing=20).fit(x)
    clear = np.isnan(x).sum(axis=1) <= 1  # fewer cells can fit two places on the curve
    assert recovery(t[clear], gappy.embedding_[clear]) > 0.99
    assert_allclose(np.sqrt(gappy.noise_variance_), NOISE, rtol=0.15)


@pytest.mark.slow
def test_a_curve_is_unrolled_without_any_complete_row():
    rng = np.random.default_rng(0)
    t = rng.uniform(-1, 1, 200)
    x = np.sin(t[:, None] * rng.uniform(3, 9, 15) + rng.uniform(0, 6, 15))
    x += NOISE * rng.normal(size=x.shape)
    np.put_along_axis(x, rng.random(x.shape).argsort(axis=1)[:, :4], np.nan, axis=1)
    assert recovery(t, small(n_components=1).fit(x).embedding_) > 0.99


@pytest.mark.study
def test_minibatches_reach_the_full_batch_fit(monkeypatch):
    t, x = helix(3000)
    x[np.random.default_rng(1).random(3000) < 0.2, 0] = np.nan
    whole = small(n_components=1).fit(x)
    for module in (gplvm_fit, gplvm_minibatch, gplvm_plan):
        monkeypatch.setattr(module, "FULL_BATCH_ROWS", 1000)
    monkeypatch.setattr(gplvm_plan, "_PILOT_ROWS", 1024)
    batched = small(n_components=1).fit(x)
    assert batched.converged_
    assert batched.bound_ != whole.bound_
    assert recovery(t, batched.embedding_) > 0.995
    assert_allclose(
        [batched.bound_, batched.elbo_], [whole.bound_, whole.elbo_], atol=0.003 * x.size
    )
    assert_allclose(batched.noise_variance_, whole.noise_variance_, rtol=0.01)
    assert_allclose(batched.embedding_std_.mean(), whole.embedding_std_.mean(), rtol=0.05)
    spreads = (fit.posterior_["noise_variance"].std() for fit in (batched, whole))
    assert_allclose(*spreads, rtol=0.2)


def test_predictions_solve_the_training_rows_once_for_each_fit(monkeypatch):
    model, x = small().fit(helix()[1]), helix(seed=1)[1]
    first = model.transform(x[:3])
    with monkeypatch.context() as patch:
        patch.delattr(Objective, "solve")
        assert_array_equal(model.transform(x[:3]), first)
    assert_allclose(model.fit(x + 9).inverse_transform(model.embedding_), x + 9, atol=5 * NOISE)


WIDTH = {"factor": 1.0}


def stretched(x, y):
    return WIDTH["factor"] * x @ y.T


class Stretched(Linear):
    def _matrix(self, xp, x, y):
        return stretched(x, y)


@pytest.mark.parametrize("kernel", [stretched, Stretched() + Linear(variance=1e-9)])
def test_a_refit_sees_what_the_kernel_reads(kernel, monkeypatch):
    x = helix(20)[1]
    model = bl.GPLVM(1, kernel=kernel, prior="flat", init="pca", n_inducing=None)
    bound, rebuilt = model.fit(x).bound_, model.inverse_transform(model.embedding_)
    # The likelihood's maximum stays where it was only if the search and the bound see one kernel.
    monkeypatch.setitem(WIDTH, "factor", 0.01)
    assert_allclose(model.fit(x).bound_, bound, atol=0.05)
    assert_allclose(model.inverse_transform(model.embedding_), rebuilt, atol=0.01)


def test_a_refit_with_the_library_s_kernel_traces_no_objective(fit, monkeypatch):
    monkeypatch.delattr(Objective, "log_prior")
    assert small().fit(helix()[1] + 1).converged_


def test_a_fit_cut_short_says_so():
    with pytest.warns(ConvergenceWarning, match="NOT CONVERGED"):
        assert not small(method=bl.SVI(max_iterations=1)).fit(helix()[1]).converged_


@pytest.mark.parametrize("init", ["pca", "kernel_pca", bl.PCA(1)])
def test_init_chooses_the_start(init):
    t = np.random.default_rng(0).uniform(-1, 1, 120)
    x = np.column_stack([t, t**2 / 2, t**3, -t]) + helix()[1] - helix(noise=0)[1]
    start = init if isinstance(init, str) else init.fit(x)
    assert recovery(t, small(init=start).fit(x).embedding_) > 0.98


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ({"method": "map"}, (1_000_000, 3), "Set n_inducing"),
        ({"method": "nuts"}, (1_000_000, 3), "method='svi'"),
        ({"n_inducing": 10**5}, (10**5, 3), "Lower n_inducing"),
        ({"kernel": "tanh"}, (9, 3), "not positive semi-definite"),
        ({"kernel": {"other": "rbf"}}, (9, 3), "views as its keys"),
        ({"kernel": ["rbf", "rbf"]}, (9, 3), "one for each of 1 views"),
        ({"kernel": lambda x, y: np.exp(x @ y.T)}, (9, 3), "JAX"),
        ({"n_components": 0}, (9, 3), "at least 1"),
        ({"n_components": 3, "method": "map"}, (9, 3), "too many for MAP"),
        ({"n_inducing": 0}, (9, 3), "n_inducing must be"),
        ({"prior": "flat", "method": "svi"}, (9, 3), "needs method='map'"),
        ({"init": "cca"}, (9, 3), "two views"),
        ({}, (1, 3), "at least 2 rows"),
    ],
)
def test_impossible_requests_are_refused_with_the_cure(settings, shape, message):
    with pytest.raises(ValueError, match=message):
        bl.GPLVM(**settings).fit(np.random.default_rng(0).normal(size=shape))


def test_constant_and_empty_columns():
    t, x = helix()
    x[:, 3] = 5.0
    for standardize in False, True:
        fit = small(standardize=standardize).fit(x)
        assert recovery(t, fit.embedding_) > 0.98
        assert (fit.mean_[3], fit.noise_variance_[3]) == (5, 0)
    x[:, 3] = np.nan
    with pytest.raises(ValueError, match="no observed value in column '3'"):
        small().fit(x)


@pytest.mark.study
def test_scikit_learn_conventions():
    check_estimator(bl.GPLVM(1, n_inducing=3, init="pca"), on_skip=None)


@pytest.mark.study
def test_oil_flow_phases_separate_in_two_dimensions(public_table):
    train, test = (public_table(f"oil_{part}").to_numpy() for part in ("train", "test"))
    # Rounding decides between local optima. Most bounds lie above 11,000, and a few near 10,520.
    for seed in range(3):
        oil = bl.GPLVM(10, n_inducing=50, random_state=seed).fit(train[:, :12])
        assert oil.bound_ > 10_450
        if oil.bound_ > 10_950:
            break
    distances = linalg.norm(
        oil.transform(test[:, :12])[:, None, :2] - oil.embedding_[:, :2], axis=2
    )
    assert oil.bound_ > 10_950
    assert (train[distances.argmin(axis=1), 12] != test[:, 12]).sum() <= 7


@pytest.mark.slow
def test_empty_rows_change_nothing_and_get_the_prior():
    x = helix(60)[1]
    padded = np.vstack([np.full((20, x.shape[1]), np.nan), x])
    plain, fit = (bl.GPLVM(1, n_inducing=10).fit(rows) for rows in (x, padded))
    np.testing.assert_allclose(fit.embedding_[20:], plain.embedding_, atol=1e-6)
    np.testing.assert_array_equal(np.c_[fit.embedding_, fit.embedding_std_][:20], [[0, 1]] * 20)
    assert fit.score(x) == pytest.approx(plain.score(x))
    tree = fit.to_arviz(log_likelihood=True, scores=True)
    assert not tree["log_likelihood"]["x"][..., :20].any()
    assert tree["posterior"]["scores"][:, :, :20].std() == pytest.approx(1, abs=0.03)


@pytest.mark.slow
def test_select_leaves_out_what_cannot_be_a_gp_lvm():
    x = helix(60)[1]
    model = bl.GPLVM(n_inducing=10, init=bl.PCA(1).fit(x))
    with pytest.warns(UserWarning, match="Left out"):
        found = bl.select(model, x, grid={"n_components": [0, 1], "kernel": ["rbf", "tanhdot"]})
    assert list(found.table.index) == ["n_components=1, kernel=rbf"]
