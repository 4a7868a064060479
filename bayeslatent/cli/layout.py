"""Where the table lies among a file's rows."""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from bayeslatent.cli.cells import NUMBER, Cell, as_text
from bayeslatent.data.tables import listing

ROW_NAMES = "row_names"  # what a first column without a name is called
ID_NAME = re.compile(
    r"(?i:(.*[\W_])?ids?|id[\W_].*|row[\W_]?names?|index|name|barcode|gene|feature|probe"
    r"|(sample|subject|patient|participant|specimen)s?[\W_]?(id|name|no|number)?)|.*[a-z]I[Dd]"
)
_UNNAMED = re.compile(r"|Unnamed: 0|\.\.\.1")  # as R, pandas and readr write it back


def find_table(
    lines: Sequence[Sequence[Cell]], header: int | None
) -> tuple[pd.DataFrame, list[int]]:
    """The table, indexed by line number, and the lines above its header."""
    rows = {line: row for line, row in enumerate(lines, 1) if _extent(row)}
    if len(rows) < 2:
        raise ValueError("It holds no table: that needs a header and at least one row.")
    lengths = Counter(map(len, reversed(rows.values())))
    length = lengths.most_common(1)[0][0]
    width = max(_extent(row) for row in rows.values() if len(row) == length)
    start = _header_line(rows, width) if header is None else header
    if start and start not in rows:
        raise ValueError(f"Line {start} is empty, so it is not the header. Correct --header.")
    names = [*map(as_text, rows[start])] if start else [f"V{j + 1}" for j in range(width)]
    if start and len(names) == width == length - 1:
        raise ValueError(
            "The rows have one cell more than the header, and it is empty. They may end in a "
            "delimiter, or start with R's row names. Remove the empty column, or name each one."
        )
    if len(names) == width - 1:  # as R writes it above row names
        names = ["", *names]
    body = {line: row for line, row in rows.items() if line > start}
    if not body:
        raise ValueError(f"It has no rows under the header in line {start}.")
    for line, row in ({start: names} | body).items():
        if len(row) < width or _extent(row) > width:
            raise ValueError(
                f"Line {line}, which starts with {row[0]!r:.40}, has {len(row)} cell(s), and most "
                f"lines have {length}. Mend or remove it, or set --delimiter or --header."
            )
    cells = [row[:width] for row in body.values()]
    table = pd.DataFrame(cells, list(body), names[:width], dtype=object)
    table = table.loc[:, (table.columns != "") | (table.to_numpy() != "").any(axis=0)]
    if header is None:
        _check_is_header(list(table.columns), start)
    table.columns = column_names(list(table.columns))
    return table, [line for line in rows if line < start]


def column_names(header: list[str]) -> list[str]:
    """A distinct name for each column."""
    first, *others = header
    names = [ROW_NAMES if _UNNAMED.fullmatch(first) else first, *others]
    if "" in names:
        raise ValueError(f"The column after {names[names.index('') - 1]!r} has no name. Name it.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Several columns are named {listing(repeated)}. Rename them.")
    return names


def _extent(row: Sequence[Cell]) -> int:
    return next((j for j in range(len(row), 0, -1) if row[j - 1] != ""), 0)


def _header_line(rows: dict[int, Sequence[Cell]], width: int) -> int:
    """The first line that spans the table. R's header is one cell short, and so may a title be."""
    lines = list(rows)
    for position, line in enumerate(lines[:-1]):
        row = rows[line]
        if _extent(row) >= width and len(row) - row.count("") >= min(2, width - 1):
            return line
        if _extent(row) == width - 1:
            following, *rest = (rows[later] for later in lines[position + 1 :])
            pairs = (pair for later in rest for pair in zip(following, later, strict=False))
            recurs = any(a == b != "" for a, b in pairs)
            if recurs or any(NUMBER.fullmatch(as_text(cell)) for cell in following):
                return line
    return lines[0]


def _check_is_header(names: list[str], line: int) -> None:
    """Columns may be named by numbers, such as wavelengths, but so may a header be lacking."""
    numbers = [name for name in names if NUMBER.fullmatch(name)]
    counted = any(numbers == [str(j + first) for j in range(len(numbers))] for first in (0, 1))
    cornered = _UNNAMED.fullmatch(names[0]) or ID_NAME.fullmatch(names[0])
    mostly = numbers and 2 * len(numbers) >= len(names) - 1
    if mostly and not cornered and not (counted and len(numbers) > 2):
        raise ValueError(
            f"Line {line} should name the columns, but it holds numbers ({listing(numbers, 3)}). "
            f"Pass --header {line} if they are names, or --header 0 if there is no header."
        )
