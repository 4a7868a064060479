"""Telling which of the user's tables must not be read whole. Dask is never imported here."""

import mmap
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

LARGE = 2**24  # cells, 134 MB of float64; up to this a table may simply be read

# How Dask's names start for the results of shuffles whose rows come in the order that they arrive,
# and for the tasks that run them. A persisted result keeps its name, but has no such task.
_SHUFFLED = ("diskshuffle", "p2pshuffle", "hashjoinp2p")
_SHUFFLING = ("zpartd", "shuffle-barrier")

_SHUFFLE_FAULT = (
    "a shuffle of Dask's, as in merge, join, set_index or sort_values, which gives the rows in "
    "another order each time that it runs"
)
_SHUFFLE_CURES = (
    "Pass shuffle_method='tasks' to that step, or persist() its result before you take columns "
    "from it."
)


def is_dask_array(source: Any) -> bool:
    return isinstance(source, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_dask_frame(source: Any) -> bool:
    """Or a series."""
    module = sys.modules.get("dask.dataframe")
    return any(isinstance(source, getattr(module, kind, ())) for kind in ("DataFrame", "Series"))


def is_dask(source: Any) -> bool:
    return is_dask_array(source) or is_dask_frame(source)


def whole_map(source: Any) -> np.memmap | None:
    """The memory map that `source` is part of. A copy of one has the type but maps nothing."""
    while isinstance(source, np.memmap):
        if isinstance(source.base, mmap.mmap):
            return source
        source = source.base
    return None


def is_lazy(source: Any) -> bool:
    return is_dask(source) or (whole_map(source) is not None and source.size > LARGE)


def require_fixed_order(source: Any, subject: str) -> None:
    """For rows that are paired by position with anything that is computed at another time."""
    if _unordered_shuffles(source):
        raise ValueError(
            f"{subject} comes from {_SHUFFLE_FAULT}, so its rows cannot be paired with any others. "
            f"{_SHUFFLE_CURES}"
        )


def require_shared_order(views: dict[str, Any]) -> None:
    """For views that are computed together, whose rows stay paired if they share each shuffle."""
    if len(views) > 1 and len(set(map(_unordered_shuffles, views.values()))) > 1:
        raise ValueError(
            f"The views do not all come from one run of {_SHUFFLE_FAULT}, so their rows would be "
            f"paired at random. {_SHUFFLE_CURES}"
        )


def _graph(source: Any) -> Mapping[Any, Any] | None:
    return source.__dask_graph__() if hasattr(type(source), "__dask_graph__") else None


def _unordered_shuffles(source: Any) -> frozenset[str]:
    """The names of those that Dask has yet to run for `source`."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in _graph(source) or ()}
    if not any(name.startswith(_SHUFFLING) for name in names):
        return frozenset()
    return frozenset(name for name in names if name.startswith(_SHUFFLED))


def refuse_large_dask(source: Any, view: str) -> None:
    """For whatever Dask computes, such as an xarray around a Dask array, unless it is small."""
    if isinstance(source, list | tuple) and source and is_lazy(source[0]):
        raise ValueError(
            f"View {view!r} is a list of lazy tables, but a view is one table. Concatenate the "
            "parts of one view, or pass several as fit(X, y) or as a mapping, {'a': A, 'b': B}."
        )
    if _graph(source) is None:
        return
    size = None if is_dask_frame(source) else getattr(source, "size", None)
    if not (isinstance(size, int | np.integer) and size <= LARGE):
        raise ValueError(
            f"View {view!r} is computed by Dask, and this would read all of it into memory. Call "
            "its compute() if it fits, or on a sample of its rows. PCCA, PPCA and FactorAnalysis "
            "fit and transform a plain Dask array or DataFrame chunk by chunk."
        )
