"""Data that is probably a mistake is fitted, with one warning that names what was seen."""

import warnings

import numpy as np
import pandas as pd
import pytest

import bayeslatent as bl
from bayeslatent import cli
from bayeslatent.data import suspects


@pytest.fixture
def views():
    X, y = (pd.DataFrame(view) for view in bl.datasets.make_views("diagonal").views)
    return X.add_prefix("a"), y.add_prefix("b")


def the_warning(call, *arguments, **options):
    """The result of a call, and its only DataWarning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call(*arguments, **options)
    (found,) = (own for own in caught if own.category is bl.DataWarning)
    assert found.filename == __file__
    return result, str(found.message)


def test_a_code_for_missing_values_is_named_in_the_summary_and_the_report(views, tmp_path):
    X, y = views
    X.iloc[41] = y.iloc[41] = -999
    fit, message = the_warning(bl.PCCA(method="svi").fit, X, y)
    assert fit.canonical_correlations_[0] > 0.999
    assert all(words in message for words in ("-999", "row '41'", "NaN", "student_t"))
    assert fit.cautions_ == (message,)
    fit.save(tmp_path / "fit.nc")
    assert message in str(bl.load(tmp_path / "fit.nc").summary())
    assert cli.main(["report", str(tmp_path / "fit.nc"), "--out", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out" / "report.html").read_text("utf-8").count("such as -999") == 1


def test_several_mistakes_make_one_warning(views):
    table = pd.concat(views, axis=1)
    table = table.assign(
        a0=np.random.default_rng(0).permutation(300) + 1001, b7=32 + 1.8 * table["a5"]
    )
    fit, message = the_warning(bl.PPCA(method="map").fit, table.assign(b0=1e-3 * table["b0"]))
    assert "column 'a0' of view 'x' are distinct whole numbers" in message
    assert "'b7' is a copy of 'a5'" in message
    assert len(fit.cautions_) == 2


def test_uneven_scales_matter_only_to_a_shared_noise_variance(views):
    table = pd.concat(views, axis=1) * np.geomspace(1e-8, 1e8, 18)
    message = the_warning(bl.PPCA(method="map").fit, table)[1]
    assert all(words in message for words in ("'b7'", "standardize=True"))
    for model in bl.PPCA(method="map", standardize=True), bl.FactorAnalysis(method="map"):
        assert model.fit(table).cautions_ == ()


def test_select_warns_once_and_only_of_its_choice(views):
    X, y = views
    grid = {"noise": ["isotropic", "diagonal"]}
    assert bl.select(bl.PCCA(), X.assign(a0=1e4 * X["a0"]), y, grid=grid).best.noise == "diagonal"
    X = X.assign(a0=np.random.default_rng(0).permutation(300))
    assert "identifiers" in the_warning(bl.select, bl.PCCA(method="svi"), X, y, grid=grid)[1]


def test_maximum_likelihood_at_the_boundary_and_beyond_ledermann_s_bound():
    # One factor would need the first feature's loading to exceed its standard deviation.
    correlations = np.array([[1, 0.8, 0.8], [0.8, 1, 0.4], [0.8, 0.4, 1]])
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(3), correlations, 300)
    message = the_warning(bl.FactorAnalysis(1, prior="flat").fit, rows)[1]
    assert "column '0' of view 'x' at zero (a Heywood case)" in message
    assert "Ledermann" not in message
    assert "at most 1 factor(s)" in the_warning(bl.FactorAnalysis(2, prior="flat").fit, rows)[1]


@pytest.mark.parametrize("seed", range(5))
def test_codes_are_found_in_columns_of_any_kind(seed):
    generator = np.random.default_rng(seed)
    draws = generator.normal(size=(400, 4))
    values = np.c_[
        draws[:, 0] * 15 + 100, draws[:, 1] > 1.5, np.exp(draws[:, 2]), draws[:, 3].round()
    ]
    for code, count in (-999, 1), (9999, 3), (-999, 150):
        rows, spoiled = generator.choice(400, count, replace=False), values.copy()
        spoiled[rows] = code
        assert set(zip(*suspects.far_cells(spoiled), strict=True)) == {
            (i, j) for i in rows for j in range(4)
        }


def test_gaps_hide_neither_copies_nor_identifiers():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(300, 6))
    values[:, 4], values[:, 2] = 3 - 2 * values[:, 1], generator.permutation(300)
    values[generator.random(values.shape) < 0.1] = np.nan
    assert (suspects.copied_columns(values), suspects.identifiers(values)) == ([(1, 4)], [2])


def test_a_copy_is_found_among_many_columns():
    values = np.random.default_rng(0).normal(size=(50, 1000))
    values[:, 700] = (32 - 1.8 * values[:, 3]).astype(np.float32)
    assert suspects.copied_columns(values) == [(3, 700)]


@pytest.mark.parametrize("n_rows", [10, 25, 100, 3000])
def test_ordinary_columns_are_not_suspects(n_rows):
    generator, shape = np.random.default_rng(n_rows), (n_rows, 200)
    kinds = [
        generator.normal(size=shape),
        generator.random(shape) < 0.03,
        generator.integers(1, 6, shape),
        generator.poisson(3, shape),
        generator.integers(10**9, size=shape),
        generator.normal(size=shape) + 40 * (np.arange(n_rows)[:, None] < n_rows // 5),
    ]
    values = np.hstack(kinds).astype(float)
    assert suspects.far_cells(values)[0].size == 0
    assert suspects.identifiers(values) == suspects.copied_columns(values) == []


@pytest.mark.parametrize(
    "name",
    ["bfi", "breast_tcga_mrna", "dmt_x", "iris_missing", "metabolite", "oil_train", "wine27"],
)
def test_public_tables_are_not_suspects(public_table, name):
    values = public_table(name).select_dtypes("number").to_numpy(dtype=float)
    assert suspects.far_cells(values)[0].size == 0
    assert suspects.identifiers(values) == suspects.copied_columns(values) == []
