"""Whether the rows of two files can be matched without doubt."""

import re
import warnings
from argparse import Namespace

from bayeslatent.cli.cells import plain_value
from bayeslatent.cli.columns import Columns
from bayeslatent.cli.layout import ROW_NAMES
from bayeslatent.data.tables import listing

_CURE = "Name the ID columns with --id, or pass --by-position if the rows are in one order."


def check_rows_match(file: Columns, other: Columns, options: Namespace) -> None:
    """Call it both ways round."""
    both = f"{file.path} and {other.path}"
    if file.id and other.id:
        _check_ids(file, other, both, stated=ROW_NAMES in options.id)
    elif file.id:
        raise ValueError(f"{file.path} has the IDs {file.id!r}, {other.path} has none. {_CURE}")
    elif other.id:
        return
    elif len(file.numbers) != len(other.numbers):
        raise ValueError(
            f"{both} have {len(file.numbers):,} and {len(other.numbers):,} rows, and no IDs to "
            "match them by. Add an ID column, or pass --transposed if features are rows."
        )
    elif file.gaps and other.gaps and file.gaps != other.gaps:
        raise ValueError(
            f"{both} have no IDs, and empty rows in different places. Remove those, or write NA in "
            "them if they are samples."
        )
    if not options.by_position and file.id not in options.id and _is_counted(file):
        _check_labels_agree(file, other, both)


def _is_counted(file: Columns) -> bool:
    """Whether the rows are known only by their place, or by numbers that may be just that."""
    ids = [*map(str, file.numbers.index)]
    return any(ids == [*map(str, range(first, first + len(ids)))] for first in (0, 1))


def _check_labels_agree(file: Columns, other: Columns, both: str) -> None:
    """The same labels in other rows show that the files are in different orders."""
    for name in file.labels.columns.intersection(other.labels.columns).difference([ROW_NAMES]):
        own, others = (each.labels[name].dropna().map(plain_value) for each in (file, other))
        own, others = own.align(others, join="inner")
        moved = own.isin(others).any() if own.is_unique else sorted(own) == sorted(others)
        if moved and len(rows := own.index[own != others]):
            raise ValueError(
                f"{both} seem to be in different orders: {name!r} is {own[rows[0]]!r} and "
                f"{others[rows[0]]!r} in row {rows[0]}. {_CURE}"
            )


def _check_ids(file: Columns, other: Columns, both: str, *, stated: bool) -> None:
    own, others = file.numbers.index, other.numbers.index
    alone, others_alone = own.difference(others), others.difference(own)
    spellings = {_plain(name): name for name in others_alone}
    if alike := [name for name in alone if _plain(name) in spellings]:
        raise ValueError(
            f"{both} seem to spell IDs differently, as in {alike[0]!r} and "
            f"{spellings[_plain(alike[0])]!r}. Spell them alike."
        )
    if len(alone) == len(own) and (shared := own.intersection(other.numbers.columns)).size:
        raise ValueError(
            f"The rows of {file.path} are the columns of {other.path} ({listing(shared, 3)}). Name "
            "the view whose features are rows with --transposed."
        )
    if len(alone) == len(own):
        raise ValueError(
            f"{both} share no IDs: {listing(own, 2)} against {listing(others, 2)}. {_CURE} If "
            "features are rows, pass --transposed."
        )
    counted = own.name == ROW_NAMES and all(map(str.isdigit, own))
    if counted and not stated and len(alone) + len(others_alone):
        raise ValueError(
            f"{both} have different rows, and those of {file.path} are only numbered. Pass --id "
            f"{ROW_NAMES} if the numbers identify samples. {_CURE}"
        )
    n_shared = len(own) - len(alone)
    if n_shared < min(len(alone), len(others_alone)) and file.path < other.path:
        warnings.warn(
            f"{both} share only {n_shared:,} of their {len(own):,} and {len(others):,} IDs. Check "
            f"that {listing(alone, 2)} are other samples than {listing(others_alone, 2)}.",
            stacklevel=2,
        )


def _plain(name: str) -> tuple[str, ...]:
    """An ID without what R and spreadsheets change: case, marks, an X, zeros and exponents."""
    if re.fullmatch(r"\d(\.\d+)?[eE]\+\d\d", name):
        name = f"{float(name):.0f}"
    bare = re.sub(r"^x(?=\d)|\.0$| 00:00:00$", "", name.lower())
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", bare))
