"""One table of the user's, read as float64 and written back in its own type."""

import math
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array

from bayeslatent.data.sources import is_dask_array, refuse_large_dask, require_fixed_order
from bayeslatent.memory import require_memory


@dataclass(frozen=True)
class Table:
    """The numbers and labels of one view.

    `values` may share memory with `source` and is never written to. `columns` and `index` are
    None where the source has no such labels.
    """

    source: Any
    values: np.ndarray
    columns: tuple[str, ...] | None
    index: pd.Index | None
    complete: bool  # no cell is missing
    used: np.ndarray | None = None  # marks the source's columns that were read, unless all were

    @property
    def is_vector(self) -> bool:
        shape = getattr(self.source, "shape", None)
        return self.values.shape[1] == 1 and len(shape or np.asarray(self.source).shape) == 1

    @property
    def precision(self) -> float:
        """The relative rounding of the source's numbers: float32's if it holds nothing else."""
        source = recognise(self.source.X if is_anndata(self.source) else self.source)
        if isinstance(source, pd.DataFrame):
            types = set(source.dtypes)
        elif isinstance(source, nw.DataFrame):
            types = set(source.schema.dtypes())
        else:
            types = {getattr(source, "dtype", None)}
        single = all(str(dtype).lower() == "float32" for dtype in types)
        return float(np.finfo(np.float32 if single else np.float64).eps)

    def with_values(self, values: np.ndarray, *, keep_unused: bool = True) -> Any:
        """Return `values` in the source's type and shape, under its labels.

        The columns that were not read hold what they did, or else NaN.
        """
        if self.used is not None:
            if keep_unused:
                return self._with_used(values, self.used)
            padded = np.full((len(values), len(self.used)), np.nan)
            padded[:, self.used] = values
            values = padded
        if is_anndata(self.source):
            filled = self.source.to_memory(copy=True)
            filled.X = values
            return filled
        source = recognise(self.source)
        if isinstance(source, pd.DataFrame):
            return pd.DataFrame(values, index=source.index, columns=source.columns)
        if isinstance(source, pd.Series):
            return pd.Series(values[:, 0], index=source.index, name=source.name)
        if isinstance(source, nw.DataFrame):
            return nw.from_numpy(values, source.columns, backend=source.implementation).to_native()
        if isinstance(source, nw.Series):
            series = nw.new_series(source.name, values[:, 0], backend=source.implementation)
            return series.to_native()
        values = values.reshape(np.shape(source))
        return np.ma.masked_array(values) if isinstance(source, np.ma.MaskedArray) else values

    def _with_used(self, values: np.ndarray, used: np.ndarray) -> Any:
        if is_anndata(self.source):
            filled = self.source.to_memory(copy=True)
            cells = np.array(plain_cells(filled.X), dtype=np.float64)
            cells[:, used] = values
            filled.X = cells
            return filled
        source, positions = recognise(self.source), np.flatnonzero(used).tolist()
        if isinstance(source, pd.DataFrame):
            filled = source.copy()
            filled.isetitem(positions, values)
            return filled
        names = [source.columns[j] for j in positions]
        columns = nw.from_numpy(values, names, backend=source.implementation)
        return source.with_columns(columns.iter_columns()).to_native()


def listing(names: Iterable[Any], most: int = 5) -> str:
    """Quote the first few names for an error message."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def is_default(labels: pd.Index) -> bool:
    """Whether pandas labels are only positions: 0, 1, 2 and so on."""
    return labels.equals(pd.RangeIndex(len(labels)))


def counts_from(labels: pd.Index, first: int) -> bool:
    """Whether the labels count up from `first`, in numbers or, as AnnData's default, in text."""
    numbers = pd.RangeIndex(first, first + len(labels))
    if len(labels) and isinstance(labels[0], str) and labels[0] == str(first):
        return labels.equals(numbers.astype(str))
    return labels.equals(numbers)


def column_names(source: Any) -> pd.Index | None:
    """As text, without reading a cell."""
    frame = recognise(source)
    if isinstance(frame, pd.Series | nw.Series):
        frame = frame.to_frame()
    if isinstance(frame, pd.DataFrame | nw.DataFrame):
        return pd.Index([str(name) for name in frame.columns])
    return source.var_names if is_anndata(source) else None


def is_anndata(source: Any) -> bool:
    """The optional packages are never imported here: whoever holds their objects has done so."""
    return isinstance(source, getattr(sys.modules.get("anndata"), "AnnData", ()))


def is_mudata(source: Any) -> bool:
    return isinstance(source, getattr(sys.modules.get("mudata"), "MuData", ()))


