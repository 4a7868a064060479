"""The report: one HTML file that loads nothing else."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jinja2
import matplotlib
import matplotlib.pyplot as plt
import pandas as pd

from bayeslatent import plots
from bayeslatent.cli import in_options, words
from bayeslatent.cli.methods import methods
from bayeslatent.plots.canvas import axes
from bayeslatent.plots.colours import MOST_NUMBERS
from bayeslatent.plots.rows import chosen_components, draw_rows
from bayeslatent.posterior.summary import intervals

MOST_LOADINGS = 4  # components whose loadings are drawn


def render(
    fit: Any,
    ranking: words.Ranking | None,
    findings: Sequence[str],
    notes: Sequence[str],
    cautions: Sequence[str],
    colors: pd.Series | None,
) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    return templates.get_template("report.html").render(
        title=words.model_name(fit),
        views=fit.schema_.names,
        converged=fit.converged_,
        findings=findings,
        cautions=_all_cautions(fit, findings, cautions),
        notes=notes,
        ranking=ranking and _html(ranking.shown),
        comparison=ranking and _picture(partial(plots.comparison, ranking.table)),
        intervals=fit.method_ != "map",
        correlations=_correlations(fit),
        figures=[(about, _picture(draw)) for about, draw in _figures(fit, colors)],
        methods=methods(fit, ranking),
    )


def _all_cautions(fit: Any, findings: Sequence[str], warned: Sequence[str]) -> list[str]:
    """The fit's own, which a saved fit keeps too, and then the warnings that say something else."""
    own = [in_options(caution) for caution in fit.cautions_]
    return own + [text for text in warned if not any(said in text for said in (*own, *findings))]


def _figures(fit: Any, colors: pd.Series | None) -> Iterator[tuple[str, Any]]:
    """The caption and the drawing of each picture that this fit has."""
    if len(fit._values) and fit.n_components_:
        yield (
            "Scores: where each row lies on the leading components, with its uncertainty.",
            partial(_scores, fit, colors),
        )
    if ("relevance" in fit.posterior_ and fit.n_components_) or not hasattr(fit, "noise"):
        yield "Relevance: a component near zero is switched off.", partial(plots.relevance, fit)
    if hasattr(fit, "noise") and fit.n_components_:
        yield (
            "The share of each view's variance that each component accounts for.",
            partial(plots.variance_explained, fit),
        )
        for k in range(min(fit.n_components_, MOST_LOADINGS)):
            yield (
                f"Loadings: how far each feature moves with component {k}, in its own "
                "standard deviations.",
                partial(plots.loadings, fit, k, standardize=True),
            )
    if "noise_covariance" in fit.posterior_:
        yield (
            "The noise covariance: what the components leave within each view, with each "
            "feature scaled to variance 1.",
            partial(plots.noise_covariance, fit, standardize=True),
        )
    if fit.method_ == "nuts" or fit.report_.trace:
        level = "chains should overlap" if fit.method_ == "nuts" else "trace should end level"
        yield f"Convergence: the {level}.", partial(plots.convergence, fit)


def _scores(fit: Any, colors: pd.Series | None) -> Any:
    """Of the rows that the fit keeps."""
    if hasattr(fit, "embedding_"):
        scores = fit.embedding_, fit.embedding_std_
    else:
        scores = fit._predictive(fit._thinning).scores(fit._values)
    if colors is not None and fit._rows is not None:
        colors = colors.reindex(fit._rows)
    if colors is not None and colors.nunique() > MOST_NUMBERS:
        numbers = pd.to_numeric(colors.replace(",", ".", regex=True), errors="coerce")
        colors = numbers if numbers.count() == colors.count() else colors
    ax = axes(None, 6.0, 5.0)
    draw_rows(ax, *scores, colors, chosen_components(fit, (0, 1)))
    return ax


def _picture(draw: Any) -> str:
    """As an SVG address, whose text stays text."""
    matplotlib.use("svg")
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw the text
        figure, svg = draw().get_figure(root=True), io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    plt.close(figure)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _correlations(fit: Any) -> str:
    if not fit.posterior_.sizes.get("canonical_pair"):
        return ""
    draws = fit.posterior_["canonical_correlation"].values
    pairs = pd.Index([f"pair {k}" for k in range(draws.shape[-1])])
    return _html(intervals(draws.reshape(-1, len(pairs)), 0.9, pairs).dropna(axis=1), digits=3)


def _html(table: pd.DataFrame, digits: int = 2) -> str:
    return table.to_html(border=0, escape=True, float_format=f"{{:,.{digits}f}}".format)
