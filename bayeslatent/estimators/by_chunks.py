"""Methods that treat each row alone, applied to lazy views a piece at a time."""

import tempfile
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial, wraps
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayeslatent.data import sources
from bayeslatent.data.chunks import Chunks, Labelled, Piece
from bayeslatent.estimators.lazy_checks import refuse_lazy

type Call = Callable[[Piece], Any]


def by_chunks[F: Callable[..., Any]](method: F) -> F:
    """Dask views give Dask collections, and memory maps give arrays."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *rest: Any, **options: Any) -> Any:
        y = rest[0] if rest else options.get("y")
        chunks = Chunks.of(X, y if self._several_views else None)
        if chunks is None:
            return method(self, X, *rest, **options)
        check_is_fitted(self)
        self._check_lazy_rows(options.get("covariates"), options.get("groups"))
        labelled = method.__name__ == "transform" and self._output_library != "default"
        # scikit-learn would compute the whole result in order to label it.
        refuse_lazy({"set_output": labelled and chunks.on_dask})
        for view, source in chunks.sources.items():
            sources.require_fixed_order(source, f"View {view!r}")
        options.pop("y", None)
        call = partial(_call, _frozen(self, chunks), method.__name__, options)
        form = call(chunks.template)
        blanks = [own if isinstance(own, Labelled) else np.asarray(own) for own in _leaves(form)]
        results = (_on_dask if chunks.on_dask else _in_turn)(chunks, call, blanks)
        return _rebuild(form, iter(results))

    return cast(F, dispatch)


def _frozen(estimator: Any, chunks: Chunks) -> Any:
    """A copy, so that no later fit or setting changes results that are still to be computed."""
    frozen, library = copy(estimator), estimator._output_library
    if chunks.on_dask and not (library == "pandas" and _indexes(chunks)):
        library = "default"
    frozen._sklearn_output_config = {"transform": library}
    return frozen


def _indexes(chunks: Chunks) -> list[pd.Index]:
    """An empty index of the same type for each view that has one."""
    views = chunks.sources.values()
    indexes = [own._meta.index for own in views if sources.is_dask_frame(own)]
    return indexes + [own.index[:0] for own in views if isinstance(own, Labelled)]


def _call(estimator: Any, name: str, options: dict[str, Any], piece: Piece) -> Any:
    X, y, _ = piece
    return getattr(estimator, name)(X, *([] if y is None else [y]), **options)


def _leaves(result: Any) -> list[Any]:
    """The tables in a result, which may be pairs and mappings of them."""
    if not isinstance(result, dict | tuple):
        return [result]
    parts = result.values() if isinstance(result, dict) else result
    return [leaf for part in parts for leaf in _leaves(part)]


def _labelled_leaves(result: Any, labels: pd.Index | None) -> list[Any]:
    if labels is None:
        return _leaves(result)
    return [own.set_axis(labels) if isinstance(own, Labelled) else own for own in _leaves(result)]


def _rebuild(form: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(form, dict):
        return {name: _rebuild(part, leaves) for name, part in form.items()}
    return tuple(_rebuild(p, leaves) for p in form) if isinstance(form, tuple) else next(leaves)


def _in_turn(chunks: Chunks, call: Call, blanks: list[Any]) -> list[Any]:
    """Arrays are filled where they lie. Frames, which may hold text too, are joined at the end."""
    n_rows, start = len(next(iter(chunks.sources.values()))), 0
    results: list[Any] = [
        [] if isinstance(blank, Labelled) else _allocate((n_rows, *blank.shape[1:]))
        for blank in blanks
    ]
    for piece in chunks.pieces():
        for result, part in zip(results, _labelled_leaves(call(piece), piece.labels), strict=True):
            if isinstance(result, list):
                result.append(part)
            else:
                result[start : start + len(part)] = part
        start += len(part)
    unlabelled = not _indexes(chunks)
    return [
        pd.concat(result or [blank[:0]], ignore_index=unlabelled)
        if isinstance(result, list)
        else result
        for result, blank in zip(results, blanks, strict=True)
    ]


def _allocate(shape: tuple[int, ...]) -> np.ndarray:
    """A large result goes to a temporary file, which lasts as long as the array does."""
    if np.prod(shape) <= sources.LARGE:
        return np.empty(shape)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float64, "w+", shape=shape)


def _on_dask(chunks: Chunks, call: Call, blanks: list[Any]) -> list[Any]:
    import dask.array

    frames = [own for own in chunks.sources.values() if sources.is_dask_frame(own)]
    indexes = _indexes(chunks)
    empties = [
        own[:0].set_axis(indexes[0]) if isinstance(own, Labelled) else own[:0] for own in blanks
    ]
    tasks, results = chunks.tasks(partial(_apply, call, empties)), []
    for place, empty in enumerate(empties):
        parts = [task[place] for task in tasks]
        if isinstance(empty, Labelled):
            import dask.dataframe

            # Frames that were not counted were not cut anew either.
            divisions = frames[0].divisions if np.isnan(chunks.lengths).all() else None
            results.append(dask.dataframe.from_delayed(parts, empty, divisions))
        else:
            shapes = ((n_rows, *empty.shape[1:]) for n_rows in chunks.lengths)
            blocks = map(partial(dask.array.from_delayed, meta=empty), parts, shapes, strict=True)
            results.append(dask.array.concatenate(list(blocks)))
    return results


def _apply(call: Call, empties: list[Any], pieces: Iterator[Piece], number: int) -> list[Any]:
    results = [_labelled_leaves(call(piece), piece.labels) for piece in pieces] or [empties]
    return [
        pd.concat(parts) if isinstance(empty, Labelled) else np.concatenate(parts)
        for empty, *parts in zip(empties, *results, strict=True)
    ]
