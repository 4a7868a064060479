"""Fitting a GP-LVM: a race between starts, a climb to the top, and the hyperparameters' spread."""

from collections.abc import Callable, Iterable
from operator import methodcaller
from typing import Any, NamedTuple

import jax
import numpy as np

from bayeslatent.estimators.gplvm_ascent import ROUND, Ascent
from bayeslatent.inference import evidence
from bayeslatent.inference.guide import Guide, map_spectrum
from bayeslatent.inference.runtime import Compiled, in_threads
from bayeslatent.kernels import RBF
from bayeslatent.models.gplvm.expectations import has_closed_form, sigma_points
from bayeslatent.models.gplvm.objective import (
    Objective,
    State,
    log_hyperprior,
    settle_scale,
    unpack,
)
from bayeslatent.posterior.gplvm_axes import relevance

FULL_BATCH_ROWS = 10_000  # beyond it SVI takes minibatches
FEW_PAIRS = 4  # of sigma points: enough to climb by, and where many rows average the errors out
_HASTY_LIMIT = 5e8  # of rows times kernel variance over noise variance


class Summit(NamedTuple):
    state: State
    height: float
    converged: bool
    steps: int
    trace: tuple[float, ...]  # the height after each round


def with_nodes(
    objective: Objective, state: State, generator: np.random.Generator, n_pairs: int | None = None
) -> Objective:
    """With new sigma points, at least `n_pairs` pairs of them, if any kernel needs them."""
    if state.log_variance is None or all(map(has_closed_form, objective.kernels)):
        return objective
    shape = state.mean.shape
    n_pairs = n_pairs or (FEW_PAIRS if shape[0] > FULL_BATCH_ROWS else 16)
    return objective._replace(nodes=sigma_points(shape, max(n_pairs, shape[1]), generator))


def may_hurry(objective: Objective, state: State) -> bool:
    """Whether hasty statistics (see `Basis`) would save time and keep enough digits."""
    views = unpack(objective.kernels, state.log_hyper)
    ratios = [
        view["variance"] / (view["noise"] + floor)
        for kernel, view, floor in zip(
            objective.kernels, views, objective.data.noise_floor, strict=True
        )
        if isinstance(kernel, RBF)
    ]
    if state.log_variance is None or not ratios:
        return False
    return bool(len(state.mean) * max(ratios) <= _HASTY_LIMIT)


def cost(objective: Objective, state: State) -> float:
    """Roughly the seconds of a gradient. Effort is planned by it and never by the clock."""
    (n, q), seconds = state.mean.shape, 3e-4 + 1e-7 * state.mean.size
    for kernel, blocks in zip(objective.kernels, objective.data.views, strict=True):
        groups, width = sum(len(b.features) for b in blocks), sum(b.features.size for b in blocks)
        if state.inducing is None:
            seconds += groups * n * n * (n * 4e-11 + 1e-8 + width / groups * 1e-10)
            continue
        m, nodes = state.inducing.shape[1], 1
        if state.log_variance is not None:
            nodes = 1 if has_closed_form(kernel) else 2 * max(q, FEW_PAIRS)
            seconds += isinstance(kernel, RBF) * n * m * m * (20 + q) * 6e-11
        seconds += n * m * (nodes * (q + m / 8) * 2e-9 + (groups * m + width) * 1e-10)
    return seconds


