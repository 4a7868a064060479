"""Cells are text or, in workbooks and Parquet, numbers. Here text is read as numbers."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

type Cell = str | int | float

MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>", ".")
NUMBER = re.compile("[-+\u2212]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+]?[Ii]nf")
_THOUSANDS = r"-?[1-9][0-9]{0,2}[.,][0-9]{3}"


def as_cell(value: object) -> Cell:
    """A stored number as it is. Dates, truth values and the rest can only be labels."""
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return str(value).strip()


def as_text(cell: object) -> str:
    """A name, an ID or a label, without the apostrophe that keeps a formula from running."""
    if isinstance(cell, str):
        return re.sub(r"^'(?=[=+\-@])", "", cell.strip())
    return "" if pd.isna(cell) else str(cell).removesuffix(".0")


def column_text(column: pd.Series) -> pd.Series:
    return column.astype(object).map(as_text)  # as objects, long integers keep their digits


def as_number(text: str) -> float:
    """What `NUMBER` matches, with either decimal mark."""
    return float(text.replace(",", ".").replace("\u2212", "-"))


def plain_value(cell: Cell) -> str:
    """The same for one value however a file spells it, to the 15 digits that R and Excel keep.

    >>> {*map(plain_value, [1, 1.0, "1.0", "1,00"])}, {*map(plain_value, ["TRUE", "True"])}
    ({'1'}, {'true'})
    """
    text = as_text(cell)
    if text.lower() in ("true", "false"):
        return text.lower()
    if text.isdigit() or not NUMBER.fullmatch(text):  # such as 007, or too long for a float
        return text
    return f"{as_number(text):.15g}"


def split_cells(cells: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stored numbers, and the text of the columns that may hold some."""
    numeric = np.array([dtype.kind in "fiu" for dtype in cells.dtypes])
    mixed = cells.loc[:, ~numeric]
    is_text = np.vectorize(isinstance, otypes=[bool])(mixed, str)
    numbers = np.empty(cells.shape)
    numbers[:, numeric] = cells.loc[:, numeric].to_numpy(float, na_value=np.nan)
    numbers[:, ~numeric] = np.where(is_text, np.nan, mixed)
    return _like(cells, numbers), mixed.where(is_text, "")


def marked_missing(text: pd.DataFrame, marks: Sequence[str]) -> pd.DataFrame:
    found = _flat(text).str.lower().isin([*MISSING, *map(str.lower, marks)])
    return _like(text, found.to_numpy(bool))


def parse_numbers(text: pd.DataFrame, decimal: str | None, expected: str) -> pd.DataFrame:
    """NaN where the text is not a number. The decimal mark is by default the commoner one."""
    cells = _flat(text)
    cells = cells[cells.str.fullmatch(f"(?:{NUMBER.pattern})")]
    marked = {mark: cells[cells.str.contains(mark, regex=False)] for mark in ".,"}
    if decimal is None:
        decimal = max(marked, key=lambda mark: len(marked[mark]))
        found = marked[decimal]
        if len(found) and decimal != expected and found.str.fullmatch(_THOUSANDS).all():
            raise ValueError(
                f"{found.iloc[0]!r} in line {text.index[found.index[0] // text.shape[1]]} may have "
                f"decimals or thousands. Pass --decimal {decimal!r} if they are decimals, or save "
                "the file without a mark for thousands."
            )
    cells = cells.drop(marked["," if decimal == "." else "."].index)
    values = np.full(text.size, np.nan)
    values[cells.index] = cells.str.replace(",", ".").str.replace("\u2212", "-").to_numpy(object)
    return _like(text, values)


def _flat(table: pd.DataFrame) -> pd.Series:
    return pd.Series(table.to_numpy().ravel(), dtype="string[pyarrow]")


def _like(table: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values.reshape(table.shape), table.index, table.columns)
