"""The missing cells of time series, given all the others, earlier and later."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayeslatent.data.design import Design, Known
from bayeslatent.data.views import view_slices
from bayeslatent.memory import require_memory
from bayeslatent.posterior.banded import banded_inverse
from bayeslatent.posterior.linear_predictive import LinearPredictive


class Smoother:
    """Innovations are linear in the unknown cells, so those have a banded Gaussian posterior.

    The unknowns include `ar_order` rows before each unbroken series, which are taken to be as
    spread out as the data. The system is solved exactly at the mean of the draws, and each draw
    then moves its solution by one Newton step.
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
        order, d = design.ar_order, values.shape[1]
        self._places, padded = _in_time_order(known, order)
        cells = np.full((len(padded.groups), d), np.nan)
        cells[self._places] = values
        self._draws, self._unknown = draws, (unknown := np.isnan(cells))
        # Only the rows whose present or past has an unknown cell say anything about them.
        counts = np.append(0, np.cumsum(unknown.sum(axis=1)))
        reach = counts[self._places + 1] - counts[self._places - order]
        self._rows, self._bandwidth = np.flatnonzero(reach), int(reach.max())
        request = f"Smoothing {len(self._rows):,} rows with gaps in {d:,} features"
        require_memory(12 * len(self._rows) * (order + 1) * d * d, request, "Pass fewer at a time.")

        self._mean_draw = mean = draws.mean_draw()
        self._whitener = mean.whitener()
        slopes = [np.eye(d), *(-ar_matrices(mean.coefficients, design)[0])]
        pick = sparse.eye_array(len(cells), format="csr")
        parts = (
            sparse.kron(pick[self._places[self._rows] - lag], self._whitener @ slope, "csc")
            for lag, slope in enumerate(slopes)
        )
        self._effect = sparse.csr_array(sum(part[:, unknown.ravel()] for part in parts))
        prior = np.tile(spread**-2.0, (len(cells), 1))
        prior[self._places] = 0
        self._precision = self._effect.T @ self._effect + sparse.diags_array(prior[unknown])
        self._solve = splu(self._precision.tocsc()).solve

        cells = np.where(unknown, mean.intercept, cells)
        for _ in range(2):  # the second pass only renews the terms
            self.values = cells[self._places]
            self.terms = design.terms(cells, padded)[self._places] - centre
            cells[unknown] -= self._solve(self._effect.T @ self._innovations(mean, 0))

    def cell_variance(self) -> np.ndarray:
        """Of each (row, feature) cell; 0 for an observed one."""
        between = sum(shift**2 for shift in self._shifts()) / len(self._draws)
        variance = np.zeros(self._unknown.shape)
        variance[self._unknown] = self._covariance.diagonal() + between
        return variance[self._places]

    def score_variance(self) -> np.ndarray:
        """What the unknown cells add to the variance of the (row, component) scores."""
        gain = self._whitener @ self._mean_draw.loadings[0]
        each_row = sparse.kron(sparse.eye_array(len(self._rows)), gain.T, "csr")
        effect = sparse.csr_array(each_row @ self._effect)
        within = ((effect @ self._covariance) * effect).sum(axis=1)
        between = sum((effect @ shift) ** 2 for shift in self._shifts()) / len(self._draws)
        variance = np.zeros((len(self._places), gain.shape[1]))
        variance[self._rows] = (within + between).reshape(len(self._rows), gain.shape[1])
        return variance

    @cached_property
    def _covariance(self) -> sparse.csr_array:
        return banded_inverse(self._precision, self._bandwidth)

    def _shifts(self) -> Iterator[np.ndarray]:
        """How far each draw moves the unknowns from their means."""
        at_mean = self._innovations(self._mean_draw, 0)
        for draw in range(len(self._draws)):
            yield self._solve(self._effect.T @ (self._innovations(self._draws, draw) - at_mean))

    def _innovations(self, draws: LinearPredictive, draw: int) -> np.ndarray:
        mean = draws.intercept[draw] + self.terms[self._rows] @ draws.coefficients[draw]
        return ((self.values[self._rows] - mean) @ self._whitener.T).ravel()


def _in_time_order(known: Known, n_before: int) -> tuple[np.ndarray, Known]:
    """Each row's place in a table of the unbroken series, each after `n_before` empty rows.

    With it comes what is known of that table's rows.
    """
    order = known.order
    starts = np.isnan(known.shifted(np.zeros(len(order)), 1))[order]
    places = np.empty(len(order), dtype=np.intp)
    places[order] = np.arange(len(order)) + n_before * np.cumsum(starts)
    covariates = np.zeros((places.max() + 1, known.covariates.shape[1]))
    covariates[places] = known.covariates
    return places, Known(covariates, np.zeros(len(covariates), dtype=np.intp))


def ar_matrices(coefficients: np.ndarray, design: Design) -> np.ndarray:
    """(..., lag, feature, past feature) matrices from (..., term, feature) coefficients."""
    *leading, n_terms, d = coefficients.shape
    matrices = np.zeros((*leading, design.ar_order, d, d))
    own = coefficients[..., n_terms - sum(design.own_terms) :, :]
    for terms, view in zip(*map(view_slices, (design.own_terms, design.schema.sizes)), strict=True):
        block = own[..., terms, view]
        matrices[..., view, view] = block.reshape(*leading, design.ar_order, -1, block.shape[-1]).mT
    return matrices
