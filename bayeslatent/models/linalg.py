"""Stacks of small positive definite systems, on NumPy and on JAX arrays."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular

Array = Any  # a NumPy or a JAX array

_LARGEST_SWEEP = 24


def namespace(*arrays: Array) -> Any:
    """NumPy, unless one of the arrays is JAX's."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def invert(matrices: Array) -> tuple[Array, Array]:
    """The inverses and log determinants of positive definite (..., m, m) matrices."""
    xp, size = namespace(matrices), matrices.shape[-1]
    if size == 0:
        return matrices, xp.zeros(matrices.shape[:-2])
    if xp is np:
        return np.linalg.inv(matrices), 2 * log_diagonal(np.linalg.cholesky(matrices))
    if size > _LARGEST_SWEEP:
        # One at a time, because concurrent batched factorisations can deadlock JAX 0.10.
        inverse, log_det = jax.lax.map(_invert_one, matrices.reshape(-1, size, size))
        return inverse.reshape(matrices.shape), log_det.reshape(matrices.shape[:-2])

    # LAPACK spends a call on each matrix. The sweep operator (Goodnight 1979) takes the whole
    # stack at once, laid along the last axis so that it vectorises.
    def sweep(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        stack, log_det = state
        here = (jnp.arange(size) == j)[:, None]
        pivot = stack[j, j]
        column = jnp.where(here, -1.0, stack[j])
        kept = jnp.where(here[:, None] | here, 0.0, stack)
        return kept - column[:, None] * (column / pivot), log_det + jnp.log(pivot)

    stack = jnp.moveaxis(matrices.reshape(-1, size, size), 0, -1)
    stack, log_det = jax.lax.fori_loop(0, size, sweep, (stack, jnp.zeros(stack.shape[-1])))
    return -jnp.moveaxis(stack, -1, 0).reshape(matrices.shape), log_det.reshape(matrices.shape[:-2])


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
    return Solved(product(rows, inverse), inverse, log_det)


_solve_jax = jax.custom_jvp(_solve)


@_solve_jax.defjvp
def _solve_jvp(primals: Any, tangents: Any) -> Any:
    (matrices, rows), (d_matrices, d_rows) = primals, tangents
    solution, inverse, _ = solved = _solve(matrices, rows)
    d_solution = product(d_rows - product(solution, d_matrices), inverse)
    d_log_det = (inverse * d_matrices).sum(axis=(-2, -1))
    return solved, Solved(d_solution, -inverse @ d_matrices @ inverse, d_log_det)


def product(rows: Array, matrices: Array) -> Array:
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
