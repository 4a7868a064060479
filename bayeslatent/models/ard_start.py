"""The start under ARD: which components are on in which view, by variational EM.

A search for the mode cannot settle that, since the density grows without bound as a relevance
goes to zero. The result only places the chart; the posterior and its ELBO come from the model.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import voigt_profile

from bayeslatent.classical.solvers import varimax
from bayeslatent.data.blocks import JITTER, Observations
from bayeslatent.models.covariance import observed_grams
from bayeslatent.models.linalg import diagonal, invert
from bayeslatent.models.loadings import Relevant
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import Estimate, Relevance
from bayeslatent.models.structures import Structure
from bayeslatent.posterior.activity import chance_level

_TOLERANCE = 3e-6  # nats a cell
_NARROWER = (1, 0.2, 0.04)  # than the relevance that EM finds for a Cauchy prior


class _Expected(NamedTuple):
    """Sums over rows of products of the inputs: the scores, then 1 and the common terms."""

    by_feature: np.ndarray  # (input, input, feature): over the rows where a feature is observed
    cross: np.ndarray  # (input, feature): with the data
    total: np.ndarray  # (input, input)
    unsure: np.ndarray  # (component, component, feature): the scores' covariance in `by_feature`
    log_det: float  # of the scores' precisions
    log_variances: np.ndarray  # (component,): of the scores


def settle_relevance(
    start: Estimate,
    structure: Structure,
    prior: ScaledPrior,
    data: Observations,
    n_common: int,
    max_iterations: int = 300,
) -> tuple[Estimate, float]:
    """The estimate, with the components that are on first, and an approximate log evidence.

    The first `n_common` terms are fitted with it, and the others stay at their least squares.
    """
    sparse = structure.loadings == Relevant(sparse=True)
    states = [_State(start, structure, prior, data, n_common)]
    if sparse and start.relevance is None:
        # Plain ARD finds the views' patterns best, but drops a factor that names few features.
        states.append(_State(start, structure, prior, data, n_common))
        states[0].climb(max_iterations, sparse=False)
        for state in states:
            state.simplify()
    heights = [state.climb(max_iterations, sparse) for state in states]
    return states[int(np.argmax(heights))].estimate(), max(heights)


def without_faint_loadings(estimate: Estimate, view_sizes: tuple[int, ...]) -> Estimate:
    """Zero a component's loadings in the views where it is off.

    In rows that lack its own views, thousands of faint loadings would fit the other views' noise,
    and then predict it back into the absent ones. The posterior averages that away.
    """
    assert estimate.relevance is not None
    on = np.repeat(estimate.relevance.on, view_sizes, axis=0)
    return estimate._replace(loadings=estimate.loadings * on)


class _State:
    """Each feature's regression on the inputs, as independent normals in the prior's units."""

    def __init__(
        self,
        start: Estimate,
        structure: Structure,
        prior: ScaledPrior,
        data: Observations,
        n_common: int,
    ) -> None:
        self.data, self.prior, self.start, self.groups = data, prior, start, structure.groups
        self.k, self.unit = structure.n_components, prior.loading_unit
        sizes = structure.view_sizes
        self.views = np.repeat(np.eye(len(sizes)), sizes, axis=1)
        self.term_sd = np.append(1, data.terms.sd[:n_common])
        slopes = data.terms.slopes if start.coefficients is None else start.coefficients
        known = np.vstack([start.mean - data.centre, (slopes - data.terms.slopes)[:n_common]])
        self.mean = np.vstack([start.loadings.T, known * self.term_sd[:, None]]) / self.unit
        self.noise = start.noise / self.unit**2
        self.variance = np.tile(self.noise / data.n_observed, (len(self.mean), 1))
        widths = np.vstack([prior.intercept_scale * prior.scale, prior.coefficient_sd[:n_common]])
        self.prior_variance = np.ones_like(self.mean)
        self.prior_variance[self.k :] = (widths * self.term_sd[:, None] / self.unit) ** 2
        self.relevance = np.full((len(sizes), self.k), prior.loading_scale**2)
        if start.relevance is not None:
            self.relevance = start.relevance.variance
        self.on = np.ones(self.relevance.shape, bool)

    def climb(self, max_iterations: int, sparse: bool) -> float:
        k, height = self.k, -np.inf
        for _ in range(max_iterations):
            self.expected = expected = self._expect()
            spread = self.relevance.T @ self.views
            if sparse:
                # A Cauchy variable is a normal one, with this as the harmonic mean of its variance.
                spread = (spread + self.mean[:k] ** 2 + self.variance[:k]) / 2
            self.prior_variance[:k] = spread
            previous, height = height, self._regress(expected)
            settled = abs(height - previous) < _TOLERANCE * self.data.n_observed.sum()
            if settled and not self._drop_useless(sparse):
                break
            self._update_relevance()
            self._transform(expected.total, rotate=not sparse)
        return height + (self._gains(sparse) - self._gains(False)).sum() / 2

    def simplify(self) -> None:
        """Rotate toward few large loadings, among the components that ARD cannot tell apart."""
        for pattern in np.unique(self.on, axis=1).T:
            some = np.flatnonzero((pattern == self.on.T).all(axis=1))
            if pattern.any():
                self.mean[some] = varimax(self.mean[some].T).T @ self.mean[some]

    def estimate(self) -> Estimate:
        k, expected, n_common = self.k, self.expected, len(self.term_sd) - 1
        loadings, known = self.mean[:k].T, self.mean[k:] * self.unit / self.term_sd[:, None]
        information = diagonal((expected.by_feature[:k, :k] - expected.unsure).T)
        information = np.maximum(information, 0) / self.noise[:, None]
        used = self.on.any(axis=0)
        order = np.lexsort((-(loadings**2).sum(axis=0), ~used))
        found = self.relevance, self.on, information * used, self.prior_variance[:k].T
        slopes = self.data.terms.slopes.copy()
        slopes[:n_common] += known[1:]
        return self.start._replace(
            mean=self.data.centre + known[0],
            loadings=(self.unit[:, None] * loadings * used)[:, order],
            noise=self.noise * self.unit**2,
            coefficients=slopes,
            relevance=Relevance(*(part[:, order] for part in found)),
        )

    def _expect(self) -> _Expected:
        k, (size, d) = self.k, self.mean.shape
        whitened, parts = (self.mean / np.sqrt(self.noise)).T, []
        for block in self.data.blocks:
            observed = block.observed
            known, rows = block.weights[..., : size - k] / self.term_sd, block.values.reshape(-1, d)
            grams = observed_grams(whitened, block.patterns)
            doubt = observed @ (self.variance[:k] / self.noise).T
            covariance, log_det = invert(grams[:, :k, :k] + np.eye(k) * (1 + doubt[:, None]))
            pulls = (rows @ (self.mean[:k] / self.noise / self.unit).T).reshape(len(known), -1, k)
            scores = (pulls - known @ grams[:, k:, :k]) @ covariance
            inputs = np.concatenate([scores, known], axis=-1)
            sums, unsure = inputs.mT @ inputs, block.n_rows[:, None, None] * covariance
            sums[:, :k, :k] += unsure
            cross = inputs.reshape(-1, size).T @ rows / self.unit
            logs = block.n_rows[:, None] * np.column_stack([log_det, np.log(diagonal(covariance))])
            parts.append((observed, sums, unsure, cross[None], logs))
        observed, sums, unsure, cross, logs = map(np.concatenate, zip(*parts, strict=True))
        by_feature, unsure = (np.tensordot(part, observed, (0, 0)) for part in (sums, unsure))
        cross, sums, logs = cross.sum(axis=0), sums.sum(axis=0), logs.sum(axis=0)
        return _Expected(by_feature, cross, sums, unsure, logs[0], logs[1:])

    def _regress(self, expected: _Expected) -> float:
        """Update the regressions and the noise. Returns the approximate log evidence."""
        k, mean, data, grams = self.k, self.mean, self.data, expected.by_feature
        squares = diagonal(grams.T).T
        self.variance = variance = 1 / (squares / self.noise + 1 / self.prior_variance)
        for a in range(len(mean)):
            slope = (expected.cross[a] - np.einsum("bd,bd->d", grams[a], mean)) / self.noise
            mean[a] += variance[a] * (slope - mean[a] / self.prior_variance[a])
        errors = (1 + JITTER) * data.n_observed * data.variance / self.unit**2
        errors += (mean * (np.einsum("abd,bd->ad", grams, mean) - 2 * expected.cross)).sum(axis=0)
        errors += (variance * squares).sum(axis=0)
        # Treating the scores and the loadings as independent charges twice for what they can
        # trade, as if there were one more row for each component. That would hide exact relations.
        surplus = self.on.any(axis=0).sum() / data.n_rows
        unsure = (mean[:k] * np.einsum("abd,bd->ad", expected.unsure, mean[:k])).sum(axis=0)
        unit = self.prior.noise_unit / self.unit**2
        left = np.maximum(errors - surplus * unsure, JITTER * data.n_observed * unit)
        # The mode of the log variance under its exponential prior.
        half, total = (
            np.bincount(self.groups, part) / 2 for part in (data.n_observed, left / unit)
        )
        root = np.sqrt((half - 1) ** 2 + 4 * total / self.prior.noise_scale)
        mode = unit * (2 * total / (half - 1 + root))[self.groups]
        self.noise = np.maximum(mode, self.prior.noise_floor / self.unit**2)

        ratio = variance / self.prior_variance
        return -0.5 * float(
            data.n_observed @ np.log(self.noise)
            + (errors / self.noise).sum()
            + np.trace(expected.total[:k, :k])
            + (1 - surplus) * expected.log_det
            + (mean**2 / self.prior_variance + ratio - np.log(ratio)).sum()
            - np.log(self.relevance).sum()
        )

    def _gains(self, sparse: bool) -> np.ndarray:
        """Twice the log Bayes factor for each component's loadings, given the scores."""
        mean, variance = self.mean[: self.k], self.variance[: self.k]
        if not sparse:
            return (mean**2 / variance + np.log(variance / self.prior_variance[: self.k])).sum(
                axis=1
            )
        # The normals that stand in for a Cauchy prior would flatter noise, so integrate exactly.
        error = np.sqrt(self.noise / diagonal(self.expected.by_feature.T).T[: self.k])
        found, width = mean / variance * error, np.sqrt(self.relevance.T @ self.views) / error
        factors = [np.log(voigt_profile(found, 1, width * share) + 1e-300) for share in _NARROWER]
        return (
            ((2 * np.array(factors) + found**2 + np.log(2 * np.pi)) @ self.views.T)
            .max(axis=0)
            .sum(axis=1)
        )

    def _drop_useless(self, sparse: bool) -> bool:
        """Switch off the components that cost more than they explain, which would fade slowly."""
        total, log_variances = self.expected.total, self.expected.log_variances
        cost = np.diag(total)[: self.k] - self.data.n_rows - log_variances
        useless = (self._gains(sparse) < cost) | self._is_one_features_noise()
        dropped = np.flatnonzero(self.on.any(axis=0) & useless)
        self.mean[dropped] = 0
        return bool(dropped.size)

    def _is_one_features_noise(self) -> np.ndarray:
        """Whether each component rests on one feature alone, whose own variance would do as well.

        Such a component seems to gain, since that variance has shrunk to make room for it.
        """
        squares, d = self.mean[: self.k] ** 2 / self.variance[: self.k], len(self.groups)
        leading = squares.argmax(axis=1)
        squares[range(self.k), leading] = 0
        together = (self.views @ squares.T > chance_level(self.views.sum(axis=1))[:, None]).any(
            axis=0
        )
        # The largest of d squared errors exceeds this about once in a thousand times.
        singly = squares.max(axis=1) > 2 * np.log(100 * d)
        return (np.bincount(self.groups)[self.groups[leading]] == 1) & ~together & ~singly

    def _update_relevance(self) -> None:
        """MacKay's (1992) fixed point, with the half-normal prior."""
        k, old = self.k, self.relevance
        signal = self.views @ (self.mean[:k] ** 2 / self.prior_variance[:k]).T
        determined = self.views @ (1 - self.variance[:k] / self.prior_variance[:k]).T
        self.relevance = old * (signal + 1) / (determined + old / self.prior.loading_scale**2)
        chance = chance_level(self.views.sum(axis=1, keepdims=True))
        self.on = self.views @ (self.mean[:k] ** 2 / self.variance[:k]).T > chance

    def _transform(self, total: np.ndarray, rotate: bool) -> None:
        """Move scores and loadings against each other, which EM alone does very slowly.

        This is the parameter expansion of Luttinen and Ilin (2010).
        """
        k, n, mean = self.k, self.data.n_rows, self.mean
        shift = np.linalg.lstsq(total[k:, k:], total[k:, :k])[0]
        mean[k:] += shift @ mean[:k]
        scatter = total[:k, :k] - total[:k, k:] @ shift
        squares = (self.views[:, None] * mean[:k]) @ mean[:k].T
        squares += np.eye(k) * (self.views @ self.variance[:k].T)[:, None]
        change = np.diag(np.sqrt(np.diag(scatter) / n))
        if rotate:
            change = _best_change(scatter, squares, self.views.sum(axis=1), n)
        mean[:k], self.variance[:k] = change.T @ mean[:k], change.T**2 @ self.variance[:k]
        self.relevance *= (change * (squares @ change)).sum(axis=1) / diagonal(squares)


def _best_change(
    scatter: np.ndarray, squares: np.ndarray, sizes: np.ndarray, n: float
) -> np.ndarray:
    """The A for which W A and A^-1 z have the highest bound, with the relevances following."""
    k, surplus, step = len(scatter), sizes.sum() - n, (n + sizes.sum()) ** -0.5

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = np.eye(k) + step * flat.reshape(k, k)
        inverse, pulled = np.linalg.inv(change), squares @ change
        lengths, scores = (change * pulled).sum(axis=1), inverse @ scatter @ inverse.T
        value = (np.trace(scores) + sizes @ np.log(lengths).sum(axis=1)) / 2
        value -= surplus * np.linalg.slogdet(change)[1]
        slope = ((sizes[:, None] / lengths)[:, None] * pulled).sum(axis=0)
        return value, step * (slope - inverse.T @ scores - surplus * inverse.T).ravel()

    options = {"maxiter": 15, "ftol": 0}
    found = minimize(objective, np.zeros(k * k), jac=True, method="L-BFGS-B", options=options)
    return np.eye(k) + step * found.x.reshape(k, k)
