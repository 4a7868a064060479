"""The files of one command as matched views, with what else is known of their rows."""

import re
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any

import pandas as pd

from bayeslatent.cli.cells import as_text, column_text, plain_value
from bayeslatent.cli.columns import Columns, named_like_codes, read_columns
from bayeslatent.cli.matching import check_rows_match
from bayeslatent.cli.totals import find_total
from bayeslatent.data.tables import listing


@dataclass(frozen=True)
class Study:
    """`views` each have their file's rows, and `rows` are those of all of them."""

    views: dict[str, pd.DataFrame]
    rows: pd.Index
    files: list[Columns]  # the views', then the table of samples if there is one
    design: dict[str, Any]  # the estimators' `covariates` and `groups`
    notes: list[str]  # how the files were read, for the user to check

    @property
    def padded(self) -> dict[str, pd.DataFrame]:
        """The views with all the rows."""
        return {name: view.reindex(self.rows) for name, view in self.views.items()}


def name_views(files: Sequence[str]) -> dict[str, Path]:
    """Each file under its name: NAME of NAME=FILE, or else its own without the suffix."""
    paths: dict[str, Path] = {}
    for file in files:
        named = None if Path(file).exists() else re.fullmatch(r"([^=/\\]+)=(.+)", file)
        name, path = named.groups() if named else (Path(file).stem, file)
        if name in paths:
            raise ValueError(f"Two files are named {name!r}. Name each, as in first={path}.")
        paths[name] = Path(path).expanduser()
    return paths


def transposed_views(paths: Mapping[str, Path], options: Namespace) -> list[str]:
    known = {key: name for name, path in paths.items() for key in (name, path.stem, str(path))}
    if unknown := [name for name in options.transposed or () if name not in known]:
        raise ValueError(f"--transposed names {listing(unknown)}; the views are {listing(paths)}.")
    return [] if options.transposed is None else [known[n] for n in options.transposed or paths]


def read_study(
    paths: Mapping[str, Path],
    options: Namespace,
    covariates: Sequence[str],
    features: Mapping[str, Sequence[str]] | None = None,
) -> Study:
    """Read the views. `features` are each view's columns, where a saved fit has settled them."""
    files, turned, match = [], transposed_views(paths, options), not options.by_position
    for name, path in paths.items():
        if name in turned:
            files.append(_transpose(read_columns(path, options, samples_across=True), options))
        else:
            wanted = None if features is None else {*features[name], *covariates}
            files.append(read_columns(path, options, match=match, wanted=wanted))
            if features and (lacking := [n for n in features[name] if n not in files[-1].numbers]):
                raise ValueError(
                    f"{path} lacks {listing(lacking)} of the fit's view {name!r}. Add them, empty "
                    "if they were not measured, or say which view the file is with NAME=FILE."
                )
    views = {
        name: file.numbers.drop(columns=covariates, errors="ignore")
        for name, file in zip(paths, files, strict=True)
    }
    rows = files[0].numbers.index.append([view.index for view in views.values()]).unique()
    rows = rows.rename(files[0].numbers.index.name)
    notes = [_describe(*pair, file, rows) for pair, file in zip(views.items(), files, strict=True)]
    if options.samples:
        files.append(read_columns(options.samples, options, match=match, wanted=covariates))
    for file, other in permutations(files, 2):
        check_rows_match(file, other, options)
    design: dict[str, Any] = {}
    if covariates:
        design["covariates"] = {name: find_column(name, files, rows) for name in covariates}
        kinds = (
            f"{name!r} ({'a slope' if column.dtype.kind == 'f' else 'categories'})"
            for name, column in design["covariates"].items()
        )
        notes.append(f"Covariates: {', '.join(kinds)}.")
    if options.groups:
        design["groups"] = find_column(options.groups, files, rows)
    return Study(views, rows, files, design, notes)


def check_named_columns(study: Study, names: Sequence[str]) -> None:
    """A misspelt name must not leave its column among the features."""
    known = {n for file in study.files for n in (file.id, *file.numbers, *file.labels)}
    if unknown := [n for n in names if n not in known and n not in study.rows]:
        raise ValueError(f"No file has a column {listing(unknown)}. Check the spelling.")


