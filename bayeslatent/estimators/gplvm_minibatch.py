"""Stochastic variational inference on the uncollapsed bound, a batch of rows at a time.

A batch's scores and the inducing values take natural-gradient steps (Hoffman, Blei, Wang and
Paisley 2013), and the inducing inputs and hyperparameters take Adam's (Kingma and Ba 2015).
"""

from typing import Any

import jax
import numpy as np

from bayeslatent.estimators.gplvm_fit import (
    FEW_PAIRS,
    FULL_BATCH_ROWS,
    Summit,
    cost,
    may_hurry,
    with_nodes,
)
from bayeslatent.inference.runtime import Compiled
from bayeslatent.kernels import Kernel
from bayeslatent.models.gplvm.columns import Columns
from bayeslatent.models.gplvm.expectations import ROWS_A_CHUNK
from bayeslatent.models.gplvm.objective import Objective, State, unpack
from bayeslatent.models.gplvm.uncollapsed import Sums, best_weights, row_sums, uncollapsed_bound
from bayeslatent.models.linalg import diagonal
from bayeslatent.posterior.gplvm_axes import relevance

# Each stage's weight of a batch in the inducing values, and its Adam step. The first only settles
# the scores. In the second the inducing values keep up with any step, and fit each batch too well.
_STAGES = ((0.0, 0.0), (1.0, 1e-2), (0.3, 1e-3), (0.03, 3e-4))
_ROUND_ROWS = 50_000  # at least, in whole passes, between two looks at convergence
_TOLERANCE = 1e-3  # nats a cell that a round must gain for its stage to go on; more if it is dear
_ROUNDING = 1e-9  # of hasty sums, relative to their trace
_DECAYS = np.array([[0.9], [0.99]])  # of Adam's two moments
_REACH = 0.25  # lengthscales that a row may move in one step


def batch_size(n_inducing: int) -> int:
    """Enough rows to determine the inducing values by themselves."""
    return max(ROWS_A_CHUNK, 10 * n_inducing)


