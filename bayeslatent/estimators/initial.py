"""The scores that an `init` argument stands for."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

import bayeslatent
from bayeslatent.base import ViewEstimator
from bayeslatent.data.views import Views
from bayeslatent.settings import check_choice


def initial_scores(init: Any, views: Views, n_components: int) -> np.ndarray | None:
    """(row, at most n_components) scores, or None to leave the start to the model."""
    if not hasattr(init, "transform"):
        check_choice("init", init, ("auto", "pca", "cca", "kernel_pca"), " or a fitted estimator")
    if init == "auto" or n_components == 0:
        return None
    values = np.where(np.isnan(views.values), np.nanmean(views.values, axis=0), views.values)
    named = {name: values[:, span] for name, span in views.schema.slices.items()}
    most = min(n_components, len(values) - 1, values.shape[1])
    if init == "cca":
        if len(named) < 2:
            raise ValueError("init='cca' needs at least two views. Use init='pca'.")
        init = bayeslatent.CCA(min(most, *views.schema.sizes), ridge=1e-3).fit(named)
    elif init == "pca":
        return np.asarray(bayeslatent.PCA(most).fit_transform(values))
    elif init == "kernel_pca":
        width = {"gamma": 1 / values.var(axis=0).sum(), "n_landmarks": max(most, 2000)}
        return np.asarray(bayeslatent.KernelPCA(most, **width).fit_transform(values))

    check_is_fitted(init)
    if isinstance(init, ViewEstimator) and len(init.schema_.names) == len(named) > 1:
        fitted = init.schema_.names
        scores = init.transform(
            named if set(fitted) == set(named) else dict(zip(fitted, named.values(), strict=True))
        )
    elif len(named) == 1 or getattr(init, "n_features_in_", None) == views.schema.sizes[0]:
        scores = init.transform(_first_view(init, views, values))
    else:
        scores = init.transform(values)
    if isinstance(scores, dict | tuple):
        scores = np.mean(list(scores.values()) if isinstance(scores, dict) else scores, axis=0)
    return np.asarray(scores, dtype=float)[:, :n_components]


def _first_view(init: Any, views: Views, values: np.ndarray) -> Any:
    """With the column names if the estimator was fitted with them."""
    first = values[:, : views.schema.sizes[0]]
    names = views.schema.columns[0] if hasattr(init, "feature_names_in_") else None
    return first if names is None else pd.DataFrame(first, columns=names)
