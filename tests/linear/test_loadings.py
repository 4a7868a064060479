"""ARD, sparse, matched, non-negative and rotated loadings, and the tables that describe them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import ortho_group

import bayeslatent as bl
from bayeslatent.classical.solvers import varimax
from bayeslatent.cli import page
from bayeslatent.data.blocks import reduce_rows
from bayeslatent.models.ard_start import settle_relevance
from bayeslatent.models.options import choose_structure
from bayeslatent.models.priors import scale_prior
from bayeslatent.models.starts import eigen_starts
from bayeslatent.posterior.activity import describe_components
from bayeslatent.posterior.alignment import matching
from benchmarks import omics
from benchmarks.workloads import workload_g


@pytest.fixture(scope="module")
def wide():
    work = workload_g(0, n_rows=120, sizes=(300, 200, 60))
    return work, omics.ard(12).fit(work.views)


def test_ard_finds_shared_and_private_components_and_keeps_the_spare_ones(wide):
    work, fit = wide
    assert omics.same_pattern(fit.active_components_, work.active)
    assert fit.active_components_.shape == (3, 12)
    assert "3 shared, 6 private, 0 weak, 3 pruned" in str(fit.summary())
    assert "ask for more" not in str(fit.summary())
    relevance = fit.posterior_["relevance"].mean(("chain", "draw")).values
    assert relevance[fit.active_components_].min() > 5 * relevance[~fit.active_components_].max()


def test_ard_predicts_absent_views_with_honest_intervals(wide):
    work, fit = wide
    found = omics.imputation(fit, work.views, work.complete)
    assert fit.regressed_views_ == ()
    assert found["rmse"] < 0.8 * found["column means"]
    assert 0.85 < found["covered"] < 0.95


@pytest.mark.study
def test_beyond_ten_thousand_loadings_the_start_stands_as_the_guide():
    work = workload_g(1, n_rows=100, sizes=(600, 400, 100))
    fit = omics.ard(11).fit(work.views)
    assert (fit.loadings_.size > 10_000, fit.converged_, fit.report_.iterations) == (True, True, 1)
    assert omics.same_pattern(fit.active_components_, work.active)
    assert fit.component_kinds_.count("pruned") == 2
    found = omics.imputation(fit, work.views, work.complete)
    assert found["rmse"] < 0.8 * found["column means"]
    assert 0.85 < found["covered"] < 0.95
    np.testing.assert_allclose(fit.transform(work.views).std(axis=0)[:9], 1, atol=0.2)
    # Steps of SVI from that start gain little, so its ELBO is nearly the guide's best.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bayeslatent.inference.methods.judge_chart", lambda *_: (np.zeros(1), False))
        stepped = omics.ard(11).fit(work.views)
    assert stepped.report_.iterations > 1
    assert abs(stepped.elbo_ - fit.elbo_) < 0.03 * fit.loadings_.size


@pytest.fixture(scope="module")
def few_rows():
    """Two shared factors in 40 rows, and a private one in the wide view."""
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(40, 3))
    X = scores @ generator.normal(size=(3, 120)) + generator.normal(size=(40, 120))
    return X, scores[:, :2] @ generator.normal(size=(2, 21)) + generator.normal(size=(40, 21))


def test_only_shared_components_have_a_canonical_correlation(few_rows):
    X, y = few_rows
    fit = omics.ard(6).fit(X, y)
    assert fit.component_kinds_.count("shared") == len(fit.canonical_correlations_) == 2
    assert fit.canonical_correlations_.min() > 0.85
    for seed in range(3):
        fit = omics.ard(6).fit(X, np.random.default_rng(seed).permutation(y))
        assert "0 shared" in str(fit.summary())
        assert fit.canonical_correlations_.shape == (0,)
        assert not fit.summary().index.str.startswith("canonical").any()
        assert page._correlations(fit) == ""
    with pytest.raises(ValueError, match="share no component"):
        bl.plots.canonical_correlations(fit)


def test_shares_and_the_plot_of_loadings_do_not_depend_on_a_view_s_units(few_rows):
    X, y = few_rows
    fits = [omics.ard(6).fit(X, factor * y) for factor in (1, 1000)]
    shares = [fit.variance_explained("component") for fit in fits]
    np.testing.assert_allclose(*shares, atol=0.005)
    dots = [np.hstack([line.get_xdata() for line in bl.plots.loadings(fit).lines]) for fit in fits]
    plt.close("all")
    np.testing.assert_allclose(*np.sort(dots), atol=0.02)


@pytest.mark.slow
def test_a_component_that_marks_a_rare_type_is_weak_and_not_pruned():
    generator = np.random.default_rng(0)
    rows = 2 * generator.normal(size=(400, 2)) @ generator.normal(size=(2, 100))
    rows += generator.normal(size=rows.shape)
    rows[generator.choice(400, 12, replace=False), :30] += 2.5
    fit = bl.FactorAnalysis(5, loading_prior="ard").fit(rows)
    assert fit.component_kinds_ == ("active", "active", "weak", "pruned", "pruned")
    assert "2 active, 1 weak, 2 pruned" in str(fit.summary())
    assert "ask for more components" in describe_components(fit.component_kinds_[:3], False)


def test_shares_of_variance_follow_their_definition(wide):
    fit = wide[1]
    squares = fit.posterior_["loadings"] ** 2
    total = squares.sum("component") + fit.posterior_["noise_variance"]
    by_view = squares.groupby("view").sum("feature") / total.groupby("view").sum("feature")
    expected = {
        "view": by_view.transpose("chain", "draw", "view", "component"),
        "component": by_view.weighted(total["view"].groupby("view").count()).mean("view"),
        "feature": squares.sum("component") / total,
    }
    for by, draws in expected.items():
        table, draws = fit.variance_explained(by, 0.8), draws.values.reshape(1000, -1)
        np.testing.assert_allclose(table["mean"], draws.mean(axis=0))
        np.testing.assert_allclose(table[["10%", "90%"]].T, np.quantile(draws, [0.1, 0.9], axis=0))
    assert (fit.variance_explained().groupby("view")["mean"].sum() < 1).all()
    score = squares.sum(("feature", "component")) / fit.posterior_["noise_variance"].sum("feature")
    assert fit.dependency_score()["mean"] == pytest.approx(float(score.mean()))


def test_a_view_with_correlated_noise_is_never_predicted_worse_than_by_its_mean(tmp_path):
    generator = np.random.default_rng(0)
    # Far more factors than the fit may use, and all of them shared.
    scores = generator.standard_normal((120, 40)) * np.arange(1, 41) ** -0.3
    complete = {
        name: (0.6 * scores + generator.standard_normal(scores.shape) * 0.1)
        @ generator.standard_normal((40, 60))
        + 0.3 * generator.standard_normal((120, 60))
        for name in "ab"
    }
    shown = complete | {"b": np.where(np.arange(120)[:, None] < 30, np.nan, complete["b"])}
    fit = omics.ard(5).fit(shown)
    found = omics.imputation(fit, shown, complete)
    assert "b" in fit.regressed_views_
    assert "ridge" in str(fit.summary())
    assert found["rmse"] < 0.85 * found["column means"]
    assert 0.85 < found["covered"] < 0.95
    fit.save(tmp_path / "fit.nc")
    new = {"a": complete["a"][:5] + 1}
    np.testing.assert_array_equal(bl.load(tmp_path / "fit.nc").predict(new), fit.predict(new))


@pytest.mark.study
@pytest.mark.filterwarnings("ignore:The rows have serial")  # they are sorted by subtype
def test_breast_tcga_s_absent_protein_view(data_folder):
    shown, complete = omics.tcga_with_gaps("protein", seed=11)
    found = omics.imputation(omics.ard(15).fit(shown), shown, complete)
    assert found["rmse"] < 0.9 * found["column means"]
    assert 0.85 < found["covered"] < 0.95


@pytest.mark.study
def test_ard_finds_the_exact_relation_in_the_metabolite_data(public_table):
    shown, complete = ({"x": public_table(name)} for name in ("metabolite", "metabolite_complete"))
    fit = bl.FactorAnalysis(20, loading_prior="ard").fit(shown)
    assert omics.imputation(fit, shown, complete)["rmse"] < 0.135


@pytest.mark.slow
@pytest.mark.parametrize("model", [bl.PCCA(1), omics.ard(5), omics.ard(5, method="map")])
def test_a_strong_private_factor_does_not_hide_the_shared_one(model):
    X, y, signal = omics.masked_by_private(seed=0)
    assert omics.shared_recovery(model.fit(X, y), X, y, signal) > 0.9


@pytest.fixture(scope="module")
def short_lists():
    """Three factors, each on its own ten of 60 features."""
    generator, loadings = np.random.default_rng(0), np.zeros((60, 3))
    loadings[np.arange(30), np.arange(30) // 10] = generator.uniform(1, 2, 30)
    rows = generator.standard_normal((150, 3)) @ loadings.T + generator.standard_normal((150, 60))
    return pd.DataFrame(rows).add_prefix("gene_"), loadings


def names_the_lists(fit):
    top = fit.top_features(10).loc[:2].reset_index()
    lists = top["feature"].str.removeprefix("gene_").astype(int) // 10
    return sorted(map(set, lists.values.reshape(3, 10)), key=min) == [{0}, {1}, {2}]


def test_the_sparse_prior_names_short_lists_and_shrinks_the_rest(short_lists):
    X, truth = short_lists
    fit = bl.FactorAnalysis(5, loading_prior="sparse").fit(X)
    assert fit.active_components_.tolist() == [[True] * 3 + [False] * 2]
    assert names_the_lists(fit)
    assert (fit.top_features(10).loc[:2, "5%"] > 0).all()
    # Without shrinkage, a loading of zero would have an error of 150^-0.5.
    assert np.sqrt(np.mean(fit.loadings_[30:, :3] ** 2)) < 0.6 / np.sqrt(150)
    assert np.degrees(subspace_angles(fit.loadings_[:, :3], truth)).max() < 10


def test_varimax_turns_loadings_and_scores_together(short_lists):
    X = short_lists[0]
    plain, turned = (bl.FactorAnalysis(3, rotation=own).fit(X) for own in (None, "varimax"))
    assert names_the_lists(turned)
    assert turned.elbo_ == plain.elbo_
    np.testing.assert_allclose(turned.get_covariance(), plain.get_covariance(), atol=1e-10)
    rotation = np.linalg.lstsq(plain.loadings_, turned.loadings_)[0]
    np.testing.assert_allclose(rotation.T @ rotation, np.eye(3), atol=1e-8)
    np.testing.assert_allclose(plain.transform(X) @ rotation, turned.transform(X), atol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_varimax_undoes_any_rotation_of_simple_structure(seed):
    simple = np.repeat(np.eye(3), 4, axis=0)
    mixed = simple @ ortho_group.rvs(3, random_state=seed)
    found = np.abs(mixed @ varimax(mixed))
    np.testing.assert_allclose(np.sort(found, axis=1), np.sort(simple, axis=1), atol=1e-4)


def test_matching_undoes_signs_and_orders():
    target = np.random.default_rng(0).normal(size=(30, 4))
    draws = np.array([target[:, [2, 0, 3, 1]] * [1, -1, -1, 1], -target])
    np.testing.assert_array_equal(draws @ matching(draws, target, signed=True), [target] * 2)


def test_matched_maximum_likelihood_on_the_dmt_data(public_table):
    X, y = public_table("dmt_x"), public_table("dmt_y")
    fit = bl.PCCA(1, noise="isotropic", matched=True, prior="flat").fit(X, y)
    np.testing.assert_array_equal(*np.split(fit.loadings_, 2))
    assert fit.score_samples(X, y).sum() > -578.75


@pytest.mark.study
def test_the_evidence_prefers_the_constraints_that_hold():
    generator = np.random.default_rng(0)
    common, z = generator.uniform(0.5, 1.5, (6, 1)), generator.standard_normal((300, 1))
    options = {
        "free": {},
        "matched": {"matched": True},
        "soft": {"matched": "soft"},
        "positive": {"nonnegative": True},
    }
    cases = {"matched": common, "soft": common + 0.3 * (-1) ** np.c_[:6], "free": -common[::-1]}
    for winner, second in cases.items():
        X, y = (z @ own.T + generator.standard_normal((300, 6)) for own in (common, second))
        model = {"n_components": 1, "noise": "diagonal", "method": "svi"}
        fits = {name: bl.PCCA(**model, **own).fit(X, y) for name, own in options.items()}
        table = bl.compare(fits).drop("positive")
        assert table.index[0] == winner
        assert (fits["positive"].posterior_["loadings"] >= 0).all()
        if winner != "free":
            # All of the free posterior lies in 2 of the 2^12 orthants.
            gain = fits["positive"].log_evidence_ - fits["free"].log_evidence_
            assert gain == pytest.approx(11 * np.log(2), abs=0.3)


@pytest.mark.slow
def test_student_t_rows_ignore_outliers_and_name_them():
    X = bl.datasets.make_views("diagonal", n_samples=500).complete
    clean = bl.FactorAnalysis(2).fit(X).loadings_
    for kind in ("scattered", "clustered"):
        spoiled, rows = omics.with_outliers(X, kind, seed=0)
        fit = bl.FactorAnalysis(2, likelihood="student_t", method="svi").fit(spoiled)
        assert np.degrees(subspace_angles(clean, fit.loadings_)).max() < 5
        assert set(np.argsort(fit.outlier_scores(spoiled))[-25:]) == set(rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loading_prior": "ard", "noise": "full"}, "noise='full'.*noise='diagonal'"),
        ({"loading_prior": "sparse", "prior": "flat"}, "ARD is a prior"),
        ({"loading_prior": "ard", "rotation": "varimax"}, "fixes the axes"),
        ({"loading_prior": "horseshoe"}, "one of 'normal', 'ard', 'sparse'"),
        ({"nonnegative": True, "rotation": "varimax"}, "negative"),
        ({"matched": True}, "one to one.*10, 8"),
        ({"matched": "yes"}, "True, False or 'soft'"),
        ({"likelihood": "poisson"}, "'student_t'"),
        ({"lags": 2, "ar_order": 1}, "does not combine"),
    ],
)
def test_options_that_do_not_combine_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bl.PCCA(**{"noise": "diagonal"} | options).fit(*bl.datasets.make_views().views)


def test_matched_columns_in_another_order_are_refused():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=list("abc"))
    with pytest.raises(ValueError, match=r"'c', 'a' in different places"):
        bl.PCCA(1, matched=True).fit(X, X[list("cba")])


def test_the_dependency_score_is_refused_under_full_noise():
    fit = bl.PCCA(2).fit(*bl.datasets.make_views().views)
    with pytest.raises(ValueError, match="not identified"):
        fit.dependency_score()


def test_the_sparse_start_keeps_a_factor_on_few_of_many_features():
    generator = np.random.default_rng(1)
    scores, rows = generator.normal(size=(100, 2)), generator.normal(size=(100, 1000))
    rows += np.outer(scores[:, 0], generator.normal(size=1000))
    rows[:, :10] += scores[:, 1:]
    data, structure = reduce_rows(rows), choose_structure("diagonal", (1000,), 5, "sparse")
    given = structure, scale_prior(bl.Prior(), structure, data), data
    estimate = settle_relevance(next(eigen_starts(*given)), *given, 0)[0]
    assert estimate.relevance.on.sum() == 2
    assert set(np.argsort(-np.abs(estimate.loadings[:, 1]))[:10]) == set(range(10))
