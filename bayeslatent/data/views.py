"""Several tables as one: rows matched across views, columns matched to those seen at fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from bayeslatent.data.matching import check_unambiguous, levels_like, match_rows, only_positions
from bayeslatent.data.modalities import variable_order, with_modalities
from bayeslatent.data.tables import Table, column_names, counts_from, is_mudata, listing, read_table


def view_slices(sizes: tuple[int, ...]) -> list[slice]:
    """Where each view's features lie among the stacked features."""
    return [slice(a, b) for a, b in pairwise(accumulate(sizes, initial=0))]


@dataclass(frozen=True)
class Schema:
    """The views that a model was fitted to. `columns` is None for a view without names."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]
    columns: tuple[tuple[str, ...] | None, ...]
    frames: tuple[bool, ...]  # whether a view was a pandas frame, whose column numbers are labels
    order: tuple[int, ...] | None = None  # of the stacked features in a MuData's `var_names`

    @property
    def slices(self) -> dict[str, slice]:
        return dict(zip(self.names, view_slices(self.sizes), strict=True))

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """(view, column) for each stacked feature. Columns without names go by position."""
        return [
            (view, str(column))
            for view, size, columns in zip(self.names, self.sizes, self.columns, strict=True)
            for column in columns or range(size)
        ]

    @property
    def features(self) -> list[str]:
        """The label of each stacked feature: "view:column" where there are several views."""
        several = len(self.names) > 1
        return [f"{view}:{column}" if several else column for view, column in self.pairs]

    def listed(self, stacked: np.ndarray, axis: int = 0) -> np.ndarray:
        """With the features in the order that the training data lists them."""
        return stacked if self.order is None else np.take(stacked, self.order, axis)

    def stacked(self, listed: np.ndarray) -> np.ndarray:
        """The inverse of `listed` along the first axis: with the features view by view."""
        return listed if self.order is None else listed[np.argsort(self.order)]

    def describe(self, flagged: np.ndarray) -> str:
        """Name the features picked by a boolean mask, for an error message."""
        pairs = self.pairs
        found: dict[str, list[str]] = {}
        for j in np.flatnonzero(flagged):
            found.setdefault(pairs[j][0], []).append(pairs[j][1])
        return "; ".join(f"column {listing(c)} of view {view!r}" for view, c in found.items())


@dataclass(frozen=True)
class Views:
    """Matched views side by side in a new array, with NaN for every cell that was not given.

    `tables` holds the views that were given, and `cells` the rows and columns of `values` where
    each one's own rows and columns went.
    """

    values: np.ndarray
    schema: Schema
    index: pd.Index | None
    tables: dict[str, Table]
    cells: dict[str, tuple[np.ndarray, np.ndarray]]

    def view(self, name: str) -> np.ndarray:
        return self.values[:, self.schema.slices[name]]

    def as_given(self, name: str, values: np.ndarray, *, keep_unused: bool = True) -> Any:
        """Cut one view out of an array shaped like `values`, in the form that it was given."""
        if name not in self.tables:
            return values[:, self.schema.slices[name]]
        own = values[np.ix_(*self.cells[name])]
        return self.tables[name].with_values(own, keep_unused=keep_unused)

    def as_container(self, X: Any, values: np.ndarray, *, keep_unused: bool = True) -> Any:
        """Cut an array shaped like `values` into the named views `X`: a dictionary or a MuData."""
        names = X.mod if is_mudata(X) else X
        views = {name: self.as_given(str(name), values, keep_unused=keep_unused) for name in names}
        return with_modalities(X, views) if is_mudata(X) else views


def is_mapping(X: Any) -> bool:
    """Whether `X` holds named views. One of SciPy's sparse formats is a dictionary too."""
    return is_mudata(X) or (isinstance(X, Mapping) and not issparse(X))


