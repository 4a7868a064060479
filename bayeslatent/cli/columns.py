"""One file's columns as IDs, numbers and labels. What could be either is left to the user."""

import re
from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bayeslatent.cli.cells import (
    NUMBER,
    as_number,
    column_text,
    marked_missing,
    parse_numbers,
    split_cells,
)
from bayeslatent.cli.formats import Table, read_table
from bayeslatent.cli.layout import ID_NAME, ROW_NAMES
from bayeslatent.cli.totals import find_total
from bayeslatent.data.tables import listing

_LABEL_NAME = re.compile(
    r"batch|group|class|label|target|trial|session|site|plate|condition|cluster|species|sex|date",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"da(te|y|tum)|dob|birth", re.IGNORECASE)
_SERIAL_DATES = 10_000, 60_000  # 1927 to 2064, in the days that spreadsheets count
_ANNOTATION = re.compile(
    r"(gene[\W_]?)?(length|start|end|width|pos|position|chr|chrom|chromosome)|entrez.*|m/?z|rt",
    re.IGNORECASE,
)
# Such as "<0.1", "12%", "1,234.5" or "5 mg", but not "#12" or the date "31.12.2020".
_NEARLY_A_NUMBER = re.compile(
    r"(?!#|\d\d?\.\d\d?\.\d\d)\W*\d[\d\s.,'\u2019]*([eE][-+]?\d+)?(\W*|\s\S+)"
)


@dataclass(frozen=True)
class Columns:
    """Both tables are indexed by the IDs or, where `id` is None, by position from 1."""

    path: Path
    numbers: pd.DataFrame
    labels: pd.DataFrame
    id: str | None
    skipped: list[int]  # the lines above the header
    gaps: list[int]  # the rows, from 1, that empty lines part from the next


def read_columns(
    path: Path,
    options: Namespace,
    *,
    match: bool = True,
    wanted: Collection[str] | None = None,
    samples_across: bool = False,
) -> Columns:
    """Read a file, with IDs if it is to `match` others. Columns not `wanted` are labels.

    So are empty ones, unless the file has `samples_across` it, where they are samples.
    """
    try:
        table = read_table(path, options)
        cells = table.cells
        text_columns = [name for name in table.text_columns if name not in options.numbers]
        values, missing = _read_values(table, text_columns, options)
        key = _find_id(cells, values, [*options.id, *table.ids], options.numbers) if match else None
        declared = {key, ROW_NAMES, options.groups, *options.id, *options.labels, *table.labels}
        if not samples_across:
            declared |= {*cells.columns[missing.all()]} - {*options.numbers}
        open_ = [n for n in cells if n not in declared and (wanted is None or n in wanted)]
        strays = (values.isna() & ~missing)[open_]
        if samples_across:
            _check_are_samples(cells[open_], strays, options.numbers)
        for name in strays.columns[strays.any()]:
            text = column_text(cells[name])[~missing[name]]
            if name in text_columns:
                _check_is_meant_as_text(text, table.has_schema)
            else:
                _check_is_text(text, strays[name], name in options.numbers)
        numbers = values[strays.columns[~strays.any()]]
        _check_no_total(numbers, column_text(cells[key or cells.columns[0]]), options.numbers)
        unclear = numbers.drop(columns=options.numbers, errors="ignore")
        _check_are_measurements(unclear, cells, has_id=key is not None)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    labels = cells.drop(columns=numbers.columns).apply(column_text)
    index = pd.Index(labels.pop(key) if key else range(1, len(cells) + 1), name=key or "row")
    labels = labels.mask(missing[labels.columns]).set_axis(index)
    gaps = [int(row) + 1 for row in np.flatnonzero(np.diff(cells.index) > 1)]
    return Columns(path, numbers.set_axis(index), labels, key, table.skipped, gaps)


def named_like_codes(numbers: pd.DataFrame) -> np.ndarray:
    """Which columns hold whole numbers under a name such as "batch" or "patient_id"."""
    named = [_is_code_name(name) for name in numbers]
    return np.array(named, dtype=bool) & ~(numbers % 1 > 0).any().to_numpy(bool)


