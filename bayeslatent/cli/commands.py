"""One function for each command."""

import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress
from pathlib import Path
from typing import Any

import pandas as pd

import bayeslatent as bl
from bayeslatent.cli import in_options, words
from bayeslatent.cli.model import choose_model
from bayeslatent.cli.output import claim, drafts, write_table
from bayeslatent.cli.study import (
    Study,
    check_named_columns,
    find_column,
    name_views,
    read_study,
    transposed_views,
)
from bayeslatent.cli.tables import TABLES, scores_table
from bayeslatent.data.tables import listing
from bayeslatent.data.views import read_views
from bayeslatent.estimators.checks import check_time_order
from bayeslatent.settings import FullNoiseError

FIT, REPORT = "fit.nc", "report.html"


def fit(options: Namespace) -> None:
    """Fit one model or, given a grid, choose among several."""
    estimator, grid = choose_model(options)
    tables = {name: make for name, (make, needs) in TABLES.items() if hasattr(estimator, needs)}
    paths = claim(options, ["scores", *tables, *["comparison"] * bool(grid)], [FIT, REPORT])
    with _kept_warnings() as cautions:
        study = read_study(name_views(options.files), options, options.covariates)
        check_named_columns(study, [*options.id, *options.labels, *options.numbers])
        colors = find_column(options.color, study.files, study.rows) if options.color else None
        print(*study.notes, sep="\n", flush=True)
        if grid:
            found = bl.select(estimator, study.views, grid=grid, **study.design)
            best, ranking = found.best, words.Ranking.of(found)
        else:
            best, ranking = _fit_one(estimator, study, options), None
    with drafts(paths, options) as draft:
        best.save(draft[FIT])
        write_table(scores_table(best, study), draft["scores"])
        for name, make in tables.items():
            write_table(make(best), draft[name])
        if ranking:
            write_table(ranking.table, draft["comparison"])
        _report(draft[REPORT], best, ranking, study.notes, cautions, colors)


compare = fit


def _fit_one(estimator: Any, study: Study, options: Namespace) -> Any:
    """Without --noise, take diagonal noise where the views rule out full noise."""
    try:
        return estimator.fit(study.views, **study.design)
    except FullNoiseError as refusal:
        if options.noise:
            raise
        cause = str(refusal).partition(". ")[0]
    warnings.warn(f"{cause}. So the fit has diagonal noise.", stacklevel=2)
    return estimator.set_params(noise="diagonal").fit(study.views, **study.design)


def transform(options: Namespace) -> None:
    paths = claim(options, ["transformed"])
    fitted, study = _fit_and_files(options)
    scores = scores_table(fitted, study)
    with drafts(paths, options) as draft:
        write_table(scores, draft["transformed"])


def impute(options: Namespace) -> None:
    """Each view with its gaps filled, among them the rows that only other views have."""
    fitted, study = _fit_and_files(options)
    paths = claim(options, [f"{v}_{part}" for v in study.views for part in ("imputed", "sd")])
    mean, sd = fitted.impute(study.padded, **study.design, return_std=True)
    files = dict(zip(study.views, study.files, strict=False))
    turned = transposed_views({name: file.path for name, file in files.items()}, options)
    with drafts(paths, options) as draft:
        for name, file in files.items():
            others = file.labels.join(file.numbers.drop(columns=study.views[name].columns))
            filled = mean[name].T if name in turned else mean[name].join(others)
            write_table(filled, draft[f"{name}_imputed"])
            write_table(sd[name].T if name in turned else sd[name], draft[f"{name}_sd"])


def report(options: Namespace) -> None:
    paths = claim(options, [], [REPORT])
    fits = {file: _load(file) for file in options.files}
    table = bl.compare(fits) if len(fits) > 1 else None
    ranking = None if table is None else words.Ranking(table, table.index[0])
    with drafts(paths, options) as draft:
        _report(draft[REPORT], fits[ranking.chosen if ranking else options.files[0]], ranking)


def _report(
    path: Path,
    best: Any,
    ranking: words.Ranking | None,
    notes: Sequence[str] = (),
    cautions: Sequence[str] = (),
    colors: pd.Series | None = None,
) -> None:
    from bayeslatent.cli.page import render  # matplotlib is slow to import

    findings = words.findings(best, ranking)
    path.write_text(render(best, ranking, findings, notes, cautions, colors), encoding="utf-8")
    if ranking:
        print(f"\n{ranking.shown.to_string(float_format='{:.2f}'.format)}")
    print("", *findings, sep="\n")


def _load(path: str | Path) -> Any:
    fitted = bl.load(path)
    if not hasattr(fitted, "posterior_"):
        raise ValueError(f"{path} holds a classical {type(fitted).__name__}. Use it from Python.")
    return fitted


def _fit_and_files(options: Namespace) -> tuple[Any, Study]:
    """The saved fit, and the files read as its views, with its features and covariates."""
    fitted, paths = _load(options.fit), name_views(options.files)
    names = fitted.schema_.names
    if not {*paths} <= {*names}:
        if len(paths) != len(names) or {*paths} & {*names}:
            raise ValueError(
                f"The fit has the views {listing(names)}. Say which each file is, as in "
                f"{names[0]}=FILE."
            )
        paths = dict(zip(names, paths.values(), strict=True))
    features = {v: [column for view, column in fitted.schema_.pairs if view == v] for v in names}
    covariates: tuple[str, ...] = ()
    if coding := getattr(fitted, "covariates_", None):
        covariates = coding.names
        options.labels = [*options.labels, *compress(covariates, coding.levels)]
        if fitted._known[1].any() and not options.groups:
            raise ValueError("The fit's rows were in trials. Name their column with --groups.")
    options.numbers = [*options.numbers, *covariates, *chain(*features.values())]
    study = read_study(paths, options, covariates, features)
    check_named_columns(study, options.id)
    if getattr(fitted, "ar_order_", 0) or getattr(fitted, "lags", None):
        check_time_order(read_views(study.views))
    print(*study.notes, sep="\n", flush=True)
    return fitted, study


@contextmanager
def _kept_warnings() -> Iterator[list[str]]:
    """Warnings are shown as they come, and kept for the report."""
    kept, show = list[str](), warnings.showwarning

    def keep(message: Warning | str, *details: Any) -> None:
        kept.append(in_options(message))
        show(message, *details)

    with warnings.catch_warnings():
        warnings.showwarning = keep  # type: ignore[assignment]
        yield kept
