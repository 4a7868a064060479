"""Noise cannot fall below what a column's resolution and its cells support."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

import bayeslatent as bl
from bayeslatent.data.resolution import noise_floor, resolution
from bayeslatent.posterior.linear import Describer
from benchmarks.calibration import near


def slow_resolution(column):
    cells = column[~np.isnan(column)]
    gaps = [
        np.abs(cells[cells != cell] - cell).min(initial=np.inf) if (cells == cell).sum() > 1 else 0
        for cell in cells
    ]
    return sorted(gaps)[len(gaps) // 2] if any(gaps) else 0


@given(st.integers(0, 10**6), st.integers(2, 40))
def test_the_resolution_follows_its_definition(seed, n_rows):
    generator = np.random.default_rng(seed)
    steps = np.array([1e-9, 0.01, 0.3, 1, 2, 50])
    values = np.round(generator.normal(size=(n_rows, 6)) / steps) * steps
    values[1:][generator.random((n_rows - 1, 6)) < 0.3] = np.nan
    np.testing.assert_allclose(resolution(values), list(map(slow_resolution, values.T)))


def test_the_floor_is_the_variance_of_rounding_in_any_units():
    exact = np.random.default_rng(0).normal(0, 3, size=(2000, 1))
    values = np.hstack([exact, np.round(exact), 7 * np.round(exact) - 100, exact > 6])
    expected = [0, np.var(np.round(exact) - exact), 49 / 12, np.var(exact > 6) / 3]
    np.testing.assert_allclose(noise_floor(values, values.var(axis=0)), expected, rtol=0.05)


def test_equal_binary_columns_keep_their_noise_except_under_maximum_likelihood():
    X, y = (view > 0 for view in bl.datasets.make_views("diagonal").views)
    y[:, 1] = y[:, 0]
    with pytest.warns(bl.DataWarning, match="copy"):
        fit = bl.PCCA(noise="diagonal", method="svi").fit(X, y)
    assert fit.converged_
    assert (fit.posterior_["noise_variance"] > 0.95 / 12).all()
    with pytest.warns(bl.DataWarning, match="Heywood"):
        assert bl.PCCA(noise="diagonal", prior="flat").fit(X, y).noise_variance_[10] < 1e-6


@pytest.mark.study
def test_a_view_seen_in_fewer_rows_than_there_are_components():
    truth = bl.datasets.make_views("diagonal", n_samples=60, view_sizes=(40, 80), n_components=3)
    X, y = truth.views
    shown = np.where(np.arange(60)[:, None] < 6, y, np.nan)
    fit = bl.PCCA(7, noise="diagonal", method="svi").fit(X, shown)
    assert fit.converged_
    assert fit.transform(X, shown).std(axis=0).max() < 1.3
    assert 0.82 < near(*fit.predict(X, return_std=True), y)[6:].mean() < 0.96


@pytest.mark.study
def test_methylation_calls_with_most_cells_missing(data_folder):
    names = ["rna", "met_enhancers", "met_cgi", "met_promoters"]
    whole = {name: pd.read_csv(data_folder / f"scmt_{name}.csv", index_col=0) for name in names}
    generator = np.random.default_rng(0)
    shown = {name: view.mask(generator.random(view.shape) < 0.1) for name, view in whole.items()}
    fit = bl.PCCA(10, noise="diagonal", loading_prior="ard").fit(shown)
    assert fit.converged_
    assert fit.elbo_ > max(fit.report_.trace) - 200, "SVI ends where it was best"
    used = np.array(fit.component_kinds_) != "pruned"
    np.testing.assert_allclose(fit.transform(shown).std(axis=0)[used], 1, atol=0.25)
    shares = fit.variance_explained()["mean"].xs(0, level="component")
    assert shares["rna"] > 0.03
    assert shares.drop("rna").min() > 0.2
    filled = fit.impute(shown)
    for name, view in whole.items():
        errors = (
            (guess - view)[shown[name].isna()] for guess in (filled[name], shown[name].mean())
        )
        ours, means = (np.nanmean(np.square(own)) for own in errors)
        assert ours < 0.95 * means


def test_scores_that_contradict_their_prior_are_not_converged(monkeypatch):
    def with_collapsed_loadings(self, raw):
        return raw | {
            "loadings": raw["loadings"] / 30,
            "noise_variance": raw["noise_variance"] / 1e4,
        }

    X, y = bl.datasets.make_views("diagonal").views
    monkeypatch.setattr(Describer, "__call__", with_collapsed_loadings)
    with pytest.warns(ConvergenceWarning, match=r"spread (2|3)\d times as widely as their prior"):
        assert not bl.PCCA(noise="diagonal").fit(X, y).converged_
