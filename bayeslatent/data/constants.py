"""Columns that never vary. A model is fitted to the others, and these keep their place."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from bayeslatent.data.digest import Columns
from bayeslatent.data.lazy import LazyViews
from bayeslatent.data.resolution import FEW_CELLS
from bayeslatent.data.views import Schema, Views

_ROUNDING = 4  # units in the last place, within which values count as equal
_FIRST_ROWS = 32


class Constants(NamedTuple):
    """Which columns are constant, and what a missing cell of each is taken to be."""

    mask: np.ndarray  # (feature,)
    values: np.ndarray  # (constant,)
    variances: np.ndarray  # (constant,): 0, unless too few cells vouch for the value

    @classmethod
    def none(cls, n_features: int) -> Constants:
        return cls(np.zeros(n_features, bool), np.empty(0), np.empty(0))

    def only(self, allowed: np.ndarray) -> Constants:
        """Those among the features in the mask `allowed`."""
        kept = allowed[self.mask]
        return Constants(self.mask & allowed, self.values[kept], self.variances[kept])

    def at(self, columns: np.ndarray) -> Constants:
        """For features that are copies of these columns."""
        places = (np.cumsum(self.mask) - 1)[columns[self.mask[columns]]]
        return Constants(self.mask[columns], self.values[places], self.variances[places])

    def drop(self, array: np.ndarray, axis: int = -1) -> np.ndarray:
        """An array over all features, narrowed to those that vary."""
        return np.compress(~self.mask, array, axis) if self.mask.any() else array

    def insert(self, array: np.ndarray, fill: np.ndarray | float, axis: int = -1) -> np.ndarray:
        """An array over the varying features, widened to all of them."""
        if not self.mask.any():
            return array
        varying = np.moveaxis(array, axis, -1)
        whole = np.empty((*varying.shape[:-1], len(self.mask)), array.dtype)
        whole[..., ~self.mask], whole[..., self.mask] = varying, fill
        return np.ascontiguousarray(np.moveaxis(whole, -1, axis))


def find_constants(views: Views) -> Constants:
    """The columns whose observed cells are equal but for rounding, in views where others vary."""
    sizes = views.schema.sizes
    rounding = _ROUNDING * np.repeat([table.precision for table in views.tables.values()], sizes)
    # The first rows settle the usual case, in which every column varies.
    first = views.values[:_FIRST_ROWS]
    spread = np.fmax.reduce(first) - np.fmin.reduce(first)
    if (spread > 16 * rounding * np.fmax.reduce(np.abs(first))).all():
        return Constants.none(sum(sizes))

    if isinstance(views, LazyViews):
        columns = views.digest.columns
    else:
        with np.errstate(over="ignore", invalid="ignore"):  # such values are refused later
            columns = Columns.of(views.values, ~np.isnan(views.values))
    variance = columns.squares / np.maximum(columns.n_observed, 1)
    mask = (np.sqrt(variance) <= rounding * np.abs(columns.mean)) & (columns.n_observed > 0)
    typical = np.zeros(len(mask))
    for view in views.schema.slices.values():
        if mask[view].all():
            mask[view] = False  # nothing would be left of it
        else:
            typical[view] = np.median(variance[view][~mask[view]])
    # A value seen only a few times may not be the only one, so it borrows its view's variance.
    doubt = np.maximum(1 - (columns.n_observed - 1) / FEW_CELLS, 0)
    return Constants(mask, columns.mean[mask], (doubt * typical)[mask])


def varying_views(views: Views, constants: Constants) -> Views:
    """The views without their constant columns."""
    if not constants.mask.any():
        return views
    if isinstance(views, LazyViews):
        views = views.of_columns(~constants.mask)
    else:
        views = replace(views, values=constants.drop(views.values))
    return replace(views, schema=varying_schema(views.schema, constants))


def varying_schema(schema: Schema, constants: Constants) -> Schema:
    """The columns that are left keep their labels, even those that were only positions."""
    if not constants.mask.any():
        return schema
    pairs = list(compress(schema.pairs, ~constants.mask))
    columns = tuple(tuple(c for view, c in pairs if view == name) for name in schema.names)
    return replace(schema, sizes=tuple(map(len, columns)), columns=columns, order=None)
