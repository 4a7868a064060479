import copy

import numpy as np
import pytest

import bayeslatent as bl
from bayeslatent import cli


@pytest.fixture(scope="module")
def views():
    return bl.datasets.make_views("diagonal").views


@pytest.fixture(scope="module")
def fit(views):
    return bl.PCCA(noise="diagonal").fit(*views)


def changed(fit, elbo, evidence, **others):
    other = copy.copy(fit)
    vars(other).update(elbo_=fit.elbo_ + elbo, log_evidence_=fit.log_evidence_ + evidence, **others)
    return other


@pytest.mark.parametrize("noise", bl.NOISE_STRUCTURES)
def test_the_true_structure_ranks_first(noise):
    for seed in (1, 2):
        views = bl.datasets.make_views(noise, random_state=seed).views
        found = bl.select(bl.PCCA(), *views, grid={"noise": bl.NOISE_STRUCTURES})
        assert found.table["noise"].iloc[0] == found.best.noise == noise
        assert found.table["delta"].iloc[0] == 0
        assert found.table["elbo"].is_monotonic_decreasing


@pytest.mark.study
def test_independent_views_share_no_component():
    for seed in range(4):
        views = bl.datasets.make_views(
            "full", n_samples=100, n_components=0, random_state=seed
        ).views
        found = bl.select(bl.PCCA(method="svi"), *views, grid={"n_components": [0, 1]})
        assert found.best_params == {"n_components": 0}
        assert bl.CCA().fit(*views).canonical_correlations_[0] > 0.35


def test_select_finds_k_skips_what_cannot_fit_and_finishes_the_best(views):
    model = bl.PCCA(noise="diagonal", method="map")
    with pytest.warns(UserWarning, match="Left out n_components=18"):
        found = bl.select(model, *views, grid={"n_components": [1, 2, 3, 18]})
    assert sorted(found.table["n_components"]) == [1, 2, 3]
    assert (found.best.n_components, found.best.method_) == (2, "map")
    assert not hasattr(model, "posterior_")


def test_select_prefers_the_simpler_of_two_that_tie(views, monkeypatch):
    monkeypatch.setattr("bayeslatent.selection.TIE", 1e6)
    found = bl.select(bl.PCCA(), *views, grid={"noise": ["diagonal", "isotropic"]})
    assert (found.table["noise"].iloc[0], found.best.noise) == ("diagonal", "isotropic")


@pytest.mark.parametrize(
    ("other", "decisive"),
    [
        ({"elbo": -5, "evidence": -5}, True),
        ({"elbo": -4, "evidence": -4}, False),
        ({"elbo": -0.5, "evidence": -0.5}, False),
        ({"elbo": -5, "evidence": 2}, False),
        ({"elbo": -5, "evidence": -5, "log_evidence_se_": 3}, False),
        ({"elbo": -5, "evidence": -5, "converged_": False}, False),
    ],
)
def test_decisive_needs_a_clear_lead_in_both_measures(fit, other, decisive):
    table = bl.compare({"far": changed(fit, -99, -99), "near": changed(fit, **other), "best": fit})
    assert table["decisive"].to_dict() == {"best": decisive, "near": decisive, "far": True}


def test_probabilities_follow_the_evidence(fit):
    table = bl.compare({"best": fit, "other": changed(fit, -2, -np.log(3))})
    np.testing.assert_allclose(table["probability"], [0.75, 0.25])


@pytest.mark.study
def test_a_fourth_factor_of_ability_is_not_decisive(public_table):
    tests = public_table("holzinger_swineford").filter(regex=r"^x\d")
    table = bl.select(
        bl.FactorAnalysis(method="svi"), tests, grid={"n_components": [2, 3, 4]}
    ).table
    table = table.set_index("n_components")
    assert table["decisive"].to_dict() == {2: True, 3: False, 4: False}
    assert table["probability"].max() < 0.99


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_the_same_cells_in_any_arrangement_can_be_compared(fit, views):
    stacked = bl.FactorAnalysis().fit(np.hstack(views[::-1])[::-1])
    table = bl.compare({"two views": fit, "stacked": stacked}, loo=True)
    assert table["delta"].min() > -0.2
    assert np.ptp(table["elpd_loo"]) < 2


def test_other_data_and_map_fits_are_refused(fit, views):
    X, y = views
    for other in [(X, y[::-1]), (X * 2, y), (X[1:], y[1:])]:
        with pytest.raises(ValueError, match="different data"):
            bl.compare({"a": fit, "b": bl.PCCA(noise="diagonal").fit(*other)})
    with pytest.raises(ValueError, match="'b' was fitted by MAP"):
        bl.compare({"a": fit, "b": bl.PCCA(noise="diagonal", method="map").fit(X, y)})
    with pytest.raises(ValueError, match="no evidence"):
        bl.compare({"a": bl.CCA().fit(X, y)})


@pytest.mark.parametrize("grid", [{}, {"noise": "full"}, {"noise": ["ful"]}, {"method": ["map"]}])
def test_a_bad_grid_is_refused(views, grid):
    with pytest.raises(ValueError, match=r"grid|noise"):
        bl.select(bl.PCCA(), *views, grid=grid)


def test_the_command_ranks_the_structures(capsys, fit):
    assert cli.main(["compare"]) == 0
    lines = capsys.readouterr().out.splitlines()
    ranked = [line.split()[0] for line in lines if line.endswith(("True", "False"))]
    assert ranked[0] == "diagonal"
    assert sorted(ranked) == sorted(bl.NOISE_STRUCTURES)
    assert lines[-2].startswith(f"  pair 0: {fit.canonical_correlations_[0]:.3f}  [0.")
