"""Fitting the linear model: eigen-solver, then the mode, then the posterior around it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from bayeslatent.data.blocks import Observations
from bayeslatent.inference.map import Mode, find_mode
from bayeslatent.inference.methods import Result, infer
from bayeslatent.inference.target import Density, Problem, Target
from bayeslatent.models.charts import chart_around
from bayeslatent.models.linalg import diagonal
from bayeslatent.models.linear import linear_model
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import Estimate, eigen_starts
from bayeslatent.models.structures import Canonical, Structure
from bayeslatent.posterior.linear import Describer, Draws, monitored, noise_of
from bayeslatent.settings import MAP, Method

_MARGIN = 2.0  # standard errors by which a strong component clears chance
_MOST_STARTS = 48
_SEARCH_COST = 0.004  # the number of starts times the seconds of a gradient
_STEPS_A_CHART = 60
_AUTO_NUMBERS = 2e4  # in one draw, beyond which "auto" keeps to SVI's fewer draws


@dataclass(frozen=True)
class LinearFit:
    """One model and its data. `density` is what the search for a mode maximises."""

    noise: str
    structure: Structure
    prior: ScaledPrior
    data: Observations
    density: Density
    progress: bool | None

    def run(
        self, start: Estimate | None, settings: Method | None, generator: np.random.Generator
    ) -> Result:
        starts = eigen_starts(self.structure, self.prior, self.data)
        complete = all(block.patterns is None for block in self.data.blocks)
        is_map = isinstance(settings, MAP)
        if isinstance(self.structure, Canonical) and complete and not is_map:
            # CCA is the maximum already, and a search would compile a second chart.
            estimate, steps = next(starts), 0
        else:
            limit = settings.max_iterations if isinstance(settings, MAP) else MAP().max_iterations
            estimate, steps = self._best_mode(starts if start is None else [start], limit)
            if is_map:
                settings = MAP(max_iterations=max(limit - steps, 1))

        target = self._target(estimate, None if is_map else _MARGIN)
        origin = self._estimate(target, np.zeros(target.size))
        describer = Describer(origin, self.structure.view_sizes, self.prior.scale)
        n_weak = 0 if is_map else target.problem.chart.n_weak  # type: ignore[attr-defined]
        failures: list[Exception] = []

        def describe(points: np.ndarray) -> Draws:
            sites = self._sites(target, points)
            try:
                return describer(sites)
            except (np.linalg.LinAlgError, MemoryError) as error:
                failures.append(error)
                return sites

        result = infer(
            target,
            settings,
            generator,
            describe=describe,
            monitor=monitored,
            mode_density=self.density,
            doubt="a component is barely stronger than chance" if n_weak else "",
            may_sample=numbers_a_draw(self.noise, self.structure) <= _AUTO_NUMBERS,
            progress=self.progress,
        )
        report = replace(result.report, iterations=result.report.iterations + is_map * steps)
        if failures:
            fault = f"The draws are kept as they came, since aligning them failed: {failures[0]!r}"
            report = replace(report, converged=False, fault=fault)
        return result._replace(report=report)

    def _best_mode(self, starts: Iterable[Estimate], limit: int) -> tuple[Estimate, int]:
        """The highest of several climbs: the more summits they find, the more starts are tried."""
        climbs = []
        for start in islice(starts, int(np.clip(_SEARCH_COST / self._cost(), 1, _MOST_STARTS))):
            climbs.append(self._climb(start, limit))
            heights = np.sort([mode.log_density for _, mode in climbs])
            if len(climbs) >= 8 * (1 + (heights[1:] > heights[:-1] + 0.1).sum()):
                break
        estimate, mode = max(climbs, key=lambda climb: climb[1].log_density)
        return estimate, mode.iterations

    def _climb(self, estimate: Estimate, limit: int) -> tuple[Estimate, Mode]:
        """A chart is well scaled only near its origin, so move it along with the search."""
        steps, height = 0, -np.inf
        while True:
            target = self._target(estimate, None)
            budget = min(_STEPS_A_CHART, limit - steps)
            mode = find_mode(target, self.density, budget, tolerance=1e-6, progress=self.progress)
            estimate, steps = self._estimate(target, mode.point), steps + max(mode.iterations, 1)
            arrived = mode.iterations < budget and np.abs(mode.point).max() < 10
            if arrived or steps >= limit or mode.log_density < height + 1e-3:
                return estimate, mode._replace(iterations=steps)
            height = mode.log_density

    def _target(self, estimate: Estimate, margin: float | None) -> Target:
        arguments = {
            "data": self.data,
            "view_sizes": self.structure.view_sizes,
            "n_components": self.structure.n_components,
            "noise": self.noise,
            "prior": self.prior,
        }
        chart = chart_around(estimate, self.structure, self.prior, self.data, margin)
        return Target(Problem(linear_model, arguments, chart), self._cost())

    def _sites(self, target: Target, points: np.ndarray) -> Draws:
        if self.noise != "full":
            return target.values(points, ("intercept", "loadings", "noise_variance"))
        sites = target.values(points, ("intercept", "loadings", "noise_covariance"))
        return sites | {"noise_variance": diagonal(sites["noise_covariance"]).copy()}

    def _estimate(self, target: Target, point: np.ndarray) -> Estimate:
        sites = self._sites(target, point[None])
        return Estimate(sites["intercept"][0], sites["loadings"][0], noise_of(sites)[0])

    def _cost(self) -> float:
        """Roughly the seconds of a gradient, from the number of operations."""
        d, k = len(self.prior.scale), self.structure.n_components
        full = self.noise == "full"
        products, others = (25 * d**3, 2e4) if full else (20 * d * k * k, 5e3 + 10 * d * (k + 1))
        for block in self.data.blocks:
            groups, depth, _ = block.values.shape
            products += groups * depth * d * (12 * d if full else 12 * k)
            others += groups * depth * d * 4
            if block.patterns is not None:
                unknowns = block.patterns.gaps.shape[1] if full else k
                products += 0 if full else 4 * groups * d * k * k
                others += groups * unknowns**2 * (unknowns / 2 + 10)
        return products / 3e10 + others / 1e9 + 1e-5


def numbers_a_draw(noise: str, structure: Structure) -> int:
    d = sum(structure.view_sizes)
    return d * (2 * structure.n_components + 2 + (d if noise == "full" else 0))
