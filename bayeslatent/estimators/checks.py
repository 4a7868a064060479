"""Refusing, by name and with the cure, data that a model cannot be fitted to."""

import warnings
from itertools import combinations, cycle

import numpy as np
import pandas as pd

from bayeslatent.data.blocks import Observations
from bayeslatent.data.design import Design
from bayeslatent.data.tables import listing
from bayeslatent.data.times import date_order
from bayeslatent.data.views import Schema, Views
from bayeslatent.posterior.serial import serial_correlation
from bayeslatent.settings import FullNoiseError, Prior, UnsuitableModelError


def check_columns(views: Views, data: Observations, groups: np.ndarray) -> None:
    """Every feature needs data, and every group that shares a noise variance needs some spread."""
    schema = views.schema
    if len(views.values) < 2:
        raise ValueError("A fit needs at least 2 rows, but got 1 sample.")
    if (empty := data.n_observed == 0).any():
        raise ValueError(f"There is no observed value in {schema.describe(empty)}. Drop it.")
    if (huge := ~(data.terms.total_variance < 1e200)).any():
        raise ValueError(f"The values in {schema.describe(huge)} are too large. Rescale them.")
    if (constant := (np.bincount(groups, data.variance) == 0)[groups]).any():
        raise UnsuitableModelError(
            f"The values in {schema.describe(constant)} are constant"
            + " given the regression terms, or too few for them" * bool(len(data.terms.sd))
            + ", so their noise variance would be zero. Drop what is constant."
        )


def check_time_order(views: Views) -> None:
    """Matching by label puts the rows that the first view lacks last, which is not their time."""
    if date_order(views.index) is not None:
        return
    (first, (own, _)), *others = views.cells.items()
    if len(own) < len(views.values) and any((np.diff(rows) < 0).any() for _, (rows, _) in others):
        raise ValueError(
            f"View {first!r} lacks rows that lie among the others', so the order in time is "
            "unclear. Give every view a row for each time, with missing cells if need be."
        )


def check_dated_rows(residuals: np.ndarray, cure: str) -> None:
    """Of several views in time order. Two series that merely drift would be found to be coupled."""
    correlation, strong = serial_correlation(residuals)
    if strong:
        raise UnsuitableModelError(
            f"The rows have dates, and serial correlation {correlation:.2f}. Fitted as independent "
            f"rows, the views would look related whether or not they are. {cure}"
        )


def check_time(given: Views, seen: Views, design: Design) -> None:
    """A past and shifted copies take rows off each group, and some must be left."""
    if seen.values is given.values:
        return
    for name, own_terms in zip(given.schema.names, cycle(design.own_terms or (0,))):
        n_rows = int((~np.isnan(seen.view(name)).all(axis=1)).sum())
        if n_rows <= own_terms + 2 and not np.isnan(given.view(name)).all():
            option = "ar_order" if design.ar_order else "lags"
            raise UnsuitableModelError(
                f"View {name!r} has only {n_rows} row(s) with all that {option} needs around them "
                f"in their group, and needs over {own_terms + 2}. Use smaller {option}, longer "
                "groups, or fewer features."
            )
    if not design.ar_order:
        return
    counts = [(~np.isnan(own.values)).sum(axis=0) for own in (given, seen)]
    if (lost := (counts[0] > 0) & (counts[1] == 0)).any():
        raise UnsuitableModelError(
            f"No cell of {given.schema.describe(lost)} follows {design.ar_order} complete row(s) "
            "of its view, which ar_order needs. Drop the column, or fill its gaps."
        )
    has_gaps = design.time_step is not None or np.isnan(given.values).any()
    if has_gaps and (share := counts[1].sum() / counts[0].sum()) < 0.75:
        warnings.warn(
            f"With ar_order={design.ar_order}, only {share:.0%} of the observed cells follow "
            "enough complete rows of their view, with no gap in time, to be used. A lower order, "
            "or dropping the columns with most gaps, would use more. To take rows with uneven "
            "dates as evenly spaced, sort them and drop the index.",
            stacklevel=2,
        )


