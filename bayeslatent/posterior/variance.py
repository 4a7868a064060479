"""What the components account for, as tables with intervals."""

import numpy as np
import pandas as pd
import xarray as xr

from bayeslatent.data.views import Schema
from bayeslatent.posterior.labelled import flat_draws
from bayeslatent.posterior.summary import intervals
from bayeslatent.settings import check_choice, check_count


class Variances:
    """The draws' loadings and each feature's modelled variance, in units of `unit`."""

    def __init__(self, posterior: xr.Dataset, schema: Schema, unit: np.ndarray) -> None:
        self._schema, self._loadings = schema, flat_draws(posterior["loadings"])
        self._weights, self._noise = unit**-2.0, flat_draws(posterior["noise_variance"])
        self._shared = np.einsum("sdk,sdk->sd", self._loadings, self._loadings)
        self._total = self._shared + self._noise
        self._divisor = np.where(self._total > 0, self._total, 1)  # a constant has no variance
        views = np.repeat(np.eye(len(schema.sizes)), schema.sizes, axis=1)
        self._views, self._n_varying = views * self._weights, views @ np.isfinite(unit)

    def explained(self, by: str, probability: float) -> pd.DataFrame:
        check_choice("by", by, ("view", "component", "feature"))
        components = pd.RangeIndex(self._loadings.shape[-1], name="component")
        if by == "feature":
            index = pd.Index(self._schema.features, name="feature")
            return intervals(self._shared / self._divisor, probability, index)
        shares = self._views @ self._loadings**2 / (self._total @ self._views.T)[..., None]
        if by == "component":
            # A view counts by its number of features, so that its units do not matter.
            overall = np.average(shares, axis=1, weights=self._n_varying)
            return intervals(overall, probability, components)
        levels = [self._schema.names, components]
        index = pd.MultiIndex.from_product(levels, names=["view", "component"])
        return intervals(shares, probability, index)

    def top_features(self, n_features: int, probability: float) -> pd.DataFrame:
        check_count("n_features", n_features, 1)
        correlations = np.einsum("sdk,sd->kd", self._loadings, self._divisor**-0.5) / len(
            self._total
        )
        features = np.argsort(-np.abs(correlations), axis=1, kind="stable")[:, :n_features]
        components = np.repeat(np.arange(len(features)), features.shape[1])
        labels = [components, np.array(self._schema.features)[features.ravel()]]
        index = pd.MultiIndex.from_arrays(labels, names=["component", "feature"])
        table = intervals(self._loadings[:, features.ravel(), components], probability, index)
        return table.assign(correlation=correlations[components, features.ravel()])

    def dependency_score(self, probability: float) -> pd.Series:
        scores = self._shared @ self._weights / (self._noise @ self._weights)
        return intervals(scores, probability, pd.Index(["dependency_score"])).iloc[0]
