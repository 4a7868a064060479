"""Predictions for rows as they were given: with their covariates, their past and their copies."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from bayeslatent.classical.baselines import ridge_from_other_views
from bayeslatent.data.design import Design, Known
from bayeslatent.data.outliers import without_outliers
from bayeslatent.data.views import view_slices
from bayeslatent.posterior.linear_predictive import LinearPredictive
from bayeslatent.posterior.predictive import Moments
from bayeslatent.posterior.series import Smoother, ar_matrices

_BURN_IN = 1000  # steps before a simulated series starts
_LEAST_DONORS = 8  # training rows, for a regression


@dataclass(frozen=True)
class DesignedPredictive:
    """`known` describes the rows that the methods get. Without it, the terms are at their means."""

    draws: LinearPredictive  # of the design's features
    design: Design
    centre: np.ndarray  # (term,)
    training: tuple[np.ndarray, Known]
    regressed: tuple[int, ...]  # the views that ridge regression predicts where they are absent
    known: Known | None

    def __len__(self) -> int:
        return len(self.draws)

    def scores(self, values: np.ndarray) -> Moments:
        if not self.design.ar_order:
            return self._given(values).scores(self._expanded(values))
        smoother = self._smoother(values)
        mean, sd = self.draws.given(smoother.terms).scores(smoother.values)
        return Moments(mean, np.sqrt(sd**2 + smoother.score_variance()))

    def cells(self, values: np.ndarray) -> Moments:
        if self.design.ar_order:
            smoother = self._smoother(values)
            mean = np.where(np.isnan(values), smoother.values, values)
            return Moments(mean, np.sqrt(smoother.cell_variance()))
        found = self._given(values).cells(self._expanded(values))
        if self.design.has_lags:
            return self._best_copies(found)
        if self.regressed:
            self._regress_absent_views(values, found)
        return found

    def from_scores(self, scores: np.ndarray, with_sd: bool) -> Moments:
        return self._originals(self.draws).from_scores(scores, with_sd)

    def draw_scores(self, values: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        features = self._modelled(values) if self.design.ar_order else self._expanded(values)
        return self._given(values).draw_scores(features, generator)

    def log_densities(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self._originals(self._given(values)).log_densities(self._modelled(values))

    def distances(self, values: np.ndarray) -> np.ndarray:
        return self._originals(self._given(values)).distances(self._modelled(values))

    def innovations(self, values: np.ndarray) -> np.ndarray:
        """What the first draw's terms leave of each modelled cell: the scores and the noise."""
        features = self.design.for_likelihood(values, self._known)
        expected = self.draws.intercept[0] + self.terms(values) @ self.draws.coefficients[0]
        return (features - expected)[:, self.design.originals]

    def generate(self, draws: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """With `known`, the training rows over and over, each given its own terms."""
        own = self._originals(self.draws)
        if self.known is not None:
            return own.given(self.terms(self.training[0])).generate(draws, generator)
        if not (order := self.design.ar_order):
            return own.generate(draws, generator)
        series = own.generate(np.full(_BURN_IN + len(draws), draws[0]), generator)
        slopes = ar_matrices(own.coefficients[draws[0]], self.design)
        n_common = len(self.centre) - sum(self.design.own_terms)
        series -= self.centre[n_common:] @ own.coefficients[draws[0], n_common:]
        series[:order] = own.intercept[draws[0]]
        for t in range(order, len(series)):
            series[t] += np.einsum("lij,lj->i", slopes[::-1], series[t - order : t])
        return series[_BURN_IN:]

    @property
    def _known(self) -> Known:
        assert self.known is not None
        return self.known

    def terms(self, values: np.ndarray) -> np.ndarray:
        """Centred, with an unknown past at its mean."""
        return np.nan_to_num(self.design.terms(values, self._known) - self.centre)

    def _given(self, values: np.ndarray) -> LinearPredictive:
        return self.draws.given(self.terms(values))

    def _expanded(self, values: np.ndarray) -> np.ndarray:
        return self.design.expand(values, self._known)

    def _modelled(self, values: np.ndarray) -> np.ndarray:
        return self.design.for_likelihood(values, self._known) if self.design.ar_order else values

    def _originals(self, draws: LinearPredictive) -> LinearPredictive:
        return draws.of_features(self.design.originals) if self.design.has_lags else draws

    def _smoother(self, values: np.ndarray) -> Smoother:
        spread = np.sqrt(np.nanvar(self.training[0], axis=0) + 1e-300)
        return Smoother(self.draws, self.design, self.centre, spread, values, self._known)

    def _regress_absent_views(self, values: np.ndarray, found: Moments) -> None:
        """Overwrite them in `found`, from a regression on just the views that each row has."""
        (training, known), sizes = self.training, self.design.schema.sizes
        if self.draws.dof is not None:
            training = without_outliers(training, known.covariates)
        had, present = (
            np.column_stack([~np.isnan(own[:, view]).all(axis=1) for view in view_slices(sizes)])
            for own in (training, values)
        )
        for pattern, v in product(np.unique(present, axis=0), self.regressed):
            donors, view = had[:, pattern].all(axis=1) & had[:, v], view_slices(sizes)[v]
            if pattern[v] or not pattern.any() or donors.sum() < _LEAST_DONORS:
                continue
            rows = (present == pattern).all(axis=1)
            table = np.vstack([training[donors], values[rows]])
            table = np.hstack([table[:, view], table[:, np.repeat(pattern, sizes)]])
            terms = np.vstack([known.covariates[donors], self._known.covariates[rows]])
            ridge = ridge_from_other_views(table, terms, slice(sizes[v]))
            for ours, theirs in zip(found, ridge, strict=True):
                ours[rows, view] = theirs[donors.sum() :]

    def _best_copies(self, found: Moments) -> Moments:
        """A cell stands in a row for each lag. Take it from the one that knows it best."""
        views, both = [], np.stack(found, axis=-1)
        for copies, lags in zip(self.design.copies, self.design.lags, strict=True):
            each = np.array(
                [
                    self._known.shifted(both[:, at], lag)
                    for at, lag in zip(copies, lags, strict=True)
                ]
            )
            best = np.nanargmin(each[..., 1:], axis=0, keepdims=True)
            views.append(np.take_along_axis(each, best, axis=0)[0])
        return Moments(*np.moveaxis(np.concatenate(views, axis=1), -1, 0))


def delays(draws: LinearPredictive, design: Design) -> np.ndarray:
    """(draw, view, component): the lag of the copy that alone says most about a component."""
    found = []
    for copies, lags in zip(design.copies, design.lags, strict=True):
        explained = [draws.of_features(at).explained() for at in copies]
        found.append(np.array(lags)[np.argmax(explained, axis=0)])
    return np.stack(found, axis=1)
