"""How a probabilistic model reads its training rows, and what it keeps of them."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bayeslatent.base import ViewEstimator
from bayeslatent.blas import serial_blas
from bayeslatent.data.chunks import Chunks
from bayeslatent.data.constants import Constants
from bayeslatent.data.hashing import fingerprint, finish_hash
from bayeslatent.data.lazy import LazyData, LazyViews
from bayeslatent.data.views import Views, read_views
from bayeslatent.estimators.lazy_checks import IN_MEMORY
from bayeslatent.posterior.serial import serial_correlation, serial_note


class Unkept(NamedTuple):
    """What a fit to lazy views knows of its rows, in place of them."""

    n_rows: int
    fingerprint: str
    serial: tuple[float, str]


class TrainingRows(ViewEstimator):
    """Rows in memory are kept. Lazy ones are measured during the fit, and then let go."""

    _values: np.ndarray
    _unkept: tuple[int, str, tuple[float, str]] | None = None  # a saved `Unkept` loses its names
    _constant: tuple[np.ndarray, ...] | None = None  # a `Constants`, likewise

    def _residuals(self) -> np.ndarray:
        """What should be independent in the earliest rows, with NaN for a cell not modelled."""
        raise NotImplementedError

    @property
    def _serial_cure(self) -> str:
        """What to do about serial correlation; nothing if the user has dealt with it."""
        raise NotImplementedError

    def _check_lazy_fit(self, template: Views, covariates: Any, groups: Any) -> None:
        """Refuse, before any row is read, what cannot be fitted to lazy views."""
        self._check_lazy_rows(covariates, groups)

    def _check_lazy_rows(self, covariates: Any, groups: Any) -> None:
        """Refuse new lazy rows, unless each piece of them can be treated alone."""
        raise ValueError(
            f"{type(self).__name__} does not take Dask collections or large memory maps. Use "
            f"PCCA, PPCA or FactorAnalysis, or {IN_MEMORY}"
        )

    def _lazy(self, X: Any, y: Any) -> LazyData | None:
        if isinstance(X, LazyData):
            return X
        chunks = Chunks.of(X, y if self._several_views else None)
        return None if chunks is None else LazyData(chunks)

    def _read_training(self, X: Any, y: Any, covariates: Any, groups: Any) -> Views:
        if (lazy := self._lazy(X, y)) is None:
            return read_views(X, y if self._several_views else None)
        self._check_lazy_fit(lazy.template, covariates, groups)
        return lazy.read()

    def _keep_rows(self, views: Views, named: bool) -> None:
        """Once there is a posterior, which measuring lazy rows needs."""
        self._values, self._named_views, self._unkept = views.values, named, None
        self._vector_views = tuple(name for name, own in views.tables.items() if own.is_vector)
        if isinstance(views, LazyViews):
            self._named_views = views.chunks.named
            self._forget_rows(views)

    def _forget_rows(self, views: LazyViews) -> None:
        self._unkept = Unkept(views.digest.n_rows, finish_hash(views.digest.hashes), self._serial())
        self._values, self._data_hash = self._values[:0].copy(), f"cells:{self._fingerprint}"

    @property
    def _constants(self) -> Constants:
        if self._constant is None:
            return Constants.none(sum(self.schema_.sizes))
        return Constants(*self._constant)

    @property
    def _varying_values(self) -> np.ndarray:
        """The training rows without their constant columns, as the model saw them."""
        return self._constants.drop(self._values)

    def _modelled(self) -> np.ndarray:
        """The cells of `_varying_values` that the ELBO is a density of."""
        return ~np.isnan(self._varying_values)

    @property
    def _n_rows(self) -> int:
        """Those with a modelled cell."""
        if self._unkept:
            return Unkept(*self._unkept).n_rows
        return int(self._modelled().any(axis=1).sum())

    @property
    def _fingerprint(self) -> str:
        return Unkept(*self._unkept).fingerprint if self._unkept else fingerprint(self._values)

    @property
    def serial_correlation_(self) -> float:
        """Between consecutive rows, less their regression terms, where it is highest."""
        return self._serial()[0]

    @serial_blas()
    def _serial(self) -> tuple[float, str]:
        """The serial correlation, and a note if it is strong and the user has not dealt with it."""
        check_is_fitted(self)
        if self._unkept:
            return Unkept(*self._unkept).serial
        correlation, strong = serial_correlation(self._residuals())
        cure = self._serial_cure if strong else ""
        return correlation, cure and serial_note(correlation, cure)
