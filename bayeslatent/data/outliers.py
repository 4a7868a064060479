"""A rough defence against outlying rows, for the prior's scale and the start of a Student-t fit."""

import numpy as np

_USUAL = 3.0  # times the median squared distance
_REWEIGHTINGS = 10


def without_outliers(values: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Draw rows that lie far from a robust regression toward it: the farther, the nearer."""
    used = ~np.isnan(values).all(axis=1)
    fitted, weights = np.tile(np.nanmedian(values, axis=0), (len(values), 1)), used.astype(float)
    if terms.size:
        terms = np.nan_to_num(terms - np.nanmedian(terms, axis=0))
        inputs = np.column_stack([used, terms / np.maximum(np.abs(terms).max(axis=0), 1e-300)])
        for _ in range(_REWEIGHTINGS):
            residuals = np.nan_to_num(values - fitted)
            fitted += (
                inputs @ np.linalg.lstsq(*(weights[:, None] * a for a in (inputs, residuals)))[0]
            )
            weights = used * _weights(values - fitted)
    return fitted + (values - fitted) * _weights(values - fitted)[:, None]


def _weights(residuals: np.ndarray) -> np.ndarray:
    size, observed = np.abs(residuals), ~np.isnan(residuals)
    # A column that mostly holds one value has no median deviation.
    typical = np.nanmedian(size, axis=0)
    typical = np.where(typical > 0, typical, np.nanmax(size, axis=0))
    squares = np.divide(size, typical, out=np.zeros_like(size), where=observed & (typical > 0)) ** 2
    distance = squares.sum(axis=1) / np.maximum(observed.sum(axis=1), 1)
    limit = _USUAL * np.median(distance[distance > 0]) if distance.any() else 1.0
    return limit / np.maximum(distance, limit)
