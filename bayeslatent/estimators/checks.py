"""Refusing, by name and with the cure, data that a model cannot be fitted to."""

from itertools import combinations

import numpy as np
import pandas as pd

from bayeslatent.data.blocks import Observations
from bayeslatent.data.views import Views
from bayeslatent.settings import Prior, UnsuitableModelError


def check_columns(views: Views, data: Observations, groups: np.ndarray) -> None:
    """Every feature needs data, and every group that shares a noise variance needs some spread."""
    schema = views.schema
    if len(views.values) < 2:
        raise ValueError("A fit needs at least 2 rows, but got 1 sample.")
    if (empty := data.n_observed == 0).any():
        raise ValueError(f"There is no observed value in {schema.describe(empty)}. Drop it.")
    if (huge := ~(data.variance < 1e200)).any():
        raise ValueError(f"The values in {schema.describe(huge)} are too large. Rescale them.")
    if (constant := (np.bincount(groups, data.variance) == 0)[groups]).any():
        raise UnsuitableModelError(
            f"The values in {schema.describe(constant)} are constant, so their noise variance "
            "would be zero. Drop what is constant."
        )


def check_rows_for_components(data: Observations, n_components: int) -> None:
    """Any n rows lie exactly in n - 1 dimensions, which would leave no noise."""
    n_rows = int(sum(block.n_rows.sum() for block in data.blocks))
    if n_components >= n_rows - 1:
        raise UnsuitableModelError(
            f"n_components={n_components} would reproduce n_samples={n_rows} rows without any "
            f"noise. Use at most {n_rows - 2}."
        )


def check_cells_for_flat_full_noise(views: Views, data: Observations) -> None:
    """A feature that is seen no more often than there are features can be predicted exactly."""
    if (rare := data.n_observed <= len(data.n_observed)).any():
        raise UnsuitableModelError(
            "Under full noise the likelihood has no maximum, because "
            f"{views.schema.describe(rare)} has no more observed cells than there are features. "
            "Drop it, or use the default prior."
        )


def check_prior_labels(prior: Prior, views: Views) -> None:
    """A prior's values go by position, so labels on them must agree with that."""
    schema = views.schema
    for values in (prior.location, prior.scale):
        if isinstance(values, pd.Series) and list(map(str, values.index)) not in (
            schema.features,
            [column for _, column in schema.pairs],
        ):
            raise ValueError("The prior's labels are not the features in their order. Reindex it.")


def check_rows_for_full_noise(views: Views, n_components: int) -> None:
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
        # Two of several views may never meet, if the others connect them.
        if n_rows <= n_features and (n_rows or len(names) == 2):
            which = " and ".join(map(repr, subset))
            raise UnsuitableModelError(
                f"Full noise needs more rows than features, but view {which} "
                f"{'has' if len(subset) == 1 else 'share'} {n_rows} rows for {n_features} "
                "features. Use noise='diagonal', or reduce the features first, as by PCA."
            )
