"""Fitting the linear model: eigen-solver, then the mode, then the posterior around it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from bayeslatent.data.blocks import Block, Observations
from bayeslatent.inference.map import Mode, find_mode
from bayeslatent.inference.methods import Result, infer
from bayeslatent.inference.runtime import on_device
from bayeslatent.inference.target import Density, Problem, Target
from bayeslatent.models.ard_start import settle_relevance, without_faint_loadings
from bayeslatent.models.charts import LinearChart, chart_around
from bayeslatent.models.linalg import diagonal
from bayeslatent.models.linear import linear_model
from bayeslatent.models.loadings import Relevant
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import (
    Estimate,
    eigen_starts,
    leaves_only_noise,
    start_from_relations,
)
from bayeslatent.models.structures import Canonical, Structure
from bayeslatent.posterior.linear import Describer, Draws, monitored, noise_of
from bayeslatent.settings import MAP, NUTS, Method

_MARGIN = 2.0  # standard errors by which a strong component clears chance
_MOST_STARTS = 48
_SEARCH_COST = 0.004  # the number of starts times the seconds of a gradient
_STEPS_A_CHART = 60
_AUTO_NUMBERS = 2e4  # in one draw, beyond which "auto" keeps to SVI's fewer draws
_MANY_LOADINGS = 1e4
_FIRST_DOF = 5.0
_QUICK_CELLS = 2e4  # from which the quick likelihood is worth the digits that it loses,
_QUICK_NOISE = 1e-5  # if the noise is at least this share of every feature's variance


@dataclass(frozen=True)
class LinearFit:
    """One model and its data. `density` is what the search for a mode maximises."""

    options: dict[str, Any]  # the arguments of `linear_model` that choose the model
    structure: Structure
    prior: ScaledPrior
    data: Observations
    typical: Observations  # for starts and charts: the data, under Student-t less its outliers
    density: Density
    progress: bool | None

    def find_estimate(
        self, start: Estimate | None, settings: Method | None
    ) -> tuple[Estimate, int]:
        """The point that the method starts from, and the L-BFGS steps that finding it took."""
        given = self.structure, self.prior, self.typical
        heavy = self.options["likelihood"] == "student_t"
        starts = (
            own._replace(dof=_FIRST_DOF if heavy else None)
            for own in (eigen_starts(*given) if start is None else [start])
        )
        if self._has_ard:
            return self._best_relevance(next(starts), try_others=start is None), 0
        complete = all(block.patterns is None for block in self.data.blocks)
        closed_form = isinstance(self.structure, Canonical) and complete and not heavy
        if closed_form and not isinstance(settings, MAP):
            # CCA is the maximum already, and a search would compile a second chart.
            return next(eigen_starts(*given)), 0
        return self._best_mode(starts, (settings if isinstance(settings, MAP) else MAP()))

    def prepare(
        self,
        estimate: Estimate,
        steps: int,
        settings: Method | None,
        varimax: bool,
        unit: np.ndarray,
        generator: np.random.Generator,
    ) -> Callable[[], Result]:
        """Compile, and return the call that runs the method from the result of `find_estimate`."""
        if is_map := isinstance(settings, MAP):
            settings = MAP(max_iterations=max(settings.max_iterations - steps, 1))
        # On wide data the start under ARD is as good a guide as gradients would make of it.
        plain = self.options["likelihood"] == "gaussian" and not self.options["own_terms"]
        wide = self._has_ard and estimate.loadings.size > _MANY_LOADINGS
        if wide and not isinstance(settings, NUTS):
            estimate = without_faint_loadings(estimate, self.structure.view_sizes)
        may_stand = wide and plain and not isinstance(settings, MAP | NUTS)
        chart = self._chart(estimate, None if is_map else _MARGIN)
        target = self._target(estimate, chart, gradient=not may_stand)
        origin = self._estimate(target, np.zeros(target.size))
        describer = Describer(origin, self.structure, self.prior.scale, unit, varimax)
        failures: list[Exception] = []

        def describe(points: np.ndarray) -> Draws:
            sites = self._sites(target, points)
            try:
                return describer(sites)
            except (np.linalg.LinAlgError, MemoryError) as error:
                failures.append(error)
                return sites

        weak = chart.n_weak and not is_map

        def run() -> Result:
            result = infer(
                target,
                settings,
                generator,
                describe=describe,
                monitor=lambda draws: monitored(draws, axes_are_loose=self._has_ard),
                mode_density=self.density,
                fitted=self._has_ard,
                may_stand=may_stand,
                doubt="a component is barely stronger than chance" if weak else "",
                may_sample=self._may_sample,
                progress=self.progress,
            )
            report = replace(result.report, iterations=result.report.iterations + is_map * steps)
            if failures:
                fault = (
                    f"The draws are kept as they came, since aligning them failed: {failures[0]!r}"
                )
                report = replace(report, converged=False, fault=fault)
            return result._replace(report=report)

        return run

    @property
    def _has_ard(self) -> bool:
        return isinstance(self.structure.loadings, Relevant)

    @property
    def _may_sample(self) -> bool:
        """Whether "auto" may go on to NUTS."""
        small = numbers_a_draw(self.options["noise"], self.structure) <= _AUTO_NUMBERS
        return small and not self._has_ard

    def _best_relevance(self, start: Estimate, try_others: bool) -> Estimate:
        given = self.structure, self.prior, self.typical
        n_common = len(self.prior.coefficient_sd) - sum(self.options["own_terms"])
        found = [settle_relevance(start, *given, n_common)]
        other = start_from_relations(*given) if try_others else None
        if other is not None and (other.noise < 0.1 * found[0][0].noise).any():
            found.append(settle_relevance(other._replace(dof=start.dof), *given, n_common))
        return max(found, key=lambda pair: pair[1])[0]

    def _best_mode(self, starts: Iterable[Estimate], settings: MAP) -> tuple[Estimate, int]:
        """The highest of several climbs: the more summits they find, the more starts are tried."""
        climbs = []
        for start in islice(starts, int(np.clip(_SEARCH_COST / self._cost(), 1, _MOST_STARTS))):
            climbs.append(self._climb(start, settings.max_iterations))
            if len(climbs) == 1 and leaves_only_noise(climbs[0][0], self.structure, self.typical):
                break
            heights = np.sort([mode.log_density for _, mode in climbs])
            if len(climbs) >= 8 * (1 + (heights[1:] > heights[:-1] + 0.1).sum()):
                break
        estimate, mode = max(climbs, key=lambda climb: climb[1].log_density)
        return estimate, mode.iterations

    def _climb(self, estimate: Estimate, limit: int) -> tuple[Estimate, Mode]:
        """A chart is well scaled only near its origin, so move it along with the search."""
        steps, height = 0, -np.inf
        while True:
            target = self._target(estimate, self._chart(estimate, None))
            budget = min(_STEPS_A_CHART, limit - steps)
            mode = find_mode(target, self.density, budget, tolerance=1e-6, progress=self.progress)
            estimate, steps = self._estimate(target, mode.point), steps + max(mode.iterations, 1)
            arrived = mode.iterations < budget and np.abs(mode.point).max() < 10
            if arrived or steps >= limit or mode.log_density < height + 1e-3:
                return estimate, mode._replace(iterations=steps)
            height = mode.log_density

    def _chart(self, estimate: Estimate, margin: float | None) -> LinearChart:
        given = self.structure, self.prior, self.typical, self.options["own_terms"]
        return chart_around(estimate, *given, margin)

    def _target(self, estimate: Estimate, chart: LinearChart, gradient: bool = True) -> Target:
        data = self._device_data
        if self._is_quick(estimate):
            data = data._replace(squares=data.n_observed * data.variance)
        arguments = self.options | {"data": data, "prior": self.prior}
        target = Target(Problem(linear_model, arguments, chart), self._cost())
        target.compile(self._site_names, gradient)
        return target

    @cached_property
    def _device_data(self) -> Observations:
        blocks = self.data.blocks
        if self.options["noise"] == "full":
            blocks = tuple(map(Block.with_gap_lists, blocks))
        large = sum(block.values.size for block in blocks) > 1e5
        return self.data._replace(blocks=on_device(blocks) if large else blocks)

    def _is_quick(self, estimate: Estimate) -> bool:
        return self._may_be_quick and all(estimate.noise > _QUICK_NOISE * self.data.variance)

    @property
    def _may_be_quick(self) -> bool:
        plain = self.options["noise"] != "full" and self.options["likelihood"] == "gaussian"
        cells = sum(block.values.size for block in self.data.blocks)
        return plain and cells > _QUICK_CELLS and not self.options["own_terms"]

    @property
    def _site_names(self) -> tuple[str, ...]:
        full = self.options["noise"] == "full"
        names: tuple[str, ...] = ("intercept", "loadings")
        names += ("noise_covariance" if full else "noise_variance",)
        names += ("coefficients",) * bool(len(self.prior.coefficient_sd))
        names += ("degrees_of_freedom",) * (self.options["likelihood"] == "student_t")
        return names + ("relevance",) * self._has_ard

    def _sites(self, target: Target, points: np.ndarray) -> Draws:
        sites = target.values(points, self._site_names)
        if "noise_covariance" in sites:
            sites["noise_variance"] = diagonal(sites["noise_covariance"]).copy()
        return sites

    def _estimate(self, target: Target, point: np.ndarray) -> Estimate:
        sites = {name: values[0] for name, values in self._sites(target, point[None]).items()}
        optional = sites.get("coefficients"), sites.get("degrees_of_freedom")
        return Estimate(sites["intercept"], sites["loadings"], noise_of(sites), *optional)

    def _cost(self) -> float:
        """Roughly the seconds of a gradient, from the number of operations."""
        d, k = len(self.prior.scale), self.structure.n_components
        full, t = self.options["noise"] == "full", len(self.prior.coefficient_sd)
        products, others = (25 * d**3, 2e4) if full else (20 * d * k * k, 5e3 + 10 * d * (k + 1))
        if self._has_ard:
            products, others = products + 30 * min(k, 48) ** 4, others + 2e4 + 25 * d * k
        for block in self._device_data.blocks:
            groups, depth, _ = block.values.shape
            passes = 1 / 3 if self._may_be_quick else 1
            products += groups * depth * d * (12 * (d if full else k) * passes + 4 * t)
            others += groups * depth * d * 4 * passes**2
            if block.patterns is not None:
                unknowns = block.patterns.gaps.shape[1] if full else k
                products += 0 if full else 4 * groups * d * k * k * passes
                others += groups * unknowns**2 * (unknowns / 2 + 10) * passes
        return (products + 8 * t * t * d) / 3e10 + (others + 10 * t * d) / 1e9 + 1e-5


def numbers_a_draw(noise: str, structure: Structure) -> int:
    d = sum(structure.view_sizes)
    return d * (2 * structure.n_components + 2 + (d if noise == "full" else 0))
