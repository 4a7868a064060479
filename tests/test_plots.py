"""Each picture's artists are checked against the fit, and every figure is then drawn."""

from copy import copy
from dataclasses import replace
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from scipy import stats

import bayeslatent as bl
from bayeslatent import plots
from bayeslatent.estimators.linear_results import LinearResults
from bayeslatent.plots import text
from bayeslatent.plots.colours import palette
from bayeslatent.plots.rows import draw_rows
from bayeslatent.selection import Selection

matplotlib.use("Agg")
close = np.testing.assert_allclose
SAVED = Path(__file__).parent / "saved" / "format_1"
NAMES = ["_first", r"$\bad{$", "Длина", "a" * 60 + "z", "\N{SCRIPT SMALL G}"]


@pytest.fixture(autouse=True)
def _drawn():
    """Drawing fails on bad mathematics, and warns of a missing glyph or a collapsed layout."""
    before = dict(matplotlib.rcParams)
    yield
    try:
        for number in plt.get_fignums():
            plt.figure(number).draw_without_rendering()
    finally:
        plt.close("all")
    assert dict(matplotlib.rcParams) == before


def saved(name):
    return bl.load(SAVED / f"{name}.nc")


@pytest.fixture(scope="module")
def views():
    wide, narrow = bl.datasets.make_views("diagonal", n_samples=40, view_sizes=(195, 5)).views
    rows = [f"row {i}" for i in range(40)]
    return {"_wide": pd.DataFrame(wide, rows), "$n$": pd.DataFrame(narrow, rows, NAMES)}


@pytest.fixture(scope="module")
def ard(views):
    return bl.PCCA(3, noise="diagonal", loading_prior="ard", method="svi").fit(views)


@pytest.fixture(scope="module")
def sampled(views):
    return bl.PPCA(2, method=bl.NUTS(chains=2)).fit(views["$n$"])


@pytest.fixture(scope="module")
def gplvm(views):
    return bl.GPLVM(2, n_inducing=6, init="pca").fit(views["$n$"])


def texts(artists):
    return [artist.get_text() for artist in artists]


def ends(lines, axis):
    return np.array([segment[:, axis] for segment in lines.get_segments()])


def interval(draws):
    return np.moveaxis(draws.quantile([0.05, 0.95], ("chain", "draw")).values, 0, -1)


def rows_of(collection, points):
    """The row of `points` at which each of the collection's marks lies."""
    distances = abs(np.asarray(collection.get_offsets())[:, None] - points).sum(axis=-1)
    assert distances.min(axis=1).max() < 1e-9
    return distances.argmin(axis=1)


def test_comparison_shows_the_table(sampled, gplvm):
    table = bl.compare({"$a{$": sampled, "_b": gplvm})
    ax = plots.comparison(table)
    elbo, evidence = ax.containers
    close(elbo[0].get_xdata().astype(float), table["delta"])
    close(np.ptp(ends(elbo[2][0], 0), axis=1), 4 * table["elbo_se"])
    close(evidence[0].get_xdata().astype(float), table["log_evidence"] - table["elbo"].max())
    assert texts(ax.get_yticklabels()) == list(table.index)
    assert ["not decisive" in note for note in texts(ax.texts)] == list(~table["decisive"])

    held_out = table.assign(cv_log_density=[-1.0, -2.0], cv_log_density_se=0.25)
    ax = plots.comparison(Selection(held_out, sampled, {}))
    close(ends(ax.containers[0][2][0], 0), [[-1.5, -0.5], [-2.5, -1.5]])


def test_loadings_keep_the_order_and_names_of_few_features(sampled):
    _, given = plt.subplots()
    assert plots.loadings(sampled, 1, ax=given) is given
    close(given.lines[1].get_xdata(), sampled.loadings_[:, 1])
    close(ends(given.collections[0], 0), interval(sampled.posterior_["loadings"])[:, 1])
    assert texts(given.get_yticklabels()) == [*NAMES[:3], f"{'a' * 19}…{'a' * 18}z", NAMES[4]]


def test_loadings_of_many_features_are_the_leading_ones(ard):
    ax, leading = plots.loadings(ard, 1, 12, standardize=False), ard.top_features(12).loc[1]
    drawn = np.vstack([line.get_xydata() for line in ax.lines[1:]])
    close(drawn[np.argsort(drawn[:, 1]), 0], leading["mean"])
    assert len(ax.lines[1].get_xdata()) == leading.index.str.startswith("_wide:").sum()
    assert "12 leading features of 200" in ax.get_title()


