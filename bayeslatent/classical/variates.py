"""Canonical variates of several views: how they are found, and how estimators return them."""

from abc import abstractmethod
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.base import TransformerMixin

from bayeslatent.classical.base import Classical
from bayeslatent.classical.solvers import canonical_pairs, principal_axes
from bayeslatent.data.views import Schema, Views, is_mapping, view_slices
from bayeslatent.settings import check_count


def shared_directions(
    roots: list[np.ndarray], penalties: list[np.ndarray], k: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Canonical correlations, at least `k`, and each view's weights for `k` unit-variance variates.

    The roots have the same rows. Each penalty is the root of a matrix to add to that view's
    covariance, and the sum has full rank. Three or more views give the principal components of the
    whitened views side by side, whose eigenvalues are 1 + (views - 1) * correlation.
    """
    spans = view_slices(tuple(root.shape[1] for root in roots))
    # Rows that touch one view each add to its own covariance and to no cross-covariance.
    stacked = np.vstack([np.hstack(roots), linalg.block_diag(*penalties)])
    padded = [stacked[:, span] for span in spans]
    if len(roots) == 2:
        correlations, *weights = canonical_pairs(*padded)
    else:
        bases, triangles = zip(*(linalg.qr(root, mode="economic") for root in padded), strict=True)
        values, axes = principal_axes(np.hstack(bases), k)
        correlations = np.clip((values**2 - 1) / (len(roots) - 1), 0.0, 1.0)
        weights = [
            linalg.solve_triangular(triangle, axes[span])
            for triangle, span in zip(triangles, spans, strict=True)
        ]
    return correlations, [
        own[:, :k] / _nonzero(np.linalg.norm(root @ own[:, :k], axis=0))
        for root, own in zip(roots, weights, strict=True)
    ]


def correlate(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Correlations between the centred columns of `a` and of `b`; zero for a constant column."""
    a, b = (columns / _nonzero(np.linalg.norm(columns, axis=0)) for columns in (a, b))
    return np.clip(a.T @ b, -1.0, 1.0)


def per_view(setting: Any, name: str, schema: Schema) -> list[Any]:
    """One value for each view, from a single value, a list in order, or a mapping by name."""
    if isinstance(setting, Mapping):
        if set(setting) == set(schema.names):
            return [setting[view] for view in schema.names]
    elif not isinstance(setting, list | tuple | np.ndarray):
        return [setting] * len(schema.names)
    elif len(setting) == len(schema.names):
        return list(setting)
    raise ValueError(f"{name} must be one value, or one for each of the views {schema.names}.")


def pair_correlations(variates: list[np.ndarray]) -> np.ndarray:
    """For each pair, the correlation of the views' variates, averaged over the pairs of views."""
    centred = [own - own.mean(axis=0) for own in variates]
    return np.mean([np.diag(correlate(a, b)) for a, b in combinations(centred, 2)], axis=0)


def check_pairs(asked: Any, ranks: dict[str, int]) -> int:
    """The number of canonical pairs, given the number of directions in which each view varies."""
    narrowest, most = min(ranks.items(), key=lambda item: item[1])
    if not most:
        raise ValueError(f"View {narrowest!r} is constant, so it can share nothing. Drop the view.")
    why = f"view {narrowest!r} varies in {most} independent direction(s) or feature(s)"
    return check_count("n_components", most if asked is None else asked, 0, most, why)


class _Labeller(TransformerMixin):
    """scikit-learn wraps this `transform`, so it returns `scores` as `set_output` asks."""

    def transform(self, X: Any, scores: np.ndarray) -> Any:
        return scores


class _Variates:
    """Kept apart from scikit-learn's classes, whose wrapper would label the first view alone."""

    @abstractmethod
    def _variates(self, view: str, values: np.ndarray) -> np.ndarray: ...

    def transform(self: Any, X: Any, y: Any = None) -> Any:
        """The (row, pair) variates of each view that is given.

        One view gives one array, `X` with `y` a pair, and a mapping of views a dictionary.
        """
        return self._transform(self._read_new(X, y), is_mapping(X))

    def _transform(self: Any, views: Views, named: bool) -> Any:
        labels = None if views.index is None else pd.DataFrame(index=views.index)
        found = {
            view: _Labeller.transform(self, labels, self._variates(view, views.view(view)))
            for view in views.tables
        }
        if named:
            return found
        return tuple(found.values()) if len(found) > 1 else found.popitem()[1]

    def fit_transform(self: Any, X: Any, y: Any = None) -> Any:
        """Fit, and return `transform(X)`, so that a pipeline passes nothing of `y` on."""
        return self.fit(X, y).transform(X)


class Canonical(_Variates, Classical):
    """An estimator that gives each of two or more views its own variates."""

    _several_views = True

    def score(self, X: Any, y: Any = None) -> float:
        """The correlation of the variates on these rows, averaged over pairs and pairs of views."""
        return self._score(self._read_new(X, y))

    def _score(self, views: Views) -> float:
        if len(views.tables) < 2 or len(views.values) < 2:
            raise ValueError("A correlation needs at least two views and two rows.")
        variates = [self._variates(view, views.view(view)) for view in views.tables]
        return float(pair_correlations(variates).sum() / max(self.n_components_, 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


def _nonzero(norms: np.ndarray) -> np.ndarray:
    return np.where(norms > 0, norms, 1.0)
