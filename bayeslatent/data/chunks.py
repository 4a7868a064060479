"""Views that are read a few rows at a time, with their rows matched by position."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from bayeslatent.data.matching import check_lengths
from bayeslatent.data.sources import (
    is_dask,
    is_dask_array,
    is_dask_frame,
    is_lazy,
    require_shared_order,
    whole_map,
)
from bayeslatent.data.tables import is_mudata, read_table, recognise
from bayeslatent.data.views import is_mapping, named_sources

Labelled = pd.DataFrame | pd.Series

_PIECE_CELLS = 2**20
_JOINED_CELLS = 2**24
_FAN_IN = 8


class Piece(NamedTuple):
    """Some rows of every view, in memory. Frames are numbered from 0, so they match by position."""

    X: Any
    y: Any
    labels: pd.Index | None  # the rows' own


@dataclass(frozen=True)
class Chunks:
    """Views of which one at least is lazy. Without a Dask view, all rows are one chunk."""

    sources: dict[str, Any]
    named: bool  # whether they came as a mapping

    @classmethod
    def of(cls, X: Any, y: Any) -> Chunks | None:
        """None if all the views can be read as they are."""
        if is_mudata(X):
            return None
        sources = named_sources(X, y, ("x", "y"))
        if not any(map(is_lazy, sources.values())):
            return None
        sources = {name: _sliceable(own, name) for name, own in sources.items()}
        frames = {name: own for name, own in sources.items() if is_dask_frame(own)}
        return cls(sources | _optimised(frames), is_mapping(X))

    @property
    def on_dask(self) -> bool:
        return any(map(is_dask, self.sources.values()))

    @property
    def template(self) -> Piece:
        """One row of zeros in the form of the views, for which nothing is read."""
        return next(_pieces({name: _zeros(own) for name, own in self.sources.items()}, self.named))

    def pieces(self) -> Iterator[Piece]:
        """Of views that are not on Dask."""
        return _pieces(self.sources, self.named)

    def tasks(self, function: Callable[[Iterator[Piece], int], Any]) -> list[Any]:
        """A Dask task for each chunk, which calls `function(its pieces, its number)`."""
        from dask import delayed

        run = delayed(partial(_run, function, tuple(self.sources), self.named), pure=False)
        return [run(number, *parts) for number, parts in enumerate(self._layout[0])]

    def fold[T](
        self, function: Callable[[Iterator[Piece], int], T], merge: Callable[[T, T], T]
    ) -> T:
        """One pass. Results merge in a fixed order, so the scheduling cannot change the answer."""
        if not self.on_dask:
            return function(self.pieces(), 0)
        from dask import delayed

        level, join = self.tasks(function), delayed(partial(reduce, merge), pure=False)
        while len(level) > 1:
            starts = range(0, len(level), _FAN_IN)
            level = [join(level[start : start + _FAN_IN]) for start in starts]
        return level[0].compute()

    @property
    def lengths(self) -> list[float]:
        """The rows of each Dask task, or NaN where they were not counted."""
        return self._layout[1]

    @cached_property
    def _layout(self) -> tuple[list[tuple[Any, ...]], list[float]]:
        """Each chunk's task for every view, and the chunks' lengths."""
        from dask import delayed

        lazy = {name: own for name, own in self.sources.items() if is_dask(own)}
        require_shared_order(self.sources)
        parts = {name: _partitions(own) for name, own in lazy.items()}
        first = next(iter(lazy.values()))
        if len(lazy) == len(self.sources) and all(_cut_alike(first, own) for own in lazy.values()):
            return list(zip(*parts.values(), strict=True)), _known_lengths(first)

        edges = {name: np.cumsum([0, *_count(own)]) for name, own in lazy.items()}
        totals = {n: edges[n][-1] if n in lazy else len(own) for n, own in self.sources.items()}
        check_lengths(totals)

        def cut(name: str, start: int, stop: int) -> Any:
            if name not in lazy:
                return _as_task(_rows(self.sources[name], slice(start, stop)))
            at = np.searchsorted(edges[name][:-1], start, side="right") - 1
            low, high = edges[name][at : at + 2]
            take = partial(_take, name, high - low, slice(start - low, stop - low))
            return delayed(take, pure=False)(parts[name][at])

        # Cutting wherever any view is cut leaves each chunk within one partition of every view.
        spans = list(pairwise(np.unique(np.concatenate(list(edges.values()))))) or [(0, 0)]
        chunks = [tuple(cut(name, *span) for name in self.sources) for span in spans]
        return chunks, [int(stop - start) for start, stop in spans]


def _sliceable(source: Any, view: str) -> Any:
    """In a form whose partitions, or slices, are runs of whole rows."""
    if is_dask_array(source):
        return _whole_rows(source, view)
    if is_dask_frame(source) or isinstance(source, np.ndarray | Labelled):
        return source
    if isinstance(frame := recognise(source), nw.DataFrame):
        return frame.to_pandas()
    table = read_table(source, view, allow_vector=True)
    if table.is_vector:
        return table.values[:, 0]
    labelled = table.columns is not None
    return pd.DataFrame(table.values, table.index, table.columns) if labelled else table.values


def _whole_rows(array: Any, view: str) -> Any:
    if array.ndim == 0:
        raise ValueError(f"View {view!r} is a single number, but a view has rows.")
    if np.isnan(width := np.prod(array.shape[1:])):
        raise ValueError(f"View {view!r} has an unknown width. Call its compute_chunk_sizes().")
    if array.npartitions == array.numblocks[0]:
        return array
    # Joining the columns must not make one chunk of everything.
    most = max(_JOINED_CELLS // max(width, 1), 1)
    return array.rechunk({0: most, 1: -1} if array.chunksize[0] > most else {1: -1})


def _optimised(frames: dict[str, Any]) -> dict[str, Any]:
    """Optimising may merge partitions, so it has to come before they are counted.

    One at a time, frames that are cut from one merge would each get a shuffle of their own, and
    with it another order of the rows.
    """
    if not frames:
        return {}
    from dask.base import collections_to_expr

    plans = collections_to_expr(list(frames.values())).optimize()
    return {name: type(own)(plan) for (name, own), plan in zip(frames.items(), plans, strict=True)}


def _zeros(source: Any) -> Any:
    if not (is_dask_frame(source) or isinstance(source, Labelled)):
        return np.zeros((1, *source.shape[1:]))
    if source.ndim == 1:
        return pd.Series([0.0], name=source.name)
    # Columns that a fit does not use pass through `impute`, so each keeps its type.
    empty = source._meta if is_dask_frame(source) else source.iloc[:0]
    numbers = {name: dtype for name, dtype in empty.dtypes.items() if dtype.kind in "biuf"}
    row = empty.reset_index(drop=True).reindex(range(1))
    return row.fillna(dict.fromkeys(numbers, 0)).astype(numbers)


def _rows(table: Any, rows: slice) -> Any:
    return table.iloc[rows] if isinstance(table, Labelled) else table[rows]


def _take(view: str, length: int, rows: slice, partition: Any) -> Any:
    if partition.shape[0] != length:
        raise ValueError(
            f"A chunk of view {view!r} has {partition.shape[0]} rows where Dask expects {length}. "
            "Call its compute_chunk_sizes(), or persist() if its rows change between passes."
        )
    return _rows(partition, rows)


def _run(function: Any, names: tuple[str, ...], named: bool, number: int, *tables: Any) -> Any:
    return function(_pieces(dict(zip(names, tables, strict=True)), named), number)


def _pieces(tables: dict[str, Any], named: bool) -> Iterator[Piece]:
    labels = _common_labels(tables)
    check_lengths({name: table.shape[0] for name, table in tables.items()})
    shapes = [table.shape for table in tables.values()]
    step = max(_PIECE_CELLS // max(sum(int(np.prod(shape[1:])) for shape in shapes), 1), 256)
    for start in range(0, shapes[0][0], step):
        rows = slice(start, start + step)
        some = {name: _plain(_rows(table, rows)) for name, table in tables.items()}
        X, y = (some, None) if named else (some.get("x"), some.get("y"))
        yield Piece(X, y, None if labels is None else labels[rows])


def _common_labels(tables: dict[str, Any]) -> pd.Index | None:
    indexes = [(name, own.index) for name, own in tables.items() if isinstance(own, Labelled)]
    for (name, own), (other, labels) in pairwise(indexes):
        if not own.equals(labels):
            raise ValueError(
                f"The rows of lazy views are matched by position, but views {name!r} and "
                f"{other!r} have different indexes. To match by label, join the frames, as in "
                "both = a.join(b, how='outer'), and pass both[a.columns] and both[b.columns]. If "
                "the rows are in the same order already, pass arrays, such as frame.values."
            )
    return indexes[0][1] if indexes else None


def _plain(table: Any) -> Any:
    if isinstance(table, Labelled):
        return table.reset_index(drop=True)
    return np.asarray(table) if isinstance(table, np.memmap) else table


def _partitions(source: Any) -> list[Any]:
    # Unoptimised, views that are cut from one array share the tasks that make it.
    parts = source.to_delayed(optimize_graph=False)
    return parts if is_dask_frame(source) else list(parts.ravel())


def _known_lengths(source: Any) -> list[float]:
    return list(source.chunks[0]) if is_dask_array(source) else [np.nan] * source.npartitions


def _cut_alike(first: Any, other: Any) -> bool:
    frames = is_dask_frame(first) and is_dask_frame(other)
    return other is first or (
        frames and first.known_divisions and first.divisions == other.divisions
    )


def _count(source: Any) -> list[Any]:
    """The rows of each partition, which takes a pass if Dask does not know them."""
    from dask import compute, delayed

    if not np.isnan(lengths := _known_lengths(source)).any():
        return lengths
    return list(compute(*map(delayed(len), _partitions(source))))


def _as_task(rows: Any) -> Any:
    """Workers open a memory map's file themselves, since sending its rows would copy them all."""
    from dask import delayed

    whole = whole_map(rows)
    if whole is None or whole.mode == "c" or not os.path.isfile(whole.filename or ""):
        return delayed(rows, traverse=False, pure=False)
    offset = whole.offset + rows.ctypes.data - whole.ctypes.data
    place = str(whole.filename), rows.shape, rows.dtype, offset, rows.strides
    return delayed(partial(_open_rows, *place), pure=False)()


def _open_rows(path: str, shape: Any, dtype: Any, offset: int, strides: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