def test_scores_have_ellipses_and_labels_matched_by_index(ard, views):
    labels = pd.Series(["_x", "$y{$", None, "_x"] * 10, views["$n$"].index)
    ax = plots.scores(ard, views, labels=labels.iloc[::-1], components=(1, 0))
    mean, sd = (part[:, [1, 0]] for part in ard.transform(views, return_std=True))
    points, ellipses = ax.collections
    key = ax.get_legend()
    colours = [to_rgb(handle.get_color()) for handle in key.legend_handles]
    colours = dict(zip(texts(key.get_texts()), colours, strict=True))
    wanted = labels.fillna("(no label)").iloc[rows_of(points, mean)]
    close(points.get_facecolors()[:, :3], [colours[label] for label in wanted])
    assert len(wanted) == 40
    assert len(set(colours.values())) == 3
    sizes = np.column_stack([ellipses.get_widths(), ellipses.get_heights()])
    close(sizes, 2 * stats.chi(2).ppf(0.9) * sd[rows_of(ellipses, mean)])


def test_one_component_of_many_rows_is_drawn_along_them():
    fit = saved("PPCA")
    rows = fit.sample(6000, 0)
    mean, sd = (part[:, 0] for part in fit.transform(rows, return_std=True))
    ax = plots.scores(fit, rows, labels=rows[:, 0])
    points, bars = ax.collections
    places, heights = np.asarray(points.get_offsets()).T
    close(heights[np.argsort(places)], mean)
    chosen = ends(bars, 0)[:, 0].astype(int)
    close(ends(bars, 1).T, stats.norm(mean[chosen], sd[chosen]).interval(0.9))
    assert len(chosen) == 20
    assert points.get_rasterized()
    close(ax.figure.axes[1].get_ylim(), [rows[:, 0].min(), rows[:, 0].max()])


def test_classical_scores_and_the_commonest_of_many_labels(views):
    fit, names = bl.PCA(2).fit(views["$n$"]), [f"{min(i, 30):02}" for i in range(39)]
    labels = pd.Series([*names, None], views["$n$"].index, name="$k{$")
    ax = plots.scores(fit, views["$n$"], labels=labels)
    (points,) = ax.collections
    assert len(set(rows_of(points, fit.transform(views["$n$"])))) == 40
    key = ax.get_legend()
    assert texts(key.get_texts()) == [*names[:19], "30", "(other or no label)"]
    assert key.get_title().get_text() == "$k{$"
    assert len(np.unique(points.get_facecolors(), axis=0)) == 21
    key = plots.scores(fit, views["$n$"], labels=[1, np.nan] * 20).get_legend()
    assert texts(key.get_texts()) == ["1", "(no label)"]


def test_a_long_legend_takes_no_room_from_the_plot(sampled, views):
    ax = plots.biplot(sampled, views["$n$"], labels=[f"{'long ' * 8}{i % 20}" for i in range(40)])
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y0 >= 0
    assert ax.get_window_extent().height > 3 * ax.figure.dpi


def test_colours_differ_under_a_style_that_has_few():
    with matplotlib.rc_context({"axes.prop_cycle": matplotlib.cycler(color=["red", "blue"])}):
        close(palette(2)[:, :3], [to_rgb("red"), to_rgb("blue")])
        for count in (3, 30):
            assert len(np.unique(palette(count), axis=0)) == count


def test_short_names_stay_different_and_spare_the_feature():
    assert len(set(text.plain([f"{'a' * 20}{i}{'z' * 20}" for i in range(2)])[0])) == 2
    names = text.feature_names(["left hippocampus:TP53", "b:x:y"], ["left hippocampus", "b"])
    assert names == ["left …ampus:TP53", "b:x:y"]


def test_large_ellipses_are_fewer():
    points = np.random.default_rng(0).normal(size=(200, 2))
    for sd, count in [(0.01, 100), (1.0, 20)]:
        ax = plt.subplots()[1]
        draw_rows(ax, points, np.full((200, 2), sd), None, [0, 1])
        assert len(ax.collections[1].get_offsets()) == count


def test_standardised_plots_divide_by_each_features_sd(ard):
    sd = pd.Series(np.diag(ard.get_covariance()) ** 0.5, ard.posterior_.indexes["feature"])
    ax, leading = plots.loadings(ard, 1, 3, standardize=True), ard.top_features(3).loc[1]
    drawn = np.vstack([line.get_xydata() for line in ax.lines[1:]])
    close(drawn[np.argsort(drawn[:, 1]), 0], leading["mean"] / sd[leading.index])
    image = plots.noise_covariance(ard, standardize=True).images[0].get_array()
    close(np.diag(image)[-5:], (ard.noise_variance_ / sd**2)[-5:])

    full = saved("PCCA")
    sd = np.diag(full.get_covariance()) ** 0.5
    (panel,) = plots.noise_structures({"full": full}, standardize=True)
    close(panel.images[0].get_array(), full.get_noise_covariance() / np.outer(sd, sd))

    truth, errors = np.array([[0.0, 100], [1, 200], [2, 300]]), np.array([[1, 0], [0, 0], [0, 50]])
    ax = plots.imputed(truth, truth + errors, errors, standardize=True)
    close(ax.collections[0].get_offsets(), [[-1, 0], [1, 1.5]])
    close(sorted(np.ptp(ends(ax.collections[1], 1), axis=1)), [1.645, 3.29], rtol=1e-3)


