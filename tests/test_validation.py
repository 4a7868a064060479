from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge

import bayeslatent as bl
from bayeslatent.classical import baselines

X, Y = bl.datasets.make_views("diagonal", n_samples=60, view_sizes=(4, 3), missing=0.1).views
VALUES, GROUPS = np.hstack([X, Y]), np.arange(60) // 10
OBSERVED = ~np.isnan(VALUES)


def stacked(views):
    return np.hstack(list(views.values()))


class Standard(BaseEstimator):
    """Predicts N(0, 2²) for every cell, and records what it is shown."""

    fits: ClassVar[list] = []
    asked: ClassVar[list] = []
    predict = None

    def __init__(self, ar_order=None):
        self.ar_order = ar_order

    def fit(self, X, y=None, *, covariates=None, groups=None):
        self.fits.append((stacked(X), covariates, groups))
        return self

    def impute(self, X, return_std, **known):
        self.asked.append(stacked(X))
        return {n: v.fillna(0) for n, v in X.items()}, {n: 2.0 * v.isna() for n, v in X.items()}


@pytest.fixture(autouse=True)
def fits():
    Standard.fits.clear()
    Standard.asked.clear()
    return Standard.fits


@pytest.mark.parametrize("hide", ["cells", "views", "groups"])
def test_the_measures_are_those_of_every_observed_cell(hide):
    table = bl.cross_validate(Standard(), X, Y, hide=hide, groups=GROUPS, probability=0.5)
    cells, densities = VALUES[OBSERVED], pd.DataFrame(stats.norm.logpdf(VALUES, 0, 2))
    units = densities.stack().groupby(lambda at: GROUPS[at[0]] if hide == "groups" else at[0])
    density, sizes = np.nanmean(densities), units.count()
    expected = {
        "rmse": np.sqrt(np.mean(cells**2)),
        "q2": 1 - np.sum(cells**2) / np.nansum(np.nanvar(VALUES, axis=0) * OBSERVED),
        "log_density": density,
        "log_density_se": stats.sem(units.sum() - density * sizes) / sizes.mean(),
        "coverage": np.mean(np.abs(cells) < 2 * 0.67449),
    }
    assert table.loc["model"].to_dict() == pytest.approx(expected)
    assert table.loc["column mean", "q2"] < 0 < 0.1 < table.loc["ridge", "q2"]
    assert_allclose(table["coverage"][1:], 0.5, atol=0.08)


def test_cells_are_hidden_once_evenly_and_alike_for_any_estimator(fits):
    bl.cross_validate(Standard(), X, Y)
    table = bl.cross_validate(Standard(ar_order=1), X, Y, baselines=False)
    bl.cross_validate(Standard(), X, Y, random_state=1, baselines=False)
    first, again, other = np.reshape([np.isnan(fit[0]) & OBSERVED for fit in fits], (3, 5, 60, 7))
    assert_array_equal(first.sum(axis=0), OBSERVED)
    assert np.ptp(first.sum(axis=1), axis=0).max() == 1
    assert_array_equal(first, again)
    assert (first != other).any()
    assert list(table.index) == ["model"]


def test_a_view_is_hidden_whole_and_its_rows_stay(fits):
    bl.cross_validate(Standard(), X, Y, hide="views", view="y")
    assert len(fits) == 5
    for seen, _, _ in fits:
        assert_array_equal(seen[:, :4], X)
        lost = (np.isnan(seen) & OBSERVED).any(axis=1)
        assert lost.sum() == 12
        assert np.isnan(seen[lost, 4:]).all()


