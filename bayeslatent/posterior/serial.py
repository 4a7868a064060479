"""Whether rows depend on the row before, which the model assumes they do not."""

import numpy as np
from scipy.linalg import eigh, solve_banded

from bayeslatent.classical.solvers import principal_axes
from bayeslatent.data.blocks import centre_columns

SERIAL_ROWS = 1000  # the first so many rows are measured

# Two views that both have this much vary about a fifth more in their sample correlations.
_STRONG = 0.3
# With this sum of squared correlations over all lags, they vary twice as much.
_LASTING = 0.5
_MOST_LAGS = 50


def serial_correlation(residuals: np.ndarray) -> tuple[float, bool]:
    """The correlation of consecutive rows where it is highest, and whether it is strong.

    It is sought among the leading principal components, which hold any scores, and again among
    the next as many, which lead what the scores leave.
    """
    rows = residuals[~np.isnan(residuals).all(axis=1)]
    if len(rows) < 20:
        return 0.0, False
    rows = centre_columns(rows, ~np.isnan(rows))[2]
    rows /= np.where(rows.any(axis=0), rows.std(axis=0), 1)
    width = min(len(rows) // 20, 20)
    values, axes = principal_axes(rows, min(2 * width, rows.shape[1]))
    real = values > 1e-4 * values[0]
    components = rows @ (axes[:, real] / values[real])
    found = [_highest(components[:, at : at + width]) for at in range(0, real.sum(), width)]
    return max((own for own, _ in found), default=0.0), any(strong for _, strong in found)


def _highest(rows: np.ndarray) -> tuple[float, bool]:
    """It is sought in one half of the rows and measured in the other, so chance gives 0."""
    halves = np.array_split(rows, 2)
    sums = np.zeros(1 + min(len(rows) // 20, _MOST_LAGS))
    for search, measure in (halves, halves[::-1]):
        # Against a fading mean of the earlier rows, which also shows a weak but slow drift.
        fading = solve_banded((1, 0), np.outer([1, -0.8], np.ones(len(search))), search)
        lagged = search[1:].T @ fading[:-1]
        gram = search.T @ search + 1e-6 * np.eye(rows.shape[1])
        series = measure @ eigh(lagged + lagged.T, gram)[1][:, -1]
        sums += [series[lag:] @ series[: len(series) - lag] for lag in range(len(sums))]
    correlations, chance = sums[1:] / sums[0], 4 / np.sqrt(len(rows))
    lasting = correlations @ correlations > _LASTING + chance**2
    return float(correlations[0]), bool(lasting or correlations[0] > max(_STRONG, chance))


def serial_note(correlation: float, cure: str) -> str:
    return (
        f"The rows have serial correlation {correlation:.2f}, so a component can look real when "
        f"it is not, and no ranking is decisive. {cure}"
    )
