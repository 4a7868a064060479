"""The missing cells of time series, given all the others, earlier and later."""

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayeslatent.data.design import Design, Known
from bayeslatent.data.series import shifted
from bayeslatent.data.views import view_slices
from bayeslatent.memory import require_memory
from bayeslatent.posterior.linear_predictive import LinearPredictive


class Smoother:
    """Innovations are linear in the unknown cells, so those have a sparse Gaussian posterior.

    The unknowns include `ar_order` rows before each group, which are taken to be as spread out as
    the data. The system is factorised at the mean of the draws, and each draw then moves its
    solution by one Newton step.
    """

    def __init__(
        self,
        draws: LinearPredictive,
        design: Design,
        centre: np.ndarray,
        spread: np.ndarray,
        values: np.ndarray,
        known: Known,
    ) -> None:
        order, (n, d) = design.ar_order, values.shape
        before = np.repeat(np.unique(known.groups), order)
        groups = np.append(before, known.groups)
        cells = np.vstack([np.full((len(before), d), np.nan), values])
        unknown = np.isnan(cells)
        places = np.arange(len(cells), dtype=float)
        steps = np.array([shifted(places, step, groups)[-n:] for step in range(order + 1)], int)
        # Only the rows whose present or past has an unknown cell say anything about them.
        self.rows = np.flatnonzero(unknown.any(axis=1)[steps].any(axis=0))
        request = f"Smoothing {len(self.rows):,} rows with gaps in {d:,} features"
        require_memory(6 * len(self.rows) * (order + 1) * d * d, request, "Pass fewer at a time.")
        self._draws, self._unknown, self._n = draws, unknown, n

        self.mean_draw = mean = draws.mean_draw()
        self._whitener = mean.whitener()
        slopes = [np.eye(d), *(-ar_matrices(mean.coefficients, design)[0])]
        picks = (sparse.eye_array(len(cells), format="csr")[own[self.rows]] for own in steps)
        parts = (
            sparse.kron(p, self._whitener @ a, "csc") for p, a in zip(picks, slopes, strict=True)
        )
        self._effect = sparse.csr_array(sum(part[:, unknown.ravel()] for part in parts))
        self._prior = (np.arange(len(cells))[:, None] < len(before)) / spread
        self._prior = self._prior[unknown]
        precision = self._effect.T @ self._effect + sparse.diags_array(self._prior**2)
        self._solve = splu(precision.tocsc()).solve

        padded = Known(np.pad(known.covariates, ((len(before), 0), (0, 0))), groups)
        cells = np.where(unknown, mean.intercept, cells)
        for _ in range(2):  # the second pass only renews the terms
            self.values, self.terms = cells[-n:].copy(), design.terms(cells, padded)[-n:] - centre
            cells[unknown] -= self._solve(self._effect.T @ self._innovations(mean, 0))

    def cell_variance(self) -> np.ndarray:
        """Of each (row, feature) cell; 0 for an observed one."""
        variance = np.zeros(self._unknown.shape)
        variance[self._unknown] = sum(error**2 for error in self._errors()) / self._n_errors
        return variance[-self._n :]

    def score_variance(self) -> np.ndarray:
        """What the unknown cells add to the variance of the (row, component) scores."""
        gain = self._whitener @ self.mean_draw.loadings[0]
        variance = np.zeros((self._n, gain.shape[1]))
        for error in self._errors():
            variance[self.rows] += ((self._effect @ error).reshape(-1, len(gain)) @ gain) ** 2
        return variance / self._n_errors

    @property
    def _n_errors(self) -> int:
        return max(len(self._draws), 250)

    def _errors(self) -> Iterator[np.ndarray]:
        """Draws of the unknowns less their means, by perturbing the innovations and the prior."""
        generator = np.random.default_rng(0)
        for draw in islice(cycle(range(len(self._draws))), self._n_errors):
            innovations = self._innovations(self._draws, draw) - self._innovations(
                self.mean_draw, 0
            )
            pull = self._effect.T @ (innovations + generator.standard_normal(len(innovations)))
            yield self._solve(pull + self._prior * generator.standard_normal(len(pull)))

    def _innovations(self, draws: LinearPredictive, draw: int) -> np.ndarray:
        mean = draws.intercept[draw] + self.terms[self.rows] @ draws.coefficients[draw]
        return ((self.values[self.rows] - mean) @ self._whitener.T).ravel()


def ar_matrices(coefficients: np.ndarray, design: Design) -> np.ndarray:
    """(..., lag, feature, past feature) matrices from (..., term, feature) coefficients."""
    *leading, n_terms, d = coefficients.shape
    matrices = np.zeros((*leading, design.ar_order, d, d))
    own = coefficients[..., n_terms - sum(design.own_terms) :, :]
    for terms, view in zip(*map(view_slices, (design.own_terms, design.schema.sizes)), strict=True):
        block = own[..., terms, view]
        matrices[..., view, view] = block.reshape(*leading, design.ar_order, -1, block.shape[-1]).mT
    return matrices
