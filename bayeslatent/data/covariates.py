"""What is known about each row beside its views, coded as the columns of a regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayeslatent.data.sources import require_fixed_order
from bayeslatent.data.tables import listing, plain_cells, recognise
from bayeslatent.data.views import Views, locate

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_CATEGORIES = ("string", "boolean", "categorical")
# A term is collinear when the earlier ones leave less than this share of its standard deviation.
_COLLINEAR = 1e-6


@dataclass(frozen=True)
class Covariates:
    """The covariates of a fit. `levels` is None for a number, and starts with the baseline."""

    names: tuple[str, ...] = ()
    levels: tuple[tuple[str, ...] | None, ...] = ()

    @property
    def terms(self) -> tuple[str, ...]:
        """The label of each coded column, such as "age" or "batch[B]"."""
        return tuple(
            term
            for name, levels in zip(self.names, self.levels, strict=True)
            for term in ([name] if levels is None else [f"{name}[{own}]" for own in levels[1:]])
        )

    def encode(self, source: Any, views: Views) -> np.ndarray:
        """The (row, term) matrix for new `views`, coded as at fit. Other columns are ignored."""
        given = split_columns(source, "covariates")
        if given and not self.names:
            raise ValueError("The model was fitted without covariates, so leave them out.")
        if self.names and not given:
            raise ValueError(
                f"The model was fitted with the covariates {listing(self.names)}. Pass them for "
                "these rows too, as covariates=..."
            )
        if _unnamed(tuple(given)) or (_unnamed(self.names) and set(given) != set(self.names)):
            if len(given) != len(self.names):
                raise ValueError(
                    f"The covariates have {len(given)} column(s), but the model was fitted with "
                    f"{len(self.names)}: {listing(self.names)}."
                )
            given = dict(zip(self.names, given.values(), strict=True))
        if absent := [name for name in self.names if name not in given]:
            raise ValueError(
                f"Covariate {listing(absent)} was used at fit, but is not among those given "
                f"({listing(given)}). Add it."
            )
        columns = [match_column(given[name], views, f"Covariate {name!r}") for name in self.names]
        return self._matrix(columns, len(views.values))

    def _matrix(self, columns: list[pd.Series], n_rows: int) -> np.ndarray:
        parts = [
            _numbers(name, column) if levels is None else _indicators(name, column, levels)
            for name, column, levels in zip(self.names, columns, self.levels, strict=True)
        ]
        return np.hstack([np.empty((n_rows, 0)), *parts])


def read_covariates(source: Any, views: Views) -> tuple[Covariates, np.ndarray]:
    """The coding of a fit's covariates, and their (row, term) matrix. None gives no terms.

    The matrix is not centred and has no intercept. Beside one, it has full column rank.
    """
    columns = {
        name: match_column(column, views, f"Covariate {name!r}")
        for name, column in split_columns(source, "covariates").items()
    }
    coding = Covariates(tuple(columns), tuple(_levels(*item) for item in columns.items()))
    matrix = coding._matrix(list(columns.values()), len(views.values))
    if columns:
        _require_full_rank(matrix, coding.terms)
    return coding, matrix


def split_columns(source: Any, argument: str) -> dict[str, Any]:
    """A table or a vector as named columns: a Series where there are row labels, else values."""
    if source is None:
        return {}
    if hasattr(source, "collect"):
        raise ValueError(f"{argument} is a lazy table. Call its collect() first.")
    require_fixed_order(source, argument)
    source, pairs = recognise(plain_cells(source)), list[tuple[Any, Any]]()
    if isinstance(source, Mapping | pd.DataFrame):
        pairs += source.items()
    elif isinstance(source, nw.DataFrame):
        pairs += ((name, source[name]) for name in source.columns)
    elif isinstance(source, pd.Series | pd.Index | nw.Series):
        pairs += [(source.name or 0, source)]
    elif (n_axes := np.ndim(source)) == 1:
        pairs += [(0, source)]
    elif n_axes == 2:
        pairs += ((j, column.array) for j, column in pd.DataFrame(source).items())
    else:
        raise ValueError(
            f"{argument} must hold a value for each row, as a vector or a table, not "
            f"{repr(source) if n_axes == 0 else f'{n_axes} dimensions'}."
        )
    names = [_position(key) if isinstance(key, int | np.integer) else str(key) for key, _ in pairs]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"{argument} repeats the column names {listing(repeated)}. Rename them.")
    return {name: column for name, (_, column) in zip(names, pairs, strict=True)}


def match_column(column: Any, views: Views, subject: str) -> pd.Series:
    """A value for each row of `views.values`. `subject` names the column in errors."""
    require_fixed_order(column, subject)
    labels = column.index if isinstance(column, pd.Series) else None
    if isinstance(column := recognise(plain_cells(column)), nw.Series):
        order = column.dtype.categories if isinstance(column.dtype, nw.Enum) else None
        column = column.to_numpy() if order is None else pd.Categorical(column.to_list(), order)
    if np.ndim(column) != 1:
        raise ValueError(f"{subject} must be a vector, with one value for each row.")
    matched = pd.Series(column).iloc[locate(views, labels, len(column), subject)]
    if (missing := np.flatnonzero(matched.isna())).size:
        rows = missing if views.index is None else views.index[missing]
        raise ValueError(
            f"{subject} has a missing value in row {listing(rows)}. Fill it in, or drop the row."
        )
    return matched


def _position(j: Any) -> str:
    return f"covariate_{j}"


def _unnamed(names: tuple[str, ...]) -> bool:
    return names == tuple(map(_position, range(len(names))))


def _label(level: Any) -> str:
    """A category's name, which is the same for 2 and 2.0."""
    whole = isinstance(level, float | np.floating) and float(level).is_integer()
    return str(int(level) if whole else level)