def read_views(X: Any, y: Any = None) -> Views:
    """Read training data: one table, a pair (views "x" and "y"), or a mapping of named views."""
    tables = _read_tables(X, named_sources(X, y, ("x", "y")), wanted={})
    schema = Schema(
        names=tuple(tables),
        sizes=tuple(table.values.shape[1] for table in tables.values()),
        columns=tuple(table.columns for table in tables.values()),
        frames=tuple(isinstance(table.source, pd.DataFrame) for table in tables.values()),
    )
    if is_mudata(X):
        schema = replace(schema, order=variable_order(X, schema.pairs))
    orders = {name: np.arange(n) for name, n in zip(tables, schema.sizes, strict=True)}
    return _stack(X, tables, schema, orders)


def read_like(schema: Schema, X: Any, y: Any = None, *, model: str) -> Views:
    """Read new data for a fitted `model`. A view that is None or left out is missing.

    Names say which view a lone table is, and which of a table's columns are to be read.
    """
    wanted = _fitted_names(schema)
    alone = y is None and not is_mapping(X)
    names = (_view_of(X, schema.names[0], wanted),) if alone else schema.names
    tables = _read_tables(X, named_sources(X, y, names), wanted)
    if unknown := [name for name in tables if name not in schema.names]:
        raise ValueError(
            f"{model} has no view {listing(unknown)}: it was fitted to {listing(schema.names)}."
        )
    tables = {name: tables[name] for name in schema.names if name in tables}
    orders = {name: _column_order(table, name, schema, model) for name, table in tables.items()}
    return _stack(X, tables, schema, orders)


def locate(views: Views, labels: pd.Index | None, length: int, subject: str) -> np.ndarray:
    """For each matched row, its position in a column of `length` values that describes the rows.

    The column is matched as another view would be, but it may have more rows and not fewer.
    """
    index, everywhere = views.index, np.arange(len(views.values))
    if labels is None or index is None or only_positions(labels, index):
        if not all(np.array_equal(rows, everywhere) for rows, _ in views.cells.values()):
            raise ValueError(
                f"{subject} has no row labels, and the views list their rows differently. Give it "
                "as a pandas object with the views' labels."
            )
        if length != len(everywhere):
            raise ValueError(
                f"{subject} has {length} rows, but the views have {len(everywhere)}. Give one "
                "value for each row, or label the rows of both to match them by label."
            )
        return everywhere
    labels = levels_like(labels, index)
    if labels.equals(index):
        return everywhere
    cure = "Give it the views' index, or pass arrays to match rows by position."
    if labels.nlevels != index.nlevels:
        raise ValueError(
            f"{subject} has {labels.nlevels} level(s) of row labels, and the views have "
            f"{index.nlevels}. {cure}"
        )
    if labels.has_duplicates:
        repeated = labels[labels.duplicated()].unique()
        raise ValueError(f"{subject} has duplicate row labels ({listing(repeated)}). {cure}")
    positions = labels.get_indexer(index)
    if (positions < 0).all():
        raise ValueError(f"{subject} shares no row labels with the views. {cure}")
    check_unambiguous(labels, index, f"{subject} and the views")
    if (positions < 0).any():
        raise ValueError(
            f"{subject} lacks the rows {listing(index[positions < 0])}. Add them, or drop them "
            "from the views."
        )
    return positions


