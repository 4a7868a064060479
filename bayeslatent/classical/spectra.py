"""Principal axes in a kernel's feature space: exact, or through landmarks (Nystrom's method).

A kernel of None means that the rows are already kernel values against the training rows.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh
from sklearn.utils import gen_batches

from bayeslatent.classical.solvers import column_signs
from bayeslatent.data.copies import is_original, originals
from bayeslatent.kernels import Kernel, Linear, Polynomial, Sum, make_kernel
from bayeslatent.memory import require_memory
from bayeslatent.settings import check_count

# Kernel values computed at a time: few enough that their temporaries stay in the cache.
_BLOCK = 2**17
_ROWS_A_PRODUCT = 4096  # enough that adding to an (m, m) sum costs little beside the product
_PROBES = 101  # rows whose similarity to the others is checked
_LEAST_SIMILARITY = 0.01  # of a row to all others together, over that to itself
_EPS = float(np.finfo(float).eps)


class KernelAxes(NamedTuple):
    """A row's scores are `kernel(row, landmarks) @ weights - offset`."""

    eigenvalues: np.ndarray  # (component,), of the centred kernel matrix; zero where not positive
    scores: np.ndarray  # (row, component), of the training rows
    landmarks: np.ndarray  # (landmark, feature); no features if the kernel is precomputed
    weights: np.ndarray  # (landmark, component)
    offset: np.ndarray  # (component,)

    def positive(self) -> KernelAxes:
        """Only the components whose eigenvalues are positive."""
        values, scores, weights, offset = (
            array[..., self.eigenvalues > 0]
            for array in (self.eigenvalues, self.scores, self.weights, self.offset)
        )
        return KernelAxes(values, scores, self.landmarks, weights, offset)


def choose_kernel(kernel: Any, default_width: dict[str, float], **parameters: Any) -> Kernel | None:
    """An estimator's kernel from its settings."""
    if isinstance(kernel, str) and kernel == "precomputed":
        return None
    return make_kernel(kernel, default_width=default_width, **parameters)


def kernel_origin(kernel: Kernel | None, x: np.ndarray) -> np.ndarray:
    """The rows' mean if a shift leaves the centred kernel matrix as it was, and otherwise zero.

    Working from there keeps the digits of data that lies far from zero.
    """
    return x.mean(axis=0) if _ignores_shifts(kernel) else np.zeros(x.shape[1])


def _ignores_shifts(kernel: Kernel | None) -> bool:
    if isinstance(kernel, Sum):
        return _ignores_shifts(kernel.left) and _ignores_shifts(kernel.right)
    affine = isinstance(kernel, Linear) or (isinstance(kernel, Polynomial) and kernel.degree == 1)
    return affine or getattr(kernel, "stationary", False)


def kernel_axes(
    kernel: Kernel | None, x: np.ndarray, k: int | None, n_landmarks: int | None, random_state: Any
) -> KernelAxes:
    """The `k` leading axes, or all with a positive eigenvalue if `k` is None."""
    if n_landmarks is not None:
        check_count("n_landmarks", n_landmarks, max(k or 1, 1))
    if kernel is None or n_landmarks is None or n_landmarks >= len(x):
        axes = _exact(kernel, x, k)
        _check_reach(kernel, x)
    else:
        chosen = np.random.default_rng(random_state).permutation(len(x))[:n_landmarks]
        axes = _nystrom(kernel, x, k, x[chosen])
        _check_reach(kernel, x[chosen])
    lost = not axes.eigenvalues.all() or not axes.eigenvalues.size
    if lost and 0 < 1e4 * np.ptp(x, axis=0).max() < np.abs(x[0]).max() and kernel is not None:
        raise ValueError(
            "The data lies so far from zero that this kernel loses its variation to rounding. "
            "Centre the features first."
        )
    signs = column_signs(axes.scores)
    return axes._replace(
        scores=axes.scores * signs, weights=axes.weights * signs, offset=axes.offset * signs
    )


