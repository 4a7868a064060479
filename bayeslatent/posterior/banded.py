"""The entries of a covariance that lie near the diagonal, from its banded precision."""

import numpy as np
from scipy import sparse

_LEAST_BLOCK = 48  # smaller blocks only add steps of Python


def banded_inverse(precision: sparse.sparray, width: int) -> sparse.csr_array:
    """The inverse, at least within `width` of the diagonal, beyond which `precision` is zero.

    In blocks of that width the matrix is tridiagonal. A pass forward eliminates the blocks in
    turn, and a pass back gives each one's covariance (Takahashi et al. 1973).
    """
    n = precision.shape[0]
    if n == 0:
        return sparse.csr_array((0, 0))
    size = min(max(width, _LEAST_BLOCK), n)
    n_blocks = -(-n // size)
    entries = sparse.coo_array(precision)
    (block, row), (other, column) = np.divmod(entries.row, size), np.divmod(entries.col, size)
    # For each block of rows: the block on the diagonal, and the one to its right.
    blocks, upper = np.zeros((n_blocks, 2, size, size)), other >= block
    blocks[block[upper], (other - block)[upper], row[upper], column[upper]] = entries.data[upper]
    padding = np.arange(n - (n_blocks - 1) * size, size)
    blocks[-1, 0, padding, padding] = 1

    diagonal, right = blocks[:, 0], blocks[:, 1]
    for i in range(n_blocks):
        diagonal[i] = np.linalg.inv(diagonal[i])
        if i + 1 < n_blocks:
            gain = diagonal[i] @ right[i]
            diagonal[i + 1] -= right[i].T @ gain
            right[i] = gain
    for i in reversed(range(n_blocks - 1)):
        cross = -right[i] @ diagonal[i + 1]
        diagonal[i] -= cross @ right[i].T
        right[i] = cross

    places = np.arange(n_blocks + 1)
    shape = ((n_blocks + 1) * size,) * 2
    starts = np.append(places, n_blocks)
    on = sparse.bsr_array((diagonal, places[:-1], starts), shape=shape)
    above = sparse.bsr_array((right, places[1:], starts), shape=shape)
    return sparse.csr_array(on + above + above.T)[:n, :n]