@pytest.mark.parametrize("ar_order", [None, 1])
def test_groups_leave_the_fit_with_their_covariates(fits, ar_order):
    x, y = (pd.DataFrame(view, [f"row{i}" for i in range(60)]) for view in (X, Y))
    study = pd.DataFrame({"row": np.arange(60), "site": list("AB") * 30}, x.index)[::-1]
    options = {"groups": study["row"] // 10, "covariates": study, "n_folds": 3}
    bl.cross_validate(Standard(ar_order), x, y[::-1], hide="groups", **options)
    assert len(fits) == 3
    for seen, covariates, groups in fits:
        assert_array_equal(seen, VALUES[covariates["row"]])
        assert sorted(np.bincount(GROUPS[covariates["row"]], minlength=6)) == [0, 0, *[10] * 4]
        assert_array_equal(groups, GROUPS[covariates["row"]] if ar_order else None)
    assert [np.isnan(part).all(axis=0).sum() for part in Standard.asked] == [4, 3] * 3


def test_one_view_in_new_groups_is_predicted_cell_by_cell():
    table = bl.cross_validate(Standard(), VALUES, hide="groups", groups=GROUPS, n_folds=3)
    assert len(Standard.asked) == 9
    assert table.loc["model", "rmse"] == pytest.approx(np.sqrt(np.nanmean(VALUES**2)))
    assert table.loc["ridge", "q2"] > 0.2


@pytest.mark.parametrize("hide", ["cells", "views", "groups"])
def test_no_cell_is_predicted_from_its_copy(fits, hide):
    x, y = np.random.default_rng(0).normal(size=(2, 30, 40))
    twice = np.tile(x, (2, 1)), np.tile(y, (2, 1))
    groups = np.random.default_rng(1).permutation(GROUPS)
    table = bl.cross_validate(Standard(), *twice, hide=hide, groups=groups)
    for seen, _, _ in fits:
        assert set(np.unique(seen[~np.isnan(seen)], return_counts=True)[1]) == {2}
    assert -0.15 < table.loc["ridge", "q2"] < 0
    assert table.loc["ridge", "coverage"] > 0.85


def test_copies_do_not_shrink_the_standard_error():
    once, thrice = (
        bl.cross_validate(Standard(), np.tile(VALUES, (times, 1)), baselines=False)
        for times in (1, 3)
    )
    assert_allclose(thrice, once)


def test_equal_answers_of_different_people_are_hidden_apart(fits):
    answers = np.random.default_rng(0).integers(2, size=(200, 4))
    bl.cross_validate(Standard(), answers, baselines=False)
    assert all((np.isnan(seen).sum(axis=0) == 40).all() for seen, _, _ in fits)


@pytest.mark.parametrize("width", [5, 30])
@pytest.mark.parametrize("regress", [baselines._from_other_columns, baselines._from_other_views])
def test_the_closed_forms_are_separate_ridge_regressions(regress, width):
    rows, span = np.arange(12) < 10, slice(1, 3)
    z = np.random.default_rng(0).normal(size=(12, width))
    original = np.array([0, 0, 0, 3, 3, *range(5, 12)])
    z = z[original] - z[original][rows].mean(axis=0)
    found = list(regress(z, baselines._times_learnt(original, rows), span))[7]
    within = regress is baselines._from_other_columns
    penalty = baselines._spectrum(z if within else np.delete(z, span, axis=1), rows)[2][7]
    for i, j in np.ndindex(found.shape):
        others = np.delete(z, 1 + j if within else span, axis=1)
        rest = rows & (original != original[i])
        expected = Ridge(penalty).fit(others[rest], z[rest, 1 + j]).predict(others[[i]])
        assert found[i, j] == pytest.approx(expected[0])


def test_ridge_uses_the_covariates_and_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    x, y, age = rng.normal(size=(60, 200)), rng.normal(size=(60, 3)), rng.normal(size=(60, 1))
    for hide in ("cells", "views"):
        assert -0.1 < bl.cross_validate(Standard(), x, y, hide=hide).loc["ridge", "q2"] < 0
    table = bl.cross_validate(Standard(), X, y + 3 * age, hide="views", view="y", covariates=age)
    assert table.loc["ridge", "q2"] > 0.8


def test_the_true_model_beats_the_baselines_and_is_calibrated():
    values = bl.datasets.make_views("identical_isotropic", n_samples=100).complete
    table = bl.cross_validate(bl.PPCA(2, method="map"), values, np.arange(3), n_folds=2)
    assert table["log_density"].idxmax() == table["rmse"].idxmin() == "model"
    assert_allclose(table["coverage"], 0.9, atol=0.04)


def test_the_baselines_on_breast_tcga(public_table):
    names = ("mrna", "mirna", "protein")
    views = {name: public_table(f"breast_tcga_{name}").set_index("sample") for name in names}
    by_view = bl.cross_validate(Standard(), views, hide="views", view="protein")
    by_cell = bl.cross_validate(Standard(), views, n_folds=10)
    # The references are means over five masks, which by view have a standard deviation of 0.009.
    assert_allclose(by_view["rmse"][1:], [0.616, 0.522], atol=0.018)
    assert_allclose(by_cell["rmse"][1:], [1.052, 0.705], atol=0.012)


@pytest.mark.parametrize(
    ("estimator", "data", "options", "message"),
    [
        (bl.CCA(), (X, Y), {}, "CCA cannot predict hidden cells"),
        (Standard(), (X,), {"hide": "views"}, "needs several views"),
        (Standard(), (X, Y), {"view": "z"}, "view must be one of 'x', 'y'"),
        (Standard(), (X, Y), {"hide": "groups"}, "needs groups"),
        (Standard(), (X, Y), {"hide": "groups", "groups": GROUPS % 2}, "there are 2 group"),
        (Standard(), (X, Y), {"probability": 90}, "between 0 and 1"),
        (Standard(), (X, Y * [1, np.nan, 1]), {}, "column '1' of view 'y'"),
    ],
)
def test_refusals(estimator, data, options, message):
    with pytest.raises(ValueError, match=message):
        bl.cross_validate(estimator, *data, **options)


def test_a_row_that_loses_every_cell_is_predicted_by_the_means():
    shown = np.random.default_rng(0).normal(size=(30, 3))
    shown[0] = np.nan
    mean, _ = baselines.ridge(shown, np.ones(30, bool), np.empty((30, 0)), [slice(0, 3)])
    np.testing.assert_allclose(mean[0], np.nanmean(shown, axis=0))