def named_sources(X: Any, y: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """The views that were given, as they are. `names` are those of a pair."""
    if is_mapping(X):
        if y is not None:
            raise ValueError("X is a mapping of views, so put y in it under a name of its own.")
        sources = {str(name): source for name, source in (X.mod if is_mudata(X) else X).items()}
    else:
        sources = dict(zip(names, (X, y), strict=False))
    return {name: source for name, source in sources.items() if source is not None}


def _fitted_names(schema: Schema) -> dict[str, set[str]]:
    """Each view's column names, if it had any. A pandas frame's numbers count as names."""
    views = zip(schema.names, schema.sizes, schema.columns, schema.frames, strict=True)
    return {
        view: set(columns or map(str, range(size)))
        for view, size, columns, is_frame in views
        if columns or is_frame
    }


def _view_of(table: Any, first: str, fitted: dict[str, set[str]]) -> str:
    """The first view, unless the table's column names point to exactly one of the others."""
    if fitted.keys() <= {first}:
        return first
    names = column_names(table)
    if names is None or counts_from(names, 0):
        return first
    given = set(names)
    found = [view for view, columns in fitted.items() if columns == given]
    if not found and first in fitted:
        found = [view for view, columns in fitted.items() if columns < given]
    return found[0] if len(found) == 1 else first


def _read_tables(X: Any, sources: dict[str, Any], wanted: dict[str, set[str]]) -> dict[str, Table]:
    tables = {
        name: read_table(source, name, allow_vector=source is not X, wanted=wanted.get(name))
        for name, source in sources.items()
    }
    if not tables:
        raise ValueError("No data was given: pass at least one view.")
    return tables


def _column_order(table: Table, view: str, schema: Schema, model: str) -> np.ndarray:
    """For each of the table's columns, its position in the fitted view."""
    position = schema.names.index(view)
    size, fitted, given = schema.sizes[position], schema.columns[position], table.columns
    if fitted is not None and given is not None:
        lacking, unseen = sorted(set(fitted) - set(given)), sorted(set(given) - set(fitted))
        if lacking or unseen:
            changes = {"lacks": lacking, "adds": unseen}
            faults = [f"{verb} {listing(names)}" for verb, names in changes.items() if names]
            raise ValueError(
                f"The columns of view {view!r} differ from those seen at fit: it "
                f"{' and '.join(faults)}. Give the same columns, with NaN where one is missing."
            )
        return pd.Index(fitted).get_indexer(given)
    if table.values.shape[1] != size:
        raise ValueError(
            f"{'X' if view == 'x' else f'View {view!r}'} has {table.values.shape[1]} features, "
            f"but {model} is expecting {size} features as input."
            + " For a single row, pass a table: frame.iloc[[0]] or X[[0]]."
            * table.is_vector
        )
    if isinstance(table.source, pd.DataFrame):
        # Numbered columns that were only put in another order still say where they belong.
        numbered = pd.Index(fitted or map(str, range(size)))
        order = numbered.get_indexer(given or pd.RangeIndex(size).astype(str))
        moved = (order != np.arange(size)).any()
        if (order >= 0).all() and (schema.frames[position] or not moved):
            return order
        if (
            given
            and table.source.columns.dtype.kind == "i"
            and (schema.frames[position] or (order >= 0).all())
        ):
            raise ValueError(
                f"The columns of view {view!r} are numbered {listing(given)}, and at fit they ran "
                "from 0. Put them in the order of the fit, and pass frame.to_numpy()."
            )
    return np.arange(size)


def _stack(
    X: Any, tables: dict[str, Table], schema: Schema, orders: dict[str, np.ndarray]
) -> Views:
    index, rows = match_rows(tables)
    if is_mudata(X) and index is not None and not index.equals(X.obs_names):
        # Results are stored in its obsm by position, so they follow its own order.
        if len(index) != len(X.obs_names) or not index.isin(X.obs_names).all():
            raise ValueError(
                "The MuData's rows are not those of its modalities. Call its update()."
            )
        moved = X.obs_names.get_indexer(index)
        index, rows = X.obs_names, {name: moved[own] for name, own in rows.items()}
    n_rows = len(index) if index is not None else len(next(iter(rows.values())))
    values = np.empty((n_rows, sum(schema.sizes)))
    cells = {}
    for name, span in schema.slices.items():
        if name not in tables:
            values[:, span] = np.nan
            continue
        cells[name] = rows[name], span.start + orders[name]
        in_order = all(np.array_equal(at, np.arange(len(at))) for at in (rows[name], orders[name]))
        if in_order and len(rows[name]) == n_rows:
            values[:, span] = tables[name].values
        else:
            values[:, span] = np.nan
            values[np.ix_(*cells[name])] = tables[name].values
    return Views(values, schema, index, tables, cells)
