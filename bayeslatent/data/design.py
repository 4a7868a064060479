"""How rows as given become the features and the regression terms that the linear model sees."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from bayeslatent.data.constants import Constants, varying_schema
from bayeslatent.data.covariates import Covariates
from bayeslatent.data.series import shifted, time_order
from bayeslatent.data.tables import listing
from bayeslatent.data.views import Schema, view_slices
from bayeslatent.settings import check_count


class Known(NamedTuple):
    """What is known of some rows beside their views."""

    covariates: np.ndarray  # (row, term)
    groups: np.ndarray  # (row,)
    steps: np.ndarray | None = None  # (row,): the places in time, where an index gives them

    @property
    def order(self) -> np.ndarray:
        """The rows in time order, one group after another."""
        return time_order(self.groups, self.steps)

    def of_rows(self, rows: np.ndarray) -> Known:
        steps = None if self.steps is None else self.steps[rows]
        return Known(self.covariates[rows], self.groups[rows], steps)

    def shifted(self, values: np.ndarray, lag: int) -> np.ndarray:
        """Give each row the one `lag` steps earlier in its series, or NaN where there is none."""
        return shifted(values, lag, self.groups, self.steps)


@dataclass(frozen=True)
class Design:
    """The views as given, their covariates, and the use of time."""

    schema: Schema
    covariates: Covariates
    ar_order: int
    lags: tuple[tuple[int, ...], ...]  # for each view the delays of its copies, 0 among them
    time_step: float | None = None  # the seconds between the training rows, if they had dates

    def without(self, constants: Constants) -> Design:
        return replace(self, schema=varying_schema(self.schema, constants))

    @property
    def has_lags(self) -> bool:
        return max(map(len, self.lags)) > 1

    @property
    def uses_time(self) -> bool:
        return bool(self.ar_order) or self.has_lags

    @property
    def features(self) -> Schema:
        """The views with their shifted copies, whose columns are named "column@lag"."""
        columns = list(self.schema.columns)
        for v, (lags, size) in enumerate(zip(self.lags, self.schema.sizes, strict=True)):
            if len(lags) > 1:
                columns[v] = tuple(f"{c}@{lag}" for lag in lags for c in columns[v] or range(size))
        sizes = (len(lags) * size for lags, size in zip(self.lags, self.schema.sizes, strict=True))
        order = None if self.has_lags else self.schema.order
        return replace(self.schema, sizes=tuple(sizes), columns=tuple(columns), order=order)

    @property
    def copies(self) -> list[np.ndarray]:
        """For each view, the (lag, column) positions of its copies among the features."""
        spans = view_slices(self.features.sizes)
        return [np.r_[at].reshape(len(lags), -1) for at, lags in zip(spans, self.lags, strict=True)]

    @property
    def originals(self) -> np.ndarray:
        """The positions of the given columns among the features."""
        pairs = zip(self.copies, self.lags, strict=True)
        return np.concatenate([copies[lags.index(0)] for copies, lags in pairs])

    @property
    def sources(self) -> np.ndarray:
        """For each feature, the position of the given column that it is a copy of."""
        pairs = zip(view_slices(self.schema.sizes), self.lags, strict=True)
        return np.concatenate([np.tile(np.r_[view], len(lags)) for view, lags in pairs])

    @property
    def own_terms(self) -> tuple[int, ...]:
        return tuple(self.ar_order * size for size in self.schema.sizes if self.ar_order)

    def expand(self, values: np.ndarray, known: Known) -> np.ndarray:
        """The features of each row. A copy that would cross a group's border is missing."""
        if not self.has_lags:
            return values
        pairs = zip(view_slices(self.schema.sizes), self.lags, strict=True)
        return np.hstack([known.shifted(values[:, v], -lag) for v, own in pairs for lag in own])

    def terms(self, values: np.ndarray, known: Known) -> np.ndarray:
        """The covariates, then for each view its rows 1 to `ar_order` steps back."""
        steps, views = range(1, self.ar_order + 1), view_slices(self.schema.sizes)
        pasts = (known.shifted(values[:, view], step) for view in views for step in steps)
        return np.hstack([known.covariates, *pasts])

    def modelled(self, values: np.ndarray, known: Known) -> np.ndarray:
        """A mask of the (row, column) cells that the likelihood is a density of.

        A view without its whole past, and a row too near a border for its copies, are left out.
        """
        mask = ~np.isnan(values)
        for view in view_slices(self.schema.sizes) if self.ar_order else ():
            total = values[:, view].sum(axis=1, keepdims=True)
            for step in range(1, self.ar_order + 1):
                mask[:, view] &= ~np.isnan(known.shifted(total, step))
        for lag in {min(map(min, self.lags)), max(map(max, self.lags))} - {0}:
            mask &= ~np.isnan(known.shifted(np.zeros((len(values), 1)), -lag))
        return mask

    def for_likelihood(self, values: np.ndarray, known: Known) -> np.ndarray:
        """The features, with NaN wherever they are not modelled."""
        if not self.uses_time:
            return values
        mask = self.modelled(values, known)
        if self.has_lags:
            mask = mask.any(axis=1, keepdims=True)
        return np.where(mask, self.expand(values, known), np.nan)


def read_lags(lags: Any, schema: Schema, n_rows: int) -> tuple[tuple[int, ...], ...]:
    """Each view's delays. A `lags` argument that names no view is for all but the first."""
    if lags is None:
        return ((0,),) * len(schema.names)
    if len(schema.names) < 2:
        raise ValueError("lags needs several views, since it shifts one against another.")
    named = lags if isinstance(lags, Mapping) else dict.fromkeys(schema.names[1:], lags)
    named = {str(name): own for name, own in named.items()}
    if unknown := named.keys() - set(schema.names):
        raise ValueError(
            f"lags names {listing(unknown)}, but the views are {listing(schema.names)}."
        )

    def delays(own: Any) -> tuple[int, ...]:
        if not isinstance(own, Iterable):
            most = check_count("lags", own, 0, n_rows // 2, f"there are {n_rows} rows")
            own = range(-most, most + 1)
        if not all(isinstance(lag, Integral) for lag in own):
            raise ValueError(f"lags must be whole numbers of rows, not {own!r}.")
        return tuple(sorted({0, *map(int, own)}))

    return tuple(delays(named.get(name, 0)) for name in schema.names)
