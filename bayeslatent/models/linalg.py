"""Stacks of small positive definite systems, on NumPy and on JAX arrays."""

from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular

from bayeslatent.arrays import Array, namespace

_LARGEST_SWEEP = 24
_LARGEST_NUMPY_SWEEP, _FEWEST_NUMPY_SWEPT = 7, 256


def invert(matrices: Array) -> tuple[Array, Array]:
    """The inverses and log determinants of positive definite (..., m, m) matrices."""
    xp, (*rest, size, _) = namespace(matrices), matrices.shape
    if xp is np and (size > _LARGEST_NUMPY_SWEEP or prod(rest) < _FEWEST_NUMPY_SWEPT):
        return np.linalg.inv(matrices), 2 * log_diagonal(np.linalg.cholesky(matrices))
    stack = xp.moveaxis(matrices.reshape(prod(rest), size, size), 0, -1)
    inverse, log_det = invert_along_last(stack)
    return xp.moveaxis(inverse, -1, 0).copy().reshape(matrices.shape), log_det.reshape(rest)


def invert_along_last(stack: Array) -> tuple[Array, Array]:
    """The same for (m, m, matrix) matrices.

    LAPACK spends a call on each matrix. The sweep operator (Goodnight 1979) takes them all at once.
    """
    xp, size = namespace(stack), len(stack)
    if size > _LARGEST_SWEEP:
        inverse, log_det = jax.vmap(_invert_one)(stack.T)
        return inverse.T, log_det

    def sweep(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        stack, log_det = state
        here = (xp.arange(size) == j)[:, None]
        pivot = stack[j, j]
        column = xp.where(here, -1.0, stack[j])
        kept = xp.where(here[:, None] | here, 0.0, stack)
        kept -= column[:, None] * (column / pivot)
        return kept, log_det + xp.log(pivot)

    state = stack.copy(), xp.zeros(stack.shape[-1])  # a copy is laid out along its last axis
    if xp is np or size == 0:
        for j in range(size):
            state = sweep(j, state)
    else:
        state = jax.lax.fori_loop(0, size, sweep, state)
    return -state[0], state[1]


def _invert_one(matrix: Array) -> tuple[Array, Array]:
    root = jnp.linalg.cholesky(matrix)
    return cho_solve((root, True), np.eye(len(matrix))), 2 * log_diagonal(root)


class Solved(NamedTuple):
    solution: Array
    inverse: Array
    log_det: Array


def solve(matrices: Array, rows: Array) -> Solved:
    """`rows` (..., r, m) times the inverses of (..., m, m) matrices."""
    return _solve(matrices, rows) if namespace(matrices, rows) is np else _solve_jax(matrices, rows)


def _solve(matrices: Array, rows: Array) -> Solved:
    inverse, log_det = invert(matrices)
    return Solved(_product(rows, inverse), inverse, log_det)


_solve_jax = jax.custom_jvp(_solve)


@_solve_jax.defjvp
def _solve_jvp(primals: Any, tangents: Any) -> Any:
    (matrices, rows), (d_matrices, d_rows) = primals, tangents
    solution, inverse, _ = solved = _solve(matrices, rows)
    d_solution = _product(d_rows - _product(solution, d_matrices), inverse)
    d_log_det = (inverse * d_matrices).sum(axis=(-2, -1))
    return solved, Solved(d_solution, -inverse @ d_matrices @ inverse, d_log_det)


def _product(rows: Array, matrices: Array) -> Array:
    """`rows @ matrices`; XLA's batched matrix product is slow for single rows."""
    if rows.shape[-2] == 1 and namespace(rows, matrices) is jnp:
        return (rows[..., 0, :, None] * matrices).sum(axis=-2)[..., None, :]
    return rows @ matrices


def log_determinant(matrix: Array) -> Array:
    """Of a positive definite matrix."""
    return solve(matrix, matrix[..., :0, :]).log_det


def log_diagonal(matrices: Array) -> Array:
    """The log determinants of triangular matrices."""
    xp = namespace(matrices)
    return xp.log(diagonal(matrices)).sum(axis=-1)


def diagonal(matrices: Array) -> Array:
    """The diagonals of (..., m, m) matrices; a masked sum compiles faster than a gather."""
    if namespace(matrices) is np:
        return np.diagonal(matrices, axis1=-2, axis2=-1)
    return (matrices * np.eye(matrices.shape[-1])).sum(axis=-1)


def cholesky(matrix: Array) -> Array:
    """The lower Cholesky factor of a symmetric JAX matrix."""
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)


def lower_root(matrix: Array) -> Array:
    """The Cholesky factor of `matrix @ matrix.T`, without squaring the condition number."""
    upper = jnp.linalg.qr(matrix.T, mode="r")
    return upper.T * jnp.sign(diagonal(upper))


def invert_lower(matrix: Array) -> Array:
    """The inverse of a lower triangular JAX matrix."""
    return solve_triangular(matrix, np.eye(len(matrix)), lower=True)


def orthonormalise(matrix: Array) -> tuple[Array, Array]:
    """A frame Q and a lower triangle C with matrix = Q C'."""
    root = cholesky(matrix.T @ matrix)
    return matrix @ invert_lower(root).T, root
