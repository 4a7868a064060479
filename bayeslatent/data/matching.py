"""Matching the rows of several tables, by label or by position."""

from itertools import combinations

import numpy as np
import pandas as pd

from bayeslatent.data.tables import Table, counts_from, listing


def match_rows(tables: dict[str, Table]) -> tuple[pd.Index | None, dict[str, np.ndarray]]:
    """The labels of the matched rows, and where each table's rows go among them."""
    labelled = {name: table.index for name, table in tables.items() if table.index is not None}
    index = next(iter(labelled.values()), None)
    if len(labelled) > 1 and not only_positions(*labelled.values()):
        labelled = _comparable(labelled)
        index = _union(labelled, tables)
        for (name, own), (other, labels) in combinations(labelled.items(), 2):
            check_unambiguous(own, labels, f"Views {name!r} and {other!r}")
        if len(labelled) == len(tables):
            everywhere = np.arange(len(index))
            return index, {
                n: everywhere if index.equals(own) else index.get_indexer(own)
                for n, own in labelled.items()
            }
        if not all(index.equals(own) for own in labelled.values()):
            raise ValueError(
                f"View {listing(name for name in tables if name not in labelled)} has no row "
                "labels, and the other views list their rows differently. Label every view."
            )
    lengths = {name: len(table.values) for name, table in tables.items()}
    check_lengths(lengths)
    return index, {name: np.arange(length) for name, length in lengths.items()}


def only_positions(*indexes: pd.Index) -> bool:
    """Whether they all just count the rows from 0, as pandas and AnnData do by default."""
    return not _named(*indexes) and all(counts_from(own, 0) for own in indexes)


def check_unambiguous(first: pd.Index, second: pd.Index, subjects: str) -> None:
    """Refuse to match by label where one index may count rows that have lost their labels."""
    if _named(first, second) or first.equals(second):
        return
    if _may_be_reset(first, second) or _may_be_reset(second, first):
        raise ValueError(
            f"{subjects} have the row labels {listing(first[:3])}, ... and {listing(second[:3])}, "
            "... One only counts its rows, as when one index was reset, so their pairing is "
            "ambiguous. If the rows are in the same order, give both the same index, or pass "
            "arrays to match by position. If the numbers identify the rows, name both indexes, as "
            "in frame.rename_axis('id') or data.obs_names.name = 'id', to match by label."
        )


def _named(*indexes: pd.Index) -> bool:
    """A fresh index has no name, so a name shows that someone meant the numbers as labels."""
    return all(own.name is not None for own in indexes)


def _may_be_reset(own: pd.Index, other: pd.Index) -> bool:
    if not (counts_from(own, 0) or counts_from(own, 1)):
        return False
    if len(other) >= len(own):
        return len(other) == len(own)
    # Fewer rows are a selection from `own`, unless they were drawn from some larger table.
    return not other.isin(own).all() and not pd.to_numeric(other, "coerce").is_monotonic_increasing


def check_lengths(lengths: dict[str, int]) -> None:
    """Of views whose rows are matched by position."""
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise ValueError(
            f"The views have inconsistent numbers of samples (rows): {counts}. Rows are "
            "observations, so transpose a table that has them in columns. To match rows by label, "
            "give each view as a DataFrame indexed by sample name."
        )


def _comparable(labelled: dict[str, pd.Index]) -> dict[str, pd.Index]:
    """The labels with their levels in one order, or an error if matching them would mislead."""
    first = next(iter(labelled.values()))
    for name, own in labelled.items():
        if own.nlevels != first.nlevels:
            raise ValueError(
                f"The row labels of view {name!r} have {own.nlevels} level(s), and the first "
                f"view's have {first.nlevels}. Give the views the same levels."
            )
    return {name: levels_like(own, first) for name, own in labelled.items()}


def levels_like(own: pd.Index, other: pd.Index) -> pd.Index:
    if own.names != other.names and None not in own.names and {*own.names} == {*other.names}:
        return own.reorder_levels(other.names)
    return own


def _union(labelled: dict[str, pd.Index], tables: dict[str, Table]) -> pd.Index:
    """The first view's labels, then those that it lacks."""
    for name, own in labelled.items():
        if own.has_duplicates:
            raise ValueError(
                f"View {name!r} has duplicate row labels ({listing(own[own.duplicated()].unique())}"
                "), so its rows cannot be matched. Make them unique, or pass arrays to match rows "
                "by position."
            )
    for name, own in labelled.items():
        others = {other: labels for other, labels in labelled.items() if other != name}
        if not any(own.isin(labels).any() for labels in others.values()):
            raise ValueError(
                f"View {name!r} shares no row labels with {listing(others)}. "
                + _disjoint_cure(labelled, tables)
            )
    first, *rest = labelled.values()
    for own in rest:
        if len(new := own.difference(first, sort=False)):
            first = first.append(new)
    return first


def _disjoint_cure(labelled: dict[str, pd.Index], tables: dict[str, Table]) -> str:
    columns = {name: set(table.columns or ()) for name, table in tables.items()}
    for name, own in columns.items():
        for other, labels in labelled.items():
            if other != name and own & set(map(str, labels)):
                return f"View {name!r} looks transposed: rows must be observations, so pass its .T."
    cure = "Give the views the same labels, or pass arrays to match rows by position."
    if len(types := {str(labels.dtype) for labels in labelled.values()}) > 1:
        cure += f" The labels are of different types: {listing(sorted(types))}."
    if set.intersection(*columns.values()):
        cure += " They do share column names: if those are the observations, transpose them (.T)."
    return cure
