"""How good an answer is, and when ours counts as equal to a peer's or better."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats


@dataclass(frozen=True)
class Measure:
    name: str
    value: Callable[..., Any]  # of an answer, its workload and the contest's reference answer
    show: Callable[[Any], str]
    holds: Callable[[Any, Any], bool]  # of our value and the peer's


def _within(share):
    return lambda ours, theirs: ours <= (1 + share) * theirs


def _calibrated(ours, theirs):
    return abs(ours - 0.9) <= max(0.05, abs(theirs - 0.9))


def _cross_covariance(loadings, workload):
    """Wx Wy', which no rotation of the factors changes."""
    first, second = np.split(loadings.astype(float), [workload.views["a"].shape[1]], axis=-2)
    return first @ second.mT


def min_bulk_ess(answer, workload):
    draws = _cross_covariance(answer["loadings"], workload)
    return array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min()


def _r_hat(answer, workload, _):
    draws = _cross_covariance(answer["loadings"], workload)
    if len(draws) == 1:  # ArviZ wants two chains.
        draws = draws.reshape(2, -1, *draws.shape[2:])
    return array_stats.rhat(draws, chain_axis=0, draw_axis=1).max()


def _cross_covariance_rmse(answer, workload, _):
    mean = _cross_covariance(answer["loadings"], workload).mean(axis=(0, 1))
    return np.sqrt(np.mean((mean - _cross_covariance(workload.loadings, workload)) ** 2))


def _posterior_mass(answer, workload, reference):
    draws, exact = (_cross_covariance(own["loadings"], workload) for own in (answer, reference))
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    return np.mean((low <= exact) & (exact <= high))


def _hidden_errors(answer, workload):
    hidden = np.isnan(np.hstack(list(workload.views.values())))
    return hidden, (answer["mean"] - np.hstack(list(workload.complete.values())))[hidden]


def _imputation_rmse(answer, workload, _):
    return np.sqrt(np.mean(_hidden_errors(answer, workload)[1] ** 2))


def _coverage(answer, workload, _):
    hidden, errors = _hidden_errors(answer, workload)
    return np.mean(np.abs(errors) <= stats.norm.ppf(0.95) * answer["sd"][hidden])


def _right_factors(answer, workload, _):
    found, true = (
        sorted(tuple(column) for column in active.T if column.any())
        for active in (answer["active"], workload.active)
    )
    return found == true


def _divergence(answer, workload, _):
    """Kullback-Leibler, from the true distribution of a row: the expected loss on new rows."""
    fitted = answer["loadings"] @ answer["loadings"].T + np.diag(answer["noise"])
    true = workload.loadings @ workload.loadings.T + np.diag(workload.noise_sd**2)
    second_moment = true + np.outer(answer["intercept"], answer["intercept"])
    log_ratio = np.linalg.slogdet(fitted)[1] - np.linalg.slogdet(true)[1]
    return (np.trace(np.linalg.solve(fitted, second_moment)) - len(true) + log_ratio) / 2


def imputation_rmse(tolerance):
    return Measure("RMSE", _imputation_rmse, "{:.4f}".format, _within(tolerance))


def bound(name, target):
    return Measure(
        name,
        lambda answer, *_: answer["bound"],
        "{:,.0f}".format,
        lambda ours, theirs: ours >= max(target, theirs),
    )


def spectrum(name):
    """All of the values must agree, and the last is shown."""
    return Measure(
        f"last {name}",
        lambda answer, *_: answer["spectrum"],
        lambda values: f"{values[-1]:.10g}",
        lambda ours, theirs: np.allclose(ours, theirs, rtol=1e-8, atol=0),
    )


R_HAT = Measure("R-hat", _r_hat, "{:.3f}".format, lambda ours, theirs: ours <= max(1.01, theirs))
CROSS_COVARIANCE = Measure("RMSE", _cross_covariance_rmse, "{:.4f}".format, _within(0.1))
POSTERIOR_MASS = Measure("posterior mass", _posterior_mass, "{:.1%}".format, _calibrated)
COVERAGE = Measure("coverage", _coverage, "{:.1%}".format, _calibrated)
DIVERGENCE = Measure("divergence", _divergence, "{:.4f}".format, _within(0.01))
FACTORS = Measure(
    "factors",
    _right_factors,
    lambda share: "right" if share == 1 else "wrong",
    lambda ours, theirs: ours >= theirs,
)
