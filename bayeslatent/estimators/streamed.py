"""Fitting rows that do not reduce to moments, by summing the likelihood where they are.

The model is cut at its mean and covariance. A pass over the chunks gives the likelihood and its
gradient there for a batch of points, and the chain rule carries that back to the chart.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro

from bayeslatent.data.blocks import Observations
from bayeslatent.data.chunks import Chunks, Piece
from bayeslatent.data.digest import centred_block
from bayeslatent.data.lazy import LazyViews, PieceReader
from bayeslatent.data.views import Views
from bayeslatent.estimators.lazy_checks import check_streamed
from bayeslatent.estimators.linear_fit import LinearFit
from bayeslatent.inference.runtime import Compiled
from bayeslatent.inference.target import Density, Problem, Target
from bayeslatent.models.charts import LinearChart
from bayeslatent.models.covariance import Covariance, DenseCovariance
from bayeslatent.models.likelihood import log_likelihood
from bayeslatent.models.linear import sample_parameters
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import Estimate
from bayeslatent.models.structures import Structure
from bayeslatent.settings import MAP, Method

type Gaussian = tuple[Any, Covariance]  # the mean and the covariance of a row

_BLOCK_ROWS = 2048  # always the same, so that a worker compiles once
_POINTS_A_PASS = 128


@dataclass(frozen=True)
class StreamedFit(LinearFit):
    """`data` is a weighted sample of the rows, which gives the starts and the charts."""

    views: LazyViews

    def find_estimate(
        self, start: Estimate | None, settings: Method | None
    ) -> tuple[Estimate, int]:
        on_sample = LinearFit(*(getattr(self, field.name) for field in fields(LinearFit)))
        limit = (settings if isinstance(settings, MAP) else MAP()).max_iterations
        estimate, mode = self._climb(on_sample.find_estimate(start, settings)[0], limit)
        return estimate, mode.iterations

    @property
    def _may_sample(self) -> bool:
        """NUTS compiles the problem, which here is only the prior."""
        return False

    def _target(self, estimate: Estimate, chart: LinearChart, gradient: bool = True) -> Target:
        problem = Problem(_prior_model, {"structure": self.structure, "prior": self.prior}, chart)
        data, quick = self.data._replace(blocks=()), self._is_quick(estimate)
        sum_chunk = partial(_sum_chunk, self.views.reader, data, quick)
        return StreamedTarget(problem, self._cost(), self.views.chunks, sum_chunk)

    def _cost(self) -> float:
        return super()._cost() * self.views.digest.n_rows / len(self.views.digest.sample)


class StreamedTarget(Target):
    """The problem has only the prior, and the likelihood of the chunks is added to it."""

    def __init__(
        self, problem: Problem, cost: float, chunks: Chunks, sum_chunk: Callable[..., Any]
    ) -> None:
        super().__init__(problem, cost)
        self._prior, self._chunks, self._sum_chunk = Target(problem), chunks, sum_chunk
        self._forward, self._back = Compiled(_gaussian, problem), Compiled(_pull_back, problem)

    def values(self, points: np.ndarray, names: tuple[str, ...] | None = None) -> dict[str, Any]:
        return self._prior.values(points, names)

    def heights(self, points: np.ndarray) -> np.ndarray:
        return -self.potentials(points)[0]

    def potentials(
        self, points: np.ndarray, density: Density = "posterior"
    ) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = self._prior.potentials(points, density)
        for start in range(0, len(points), _POINTS_A_PASS):
            gaussians = [self._forward(point) for point in points[start : start + _POINTS_A_PASS]]
            sums = self._chunks.fold(partial(self._sum_chunk, gaussians), _add)
            for i, (value, slopes) in enumerate(sums, start):
                values[i] -= value
                gradients[i] -= self._back(points[i], slopes)
        return self._finite(values, gradients)


def reduce_lazy(
    views: LazyViews, settings: Method | None, options: dict[str, Any]
) -> tuple[Observations, Views, Callable[..., LinearFit]]:
    """The reduced data, rows that stand for it in the checks, and the kind of fit that it needs."""
    data, outline = views.digest.observations(), replace(views, values=views.digest.outline())
    if views.digest.exact:
        return data, outline, LinearFit
    check_streamed(outline, settings, options)
    return data, outline, partial(StreamedFit, views=views)


def _prior_model(structure: Structure, prior: ScaledPrior) -> None:
    drawn = sample_parameters(structure, prior)
    numpyro.deterministic("gaussian", (drawn.intercept, drawn.covariance))


def _gaussian(problem: Problem, point: jax.Array) -> Gaussian:
    return problem.run(point)[0]["gaussian"]["value"]


def _pull_back(problem: Problem, point: jax.Array, slopes: Gaussian) -> jax.Array:
    return jax.vjp(partial(_gaussian, problem), point)[1](slopes)[0]


def _sum_chunk(
    reader: PieceReader,
    data: Observations,
    quick: bool,
    gaussians: list[Gaussian],
    pieces: Iterator[Piece],
    number: int,
) -> list[Any]:
    """For each Gaussian, the log likelihood of a chunk's rows and its gradient."""
    total = [(0.0, jax.tree.map(np.zeros_like, gaussian)) for gaussian in gaussians]
    for values in reader(pieces):
        for start in range(0, len(values), _BLOCK_ROWS):
            rows = values[start : start + _BLOCK_ROWS]
            block = centred_block(rows, data.centre, _BLOCK_ROWS)
            if isinstance(gaussians[0][1], DenseCovariance):
                block = block.with_gap_lists()
            counts = (~np.isnan(rows)).sum(axis=0, dtype=float)
            squares = (block.values**2).sum(axis=(0, 1)) if quick else None
            own = data._replace(blocks=(block,), n_observed=counts, squares=squares)
            score = Compiled(_score, own)
            total = _add(total, [score(gaussian) for gaussian in gaussians])
    return total


def _score(data: Observations, gaussian: Gaussian) -> Any:
    return jax.value_and_grad(lambda own: log_likelihood(data, *own))(gaussian)


def _add(first: Any, second: Any) -> Any:
    # A step too far gives infinities, which the target turns into a refusal of that point.
    with np.errstate(invalid="ignore", over="ignore"):
        return jax.tree.map(np.add, first, second)