def project(
    kernel: Kernel | None, x: np.ndarray, landmarks: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """`kernel(x, landmarks) @ weights`, without holding the whole kernel matrix."""
    if kernel is None:
        return x @ weights
    return np.vstack([block @ weights for block in _blocks(kernel, x, landmarks)])


def _check_reach(kernel: Kernel | None, x: np.ndarray) -> None:
    """Refuse a kernel under which most of the rows `x` resemble nothing but themselves."""
    if kernel is not None:
        x = x[is_original(originals(x))]
    if len(x) < 2:
        return
    probes = np.linspace(0, len(x) - 1, min(len(x), _PROBES)).astype(int)
    similarity = np.abs(x[probes] if kernel is None else _finite(kernel, x[probes], x))
    to_itself = similarity[np.arange(len(probes)), probes]
    isolated = similarity.sum(axis=1) - to_itself < _LEAST_SIMILARITY * to_itself
    if isolated.mean() <= 0.5:
        return
    if kernel is None:
        cure = "Compute it from standardised features, or with a longer lengthscale."
    else:
        radius = np.sqrt(x.var(axis=0).sum())
        cure = (
            f"Standardise the features, or widen the kernel to a lengthscale near {radius:.2g}, "
            f"which for 'rbf' is gamma={0.5 / radius**2:.1g}."
        )
    raise ValueError(
        "The kernel is too narrow for this data: most rows resemble no other, so its matrix is "
        f"close to the identity, and new rows would all get the same scores. {cure}"
    )


def _exact(kernel: Kernel | None, x: np.ndarray, k: int | None) -> KernelAxes:
    n = len(x)
    partial = k is not None and n > 200 and k < n // 20
    require_memory(
        (1 if partial else 5) * n**2 + 6 * n * (k or 0),
        f"The exact solver on {n:,} rows",
        "Set n_landmarks, such as n_landmarks=1000, for Nystrom's approximation.",
    )
    lower, largest = _lower_triangle(kernel, x)

    def times(vector: np.ndarray) -> np.ndarray:
        # Reading one triangle halves the memory traffic, which is what bounds this product.
        return linalg.blas.dsymv(1.0, lower.T, vector)

    means = times(np.full(n, 1 / n))
    found = _lanczos(times, n, k) if partial and k else None
    if found is None:
        lower -= means
        lower -= (means - means.mean())[:, None]
        found = _descending(lower, k)
    values, vectors = _positive(*found, 10 * n * _EPS * largest, k)

    # Weights that sum to zero centre a new row's kernel values by themselves.
    weights = (vectors - vectors.mean(axis=0)) / np.sqrt(np.where(values > 0, values, 1.0))
    landmarks = x[:, :0] if kernel is None else x
    return KernelAxes(values, vectors * np.sqrt(values), landmarks, weights, means @ weights)


def _nystrom(kernel: Kernel, x: np.ndarray, k: int | None, landmarks: np.ndarray) -> KernelAxes:
    n, m = len(x), len(landmarks)
    require_memory(
        6 * m**2 + 3 * m * min(n, _ROWS_A_PRODUCT) + 4 * n * (k or m),
        f"Nystrom's method with {m:,} landmarks on {n:,} rows",
        "Lower n_landmarks or n_components.",
    )
    among = _finite(kernel, landmarks, landmarks)
    values, vectors = _descending(among.copy(), None)
    kept = values > m * _EPS * np.abs(values).max()
    whitener = vectors[:, kept] / np.sqrt(values[kept])

    # Moments are taken about the landmarks' mean, which is near enough to keep their digits.
    near = among.mean(axis=0)
    # Whitening the sums in place of each row saves two thirds of the work, and magnifies their
    # rounding by the condition number. It must stay far below the last eigenvalue asked for.
    last = values[min(k or m, m - 1)]
    if kept.all() and _EPS * values[0] / values[-1] < 1e-6 * last / values[0]:
        total, scatter = _moments(kernel, x, landmarks, lambda block: block - near)
        total, scatter = total @ whitener, whitener.T @ scatter @ whitener
    else:
        total, scatter = _moments(kernel, x, landmarks, lambda block: (block - near) @ whitener)
    scatter -= np.outer(total, total / n)
    floor = 10 * n * _EPS * np.abs(among).max()
    values, axes = _positive(*_descending(scatter, k), floor, k)

    weights = whitener @ axes
    offset = near @ weights + total / n @ axes
    scores = project(kernel, x, landmarks, weights) - offset
    return KernelAxes(values, scores, landmarks, weights, offset)


def _moments(
    kernel: Kernel, x: np.ndarray, landmarks: np.ndarray, change: Callable[[np.ndarray], np.ndarray]
) -> tuple[Any, Any]:
    """The sum and the sum of outer products of the rows of `change(kernel(x, landmarks))`."""
    total = scatter = np.zeros(())
    for rows in gen_batches(len(x), _ROWS_A_PRODUCT):
        features = np.vstack([change(block) for block in _blocks(kernel, x[rows], landmarks)])
        total, scatter = total + features.sum(axis=0), scatter + features.T @ features
    return total, scatter


def _lower_triangle(kernel: Kernel | None, x: np.ndarray) -> tuple[np.ndarray, float]:
    """A matrix whose lower triangle is the kernel's, and the size of its entries."""
    n = len(x)
    if kernel is None:
        largest = np.abs(x).max()
        if x.shape != (n, n) or not linalg.issymmetric(x, atol=1e-6 * largest):
            raise ValueError(
                "A precomputed kernel must be a square symmetric matrix, with its rows and columns "
                f"in the same order. This one, of shape {x.shape}, is not."
            )
        return x.copy(), largest
    lower, largest = np.zeros((n, n)), 0.0
    for rows in gen_batches(n, max(_BLOCK // n, 32)):
        lower[rows, : rows.stop] = _finite(kernel, x[rows], x[: rows.stop])
        largest = max(largest, np.abs(lower[rows, rows]).max())
    return lower, largest


def _lanczos(times: Any, n: int, k: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The leading eigenpairs of the centred matrix, or None if the iteration breaks down."""

    def centred(vector: np.ndarray) -> np.ndarray:
        product = times(vector - vector.mean())
        return product - product.mean()

    start = np.random.default_rng(0).normal(size=n)
    operator = LinearOperator((n, n), centred, dtype=float)
    try:
        # A long basis usually converges without a restart, and finds each copy of a tied value.
        values, vectors = eigsh(
            operator, k, which="LA", v0=start, ncv=2 * k + 40, tol=1e-12, maxiter=n // 10
        )
    except ArpackError:
        return None
    return values[::-1], vectors[:, ::-1]


def _descending(lower: np.ndarray, k: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Leading eigenpairs from a lower triangle, which is overwritten."""
    # LAPACK's solver for a subset can return too few pairs when eigenvalues are tied.
    values, vectors = linalg.eigh(lower.T, lower=False, overwrite_a=True, driver="evd")
    return values[::-1][:k], vectors[:, ::-1][:, :k]


def _positive(
    values: np.ndarray, vectors: np.ndarray, floor: float, k: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs above the rounding `floor`, filled up to `k` with zeros."""
    count = int((values > floor).sum())
    fill = (0, 0 if k is None else k - count)
    return np.pad(values[:count], fill), np.pad(vectors[:, :count], ((0, 0), fill))


def _blocks(kernel: Kernel, x: np.ndarray, landmarks: np.ndarray) -> Iterator[np.ndarray]:
    for rows in gen_batches(len(x), max(_BLOCK // len(landmarks), 256)):
        yield _finite(kernel, x[rows], landmarks)


def _finite(kernel: Kernel, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        block = np.asarray(kernel(x, y), dtype=float)
    if not np.isfinite(block).all():
        raise ValueError(
            f"{kernel} is not finite on this data. Scale the features down, lengthen the "
            "lengthscale, or use a small whole degree."
        )
    return block