@pytest.mark.parametrize("components", [[0, 1], [1]])
def test_biplot_arrows_are_correlations_on_the_second_scale(sampled, views, components):
    ax = plots.biplot(sampled, views["$n$"], components=components, n_features=3)
    ax.figure.draw_without_rendering()
    sd = np.sqrt(np.diag(sampled.get_covariance()))
    correlations = (sampled.loadings_ / sd[:, None])[:, components]
    leading = correlations[np.argsort(-(correlations**2).sum(axis=1))[:3]]
    arrows, unit = ax.collections[-1], ax.get_ylim()[1] / ax.child_axes[0].get_ylim()[1]
    close(np.column_stack([arrows.U, arrows.V])[:, -len(components) :] / unit, leading, atol=0.03)
    assert len(ax.texts) == 3


def test_noise_maps_share_a_scale_and_average_a_wide_diagonal(ard, monkeypatch):
    full = saved("PCCA")
    close(plots.noise_covariance(full).images[0].get_array(), full.get_noise_covariance())
    monkeypatch.delattr(LinearResults, "get_noise_covariance")
    small = saved("PPCA")
    panels = plots.noise_structures({"$wide{$": ard, "small": small})
    wide, narrow = (panel.images[0] for panel in panels)
    variances, diagonal = ard.noise_variance_, np.diag(wide.get_array())
    close(diagonal[:45], variances[:180].reshape(45, 4).mean(axis=1))
    close(diagonal[50:], variances[195:])  # the narrow view keeps its cells
    close(narrow.get_array(), np.diag(small.noise_variance_))
    largest = max(wide.get_array().max(), narrow.get_array().max())
    assert wide.get_clim() == narrow.get_clim() == (-largest, largest)
    assert texts(panels[0].get_xticklabels()) == ["_wide", "$n$"]


def test_canonical_correlations_stand_beside_classical_ones_where_rows_allow(ard):
    fit = saved("PCCA")
    X, y = np.hsplit(fit.to_arviz()["observed_data"]["x"].values.copy(), [3])
    ax = plots.canonical_correlations(fit)
    close(ax.lines[0].get_ydata(), fit.canonical_correlations_)
    close(ends(ax.collections[0], 1), interval(fit.posterior_["canonical_correlation"]))
    close(ax.lines[1].get_ydata(), bl.CCA(1).fit(X, y).canonical_correlations_)
    X[:5, 0] = np.nan
    ax = plots.canonical_correlations(fit, X, y)
    close(ax.lines[1].get_ydata(), bl.CCA(1).fit(X[5:], y[5:]).canonical_correlations_)
    assert "25 rows" in texts(ax.get_legend().get_texts())[1]
    assert len(plots.canonical_correlations(ard).lines) == 1


def test_bars_run_over_views_and_components(ard, gplvm):
    def heights(ax):
        return np.array([bars.datavalues for bars in ax.containers])

    shares = 100 * ard.variance_explained()["mean"].to_numpy().reshape(2, 3)
    close(heights(plots.variance_explained(ard)), shares)
    ax, draws = plots.relevance(ard), ard.posterior_["relevance"]
    close(heights(ax), draws.mean(("chain", "draw")))
    close([ends(lines, 1) for lines in ax.collections], interval(draws))
    assert texts(ax.get_legend().get_texts()) == ["_wide", "$n$"]
    close(heights(plots.relevance(gplvm))[0], gplvm.relevance_)


def test_imputed_draws_the_hidden_cells_of_tables_in_any_order(sampled, views):
    truth, hidden = views["$n$"], np.random.default_rng(0).random((40, 5)) < 0.2
    mean, sd = sampled.impute(truth.mask(hidden), return_std=True)
    wanted = np.column_stack([truth.to_numpy()[hidden], mean.to_numpy()[hidden]])
    ax = plots.imputed({"v": truth}, {"v": mean.iloc[::-1, ::-1]}, {"v": sd})
    close(ax.collections[0].get_offsets(), wanted)
    errors = abs(wanted[:, 0] - wanted[:, 1])
    assert f"RMSE {np.sqrt(np.mean(errors**2)):.3g}" in ax.get_title()
    assert f"cover {np.mean(errors < 1.645 * sd.to_numpy()[hidden]):.0%}" in ax.get_title()
    close(plots.imputed(truth, mean).collections[0].get_offsets(), wanted)
    hidden[20:] = False
    close(
        plots.imputed(truth, mean, hidden=hidden).collections[0].get_offsets(),
        wanted[: hidden.sum()],
    )


