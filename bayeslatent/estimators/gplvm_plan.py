"""From a GP-LVM's settings and data to its posterior: each method starts the next."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np

from bayeslatent.estimators import gplvm_nuts
from bayeslatent.estimators.gplvm_ascent import MEMORY, ROUND
from bayeslatent.estimators.gplvm_fit import (
    FEW_PAIRS,
    FULL_BATCH_ROWS,
    Search,
    Summit,
    elbo,
    hyperparameter_guide,
    with_nodes,
)
from bayeslatent.estimators.gplvm_minibatch import Minibatches, batch_size
from bayeslatent.estimators.gplvm_starts import Start, initial_state, is_torn, rejoined_starts
from bayeslatent.inference.progress import progress_bar
from bayeslatent.inference.report import Report
from bayeslatent.kernels import Kernel, Linear
from bayeslatent.kernels.base import is_lengthscale
from bayeslatent.memory import require_memory
from bayeslatent.models.gplvm.columns import Columns
from bayeslatent.models.gplvm.objective import Objective, State, pack, settle_scale, unpack
from bayeslatent.posterior.gplvm_axes import relevance, sort_axes
from bayeslatent.posterior.gplvm_mapping import Mapping
from bayeslatent.posterior.gplvm_rows import best_candidates, better_modes, place_rows
from bayeslatent.settings import MAP, NUTS, SVI, Method, UnsuitableModelError, planned_draws

DEFAULT_INDUCING = 50
_PILOT_ROWS = 2500
_MOST_ROWS = {MAP: 4000, NUTS: 500}  # of an exact fit
_SVI_CHAINS = 4
_RELOCATIONS = 3
_MANY_GAPS = 0.15  # the share of missing cells beyond which they mislead the automatic starts
_SUREST = 0.6  # the share of rows whose imputed cells a restart trusts
_RESTARTS, _CLEAR_GAIN = 4, 3.0  # the most, and the nats that one must gain to earn another
_WARM_STEPS = 300  # of the variational fit that starts MAP


class Fitted(NamedTuple):
    """`state` has a leading axis of draws after NUTS. The draws are (chain, draw, ...)."""

    state: State
    bound: float
    log_hyper: np.ndarray
    intercept: np.ndarray  # standardised
    stats: dict[str, np.ndarray]
    report: Report


def check_kernel(kernel: Kernel, n_components: int) -> None:
    """It must be a covariance, and one that JAX can differentiate."""
    try:
        kernel.check_covariance(n_components)
    except ValueError as error:
        raise UnsuitableModelError(str(error)) from None
    try:
        jax.eval_shape(lambda z: kernel(z), np.zeros((3, n_components), np.float32))
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            "A GP-LVM differentiates its kernel, so the function must take JAX arrays as well as "
            "NumPy's. Take its operations from x.__array_namespace__()."
        ) from error


def check_size(
    shape: tuple[int, int], n_components: int, n_inducing: int | None, settings: Method
) -> None:
    """Refuse what would exhaust the memory, or take days, before any work is done."""
    n, d = shape
    if isinstance(settings, NUTS) and n > _MOST_ROWS[NUTS]:
        raise UnsuitableModelError(
            f"NUTS on a GP-LVM takes at most {_MOST_ROWS[NUTS]} rows, not {n:,}: its time grows "
            "with their cube and its memory with their square. Use method='svi', whose inducing "
            "points (n_inducing) make both linear."
        )
    if isinstance(settings, MAP) and n_inducing is None and n > _MOST_ROWS[MAP]:
        raise UnsuitableModelError(
            f"An exact GP-LVM takes at most {_MOST_ROWS[MAP]:,} rows, not {n:,}: its time grows "
            "with their cube and its memory with their square. Set n_inducing, such as "
            f"n_inducing={DEFAULT_INDUCING}, for the sparse bound."
        )
    history = 4 * MEMORY if isinstance(settings, MAP) or n <= FULL_BATCH_ROWS else 0
    numbers = n * (6 * d + (history + 60) * n_components)
    require_memory(numbers, f"A GP-LVM of {n:,} rows", "Fit a subset, and transform the rest.")


@dataclass(frozen=True)
class Plan:
    objective: Objective
    cells: np.ndarray  # (row, feature), standardised, with NaN
    n_components: int
    n_inducing: int | None
    generator: np.random.Generator
    progress: bool | None
    may_restart: bool  # false if the user chose the start

    def run(self, starts: Iterator[Start], settings: Method) -> Fitted:
        self._check_memory(self.objective.data, settings)
        with progress_bar("GP-LVM", show=self.progress) as bar:
            if isinstance(settings, MAP):
                return self._map(starts, settings, bar)
            fitted = self._svi(starts, settings if isinstance(settings, SVI) else SVI(), bar)
        return self._nuts(fitted, settings) if isinstance(settings, NUTS) else fitted

    @property
    def _size(self) -> int:
        return min(self.n_inducing or DEFAULT_INDUCING, self.objective.data.n_rows)

    @property
    def _linear(self) -> bool:
        return all(isinstance(kernel, Linear) for kernel in self.objective.kernels)

    def _check_memory(self, data: Columns, settings: Method) -> None:
        groups = sum(len(block.features) for view in data.views for block in view)
        m, request = self._size, f"{groups:,} column(s) with different missing cells"
        numbers = m * m * (12 * groups + 4 * min(data.n_rows, 1024))
        require_memory(numbers, f"A GP-LVM with {m:,} inducing points", "Lower n_inducing.")
        if isinstance(settings, NUTS) or (isinstance(settings, MAP) and self.n_inducing is None):
            cure = "Use method='svi', or method='map' with n_inducing."
            require_memory(8 * groups * data.n_rows**2, f"An exact GP-LVM of {request}", cure)

    def _state(self, start: Start) -> State:
        size = self.n_components if self._linear else self._size
        return initial_state(start, self.objective.kernels, self.n_components, size, self.generator)

    def _race(self, starts: Iterator[Start], max_steps: int, bar: Any) -> tuple[Search, Summit]:
        first = self._state(next(starts))
        objective = with_nodes(
            self.objective._replace(flat=False), first, self.generator, FEW_PAIRS
        )
        search = Search(objective, first, bar)
        # Several views have one more start, from kernel CCA.
        n_starts = int(np.clip(0.015 / search.cost, 2, 5)) + (len(objective.kernels) > 1)
        n_starts = 1 if self._linear else n_starts
        states = [first, *map(self._state, islice(starts, n_starts - 1))]
        return search, search.run(states, max_steps)

    def _relocate(self, search: Search, summit: Summit, max_steps: int) -> Summit:
        """Missing cells mislead the start, and a row cannot climb from one mode to another."""
        gappy = np.flatnonzero(np.isnan(self.cells).any(axis=1))
        for _ in range(0 if self._linear or not len(gappy) else _RELOCATIONS):
            state = summit.state
            mapping = Mapping(search.objective, state)
            mean = state.mean.copy()
            mean[gappy] = better_modes(mapping, self.cells[gappy], mean[gappy])
            if summit.steps >= max_steps or np.array_equal(mean, state.mean):
                break
            found = search.run([state._replace(mean=mean)], max_steps - summit.steps)
            if found.height <= summit.height:
                break
            steps, trace = summit.steps + found.steps, summit.trace + found.trace
            summit = found._replace(steps=steps, trace=trace)
        return summit

    def _restarts(self, search: Search, state: State) -> Iterator[Start]:
        """From the rows with most cells, and those that a fit is surest of. None if it is whole."""
        mapping, missing = Mapping(search.objective, state), np.isnan(self.cells)
        fitted, gaps = mapping.mean(state.mean), missing.sum(axis=1)
        fullest = gaps <= np.median(gaps)
        each = [relevance(view) for view in unpack(self.objective.kernels, state.log_hyper)]
        if not is_torn(fitted[fullest], state.mean[fullest] * np.max(each, axis=0)):
            return
        yield from rejoined_starts(self.cells, fitted, fullest, self.n_components)
        imputed, variance = place_rows(mapping, self.cells).cells
        doubt = (variance * missing).max(axis=1)
        surest = doubt <= np.quantile(doubt, _SUREST)
        yield from rejoined_starts(self.cells, imputed, surest, self.n_components)

    def _rejoin(self, search: Search, summit: Summit, max_steps: int) -> Summit:
        """With many cells missing a first fit often comes out in pieces, so start again from it."""
        if self._linear or not self.may_restart or np.isnan(self.cells).mean() < _MANY_GAPS:
            return summit
        for _ in range(_RESTARTS):
            if not (states := list(map(self._state, self._restarts(search, summit.state)))):
                break
            found = self._relocate(search, search.run(states, max_steps), max_steps)
            if found.height < summit.height + _CLEAR_GAIN:
                break
            summit = found
        return summit

    def _climb(self, starts: Iterator[Start], rounds: int, bar: Any) -> tuple[Search, Summit]:
        max_steps = ROUND * rounds
        search, summit = self._race(starts, max_steps, bar)
        return search, self._rejoin(search, self._relocate(search, summit, max_steps), max_steps)

    def _climb_in_batches(
        self, starts: Iterator[Start], rounds: int, bar: Any
    ) -> tuple[Minibatches, Summit]:
        """A pilot fit to some rows finds the map's shape, which small steps could not unfold."""
        objective, rows = self.objective, self._pilot_rows()
        data = objective.data.subset(rows)
        cells = self.cells - (data.centre - objective.data.centre) / data.scale
        pilot = replace(self, objective=objective._replace(data=data), cells=cells[rows])
        starts = (start._replace(scores=start.scores[rows]) for start in starts)
        search, (state, _, _, steps, _) = pilot._climb(starts, rounds, bar)

        like = best_candidates(Mapping(search.objective, state), cells, state.mean)
        like[rows] = np.arange(len(rows))
        state = state._replace(mean=state.mean[like], log_variance=state.log_variance[like])
        batches = Minibatches(objective, state, rows, self.generator, bar)
        summit = batches.run(rounds)
        return batches, summit._replace(steps=steps + summit.steps)

    def _pilot_rows(self) -> np.ndarray:
        """Random rows, favouring those that have a rarely observed feature."""
        seen = ~np.isnan(self.cells)
        rarity = (seen / seen.sum(axis=0)).max(axis=1)
        count = min(max(_PILOT_ROWS, batch_size(self._size)), len(seen))
        return self.generator.choice(len(seen), count, replace=False, p=rarity / rarity.sum())

    def _svi(self, starts: Iterator[Start], settings: SVI, bar: Any) -> Fitted:
        climb = self._climb_in_batches if len(self.cells) > FULL_BATCH_ROWS else self._climb
        climber, summit = climb(starts, settings.max_iterations, bar)
        state = sort_axes(summit.state, self.objective.kernels)
        guide = hyperparameter_guide(climber.hyperparameter_slope, state)
        shape = _SVI_CHAINS, -(-planned_draws(settings) // _SVI_CHAINS)
        report = Report(
            "svi",
            summit.converged,
            *elbo(self.objective, state, guide, self.generator),
            iterations=summit.steps,
            doubt="SVI treats the rows' scores and the hyperparameters as independent",
            trace=summit.trace,
        )
        objective = with_nodes(self.objective, state, self.generator)
        mapping = Mapping(objective, state)
        intercept = self.generator.normal(
            mapping.intercept, np.sqrt(mapping.intercept_variance), (*shape, len(mapping.intercept))
        )
        log_hyper = guide.points(self.generator.standard_normal((*shape, len(guide.loc))))
        return Fitted(state, objective.terms(state).bound, log_hyper, intercept, {}, report)

    def _map(self, starts: Iterator[Start], settings: MAP, bar: Any) -> Fitted:
        """The variational bound has fewer poor optima, so it goes first unless PCA is exact."""
        kernels = self.objective.kernels
        if self._linear:
            state = self._state(next(starts))
        else:
            max_steps = min(_WARM_STEPS, settings.max_iterations)
            state = self._rejoin(*self._race(starts, max_steps, bar), max_steps).state
        # A dimension that was switched off gets another chance.
        views = unpack(kernels, state.log_hyper)
        for view in views:
            for name in (name for name in view if is_lengthscale(name)):
                view[name] = np.minimum(view[name], 30 * view[name].min())
        inducing = None if self.n_inducing is None else state.inducing
        state = settle_scale(State(state.mean, None, inducing, pack(views)))
        summit = Search(self.objective, state, bar).run([state], settings.max_iterations)
        state = sort_axes(summit.state, kernels)
        draws = state.log_hyper[None, None], Mapping(self.objective, state).intercept[None, None]
        report = Report("map", summit.converged, iterations=summit.steps)
        return Fitted(state, self.objective.terms(state).bound, *draws, {}, report)

    def _nuts(self, start: Fitted, settings: NUTS) -> Fitted:
        intercept = start.intercept.mean(axis=(0, 1))
        states, intercept, chains = gplvm_nuts.sample(
            self.objective, start.state, intercept, settings, self.generator, self.progress
        )
        report = replace(
            start.report,
            method="nuts",
            converged=chains.converged,
            doubt="",
            trace=(),
            r_hat=float(np.nanmax(chains.mixing.r_hat)),
            ess_bulk=float(np.nanmin(chains.mixing.ess_bulk)),
            divergences=int(chains.stats["diverging"].sum()),
        )
        log_hyper, intercept = (
            part.reshape(*chains.points.shape[:2], -1) for part in (states.log_hyper, intercept)
        )
        return Fitted(states, start.bound, log_hyper, intercept, chains.stats, report)
