"""Data that is fitted as given, but is probably a mistake: what was seen, and the cure."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from bayeslatent.data.blocks import JITTER
from bayeslatent.data.constants import Constants, varying_views
from bayeslatent.data.lazy import LazyViews
from bayeslatent.data.suspects import copied_columns, far_cells, identifiers, uneven_scales
from bayeslatent.data.tables import listing
from bayeslatent.data.views import Schema, Views
from bayeslatent.models.covariance import LowRankCovariance
from bayeslatent.settings import DataWarning

# A noise variance counts as zero below this share of its feature's variance given all the others.
_NO_NOISE = 1e-3

_MUTED = ContextVar("muted", default=False)


def warn_of(cautions: Iterable[str], stacklevel: int = 2) -> None:
    """One warning for all of them."""
    if (message := "\n".join(cautions)) and not _MUTED.get():
        warnings.warn(message, DataWarning, stacklevel=stacklevel + 1)


@contextmanager
def muted() -> Iterator[None]:
    """For the many fits behind one call, which warns once. It holds in this thread only."""
    with _MUTED.set(True):
        yield


def rows_to_inspect(views: Views, constants: Constants) -> Views:
    """The columns that vary, in all the rows or, of lazy views, in a sample."""
    varying = varying_views(views, constants)
    return (
        replace(varying, values=varying.digest.sample)
        if isinstance(varying, LazyViews)
        else varying
    )


def of_far_cells(views: Views) -> Iterator[str]:
    rows, columns = far_cells(views.values)
    if len(rows):
        value = views.values[rows[0], columns[0]]
        rows = np.unique(rows)
        where = _describe(views.schema, columns)
        if views.cells:  # a sample of lazy views has no places
            where += f", in row {listing(rows if views.index is None else views.index[rows])}"
        yield (
            f"Cells far from all the others, such as {value:g}, make up much of the variance of "
            f"{where}. They can pass for a component. Replace a code for a missing value with NaN. "
            "If they are real, take logarithms, or fit a linear model with likelihood='student_t'."
        )


def of_identifiers(views: Views) -> Iterator[str]:
    if len(columns := identifiers(views.values)):
        yield (
            f"The values in {_describe(views.schema, columns)} are distinct whole numbers that "
            "look like identifiers, and were fitted as measurements. If they label the rows, drop "
            "them or make them the index."
        )


def of_copies(views: Views, within_views: bool) -> Iterator[str]:
    """`within_views` is false where the noise can hold a copy within its view."""
    features = views.schema.features
    view_of = np.repeat(views.schema.names, views.schema.sizes)
    pairs = copied_columns(views.values)
    if pairs := [(a, b) for a, b in pairs if within_views or view_of[a] != view_of[b]]:
        copies, originals = ([features[pair[side]] for pair in pairs] for side in (1, 0))
        yield (
            f"Column {listing(copies)} is a copy of {listing(originals)}, but for its units. Such "
            "a pair takes a component for itself. Keep one of each."
        )


def of_scales(views: Views, groups: np.ndarray) -> Iterator[str]:
    """`groups` is equal for the features that share a noise variance in the data's units."""
    if found := uneven_scales(views.values, groups):
        widest, ratio = found
        yield (
            f"The features share one noise variance, but {_describe(views.schema, [widest])} "
            f"spreads {ratio:.3g} times as far as a quarter of them, which the fit leaves "
            "unexplained. If they are in different units, use standardize=True."
        )


def of_heywood_cases(schema: Schema, loadings: np.ndarray, noise: np.ndarray) -> Iterator[str]:
    """Of a maximum of the likelihood, with (feature,) noise variances."""
    share = noise * LowRankCovariance(loadings, noise).precision_diagonal()
    # Two features that repeat each other lose their noise together, down to the jitter.
    vanished = noise < 100 * JITTER * (loadings**2).sum(axis=1)
    if (zero := (share < _NO_NOISE) | vanished).any():
        yield (
            f"Maximum likelihood put the noise variance of {schema.describe(zero)} at zero (a "
            "Heywood case), so a component merely repeats it. Use fewer components, or the "
            "default prior."
        )


def of_too_many_factors(n_features: int, n_components: int) -> Iterator[str]:
    """Of maximum likelihood with a noise variance for each feature (Ledermann 1937)."""
    most = int((2 * n_features + 1 - np.sqrt(8 * n_features + 1)) / 2)
    if n_components > most:
        yield (
            f"The covariances of {n_features} features identify at most {most} factor(s) "
            f"(Ledermann's bound), so with {n_components} many loadings fit equally well. Use "
            "fewer components, or the default prior."
        )


def _describe(schema: Schema, columns: Iterable[int]) -> str:
    return schema.describe(np.isin(np.arange(sum(schema.sizes)), list(columns)))
