"""Refusing to call a fit converged when its scores contradict their standard normal prior."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from bayeslatent.inference.methods import Result
from bayeslatent.posterior.linear import noise_of
from bayeslatent.posterior.linear_predictive import LinearPredictive

_MOST_ROWS = 200
_WIDEST = 4.0  # times the prior's spread


def judged_by_scores(result: Result, values: np.ndarray, terms: np.ndarray) -> Result:
    """The result, with a fault if some rows' scores under its first draw spread far too widely.

    `terms` are centred. The spread comes from a quantile, since one outlier may have any score.
    """
    draw = {name: draws[:1, 0] for name, draws in result.draws.items()}
    model = LinearPredictive(
        draw["intercept"], draw["loadings"], noise_of(draw), draw.get("coefficients")
    )
    rows = slice(None, None, -(-len(values) // _MOST_ROWS))
    try:
        scores = model.given(np.nan_to_num(terms[rows])).scores(values[rows]).mean
        spread = np.quantile(np.abs(scores), 0.9, axis=0).max(initial=0) / ndtri(0.95)
    except np.linalg.LinAlgError:
        spread = np.inf
    if spread <= _WIDEST:
        return result
    fault = (
        f"The scores spread {spread:,.0f} times as widely as their prior allows, so the loadings "
        "are too small or the noise has collapsed. Use fewer components, a wider prior, or "
        "method='svi' in place of 'map'."
    )
    faults = " ".join(filter(None, [result.report.fault, fault]))
    return result._replace(report=replace(result.report, converged=False, fault=faults))