def find_column(name: str, files: Sequence[Columns], rows: pd.Index) -> pd.Series:
    """A value for each row, from whichever files have the column."""
    parts = [table[name] for f in files for table in (f.numbers, f.labels) if name in table]
    if not parts:
        raise ValueError(f"No file has a column {name!r}. Add a table with it as --samples FILE.")
    values = pd.concat(_spelled_alike([part.dropna() for part in parts]))
    first = values[~values.index.duplicated()]
    agree = values.map(plain_value) == first.map(plain_value).reindex(values.index)
    if len(differing := values.index[~agree]):
        raise ValueError(
            f"The files disagree on {name!r} in row {listing(differing)}. Correct it, or keep the "
            "column in one file."
        )
    return first.reindex(rows)


def _spelled_alike(parts: list[pd.Series]) -> list[pd.Series]:
    """If any file has the column as labels, all do, and 1, 1.0 and 1,0 become one of them."""
    if all(part.dtype.kind == "f" for part in parts):
        return parts
    alike, known = [], set[str]()
    for part in map(column_text, parts):
        spellings = {plain_value(label): label for label in sorted(known)}
        respelled = {label: spellings.get(plain_value(label), label) for label in {*part} - known}
        alike.append(part.map(respelled).fillna(part))
        known.update(alike[-1])
    return alike


def _transpose(file: Columns, options: Namespace) -> Columns:
    if file.id is None:
        raise ValueError(f"{file.path}: No column names the features. Choose one with --id.")
    numbers = file.numbers.T.rename_axis(index="sample")
    if total := find_total(numbers, numbers.index.to_series(), options.numbers):
        raise ValueError(
            f"{file.path}: Column {total!r} seems to sum up the others. Pass --labels {total!r} to "
            f"leave it out, or --numbers {total!r} if it is a sample."
        )
    if options.by_position:
        numbers.index = pd.RangeIndex(1, len(numbers) + 1, name="row")
    declared = numbers.columns.intersection([*options.labels, options.groups])
    labels = numbers[declared].map(as_text, na_action="ignore")
    numbers = numbers.drop(columns=declared)
    if len(codes := numbers.columns[named_like_codes(numbers)].difference(options.numbers)):
        raise ValueError(
            f"{file.path}: Row {listing(codes)} is named like a label. Say what it is: --labels "
            "for a label or categories, or --numbers for a measurement."
        )
    # The file's text columns describe features, so only their names are kept.
    labels = labels.reindex(columns=[*declared, *file.labels])
    key = None if options.by_position else file.id
    return replace(file, numbers=numbers, labels=labels, id=key, gaps=[])


def _describe(name: str, view: pd.DataFrame, file: Columns, rows: pd.Index) -> str:
    if view.columns.empty:
        raise ValueError(
            f"{file.path}: No column holds numbers to use as features; it has "
            f"{listing([*file.labels, *file.numbers] or [file.id])}. Check --delimiter."
        )
    key = "the header" if view.columns.name else repr(file.id)
    parts = [
        f"View {name!r} from {file.path.name}: {len(view):,} rows",
        f"identified by {key}." if file.id else "taken in order.",
        f"{view.shape[1]:,} features: {listing(view.columns, 12)}.",
    ]
    if len(file.labels.columns):
        parts.append(f"Labels, not used as features: {listing(file.labels.columns, 50)}.")
    if gaps := view.isna().to_numpy().sum():
        parts.append(f"Missing cells: {gaps:,}.")
    if len(empty := view.index[view.isna().all(axis=1)]):
        parts.append(f"Rows without a number: {listing(empty)}.")
    if len(absent := rows.difference(view.index, sort=False)):
        parts.append(f"It lacks {len(absent):,} of the {len(rows):,} rows: {listing(absent)}.")
    if file.skipped:
        parts.append(f"Skipped {len(file.skipped)} line(s) above the header.")
    if file.gaps:
        parts.append(f"Skipped empty lines after row {listing(file.gaps)}.")
    return " ".join(parts)
