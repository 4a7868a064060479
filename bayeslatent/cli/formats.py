"""A file as a table, whatever its format. What it stores as a number stays that number."""

from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
from pandas.api.types import infer_dtype
from python_calamine import CalamineError, CalamineWorkbook

from bayeslatent.cli.cells import as_cell, as_text
from bayeslatent.cli.delimited import read_delimited
from bayeslatent.cli.formulas import check_formulas_have_values
from bayeslatent.cli.layout import column_names, find_table
from bayeslatent.data.tables import listing

MOST_TEXT_BYTES = 200_000_000
MOST_WORKBOOK_BYTES = 50_000_000
MOST_PARQUET_CELLS = 20_000_000


@dataclass(frozen=True)
class Table:
    """A file's cells, indexed by line, and what its format says about them."""

    cells: pd.DataFrame
    skipped: list[int] = field(default_factory=list)  # the lines above the header
    decimal: str = "."  # the mark that the delimiter suggests
    ids: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()  # stored as text, though numbers could have been
    has_schema: bool = False  # whether each column's type is declared


def read_table(path: Path, options: Namespace) -> Table:
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return _parquet(path)
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            return _workbook(path, options.sheet, options.header)
        case _:
            return _text(path, options)


def _text(path: Path, options: Namespace) -> Table:
    _check_size(path.stat().st_size, MOST_TEXT_BYTES, "bytes")
    rows, delimiter = read_delimited(path, options)
    cells, skipped = find_table(rows, options.header)
    return Table(cells, skipped, decimal="," if delimiter == ";" else ".")


def _workbook(path: Path, sheet: str | None, header: int | None) -> Table:
    _check_size(path.stat().st_size, MOST_WORKBOOK_BYTES, "bytes")
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise ValueError(f"It is not a readable workbook: {error}. Save it again.") from error
    if sheet not in sheets:
        tables = [name for name, found in sheets.items() if min(found.height, found.width) > 1]
        if len(sheets) > 1 and (sheet or len(tables) != 1):
            raise ValueError(f"It has the sheets {listing(sheets)}. Choose one with --sheet.")
        sheet = (tables or [*sheets])[0]
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        check_formulas_have_values(path, sheet)
    rows = [[*map(as_cell, row)] for row in sheets[sheet].to_python(skip_empty_area=False)]
    cells, skipped = find_table(rows, header)
    text = _text_columns(cells)
    # A sheet that stores everything as text says no more of its types than a CSV file does.
    return Table(cells, skipped, text_columns=text if len(text) < cells.shape[1] else ())


def _parquet(path: Path) -> Table:
    with path.open("rb") as stream, pq.ParquetFile(stream) as file:
        _check_size(file.metadata.num_rows * file.metadata.num_columns, MOST_PARQUET_CELLS, "cells")
        frame = file.read().to_pandas(integer_object_nulls=True)
    if frame.empty:
        raise ValueError("It holds no table: that needs a column and at least one row.")
    ids = tuple(str(name) for name in frame.index.names if name is not None)
    counted = isinstance(frame.index, pd.RangeIndex) and frame.index.equals(
        pd.RangeIndex(len(frame))
    )
    if {*ids} - {*frame} or not (ids or counted):
        frame = frame.reset_index(names=[n or "" for n in frame.index.names], allow_duplicates=True)
    frame.columns = column_names([*map(as_text, frame.columns)])
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    labels = tuple(frame.select_dtypes("category"))
    for name in frame.columns[[dtype.kind not in "fiu" for dtype in frame.dtypes]]:
        column = frame[name]
        values = column.astype(str) if column.dtype.kind == "M" else column  # without 00:00:00
        cells = map(as_cell, values.astype(object).where(column.notna(), ""))
        frame[name] = pd.Series(cells, frame.index, dtype=object)
    ids = ids if len(ids) == 1 else ()
    return Table(frame, ids=ids, labels=labels, text_columns=_text_columns(frame), has_schema=True)


def _text_columns(cells: pd.DataFrame) -> tuple[str, ...]:
    return tuple(name for name in cells if infer_dtype(cells[name]) == "string")


def _check_size(size: int, most: int, unit: str) -> None:
    if size > most:
        raise ValueError(
            f"It has {size:,} {unit}, and the command reads up to {most:,}. Keep fewer features, "
            "or use the library from Python."
        )