@pytest.mark.parametrize("components", [[1, 0], [0]])
def test_the_latent_map_lies_over_the_predictive_sd(gplvm, views, components):
    labels = pd.Series(["a"] + ["b"] * 39, views["$n$"].index).iloc[::-1]
    ax = plots.latent_map(gplvm, labels, components=components)
    points = ax.collections[0]
    (first,) = points.get_offsets()[(points.get_facecolors()[:, :3] == to_rgb("C0")).all(axis=1)]
    close(first[-len(components) :], gplvm.embedding_[0, components])
    (left, right, bottom, top), shades = ax.images[0].get_extent(), ax.images[0].get_array()
    place = np.zeros((1, 2))
    place[0, components] = [right - (right - left) / 100, bottom + (top - bottom) / 100][
        -len(components) :
    ]
    sd = gplvm.inverse_transform(place, return_std=True)[1]
    close(shades[0, -1], np.sqrt(np.mean(sd**2 / gplvm.noise_variance_)))
    assert ax.images[0].origin == "lower"


def test_convergence_is_the_trace_of_what_ran(ard, gplvm, sampled, tmp_path):
    ard.save(tmp_path / "fit.nc")
    trace = plots.convergence(bl.load(tmp_path / "fit.nc")).lines[0].get_ydata()
    assert len(trace) == ard.report_.iterations
    assert trace[-1] == pytest.approx(ard.elbo_, abs=10)
    assert "trace" not in repr(ard.report_)

    trace = plots.convergence(gplvm).lines[0].get_ydata()
    assert trace[0] < trace[-1] == pytest.approx(gplvm.bound_, abs=30)

    marked = copy(sampled)
    marked._stats = sampled._stats.copy(deep=True)
    marked._stats["diverging"][:] = False
    marked._stats["diverging"][1, 7] = True
    *chains, divergences = plots.convergence(marked).lines
    density = sampled.to_arviz()["sample_stats"]["lp"].values
    close([chain.get_ydata() for chain in chains], density)
    close(divergences.get_xydata(), [[7, density[1, 7]]])


def test_characters_without_a_font_become_code_points_with_one_warning(monkeypatch):
    fonts = matplotlib.font_manager.fontManager
    gone = replace(fonts.ttflist[0], fname="removed.ttf", style="normal")
    own = [font for font in fonts.ttflist if font.fname.startswith(matplotlib.get_data_path())]
    monkeypatch.setattr(fonts, "ttflist", [gone, *own])
    text._warn_once.cache_clear()
    with pytest.warns(UserWarning, match="No installed font") as caught:
        found = [text.plain([name])[0] for name in ("日本", "語 é")]
    assert found == [[r"\u65e5\u672c"], [r"\u8a9e é"]]
    assert len(caught) == 1


ROWS = np.eye(3)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.comparison(pd.DataFrame({"elbo": [1.0]})), "bl.compare"),
        (lambda: plots.convergence(saved("PPCA")), "MAP keeps none"),
        (lambda: plots.convergence(saved("PCCA")), "saved without one"),
        (lambda: plots.loadings(bl.PPCA()), "not fitted"),
        (lambda: plots.loadings(saved("GPLVM")), "not a GPLVM"),
        (lambda: plots.loadings(saved("PPCA"), 1), "the fit has 1, counted from 0"),
        (lambda: plots.latent_map(saved("PPCA")), "needs a fitted GPLVM"),
        (lambda: plots.relevance(saved("PPCA")), "loading_prior='ard'"),
        (lambda: plots.canonical_correlations(saved("PPCA")), "need two views"),
        (lambda: plots.scores(saved("PPCA"), ROWS, labels=[1, 2]), "labels has 2 rows"),
        (lambda: plots.scores(saved("PPCA"), ROWS, labels="species"), "must be a vector"),
        (lambda: plots.scores(saved("PPCA"), ROWS, components=(0, 0)), "two different"),
        (lambda: plots.noise_structures([saved("PPCA")]), "takes a mapping"),
        (lambda: plots.noise_structures({"a": saved("PPCA")}, ax=[1, 2]), "2 axes for 1 fits"),
        (lambda: plots.imputed(ROWS, ROWS[:2]), r"mean has shape \(2, 3\)"),
        (lambda: plots.imputed(ROWS * np.nan, ROWS), "before its cells were hidden"),
    ],
)
def test_refusals_name_the_cause_and_open_no_figure(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
    assert not plt.get_fignums()