def _levels(name: str, column: pd.Series) -> tuple[str, ...] | None:
    kind = infer_dtype(column)
    if kind not in _NUMBERS + _CATEGORIES:
        raise ValueError(
            f"Covariate {name!r} holds {kind} values, which are neither all numbers nor all text. "
            "Convert it to numbers, or to categories with astype('category')."
        )
    if kind in _NUMBERS:
        values = _numbers(name, column)
        levels, constant = None, np.ptp(values) <= 4 * np.finfo(float).eps * np.abs(values).max()
    else:
        used = pd.Categorical(column).remove_unused_categories().categories
        levels = tuple(dict.fromkeys(map(_label, used)))
        constant = len(levels) == 1
    if constant:
        raise ValueError(f"Covariate {name!r} is constant, so the mean covers it. Drop it.")
    if levels and len(levels) == len(column):
        raise ValueError(
            f"Covariate {name!r} has another category in every row, so it would explain all of "
            "the data. Drop it, or convert it if it holds numbers as text."
        )
    return levels


def _numbers(name: str, column: pd.Series) -> np.ndarray:
    if (kind := infer_dtype(column)) not in (*_NUMBERS, "boolean"):
        raise ValueError(f"Covariate {name!r} held numbers at fit, not {kind} values. Convert it.")
    values = column.to_numpy(dtype=np.float64)
    if np.isinf(values).any():
        raise ValueError(f"Covariate {name!r} holds infinity (inf). Give it a finite value.")
    return values[:, None]


def _indicators(name: str, column: pd.Series, levels: tuple[str, ...]) -> np.ndarray:
    codes, found = pd.factorize(column)
    labels = pd.Index([_label(level) for level in found])
    positions = pd.Index(levels).get_indexer(labels)
    if (positions < 0).any():
        raise ValueError(
            f"Covariate {name!r} has the category {listing(labels[positions < 0])}, which was not "
            f"seen at fit ({listing(levels)}). Its effect is unknown: refit with such rows."
        )
    return positions[codes, None] == np.arange(1, len(levels))


def _require_full_rank(matrix: np.ndarray, terms: tuple[str, ...]) -> None:
    if len(terms) >= len(matrix) - 1:
        raise ValueError(
            f"The covariates make {len(terms)} term(s) ({listing(terms)}), which with the mean "
            f"would explain all {len(matrix)} rows. Drop some, or merge categories."
        )
    centred = matrix - matrix[0]
    centred -= centred.mean(axis=0)
    triangle = np.linalg.qr(centred / np.linalg.norm(centred, axis=0), mode="r")
    if (spare := np.flatnonzero(np.abs(np.diag(triangle)) < _COLLINEAR)).size:
        j = spare[0]
        weights = np.linalg.solve(triangle[:j, :j], triangle[:j, j])
        others = [terms[i] for i in np.flatnonzero(np.abs(weights) > 10 * _COLLINEAR)]
        raise ValueError(
            f"Covariate {terms[j]!r} is collinear with {listing(others)}, so their effects cannot "
            "be told apart. Drop one of them."
        )