class Search:
    """Climbs an objective over states shaped like `like`, and counts its steps on `bar`."""

    def __init__(self, objective: Objective, like: State, bar: Any) -> None:
        self.objective, self._bar, self.cost = objective, bar, cost(objective, like)
        self._shapes = tuple(None if part is None else part.shape for part in like)
        self._n_cells = objective.data.n_cells
        self._compile(may_hurry(objective, like))

    def _compile(self, hasty: bool) -> None:
        self._hasty = hasty
        self._evaluate = Compiled(_evaluate, (self.objective._replace(hasty=hasty), self._shapes))

    def _function(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._evaluate(point)
        self._bar.update()
        return value, gradient

    def run(self, starts: Iterable[State], max_steps: int) -> Summit:
        """Halve the field after every few steps, then take the winner as high as it goes."""
        field = [self._ascent(start) for start in starts]
        heat = int(np.clip(0.25 / self.cost, 2 * ROUND, 4 * ROUND))
        while len(field) > 1:
            in_threads(methodcaller("advance", min(heat, max_steps - field[0].steps)), field)
            best, *rest = sorted(field, key=lambda ascent: -ascent.value)[: (len(field) + 1) // 2]
            # A start that draws level with the best has found the same place.
            field = [best, *(other for other in rest if other.value < best.value - 1)]
        (ascent,), taken, earlier = field, 0, list[float]()
        if not np.isfinite(ascent.value):
            raise ValueError("The kernel or its gradient is not finite at the start of the fit.")

        # The last nats of a large fit come slowly and no longer move the embedding.
        rounds = 4 if self.cost < 0.02 else 2
        tolerance = 0.02 + rounds * self._n_cells * np.clip(self.cost / 4, 5e-5, 1e-3)
        while True:
            state, heights = _unflatten(ascent.point, self._shapes), ascent.heights
            if self._hasty and not may_hurry(self.objective, state):
                self._compile(hasty=False)
                earlier += heights[:-1]
                taken, ascent = taken + ascent.steps, self._ascent(state)
                continue
            steps = taken + ascent.steps
            level = len(heights) > rounds and heights[-1] < heights[-1 - rounds] + tolerance
            arrived = ascent.stalled or level
            if arrived or steps >= max_steps:
                trace = (*earlier, *heights)
                return Summit(settle_scale(state), ascent.value, bool(arrived), steps, trace)
            ascent.advance(min(ROUND, max_steps - steps))

    def _ascent(self, state: State) -> Ascent:
        # A scale for the means, the variances, each inducing input and each hyperparameter.
        sizes = [part.size for part in state[:2] if part is not None]
        if state.inducing is not None:
            sizes += [state.mean.shape[1]] * (state.inducing.size // state.mean.shape[1])
        sizes += [1] * len(state.log_hyper)
        groups = np.repeat(np.arange(len(sizes)), sizes)
        return Ascent(self._function, self._spread, groups, _flatten(state))

    def _spread(self, point: np.ndarray) -> np.ndarray:
        state, kernels = _unflatten(point, self._shapes), self.objective.kernels
        views = unpack(kernels, state.log_hyper)
        squares = np.maximum([relevance(view) for view in views], 0.1) ** 2
        if state.log_variance is None:
            noises = [view["noise"] for view in views] + self.objective.data.noise_floor
            noise = noises.min() * len(state.mean) / self._n_cells
            mean = np.broadcast_to(noise / squares.max(axis=0), state.mean.shape)
            log_variance = None
        else:
            mean, log_variance = np.exp(state.log_variance), np.ones(state.mean.shape)
        unit, inducing = 1 / self._n_cells, None
        if state.inducing is not None:
            inducing = np.broadcast_to(10 * unit / squares[:, None], state.inducing.shape)
        return _flatten(State(mean, log_variance, inducing, np.full(len(state.log_hyper), unit)))

    def hyperparameter_slope(self, state: State) -> np.ndarray:
        return self._function(_flatten(state))[1][-len(state.log_hyper) :]


def hyperparameter_guide(slope: Callable[[State], np.ndarray], state: State) -> Guide:
    """A Gaussian over the log hyperparameters, from the curvature with all else held."""

    def at(shift: np.ndarray) -> np.ndarray:
        return slope(state._replace(log_hyper=state.log_hyper + shift))

    size, step = len(state.log_hyper), 0.02
    curvature = np.array([at(-shift) - at(shift) for shift in step * np.eye(size)]) / (2 * step)
    curvature = np.nan_to_num(curvature + curvature.T) / 2
    # A flat direction stays narrow, as any guide gives a bound and a wide one a poor bound.
    scale = map_spectrum(lambda h: np.maximum(abs(h), 2) ** -0.5, curvature)
    return Guide(state.log_hyper, scale)


def elbo(
    objective: Objective, state: State, guide: Guide, generator: np.random.Generator
) -> evidence.Measured:
    """From fresh draws of the hyperparameters and fresh sigma points, at full precision."""
    log_prior = Compiled(log_hyperprior, objective.kernels)

    def log_joint(log_hyper: np.ndarray) -> float:
        terms = with_nodes(objective, state, generator).terms(state._replace(log_hyper=log_hyper))
        return terms.objective + log_prior(log_hyper)

    n_draws = 5 if len(state.mean) > FULL_BATCH_ROWS else 24  # each is a pass over the rows
    noise = generator.standard_normal((n_draws, len(guide.loc)))
    joint = np.array([log_joint(point) for point in guide.points(noise)])
    return evidence.elbo(joint - guide.log_density(noise))


def _flatten(state: State) -> np.ndarray:
    return np.concatenate([part.ravel() for part in state if part is not None])


def _unflatten(point: Any, shapes: tuple[Any, ...]) -> State:
    parts, used = [], 0
    for shape in shapes:
        size = 0 if shape is None else int(np.prod(shape))
        parts.append(shape and point[used : (used := used + size)].reshape(shape))
    return State(*parts)


def _evaluate(fixed: tuple[Objective, Any], point: jax.Array) -> Any:
    objective, shapes = fixed

    def log_joint(point: jax.Array) -> jax.Array:
        state = settle_scale(_unflatten(point, shapes))
        log_prior = objective.log_prior(state.log_hyper)
        return objective.terms(state).objective + log_prior

    return jax.value_and_grad(log_joint)(point)
