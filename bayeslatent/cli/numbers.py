"""Which cells of a table of text are numbers."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>", ".")
NUMBER = re.compile("[-+\u2212]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+]?[Ii]nf")
_THOUSANDS = r"-?[1-9][0-9]{0,2}[.,][0-9]{3}"


def missing_cells(table: pd.DataFrame, values: pd.DataFrame, marks: Sequence[str]) -> pd.DataFrame:
    """A mark that is a number, such as -999, also stands for -999.0 among the table's `values`."""
    found = _flat(table).str.lower().isin([*MISSING, *map(str.lower, marks)])
    numeric = (
        mark.replace(",", ".").replace("\u2212", "-") for mark in filter(NUMBER.fullmatch, marks)
    )
    return _like(table, found.to_numpy(bool)) | np.isin(values, [*map(float, numeric)])


def read_numbers(table: pd.DataFrame, decimal: str | None, expected: str | None) -> pd.DataFrame:
    """NaN where a cell is not a number. The decimal mark is by default the commoner one."""
    cells = _flat(table)
    cells = cells[cells.str.fullmatch(f"(?:{NUMBER.pattern})")]
    marked = {mark: cells[cells.str.contains(mark, regex=False)] for mark in ".,"}
    if decimal is None:
        decimal = max(marked, key=lambda mark: len(marked[mark]))
        own = marked[decimal]
        if len(own) and decimal != (expected or ".") and own.str.fullmatch(_THOUSANDS).all():
            raise ValueError(
                f"{own.iloc[0]!r} in line {table.index[own.index[0] // table.shape[1]]} may have "
                f"decimals or thousands. Pass --decimal {decimal!r} if they are decimals, or save "
                "the file without a mark for thousands."
            )
    cells = cells.drop(marked["," if decimal == "." else "."].index)
    values = np.full(table.size, np.nan)
    values[cells.index] = cells.str.replace(",", ".").str.replace("\u2212", "-").to_numpy(object)
    return _like(table, values)


def _flat(table: pd.DataFrame) -> pd.Series:
    return pd.Series(table.to_numpy().ravel(), dtype="string[pyarrow]")


def _like(table: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values.reshape(table.shape), table.index, table.columns)
