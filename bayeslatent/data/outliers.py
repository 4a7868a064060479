"""A rough defence against outlying rows, for the prior's scale and the start of a Student-t fit."""

import numpy as np

_USUAL = 3.0  # times the median squared distance


def without_outliers(values: np.ndarray) -> np.ndarray:
    """Draw rows that lie far from the medians toward them: the farther, the nearer they end."""
    observed = ~np.isnan(values)
    centre = np.nanmedian(values, axis=0)
    size = np.abs(values - centre)
    # A column that mostly holds one value has no median deviation.
    typical = np.nanmedian(size, axis=0)
    typical = np.where(typical > 0, typical, np.nanmax(size, axis=0))
    squares = np.divide(size, typical, out=np.zeros_like(size), where=observed & (typical > 0)) ** 2
    distance = squares.sum(axis=1) / np.maximum(observed.sum(axis=1), 1)
    limit = _USUAL * np.median(distance[distance > 0]) if distance.any() else 1.0
    return centre + (values - centre) * (limit / np.maximum(distance, limit))[:, None]
