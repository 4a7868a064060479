"""A user's own function as a kernel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayeslatent.arrays import Array
from bayeslatent.kernels.base import Elementary, plain


@dataclass(frozen=True)
class Custom(Elementary):
    """`variance * function(x / lengthscale, y / lengthscale, **parameters)`.

    Parameters
    ----------
    function : callable
        Takes tables of shapes (n, d) and (m, d) and returns the (n, m) matrix. A function of two
        single rows that returns a number also works, but slowly on NumPy arrays. To serve JAX too,
        it can take its operations from `x.__array_namespace__()`.
    parameters : mapping, default empty
        Further arguments by name. Positive floats, and lists of them, are hyperparameters; whole
        numbers and anything else are fixed, and must be hashable.

    Examples
    --------
    >>> def rational(x, y, shape):
    ...     return (1 + ((x[:, None] - y) ** 2).sum(axis=-1) / (2 * shape)) ** -shape
    >>> list(Custom(rational, {"shape": 2.0}).hyperparameters())
    ['lengthscale', 'variance', 'shape']
    """

    function: Callable[..., Array]
    parameters: Any = ()

    def __post_init__(self) -> None:
        given = dict(self.parameters)
        if clash := sorted(given.keys() & super()._positive().keys()):
            raise ValueError(f"Custom applies its own {clash[0]}. Rename the function's argument.")
        pairs = tuple(
            (name, plain(value) if isinstance(value, list) or _learnable(value) else value)
            for name, value in sorted(given.items())
        )
        object.__setattr__(self, "parameters", pairs)
        super().__post_init__()

    def _positive(self) -> dict[str, Any]:
        return super()._positive() | {n: v for n, v in self.parameters if _learnable(v)}

    def _replace(self, values: Mapping[str, Array]) -> Self:
        parameters = {name: values.get(name, value) for name, value in self.parameters}
        own = {name: value for name, value in values.items() if name not in parameters}
        return replace(self, parameters=parameters, **own)

    def _matrix(self, xp: Any, x: Array, y: Array) -> Array:
        if self._takes_tables(xp, x):
            return self._apply(xp, x, y)
        matrix = _map_rows(xp, lambda a: _map_rows(xp, lambda b: self._apply(xp, a, b), y), x)
        if matrix.ndim != 2:
            raise ValueError(
                "A kernel function must turn tables of shapes (n, d) and (m, d) into an (n, m) "
                "matrix, or two rows into one number."
            )
        return matrix

    def _diagonal(self, xp: Any, x: Array) -> Array:
        rows = x[:, None] if self._takes_tables(xp, x) else x
        return _map_rows(xp, lambda row: self._apply(xp, row, row), rows).reshape(len(x))

    def _covariance_fault(self, n_dimensions: int) -> str | None:
        # No test proves a function positive semi-definite, but most that are not fail this one.
        points = np.random.default_rng(0).normal(size=(40, n_dimensions))
        for spread in (0.3, 1.0, 3.0):
            matrix = np.asarray(self(spread * points))
            if not np.isfinite(matrix).all():
                return "it is not finite on random points"
            slack = 1e-5 * np.abs(matrix).max()
            if np.abs(matrix - matrix.T).max() > slack:
                return "it is not symmetric"
            if (least := np.linalg.eigvalsh(matrix)[0]) < -slack:
                return f"it is not positive semi-definite (an eigenvalue is {least:.2g})"
        return None

    def _apply(self, xp: Any, x: Array, y: Array) -> Array:
        arguments = {
            name: xp.asarray(value) if isinstance(value, tuple) and _learnable(value) else value
            for name, value in self.parameters
        }
        return xp.asarray(self.function(x, y, **arguments), dtype=float)

    def _takes_tables(self, xp: Any, x: Array) -> bool:
        # Neither height is the width, so a function of rows cannot give this shape by accident.
        shape = (4, 5) if x.shape[1] < 4 else (2, 3)
        try:
            return self._apply(xp, *(x[np.zeros(n, dtype=int)] for n in shape)).shape == shape
        except TypeError, ValueError:
            return False


def _learnable(value: Any) -> bool:
    if isinstance(value, float | tuple | np.ndarray | np.generic):
        array = np.asarray(value)
        return array.dtype.kind == "f" and array.ndim < 2 and bool((array > 0).all())
    return hasattr(value, "__array_namespace__")


def _map_rows(xp: Any, function: Callable[[Array], Array], x: Array) -> Array:
    if xp is np:
        return np.array([function(row) for row in x])
    import jax  # Already loaded, since `x` is one of its arrays.

    return jax.vmap(function)(x)
