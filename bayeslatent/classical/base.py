"""What the classical estimators share: complete input, checked settings and centring."""

from contextlib import suppress
from typing import Any

import numpy as np

from bayeslatent.base import ViewEstimator
from bayeslatent.data.tables import listing
from bayeslatent.data.views import Views, read_views


class Classical(ViewEstimator):
    """An estimator that needs every cell. Subclasses set `n_components_` when they are fitted."""

    def _read_training(self, X: Any, y: Any = None) -> Views:
        name = type(self).__name__
        views = read_views(X, y if self._several_views else None)
        if self._several_views and len(views.tables) < 2:
            raise ValueError(
                f"{name} requires y to be passed, but the target y is None. Give two views as "
                "fit(X, y), or a mapping of two or more."
            )
        if len(views.values) < 2:
            raise ValueError(f"{name} needs at least 2 rows, but got 1 sample.")
        self._require_complete(views)
        # A refit that fails must not leave the old result beside the new views.
        with suppress(AttributeError):
            del self.n_components_
        self._remember(views)
        return views

    def _read_new(self, X: Any, y: Any = None) -> Views:
        views = super()._read_new(X, y)
        self._require_complete(views)
        return views

    def _require_complete(self, views: Views) -> None:
        name, schema = type(self).__name__, views.schema
        cure = f"{'PCCA' if self._several_views else 'PPCA'} fits data with missing values."
        missing = np.zeros(views.values.shape[1], bool)
        for view, span in schema.slices.items():
            if view not in views.tables:
                missing[span] = not self._several_views
            elif not views.tables[view].complete:
                missing[span] = np.isnan(views.view(view)[views.cells[view][0]]).any(axis=0)
            elif len(views.tables[view].values) < len(views.values):
                assert views.index is not None
                absent = views.index.delete(views.cells[view][0])
                raise ValueError(
                    f"View {view!r} lacks the rows {listing(absent)}, and {name} needs each row "
                    f"in every view. Drop them; {cure}"
                )
        if missing.any():
            raise ValueError(
                f"{name} needs complete data, but there are missing values (NaN) in "
                f"{schema.describe(missing)}. {cure}"
            )


def centre(values: np.ndarray) -> np.ndarray:
    """Subtract the column means in place, and return them."""
    # Taking a row off first keeps the digits of shifted data, and leaves constants exactly zero.
    first = values[0].copy()
    values -= first
    rest = values.mean(axis=0)
    values -= rest
    return first + rest


def spread(centred: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The columns' standard deviations, or 1 for a column that varies only by rounding."""
    deviations = centred.std(axis=0, ddof=1)
    return np.where(deviations > 4 * np.finfo(float).eps * np.abs(mean), deviations, 1.0)
