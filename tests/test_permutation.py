import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import bayeslatent as bl
from bayeslatent import permutation
from benchmarks import permutation as study

GROUPS = np.array([0, 1, 0, 2, 1, 2, 0, 3, 1, 3])
X, Y = bl.datasets.make_views("isotropic", n_samples=40, view_sizes=(4, 3), n_components=1).views


def orders(shuffle, groups, count):
    draw = permutation._shuffler(shuffle, groups, np.arange(len(groups)), np.random.default_rng(0))
    return np.array([draw() for _ in range(count)])


def test_p_values_are_those_of_refitting_without_the_earlier_pairs():
    table, fit = bl.permutation_test(X, Y, n_permutations=39), bl.CCA(3).fit(X, Y)
    expected = []
    for k, observed in enumerate(fit.canonical_correlations_):
        x, y = (
            view @ linalg.null_space(variates[:, :k].T @ view)
            for view, variates in zip((X, Y), fit.transform(X, Y), strict=True)
        )
        shuffled = (bl.CCA(1).fit(x, y[order]) for order in orders("rows", np.zeros(40, int), 39))
        expected.append((1 + sum(s.canonical_correlations_[0] >= observed for s in shuffled)) / 40)
    assert_allclose(table["correlation"], fit.canonical_correlations_)
    assert_allclose(table["p_value"], np.maximum.accumulate(expected))
    assert table["p_value"][0] <= 0.05 < table["p_value"][1]


def test_shuffled_residuals_stay_residuals_of_the_same_size():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(np.column_stack([np.ones(10), rng.normal(size=(10, 9))])).Q
    nuisance, residual = basis[:, 1:4], basis[:, 4:]
    cross = permutation._cross_products(residual, residual, nuisance, orders("within", GROUPS, 20))
    assert_allclose(np.linalg.svdvals(cross), 1)


@pytest.mark.parametrize(("shuffle", "count"), [("within", 144), ("between", 4), ("circular", 36)])
def test_shuffles_are_all_those_that_respect_the_groups(shuffle, count):
    found = np.unique(orders(shuffle, GROUPS, 1500), axis=0)
    assert len(found) == count
    for order in found:
        assert sorted(order) == list(range(10))
        for group in range(4):
            rows = order[np.equal(GROUPS, group)]
            own = np.flatnonzero(
                np.equal(GROUPS, GROUPS[rows[0]] if shuffle == "between" else group)
            )
            start = rows.argmin() if shuffle == "circular" else 0
            assert_array_equal(np.sort(rows) if shuffle == "within" else np.roll(rows, -start), own)


def short_series(rng):
    views = bl.datasets.make_autocorrelated(
        n_samples=300, view_sizes=(2, 2), random_state=rng
    ).views
    return [view.to_numpy() for view in views], {"shuffle": "circular"}


def small_and_wide(rng):
    terms = rng.standard_normal((24, 6))
    views = study.plus_effects(rng, study.noise(rng, 24, (30, 25)), terms)
    return views, {"covariates": terms, "ridge": 1.0}


def resampled(rng):
    rows = rng.integers(60, size=120)
    return [view[rows] for view in study.noise(rng, 60, (3, 3))], {}


def copied_within_batches(rng):
    views = [np.tile(view, (2, 1)) for view in study.noise(rng, 40, (3, 3))]
    return views, {"shuffle": "within", "groups": np.arange(80) % 4}


@pytest.mark.parametrize(
    "case",
    [
        study.second_pair,
        study.subjects,
        short_series,
        small_and_wide,
        resampled,
        copied_within_batches,
    ],
)
def test_a_true_null_is_rejected_at_the_nominal_rate(case):
    # 99% of the rates of an exact test on 150 data sets lie in this range.
    assert 0.01 < study.rejected(case, 150, n_permutations=19) < 0.105


def test_circular_shifts_find_a_shared_signal_where_free_shuffles_find_anything():
    def p_value(shared, shuffle):
        views = bl.datasets.make_autocorrelated(shared).views
        return bl.permutation_test(*views, shuffle=shuffle, n_permutations=99)["p_value"][0]

    assert max(p_value(1.0, "circular"), p_value(0.0, "rows")) <= 0.05 < p_value(0.0, "circular")


def test_rows_groups_and_covariates_are_matched_by_label():
    x, y = (pd.DataFrame(view, [f"row{i}" for i in range(40)]) for view in (X, Y))
    site = pd.Series(list("ABBCC") * 8, x.index)
    options = {"shuffle": "within", "n_permutations": 49}
    expected = bl.permutation_test(X, Y, groups=list(site), covariates=list(site), **options)
    options |= {"groups": site[::-1], "covariates": site[::-1]}
    assert_allclose(bl.permutation_test({"a": x, "b": y[::-1]}, **options), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shuffle": "within"}, "needs groups"),
        ({"groups": np.arange(40) % 2}, "Say how the groups restrict"),
        ({"shuffle": "between", "groups": np.arange(40) < 5}, "equal size"),
        ({"shuffle": "circular", "groups": np.arange(40)}, "Every group has one row"),
        ({"y": None}, "takes two views"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        bl.permutation_test(X, **{"y": Y} | options)
