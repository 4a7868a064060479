"""Delimited text as rows of cells."""

import csv
import io
import re
from argparse import Namespace
from pathlib import Path

import chardet
import clevercsv

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
# Such as 18,8 or 1.234,5, also with a sign, a bound or a percent sign beside it.
_DECIMAL_COMMA = re.compile(r'[^\w",]*(\d*|\d{1,3}(\.\d{3})+),\d*([eE][-+]?\d+)?[^\w",]*')


def read_delimited(path: Path, options: Namespace) -> tuple[list[list[str]], str]:
    """The rows, and the delimiter between their cells."""
    text = _decode(path.read_bytes(), options.encoding)
    marks = ",;\t|" if path.suffix.lower() == ".csv" else ",;\t| "
    delimiter = options.delimiter or _find_delimiter(text, marks, options.decimal)
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if len(delimiter) != 1:
        raise ValueError(f"--delimiter must be one character or tab, not {delimiter!r}.")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [[*map(str.strip, row)] for row in reader]
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num}: {error}. Look for an open quote.") from error
    if reader.line_num > len(rows):
        for line, row in enumerate(rows, 1):
            if any("\n" in cell and cell.count(delimiter) >= max(len(row) - 1, 1) for cell in row):
                raise ValueError(f"A cell in line {line} holds whole rows. Look for an open quote.")
    return rows, delimiter


def _decode(data: bytes, stated: str | None) -> str:
    encoding = (
        stated
        or chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    )
    cure = "Save it as CSV in UTF-8, or name its encoding with --encoding."
    if encoding is None:
        raise ValueError(f"It is not text in UTF-8, UTF-16 or Windows-1252. {cure}")
    try:
        return data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"It is not text in {encoding} ({error}). {cure}") from error


def _find_delimiter(text: str, marks: str, decimal: str | None) -> str:
    """One of `marks`, or a tab for a single column. Decimal commas must not pass for delimiters."""
    lines = [line for line in text[:200_000].splitlines() if line.strip()][:50]
    start = next((i for i, line in enumerate(lines) if re.search(r"\d,-?\d", line)), len(lines))
    body = "\n".join(map(str.strip, lines[start:]))
    with_commas = [word for word in re.split(r"[;|\s]", body) if "," in word]
    if not with_commas or not all(map(_DECIMAL_COMMA.fullmatch, with_commas)):
        dialect = clevercsv.Sniffer().sniff("\n".join(lines), delimiters=[*marks])
        return (dialect and dialect.delimiter) or "\t"
    # Each comma in the body could be a decimal mark.
    if others := [mark for mark in marks if mark != "," and mark in body]:
        return others[0]
    two_names = start > 0 and len(next(csv.reader([lines[start - 1]]))) > 1
    if decimal == "," and not two_names:
        return "\t"
    if decimal == "." or (decimal is None and two_names):
        return ","
    raise ValueError(
        f"{with_commas[0]!r} may be one number or two cells. Pass --decimal ',' --delimiter ';' "
        "if the file has one column, or --delimiter ',' if it has two."
    )