def _read_values(
    table: Table, text_columns: Collection[str], options: Namespace
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cells' numbers, and which cells are missing. The other cells hold text."""
    stored, text = split_cells(table.cells)
    spelled = text.drop(columns=text_columns)
    parsed = parse_numbers(spelled, options.decimal, table.decimal).reindex_like(stored)
    values = stored.where(stored.notna(), parsed)
    marked = marked_missing(text, options.missing).reindex(columns=stored.columns, fill_value=True)
    # A mark such as -999 also stands for -999.0.
    codes = [as_number(mark) for mark in options.missing if NUMBER.fullmatch(mark)]
    missing = (marked & stored.isna()) | np.isin(values, codes)
    return values.mask(missing), missing


def _find_id(
    cells: pd.DataFrame, values: pd.DataFrame, stated: list[str], measured: list[str]
) -> str | None:
    """A column named as IDs are, else text that tells the rows apart, else the rows' numbers."""
    fractional, wordy = (values % 1 > 0).any(), values.isna().all()
    named = [n for n in cells if ID_NAME.fullmatch(n) and not fractional[n] and n not in measured]
    distinct = [n for n in cells.columns[wordy] if _tells_rows_apart(column_text(cells[n]))]
    counters = [ROW_NAMES] if ROW_NAMES in cells and not wordy[ROW_NAMES] else []
    candidates = [n for n in stated if n in cells][:1]
    candidates = candidates or [n for n in named + distinct if n not in counters] or counters
    for name in candidates:
        ids = column_text(cells[name])
        if ids.is_unique and (ids != "").all():
            return name
    if not candidates:
        return None
    ids = column_text(cells[candidates[0]])
    line = ids.index[ids.duplicated() | (ids == "")][0]
    raise ValueError(
        f"The ID column {ids.name!r} {f'repeats {ids[line]!r}' if ids[line] else 'is empty'} in "
        f"line {line}. Give each row its own ID or remove it, name another column with --id, or "
        "pass --by-position."
    )


def _tells_rows_apart(text: pd.Series) -> bool:
    """Measurements such as "12%" do so too, but are no IDs."""
    measurements = (_NEARLY_A_NUMBER.fullmatch(cell) and not cell.isdigit() for cell in text)
    return text.nunique() > 0.9 * len(text) and sum(map(bool, measurements)) < len(text) / 2


def _has_leading_zeros(cells: pd.Series) -> bool:
    return any(isinstance(cell, str) and re.match(r"0\d", cell) for cell in cells)


def _is_code_name(name: str) -> bool:
    return bool(ID_NAME.fullmatch(name) or _LABEL_NAME.fullmatch(name))


def _check_no_total(numbers: pd.DataFrame, names: pd.Series, measured: list[str]) -> None:
    if line := find_total(numbers, names, measured):
        raise ValueError(
            f"Line {line} ({names[line]!r}) seems to sum up the other rows. Remove it, or pass "
            f"--numbers {names[line]!r} if it holds measurements."
        )


def _check_are_samples(cells: pd.DataFrame, strays: pd.DataFrame, measured: list[str]) -> None:
    """Where features are rows, what describes the samples or the features must not pass for one."""
    numeric = strays.loc[:, ~strays.all()]
    if numeric.shape[1] > 1 and len(lines := numeric.index[numeric.all(axis=1)]):
        raise ValueError(
            f"Line {lines[0]} holds text for each sample, such as "
            f"{cells.at[lines[0], numeric.columns[0]][:40]!r}. Remove it, and give labels in a "
            "table as --samples FILE."
        )
    if notes := [n for n in numeric if _ANNOTATION.fullmatch(n) and n not in measured]:
        raise ValueError(
            f"Column {listing(notes)} seems to describe the features. Leave it out with --labels, "
            "or pass --numbers if it is a sample."
        )


def _check_is_text(text: pd.Series, strays: pd.Series, declared_numbers: bool) -> None:
    """A few words among numbers must not turn a feature into a label."""
    if declared_numbers or any(map(_NEARLY_A_NUMBER.fullmatch, text)):
        line = strays.idxmax()
        raise ValueError(
            f"Column {text.name!r} holds numbers, but line {line} has {text[line][:40]!r}. Make "
            "that a plain number, declare it with --missing if it marks a missing cell, or pass "
            f"--labels {text.name!r} if the column is not a feature."
        )


def _check_is_meant_as_text(text: pd.Series, has_schema: bool) -> None:
    """Digits are codes where a schema says text. In a workbook that is often an accident."""
    coded = has_schema or _is_code_name(str(text.name)) or _has_leading_zeros(text)
    if coded and all(map(str.isdigit, text)):
        return
    if found := next(filter(_NEARLY_A_NUMBER.fullmatch, text), None):
        raise ValueError(
            f"Column {text.name!r} is stored as text, but holds numbers such as {found[:40]!r}. "
            f"Pass --numbers {text.name!r} if it is a feature, or else --labels or --id."
        )


def _check_are_measurements(numbers: pd.DataFrame, cells: pd.DataFrame, *, has_id: bool) -> None:
    """Refuse numbers that look like IDs, codes or a clock."""
    values, names = numbers.to_numpy(), numbers.columns
    with np.errstate(invalid="ignore"):
        whole = ~(values % 1 > 0).any(axis=0) & numbers.notna().any().to_numpy()
        steps = np.diff(np.sort(values, axis=0), axis=0)
        distinct = (steps > 0).all(axis=0) & (len(values) > 4)
        even = np.isclose(steps, steps[:1], rtol=0.01, atol=0).all(axis=0)
    padded = np.zeros_like(whole)
    padded[whole] = [_has_leading_zeros(cells[name]) for name in names[whole]]
    # Counts are whole and often distinct too, but then they are not alone in that.
    first = names == cells.columns[0]
    apart = first | (whole.sum() <= max(2, len(names) / 2))
    unlikely = (numbers.min() >= 1000).to_numpy() | (len(values) >= 30 or not has_id)
    dated = np.array([bool(_DATE_NAME.search(name)) for name in names], dtype=bool)
    serial = numbers.min().between(*_SERIAL_DATES) & numbers.max().between(*_SERIAL_DATES)
    reasons = {
        "is named like an ID or a label": named_like_codes(numbers),
        "is named like an ID": first & distinct & bool(ID_NAME.fullmatch(cells.columns[0])),
        "looks like a spreadsheet's dates": dated & serial.to_numpy(),
        "has leading zeros, like an ID": padded,
        "rises in even steps, like a row number or a time": distinct & even,
        "has another whole number in each row, like an ID": whole & distinct & apart & unlikely,
    }
    for reason, flagged in reasons.items():
        if flagged.any():
            raise ValueError(
                f"Column {listing(names[flagged])} {reason}. Say what it is: --id "
                f"{names[flagged][0]!r} to match rows by it, --labels for a label or categories, "
                "or --numbers for a measurement."
            )
