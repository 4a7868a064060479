"""Kernel canonical correlation analysis."""

from numbers import Real
from typing import Any, Self

import numpy as np

from bayeslatent.blas import serial_blas
from bayeslatent.classical.base import centre, spread
from bayeslatent.classical.smooth import Problem, smooth_directions
from bayeslatent.classical.solvers import column_signs
from bayeslatent.classical.spectra import (
    KernelAxes,
    choose_kernel,
    kernel_axes,
    kernel_origin,
    project,
)
from bayeslatent.classical.variates import Canonical, check_pairs, correlate, per_view
from bayeslatent.data.copies import originals
from bayeslatent.data.views import Views, view_slices
from bayeslatent.settings import check_count

# Twice the most degrees of freedom that the automatic ridge leaves.
_MOST_AXES = 200


class KernelCCA(Canonical):
    """Smooth nonlinear functions of two or more views that are as correlated as possible.

    Each variate is a combination of its view's 200 leading kernel principal components.

    Parameters
    ----------
    n_components : int, default 2
        The number of canonical pairs.
    kernel : str, Kernel or callable, or one for each view; default "matern52"
        Anything that `kernels.make_kernel` takes, or "precomputed" for a view that is given as its
        kernel matrix against the training rows.
    gamma : float, or one for each view, optional
        The width of a named kernel. By default the lengthscale is the root-mean-square distance of
        the view's rows from their mean.
    ridge : "auto" or float, or one for each view
        Added to the variances of the kernel principal components, as a share of their sum. "auto"
        leaves a view one degree of freedom for every six rows, and at most 100, or a third or a
        ninth of that if cross-validation prefers it.
    smoothness : float, default 20
        The weight of a penalty on differences between rows that are neighbours in all views. It
        puts a shared signal ahead of its harmonics. With 0 this is textbook kernel CCA.
    standardize : bool, default True
        Centre and scale each feature before the kernel sees it.
    n_landmarks : int or None, default 1000
        With more rows than this, use Nystrom's approximation. None is always exact.
    random_state : int, default 0
        Chooses the landmarks.

    Attributes
    ----------
    canonical_correlations_ : ndarray of shape (pair,)
        Five-fold cross-validated, since flexible functions correlate on their training rows even
        when the views are independent. Copies of a row share a fold. Estimates that are out of
        order are pooled.
    canonical_weights_ : ndarray of shape (view * landmark, pair)
        Weights on the kernel values against the landmarks, the views stacked in order. The
        training variates have unit variance.
    loadings_ : ndarray of shape (feature, pair)
        The correlation of each feature with its own view's variate.
    kernels_, ridges_ : tuple
        What each view used. A precomputed kernel is None.
    mean_, scale_ : ndarray of shape (feature,)
        Applied before the kernels.
    n_components_ : int

    Examples
    --------
    >>> s = np.linspace(-1, 1, 100)
    >>> X, y = np.column_stack([np.cos(2.5 * s), np.sin(2.5 * s)]), np.column_stack([s**2, s**3])
    >>> u, v = KernelCCA(1).fit(X, y).transform(X, y)
    >>> bool(abs(np.corrcoef(u[:, 0], s)[0, 1]) > 0.95)
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: Any = "matern52",
        gamma: Any = None,
        ridge: Any = "auto",
        smoothness: float = 20.0,
        standardize: bool = True,
        n_landmarks: int | None = 1000,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.ridge = ridge
        self.smoothness = smoothness
        self.standardize = standardize
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    @serial_blas()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to the views `X` and `y`, or to a mapping of named views."""
        views = self._read_training(X, y)
        k = check_count("n_components", self.n_components, 1)
        if not (isinstance(self.smoothness, Real) and 0 <= self.smoothness < np.inf):
            raise ValueError(f"smoothness must be a number, zero or more, not {self.smoothness!r}.")
        n, names = len(views.values), views.schema.names
        if n < 10:
            raise ValueError(f"KernelCCA cross-validates, so it needs at least 10 rows, not {n}.")
        ridges = per_view(self.ridge, "ridge", views.schema)
        if not all(r == "auto" or (isinstance(r, Real) and 0 < float(r) < np.inf) for r in ridges):
            raise ValueError(
                f"ridge must be 'auto' or positive, not {self.ridge!r}. Without one, a flexible "
                "kernel finds correlations of 1 in any data."
            )

        found, places = self._expand(views, max(k, _MOST_AXES))
        variances = [axes.eigenvalues / (n - 1) for axes in found]
        check_pairs(k, dict(zip(names, map(len, variances), strict=True)))
        bases = [a.scores / np.sqrt(v) for a, v in zip(found, variances, strict=True)]
        shares = [own / own.sum() for own in variances]
        problem = Problem(bases, shares, places, self._originals(views), self.smoothness)
        given = [None if ridge == "auto" else float(ridge) for ridge in ridges]
        correlations, directions, self.ridges_ = smooth_directions(problem, given, k)

        weights, offsets, loadings = [], [], []
        centred = views.values.copy()
        centre(centred)
        for view, axes, own, direction in zip(names, found, variances, directions, strict=True):
            mix = direction / np.sqrt(own)[:, None]
            weights.append(axes.weights @ mix)
            offsets.append(axes.offset @ mix)
            loadings.append(correlate(centred[:, views.schema.slices[view]], axes.scores @ mix))
        signs = column_signs(np.vstack(loadings))
        self.canonical_correlations_ = correlations
        self.canonical_weights_: np.ndarray = np.vstack(weights) * signs
        self.loadings_ = views.schema.listed(np.vstack(loadings) * signs)
        self._offsets: np.ndarray = np.array(offsets) * signs
        self._landmarks: tuple[np.ndarray, ...] = tuple(axes.landmarks for axes in found)
        self.n_components_ = k
        return self

    def _expand(self, views: Views, most: int) -> tuple[list[KernelAxes], np.ndarray]:
        """Each view's kernel principal components, and coordinates in which views weigh alike."""
        schema = views.schema
        self.mean_, self.scale_ = np.zeros(sum(schema.sizes)), np.ones(sum(schema.sizes))
        most = min(most, len(views.values))
        if self.n_landmarks is not None:
            most = min(most, check_count("n_landmarks", self.n_landmarks, self.n_components + 1))
        kernels, found, places = [], [], []
        settings = per_view(self.kernel, "kernel", schema), per_view(self.gamma, "gamma", schema)
        for span, setting, gamma in zip(schema.slices.values(), *settings, strict=True):
            x = views.values[:, span]
            place = x.copy()
            mean = centre(place)
            if self.standardize and setting != "precomputed":
                self.mean_[span], self.scale_[span] = mean, spread(place, mean)
                x = place = place / self.scale_[span]
            kernel = choose_kernel(setting, {"lengthscale": _radius(place)}, gamma=gamma)
            if not self.standardize:
                self.mean_[span] = kernel_origin(kernel, x)
                x = x - self.mean_[span]
            axes = kernel_axes(kernel, x, most, self.n_landmarks, self.random_state).positive()
            place = axes.scores if kernel is None else place
            kernels.append(kernel)
            found.append(axes)
            places.append(place / _radius(place))
        self.kernels_ = tuple(kernels)
        return found, np.hstack(places)

    def _originals(self, views: Views) -> np.ndarray:
        """Which rows are copies. In a precomputed kernel they agree only up to rounding."""
        tables = []
        for kernel, name in zip(self.kernels_, views.schema.names, strict=True):
            x = views.view(name)
            tables.append(np.round(x / np.abs(x).max(), 9) if kernel is None else x)
        return originals(np.hstack(tables))

    def _variates(self, view: str, values: np.ndarray) -> np.ndarray:
        at, span = self.schema_.names.index(view), self.schema_.slices[view]
        weights = self.canonical_weights_[view_slices(tuple(map(len, self._landmarks)))[at]]
        x = (values - self.mean_[span]) / self.scale_[span]
        return project(self.kernels_[at], x, self._landmarks[at], weights) - self._offsets[at]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        first = self.kernel[0] if isinstance(self.kernel, list | tuple) else self.kernel
        tags.input_tags.pairwise = first == "precomputed"
        return tags


def _radius(centred: np.ndarray) -> float:
    return float(np.linalg.norm(centred) / np.sqrt(len(centred))) or 1.0
