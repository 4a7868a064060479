"""Coordinates in which the linear model's posterior is close to a standard normal.

A chart changes the geometry and not the model. It maps a flat vector to the model's sample sites
and gives the log Jacobian, which includes the volume of any symmetry that it leaves out, so the
evidence is the model's own. Each is laid around an estimate, which it puts at the origin.
"""

from typing import Any, NamedTuple

import numpy as np

from bayeslatent.arrays import Array
from bayeslatent.data.blocks import Observations
from bayeslatent.models.charts.canonical import CanonicalCoordinates
from bayeslatent.models.charts.factor import free_coordinates
from bayeslatent.models.charts.mean import MeanCoordinates
from bayeslatent.models.charts.noise import DofCoordinate, noise_coordinates
from bayeslatent.models.charts.pieces import Reader, Sites
from bayeslatent.models.charts.relevance import RelevanceCoordinates
from bayeslatent.models.loadings import Relevant
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import Estimate
from bayeslatent.models.structures import Canonical, Structure


class LinearChart(NamedTuple):
    """Each of `parts` has a `size`, and `read`s some sites. The first has the loadings."""

    parts: tuple[Any, ...]
    mean: MeanCoordinates

    @property
    def size(self) -> int:
        return self.mean.size + sum(part.size for part in self.parts)

    @property
    def n_weak(self) -> int:
        """How many components may point anywhere, which no Gaussian can describe."""
        return int(self.parts[0].n_weak)

    def __call__(self, coordinates: Array) -> tuple[Sites, Array]:
        reader = Reader(coordinates)
        sites: Sites = {}
        for part in self.parts:
            sites |= part.read(reader)
        return sites | self.mean.read(reader, sites.get("loadings")), reader.log_jacobian


def chart_around(
    estimate: Estimate,
    structure: Structure,
    prior: ScaledPrior,
    data: Observations,
    own_terms: tuple[int, ...] = (),
    margin: float | None = None,
) -> LinearChart:
    """The structure's chart. A component is strong if it clears chance by `margin` errors.

    Without a margin the chart suits the search for a mode: all components count as strong, and
    relevances, whose density has no maximum, stay as they are.
    """
    given = estimate, structure, prior, data
    if isinstance(structure, Canonical):
        parts: tuple[Any, ...] = (CanonicalCoordinates.around(*given, margin),)
    elif isinstance(structure.loadings, Relevant):
        parts = RelevanceCoordinates.around(*given, margin is None), noise_coordinates(*given)
    else:
        parts = free_coordinates(*given, margin), noise_coordinates(*given)
    if estimate.dof is not None:
        parts += (DofCoordinate.around(estimate.dof, np.max(data.n_observed)),)
    return LinearChart(parts, MeanCoordinates.around(*given, own_terms))
