"""Kernel principal component analysis."""

from typing import Any, Self

import numpy as np

from bayeslatent.classical.base import Classical
from bayeslatent.classical.preimages import preimages
from bayeslatent.classical.spectra import choose_kernel, kernel_axes, kernel_origin, project
from bayeslatent.kernels import Linear
from bayeslatent.settings import check_count


class KernelPCA(Classical):
    """Principal components in a kernel's feature space, scaled as in scikit-learn.

    Parameters
    ----------
    n_components : int or None, default 2
        At most the number of rows. None takes every component with a positive eigenvalue.
    kernel : str, Kernel or callable, default "rbf"
        Anything that `kernels.make_kernel` takes, or "precomputed": `fit` then takes the (n, n)
        kernel matrix, and `transform` the kernel between new rows and the training rows.
    gamma, degree, coef0 : float, optional
        Parameters of a named kernel. `gamma` defaults to 1 / features, except under kernlab's
        names, which keep kernlab's defaults.
    kernel_params : dict, optional
        Further parameters, such as `lengthscale`, `sigma` or `order`.
    n_landmarks : int, optional
        Approximate the kernel through this many random rows (Nystrom's method), so that time and
        memory grow in proportion to the rows. The default is exact.
    random_state : int, default 0
        Chooses the landmarks.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (component,)
        Of the centred kernel matrix. A null or negative one is given as 0, and scores 0.
    eigenvectors_ : ndarray of shape (row, component)
        Of unit length, or zero where the eigenvalue is.
    kernel_ : Kernel or None
        None if precomputed.
    X_fit_ : ndarray of shape (row, feature), or None if the kernel is precomputed
    n_components_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> fit = KernelPCA(2, gamma=0.1).fit(X)
    >>> fit.eigenvalues_.round(1)
    array([45.2, 12.1])
    >>> fit.inverse_transform(fit.transform(X[:5])).shape
    (5, 4)
    """

    def __init__(
        self,
        n_components: int | None = 2,
        *,
        kernel: Any = "rbf",
        gamma: float | None = None,
        degree: float | None = None,
        coef0: float | None = None,
        kernel_params: dict[str, Any] | None = None,
        n_landmarks: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components. `y` is ignored."""
        x = self._read_training(X).values
        (n, d), k = x.shape, self.n_components
        if k is not None:
            k = check_count("n_components", k, 0, n, f"the data has {n} rows")
        given = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        given |= self.kernel_params or {}
        self.kernel_ = choose_kernel(self.kernel, {"gamma": 1 / d}, **given)

        self._origin = kernel_origin(self.kernel_, x)
        axes = kernel_axes(self.kernel_, x - self._origin, k, self.n_landmarks, self.random_state)
        self._landmarks, self._weights, self._offset = axes.landmarks, axes.weights, axes.offset
        self.X_fit_ = None if self.kernel_ is None else x
        self.eigenvalues_ = values = axes.eigenvalues
        self.eigenvectors_ = axes.scores / np.sqrt(np.where(values > 0, values, 1.0))
        self.n_components_ = len(values)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The (row, component) scores."""
        x = self._read_new(X).values - self._origin
        return project(self.kernel_, x, self._landmarks, self._weights) - self._offset

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the training rows' scores without evaluating the kernel again."""
        return self.fit(X)._training_scores()

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Approximate pre-images, (row, feature), of the scores `X`.

        Each call fits a regression from the training scores to the training rows, so pass many
        rows at once.
        """
        scores = self._read_scores(X)
        if self.X_fit_ is None:
            raise ValueError(
                "A precomputed kernel has no features to go back to. Fit to the rows themselves, "
                "with the kernel given by name or as a function."
            )
        linear = isinstance(self.kernel_, Linear)
        return preimages(self._training_scores(), self.X_fit_, scores, linear=linear)

    def _training_scores(self) -> np.ndarray:
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