def check_matched_columns(schema: Schema) -> None:
    """Features are matched by position, so names must not say otherwise."""
    first, second = (schema.columns * 2)[:2]
    if first and second:
        places = {name: j for j, name in enumerate(first)}
        if moved := [name for j, name in enumerate(second) if places.get(name, j) != j]:
            raise ValueError(
                f"matched pairs features by position, but the two views have the column "
                f"{listing(moved)} in different places. Put them in one order, as y[X.columns]."
            )


def check_rows_for_components(data: Observations, n_components: int, applies: np.ndarray) -> None:
    """Any n rows lie exactly in n - 1 dimensions, which would leave no noise."""
    n_rows, n_terms = int(data.n_rows), int(applies.sum(axis=0).max())
    if n_components + n_terms >= n_rows - 1:
        raise UnsuitableModelError(
            f"n_components={n_components}"
            + f" and {n_terms} term(s)" * bool(n_terms)
            + f" would reproduce n_samples={n_rows} rows without any noise. Use at most "
            f"{max(n_rows - 2 - n_terms, 0)}."
        )


def check_pairs_for_full_noise(views: Views) -> None:
    """Within a view, only rows that have both features say anything about their covariance."""
    for span in views.schema.slices.values():
        observed = ~np.isnan(views.values[:, span])
        if observed.all(axis=1).any():
            continue
        if (apart := np.argwhere(observed.T @ observed.astype(np.float32) == 0)).size:
            pair = np.isin(np.arange(views.values.shape[1]), span.start + apart[0])
            raise FullNoiseError(
                f"No row has both of {views.schema.describe(pair)}, so full noise cannot estimate "
                "their covariance. Use noise='diagonal', or drop one of them."
            )


def check_cells_for_flat_full_noise(views: Views, data: Observations) -> None:
    """A feature that is seen no more often than there are features can be predicted exactly."""
    if (rare := data.n_observed <= len(data.n_observed)).any():
        raise UnsuitableModelError(
            "Under full noise the likelihood has no maximum, because "
            f"{views.schema.describe(rare)} has no more observed cells than there are features. "
            "Drop it, or use the default prior."
        )


def check_prior_labels(prior: Prior, schema: Schema) -> None:
    """A prior's values go by position, so labels on them must agree with that."""
    for values in (prior.location, prior.scale):
        if isinstance(values, pd.Series) and list(map(str, values.index)) not in (
            schema.features,
            [column for _, column in schema.pairs],
        ):
            raise ValueError("The prior's labels are not the features in their order. Reindex it.")


def check_rows_for_full_noise(views: Views, n_components: int, applies: np.ndarray) -> None:
    """With no more rows than features, some combination of the features is always exactly zero.

    Within a view that makes the noise singular, and across two it is a correlation of 1.
    """
    names, sizes = (
        views.schema.names,
        dict(zip(views.schema.names, views.schema.sizes, strict=True)),
    )
    present = {name: ~np.isnan(views.view(name)).all(axis=1) for name in names}
    subsets = [(name,) for name in names] + (list(combinations(names, 2)) if n_components else [])
    for subset in subsets:
        n_rows = np.logical_and.reduce([present[name] for name in subset]).sum()
        n_features = sum(sizes[name] for name in subset)
        n_terms = applies[:, [views.schema.slices[name].start for name in subset]].any(axis=1).sum()
        # Two of several views may never meet, if the others connect them.
        if n_rows <= n_features + n_terms and (n_rows or len(names) == 2):
            which = " and ".join(map(repr, subset))
            raise FullNoiseError(
                f"Full noise needs more rows than features, but view {which} "
                f"{'has' if len(subset) == 1 else 'share'} {n_rows} rows for {n_features} "
                f"features{f' and {n_terms} terms' * bool(n_terms)}. Use noise='diagonal', or "
                "reduce the features first, as by PCA."
            )
