"""Telling whether two fits had the same data."""

import hashlib

import numpy as np
import pandas as pd


def fingerprint(values: np.ndarray) -> str:
    """A hash of the observed cells that the order of rows, columns and views does not change."""
    return finish_hash(hash_sums(values))


def hash_sums(values: np.ndarray) -> np.ndarray:
    """A hash of the rows, then one of each column. Those of two sets of rows add up."""
    observed = ~np.isnan(values)
    bits = np.where(observed, values + 0.0, 0.0).view(np.uint64)
    cells = pd.util.hash_array(bits.ravel() + np.uint64(1)).reshape(values.shape) * observed
    rows = pd.util.hash_array(cells.sum(axis=1)[observed.any(axis=1)])
    return np.append(rows.sum(), cells.sum(axis=0))


def finish_hash(sums: np.ndarray) -> str:
    return hashlib.sha256(sums[:1].tobytes() + np.sort(sums[1:]).tobytes()).hexdigest()