def read_table(
    source: Any, view: str, *, allow_vector: bool, wanted: Collection[str] | None = None
) -> Table:
    """Read an array, list, series, data frame or AnnData; masked and null cells become NaN.

    Of a table with column names that include all the `wanted` ones, only those are read.
    """
    cells = source.X if is_anndata(source) else source
    require_fixed_order(cells, f"View {view!r}")
    refuse_large_dask(cells, view)
    if hasattr(source, "collect"):
        raise ValueError(f"View {view!r} is a lazy table. Call its collect() first.")
    if is_mudata(source):
        raise ValueError(
            f"View {view!r} is a MuData, which holds several views. Pass it alone as X, or pick "
            "one modality, as in data['rna']."
        )
    if isinstance(source, list | tuple):
        source = plain_cells(source)
    used = None if wanted is None else _columns_used(source, wanted)
    frame = _annotated(source, view, used) if is_anndata(source) else _frame(source, used)
    columns = index = None
    shape: tuple[int, ...] = getattr(frame, "shape", ())
    if len(shape) == 2 and 0 in shape:
        raise ValueError(
            f"View {view!r} is empty: it has 0 {'feature' if shape[0] else 'sample'}(s) "
            f"(shape={shape}) while a minimum of 1 is required."
        )
    if isinstance(frame, pd.Series | nw.Series):
        frame = frame.to_frame()
    if isinstance(frame, nw.DataFrame):
        columns = tuple(frame.columns)
        values = _numbers(pd.DataFrame({name: frame[name].to_numpy() for name in columns}), view)
    elif isinstance(frame, pd.DataFrame):
        columns = None if is_default(frame.columns) else tuple(map(str, frame.columns))
        index, values = frame.index, _numbers(frame, view)
    else:
        values = _array(plain_cells(source), view, allow_vector)
    values = check_array(values, dtype=np.float64, ensure_all_finite=False, input_name=view)

    if columns is not None and len(set(columns)) < len(columns):
        repeated = sorted({name for name in columns if columns.count(name) > 1})
        raise ValueError(
            f"View {view!r} repeats the column names {listing(repeated)}. Rename them."
        )
    # One pass settles the usual case, in which every cell is finite.
    with np.errstate(invalid="ignore", over="ignore"):
        suspect = not np.isfinite(values.sum())
    if suspect and (infinite := np.flatnonzero(np.isinf(values).any(axis=0))).size:
        names = infinite if columns is None else [columns[j] for j in infinite]
        raise ValueError(
            f"View {view!r} holds infinity (inf) in column {listing(names)}. "
            "Replace it with a finite value, or with NaN if the cell is missing."
        )
    return Table(source, values, columns, index, not (suspect and np.isnan(values).any()), used)


def plain_cells(source: Any) -> Any:
    """With NaN for masked cells, at any depth of a list, and 0 for what a sparse matrix omits."""
    if is_dask_array(source):
        source = source.compute()
    if issparse(source):
        request = f"A sparse matrix of shape {source.shape}, made dense,"
        require_memory(math.prod(source.shape), request, "Keep fewer rows or features.")
        return source.toarray()
    if isinstance(source, np.ma.MaskedArray):
        if not np.ma.is_masked(source):
            return source.data
        holds_nan = np.float64 if source.dtype.kind in "biuf" else object
        return np.ma.filled(source.astype(holds_nan), np.nan)[()]
    if isinstance(source, list | tuple):
        kinds = set(map(type, source))
        if any(issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in kinds):
            return [plain_cells(part) for part in source]
    return source


def recognise(source: Any) -> Any:
    """Wrap the frames and series of libraries other than pandas in their common interface."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return source
    return nw.from_native(source, eager_only=True, allow_series=True, pass_through=True)


def _columns_used(source: Any, wanted: Collection[str]) -> np.ndarray | None:
    """None to read them all. Columns that are only counted do not say which of them was added."""
    names = column_names(source)
    if names is None or len(names) <= len(wanted) or counts_from(names, 0):
        return None
    return names.isin(wanted) if set(wanted) <= set(names) else None


def _frame(source: Any, used: np.ndarray | None) -> Any:
    frame = recognise(source)
    if used is None:
        return frame
    return frame.loc[:, used] if isinstance(frame, pd.DataFrame) else frame[:, np.flatnonzero(used)]


def _annotated(source: Any, view: str, used: np.ndarray | None) -> pd.DataFrame:
    """An AnnData's X under its names. What a sparse X does not store is zero, not missing."""
    if source.X is None:
        raise ValueError(f"View {view!r} has no X. Pass a layer, as in data.to_df('counts').")
    data = source.to_memory() if source.isbacked else source
    return (data if used is None else data[:, used]).to_df()


def _array(source: Any, view: str, allow_vector: bool) -> Any:
    # Tables of different shapes make no array, so the first stands for a list of them.
    if isinstance(source, list | tuple) and source and np.ndim(source[0]) > 1:
        source = source[:1]
    if isinstance(source, list | tuple) and len({np.size(row) for row in source}) > 1:
        raise ValueError(f"The rows of view {view!r} differ in length. Fill the gaps with NaN.")
    array = check_array(
        source, dtype=None, ensure_all_finite=False, ensure_2d=False, allow_nd=True, input_name=view
    )
    if array.ndim > 2:
        raise ValueError(
            f"View {view!r} has {array.ndim} dimensions, but a view is one table of rows by "
            "features. Pass several views as fit(X, y) or as a mapping, {'a': A, 'b': B}."
        )
    if array.ndim == 1 and allow_vector:
        array = array[:, None]
    if array.ndim == 2 and array.dtype.kind not in "biuf":
        return _numbers(pd.DataFrame(array), view)
    return array


def _numbers(frame: pd.DataFrame, view: str) -> np.ndarray:
    if all(dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan)
    values = np.empty(frame.shape)
    for j, (name, column) in enumerate(frame.items()):
        try:
            if column.dtype.kind in "cmM" or isinstance(column.dtype, pd.CategoricalDtype):
                raise ValueError(f"its type is {column.dtype}")
            values[:, j] = column.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"Column {str(name)!r} of view {view!r} is not numeric ({error}). "
                "Drop it, or make it the index if it labels the rows."
            ) from None
    return values