class Minibatches:
    """Climbs from `state`, with the inducing values that its rows `fitted` suggest."""

    def __init__(
        self,
        objective: Objective,
        state: State,
        fitted: np.ndarray,
        generator: np.random.Generator,
        bar: Any,
    ) -> None:
        self._objective, self._generator, self._bar = objective, generator, bar
        self._state = State(*(part.copy() for part in state))
        pilot, own, factor = self._batch(state, fitted, generator)
        self._hasty = may_hurry(pilot, own)
        self._sums = row_sums(pilot._replace(hasty=self._hasty), own, factor)
        self._step = Compiled(_step, (objective.kernels, self._hasty))
        self._lengths, self._moves = np.full(len(state.mean), 0.5), np.zeros(state.mean.shape)
        self._moments = np.zeros((2, state.inducing.size + state.log_hyper.size))
        self._steps = self._adam_steps = 0

    def run(self, max_rounds: int) -> Summit:
        """Go from one stage to the next whenever a round gains little."""
        stages, before, trace = list(_STAGES), -np.inf, []
        passes = -(-_ROUND_ROWS // len(self._state.mean))
        seconds = passes * cost(self._objective, self._state) * (1 if self._hasty else 4)
        tolerance = np.clip(seconds, 1, 10) * _TOLERANCE
        for _ in range(max_rounds):
            height = sum(self._pass(*stages[0]) for _ in range(passes)) / passes
            trace.append(height)
            gain, before = (height - before) / self._objective.data.n_cells, height
            if gain < tolerance:
                stages, before = stages[1:], -np.inf
            if not stages or np.isnan(height):
                break
        return Summit(self._state, height, not stages, self._steps, tuple(trace))

    def hyperparameter_slope(self, state: State) -> np.ndarray:
        """Of the collapsed bound, estimated from the same rows and sigma points in every call."""
        fixed, n = np.random.default_rng(0), len(state.mean)
        batch, own, factor = self._batch(state, fixed.permutation(n)[:FULL_BATCH_ROWS], fixed)
        return self._step(batch.data, batch.nodes, own, factor, self._sums, 1.0)[1].log_hyper

    def _batch(
        self, state: State, rows: np.ndarray, generator: np.random.Generator
    ) -> tuple[Objective, State, float]:
        """The objective and state of some rows, and how many rows each stands for."""
        own = state._replace(mean=state.mean[rows], log_variance=state.log_variance[rows])
        objective = self._objective._replace(data=self._objective.data.batch(rows))
        return with_nodes(objective, own, generator, FEW_PAIRS), own, len(state.mean) / len(rows)

    def _pass(self, weight: float, rate: float) -> float:
        """The mean of the batches' bounds, or NaN as soon as a gradient is not finite."""
        n, total = len(self._state.mean), 0.0
        count = -(-n // batch_size(self._state.inducing.shape[1]))
        for rows in np.resize(self._generator.permutation(n), (count, -(-n // count))):
            batch, own, factor = self._batch(self._state, rows, self._generator)
            found = self._step(batch.data, batch.nodes, own, factor, self._sums, weight)
            (bound, sums), slopes = found
            if not all(np.isfinite(part).all() for part in slopes):
                return np.nan
            self._sums, total = sums, total + bound
            self._move_scores(rows, slopes.mean / factor, slopes.log_variance / factor)
            if rate:
                self._move_shared(slopes, rate)
            self._steps += 1
            self._bar.update()
        return float(total / count)

    def _move_scores(self, rows: np.ndarray, of_mean: np.ndarray, of_log: np.ndarray) -> None:
        """The guide leaves out the correlations within a row, so one that overshot slows down."""
        state = self._state
        overshot = (of_mean * self._moves[rows]).sum(axis=1) < 0
        self._lengths[rows] = np.clip(self._lengths[rows] * np.where(overshot, 0.6, 1.2), 0.05, 1)
        # 1 - 2 * slope is the precision that the gradient asks for, over the present one.
        state.log_variance[rows] -= 0.7 * np.log(np.clip(1 - 2 * of_log, 0.25, 100))
        move = self._lengths[rows, None] * np.exp(state.log_variance[rows]) * of_mean
        views = unpack(self._objective.kernels, state.log_hyper)
        reach = np.linalg.norm(move * np.max([relevance(view) for view in views], axis=0), axis=1)
        self._moves[rows] = move / np.maximum(reach / _REACH, 1)[:, None]
        state.mean[rows] += self._moves[rows]

    def _move_shared(self, slopes: State, rate: float) -> None:
        state, slope = self._state, np.r_[slopes.inducing.ravel(), slopes.log_hyper]
        self._adam_steps += 1
        self._moments += (1 - _DECAYS) * (np.stack([slope, slope**2]) - self._moments)
        mean, square = self._moments / (1 - _DECAYS**self._adam_steps)
        inducing, hyper = np.split(rate * mean / np.sqrt(square + 1), [state.inducing.size])
        state.inducing[:] += inducing.reshape(state.inducing.shape)
        state.log_hyper[:] += hyper


def _step(
    fixed: tuple[tuple[Kernel, ...], bool],
    data: Columns,
    nodes: jax.Array | None,
    state: State,
    factor: float,
    past: list[Sums],
    weight: float,
) -> Any:
    """A batch's bound and the new running sums, and the gradient with the inducing values held."""
    kernels, hasty = fixed
    objective = Objective(data, kernels, nodes, hasty=hasty)

    def log_joint(state: State) -> tuple[jax.Array, list[Sums]]:
        sums = row_sums(objective, state, factor)
        # The natural parameters are linear in the sums, so this is a natural-gradient step.
        running = jax.tree.map(lambda old, new: old + weight * (new - old), past, sums)
        held = list(map(_above_rounding, running)) if hasty else running
        weights = best_weights(objective, *jax.lax.stop_gradient((state, held)))
        bound = uncollapsed_bound(objective, state, sums, weights, factor)
        return bound + objective.log_prior(state.log_hyper), running

    return jax.value_and_grad(log_joint, has_aux=True)(state)


def _above_rounding(sums: Sums) -> Sums:
    """Hasty sums over many rows can be indefinite. Any weights give a bound, so a ridge is safe."""
    ridge = _ROUNDING * diagonal(sums.square).sum(axis=-1)[:, None, None]
    return sums._replace(square=sums.square + ridge * np.eye(sums.square.shape[-1]))
