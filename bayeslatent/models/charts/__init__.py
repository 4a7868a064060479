"""Coordinates in which the linear model's posterior is close to a standard normal.

A chart changes the geometry and not the model. It maps a flat vector to the model's sample sites
and gives the log Jacobian, which includes the volume of any rotation that it leaves out, so the
evidence is the model's own. Each is laid around an estimate, which it puts at the origin.
"""

from bayeslatent.data.blocks import Observations
from bayeslatent.models.charts.canonical import CanonicalChart
from bayeslatent.models.charts.factor import FactorChart
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.starts import Estimate
from bayeslatent.models.structures import Canonical, Structure

LinearChart = CanonicalChart | FactorChart


def chart_around(
    estimate: Estimate,
    structure: Structure,
    prior: ScaledPrior,
    data: Observations,
    margin: float | None = None,
) -> LinearChart:
    """The structure's chart. A component is strong if it clears chance by `margin` errors.

    Without a margin all components count as strong, which suits the search for a mode.
    """
    kind = CanonicalChart if isinstance(structure, Canonical) else FactorChart
    return kind.around(estimate, structure, prior, data, margin)
